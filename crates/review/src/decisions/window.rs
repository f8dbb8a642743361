//! The hotspot search, fast enough to follow a slider.

use geo::{Polygon, Rect};
use serde::{Deserialize, Serialize};
use whyslide_mitosis::Hotspot;
use whyslide_slide::Point;

/// In full-resolution pixels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Window {
    pub x: f64,
    pub y: f64,
    pub width: f64,
    pub height: f64,
}

impl From<&Hotspot> for Window {
    fn from(&Hotspot { x, y, width, height, .. }: &Hotspot) -> Self {
        Self { x, y, width, height }
    }
}

impl Window {
    pub fn contains(&self, at: Point) -> bool {
        (self.x..=self.x + self.width).contains(&at.x) && (self.y..=self.y + self.height).contains(&at.y)
    }

    pub(crate) fn corners(&self) -> [Point; 2] {
        [Point { x: self.x, y: self.y }, Point { x: self.x + self.width, y: self.y + self.height }]
    }

    pub(crate) fn polygon(&self) -> Polygon {
        let [from, to] = self.corners();
        Rect::new((from.x, from.y), (to.x, to.y)).to_polygon()
    }
}

/// The sum of a run of leaves, and the largest sum of its first few, with the leaf where that ends.
#[derive(Clone, Copy)]
struct Node {
    sum: i32,
    peak: i32,
    leaf: usize,
}

/// Counts that change by whole ranges, and their first maximum. Each leaf holds the step from the count before it.
struct Counts(Vec<Node>);

impl Counts {
    fn new(length: usize) -> Self {
        let leaves = (length + 1).next_power_of_two();
        let first_leaf = |node: usize| (node.max(1) << (leaves.ilog2() - node.max(1).ilog2())) - leaves;
        Self((0..2 * leaves).map(|node| Node { sum: 0, peak: 0, leaf: first_leaf(node) }).collect())
    }

    fn add_from(&mut self, leaf: usize, step: i32) {
        let mut node = self.0.len() / 2 + leaf;
        let sum = self.0[node].sum + step;
        self.0[node] = Node { sum, peak: sum, leaf };
        while node > 1 {
            node /= 2;
            let (left, right) = (self.0[2 * node], self.0[2 * node + 1]);
            let best =
                if left.sum + right.peak > left.peak { Node { peak: left.sum + right.peak, ..right } } else { left };
            self.0[node] = Node { sum: left.sum + right.sum, ..best };
        }
    }
}

/// The outermost figures of a fullest window of this size, which are all that [`Hotspot::find`] needs to place it.
///
/// A strip as wide as the window sweeps to the right, keeping the count for every top edge: O(n log n).
pub(super) fn rim_of_fullest(figures: &[Point], width: f64, height: f64) -> Vec<Point> {
    let (mut by_x, mut tops) = (figures.to_vec(), figures.iter().map(|at| at.y).collect::<Vec<_>>());
    by_x.sort_by(|a, b| a.x.total_cmp(&b.x));
    tops.sort_by(f64::total_cmp);
    let tally = |counts: &mut Counts, at: &Point, step: i32| {
        counts.add_from(tops.partition_point(|top| top + height < at.y), step);
        counts.add_from(tops.partition_point(|&top| top <= at.y), -step);
    };
    let (mut counts, mut entering, mut best) =
        (Counts::new(tops.len()), by_x.iter().peekable(), (0, Window::default()));
    for left in &by_x {
        while let Some(at) = entering.next_if(|at| at.x <= left.x + width) {
            tally(&mut counts, at, 1);
        }
        let Node { peak, leaf, .. } = counts.0[1];
        if peak > best.0 {
            best = (peak, Window { x: left.x, y: tops[leaf], width, height });
        }
        tally(&mut counts, left, -1);
    }
    let inside = || by_x.iter().copied().filter(|&at| best.1.contains(at));
    let by_y = |a: &Point, b: &Point| a.y.total_cmp(&b.y);
    [inside().next(), inside().next_back(), inside().min_by(by_y), inside().max_by(by_y)]
        .into_iter()
        .flatten()
        .collect()
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};

    use super::*;

    #[test]
    fn no_window_holds_more() {
        for seed in 0..300 {
            let rng = &mut ChaCha8Rng::seed_from_u64(seed);
            // A coarse grid, so that figures share edges and windows tie.
            let mut place = || f64::from(rng.random_range(0..30));
            let figures: Vec<_> = (0..seed % 60).map(|_| Point { x: place(), y: place() }).collect();
            let count = |x: f64, y: f64| {
                figures.iter().filter(|&&at| Window { x, y, width: 8., height: 6. }.contains(at)).count()
            };
            let most = (0..900).map(|place| count(f64::from(place % 30), f64::from(place / 30))).max().unwrap();
            let rim = rim_of_fullest(&figures, 8., 6.);
            let least = |along: fn(&Point) -> f64| rim.iter().map(along).fold(f64::INFINITY, f64::min);
            assert_eq!(count(least(|at| at.x), least(|at| at.y)), most, "seed {seed}");
        }
    }
}
