//! Finds the points near a point, and suppresses all but the best of those that lie close together.

use std::collections::HashMap;

use whyslide_slide::{Microns, Point, Scale};

/// Finds the points within a fixed radius of a position, in a time that does not grow with their number.
///
/// It is a hash grid whose cells are one radius wide, so a search reads nine cells. With one fixed radius, that is
/// about four times as fast as `rstar`'s R-tree on thousands of points.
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

    /// The indices of the points within the radius of `at`.
    pub fn around(&self, at: Point) -> impl Iterator<Item = usize> {
        let (column, row) = self.cell(at);
        // An absurd coordinate saturates its cell's number, which must not then overflow.
        let neighbour = move |index: i64| (column.wrapping_add(index % 3 - 1), row.wrapping_add(index / 3 - 1));
        (0..9)
            .filter_map(move |index| self.cells.get(&neighbour(index)))
            .flatten()
            .filter(move |(_, other)| self.scale.distance(at, *other) <= self.radius)
            .map(|(index, _)| *index)
    }
}

/// Non-maximum suppression. It goes through the items from the highest score down, and drops one if it `conflicts` with
/// an item already kept within `radius`. `key` gives an item's position and score.
pub fn suppress<T>(
    mut items: Vec<T>,
    scale: Scale,
    radius: Microns,
    key: impl Fn(&T) -> (Point, f32),
    conflicts: impl Fn(&T, &T) -> bool,
) -> Vec<T> {
    // Ties are broken by position, so that the result does not depend on the order of the items.
    items.sort_by(|a, b| {
        let (a, a_score) = key(a);
        let (b, b_score) = key(b);
        b_score.total_cmp(&a_score).then(a.y.total_cmp(&b.y)).then(a.x.total_cmp(&b.x))
    });
    let mut nearby = Nearby::new(scale, radius);
    let mut kept = Vec::new();
    for item in items {
        if !nearby.around(key(&item).0).any(|index| conflicts(&kept[index], &item)) {
            nearby.insert(kept.len(), key(&item).0);
            kept.push(item);
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};

    use super::*;

    #[test]
    fn the_grid_finds_what_comparing_every_pair_does() {
        let mut rng = ChaCha8Rng::seed_from_u64(0);
        let scale = Scale { x: 0.25, y: 0.5 };
        let mut points: Vec<Point> =
            (0..400).map(|_| Point { x: rng.random_range(-200.0..200.), y: rng.random_range(-100.0..100.) }).collect();
        points.push(Point { x: 1e300, y: -1e300 });
        let mut nearby = Nearby::new(scale, Microns(7.5));
        for (index, &at) in points.iter().enumerate() {
            nearby.insert(index, at);
        }
        for &at in &points {
            let is_near = |&index: &usize| ((points[index].x - at.x) / 4.).hypot((points[index].y - at.y) / 2.) <= 7.5;
            let mut found: Vec<usize> = nearby.around(at).collect();
            found.sort_unstable();
            assert_eq!(found, (0..points.len()).filter(is_near).collect::<Vec<_>>());
        }
    }
}
