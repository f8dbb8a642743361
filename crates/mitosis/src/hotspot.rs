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
        (self.x..=self.x + self.width).contains(&at.x) && (self.y..=self.y + self.height).contains(&at.y)
    }
}

/// The figures of a fullest window. Some such window has a figure on its left edge and one on its top edge.
fn fullest(figures: &[Point], width: f64, height: f64) -> Vec<Point> {
    let mut by_x = figures.to_vec();
    by_x.sort_by(|a, b| a.x.total_cmp(&b.x));
    // The figures in a strip as wide as the window, from top to bottom.
    let (mut strip, mut entering, mut best) = (Vec::<Point>::new(), by_x.iter().peekable(), Vec::new());
    for left in &by_x {
        while let Some(&at) = entering.next_if(|at| at.x <= left.x + width) {
            strip.insert(strip.partition_point(|other| other.y < at.y), at);
        }
        strip.retain(|at| at.x >= left.x);
        let mut end = 0;
        for (start, top) in strip.iter().enumerate() {
            end += strip[end..].iter().take_while(|at| at.y <= top.y + height).count();
            if end - start > best.len() {
                best = strip[start..end].to_vec();
            }
        }
    }
    best
}
