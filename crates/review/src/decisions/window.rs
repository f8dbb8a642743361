//! Where a hotspot is pinned.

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
