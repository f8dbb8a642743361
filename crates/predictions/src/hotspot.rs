//! The window that holds the most figures.

use serde::{Deserialize, Serialize};
use whyslide_slide::{Point, Slide, Tissue};

/// Ten high-power fields of the usual microscope.
pub const HOTSPOT_MM2: f64 = 2.37;
const ASPECT: f64 = 4. / 3.;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hotspot {
    pub count: usize,
    /// Of the window, which is cut down to fit a smaller image.
    pub area_mm2: f64,
    pub tissue_mm2: f64,
    /// The window, in full-resolution pixels.
    pub x: f64,
    pub y: f64,
    pub width: f64,
    pub height: f64,
}

impl Hotspot {
    pub fn find(figures: &[Point], area_mm2: f64, slide: &Slide, tissue: &Tissue) -> Self {
        let (scale, size) = (slide.scale(), [slide.size().0, slide.size().1].map(f64::from));
        let across = (area_mm2 * 1e6 * ASPECT).sqrt();
        let [width, height] = [(across / scale.x).min(size[0]), (across / ASPECT / scale.y).min(size[1])];
        let inside = fullest(figures, width, height);
        // Any window around these figures is as full; the one centred on them is the easiest to look at.
        let start = |along: fn(&Point) -> f64, length: f64, room: f64| {
            let (low, high) = (inside.iter().map(along).reduce(f64::min), inside.iter().map(along).reduce(f64::max));
            ((low.unwrap_or(0.) + high.unwrap_or(room) - length) / 2.).clamp(0., room - length)
        };
        let (x, y) = (start(|at| at.x, width, size[0]), start(|at| at.y, height, size[1]));
        let tissue_mm2 = tissue.area_within_mm2(Point { x, y }, Point { x: x + width, y: y + height });
        Self { count: inside.len(), area_mm2: scale.area_mm2(width * height), tissue_mm2, x, y, width, height }
    }

    pub fn contains(&self, at: Point) -> bool {
        Window::from(self).contains(at)
    }
}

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

    pub fn corners(&self) -> [Point; 2] {
        [Point { x: self.x, y: self.y }, Point { x: self.x + self.width, y: self.y + self.height }]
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

/// The figures of a fullest window. Some such window has a figure on its left edge and one on its top edge.
///
/// A strip as wide as the window sweeps to the right, keeping the count for every top edge. That is fast enough to
/// follow the viewer's slider.
fn fullest(figures: &[Point], width: f64, height: f64) -> Vec<Point> {
    let (mut by_x, mut tops) = (figures.to_vec(), figures.iter().map(|at| at.y).collect::<Vec<_>>());
    by_x.sort_by(|a, b| a.x.total_cmp(&b.x));
    tops.sort_by(f64::total_cmp);
    let tally = |counts: &mut Counts, at: &Point, step: i32| {
        counts.add_from(tops.partition_point(|top| top + height < at.y), step);
        counts.add_from(tops.partition_point(|&top| top <= at.y), -step);
    };
    let (mut counts, mut entering, mut best) =
        (Counts::new(tops.len()), by_x.iter().peekable(), (0, Point { x: 0., y: 0. }));
    for left in &by_x {
        while let Some(at) = entering.next_if(|at| at.x <= left.x + width) {
            tally(&mut counts, at, 1);
        }
        let Node { peak, leaf, .. } = counts.0[1];
        if peak > best.0 {
            best = (peak, Point { x: left.x, y: tops[leaf] });
        }
        tally(&mut counts, left, -1);
    }
    let Point { x, y } = best.1;
    by_x.into_iter().filter(|&at| Window { x, y, width, height }.contains(at)).collect()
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
                figures.iter().filter(|at| (x..=x + 8.).contains(&at.x) && (y..=y + 6.).contains(&at.y)).count()
            };
            let most = (0..900).map(|place| count(f64::from(place % 30), f64::from(place / 30))).max().unwrap();
            assert_eq!(fullest(&figures, 8., 6.).len(), most, "seed {seed}");
        }
    }
}
