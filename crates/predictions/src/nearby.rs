//! Points near a point.

use std::collections::HashMap;

use whyslide_slide::{Microns, Point, Scale};

/// Finds the points within a fixed distance of a place, in time that does not grow with their number.
pub struct Nearby {
    scale: Scale,
    radius: Microns,
    cells: HashMap<(i64, i64), Vec<(usize, Point)>>,
}

impl Nearby {
    pub fn new(scale: Scale, radius: Microns) -> Self {
        Self { scale, radius, cells: HashMap::new() }
    }

    fn cell(&self, at: Point) -> (i64, i64) {
        ((at.x * self.scale.x / self.radius.0).floor() as i64, (at.y * self.scale.y / self.radius.0).floor() as i64)
    }

    pub fn insert(&mut self, index: usize, at: Point) {
        self.cells.entry(self.cell(at)).or_default().push((index, at));
    }

    pub fn around(&self, at: Point) -> impl Iterator<Item = usize> {
        let (column, row) = self.cell(at);
        let cells = (0..9).filter_map(move |index| self.cells.get(&(column + index % 3 - 1, row + index / 3 - 1)));
        cells
            .flatten()
            .filter(move |(_, other)| self.scale.distance(at, *other) <= self.radius)
            .map(|(index, _)| *index)
    }
}

/// Keeps, best first, each item that has no better one kept within `radius` that it would `clash` with.
pub fn suppress<T>(
    mut items: Vec<T>,
    scale: Scale,
    radius: Microns,
    key: impl Fn(&T) -> (Point, f32),
    clash: impl Fn(&T, &T) -> bool,
) -> Vec<T> {
    items.sort_by(|a, b| {
        let ((a, a_score), (b, b_score)) = (key(a), key(b));
        b_score.total_cmp(&a_score).then(a.y.total_cmp(&b.y)).then(a.x.total_cmp(&b.x))
    });
    let (mut nearby, mut kept) = (Nearby::new(scale, radius), Vec::new());
    for item in items {
        if !nearby.around(key(&item).0).any(|index| clash(&kept[index], &item)) {
            nearby.insert(kept.len(), key(&item).0);
            kept.push(item);
        }
    }
    kept
}
