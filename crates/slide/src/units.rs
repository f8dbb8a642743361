use serde::{Deserialize, Serialize};

/// A length on the glass.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
pub struct Microns(pub f64);

/// A place in full-resolution pixels. The image's top left corner is (0, 0).
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Point {
    pub x: f64,
    pub y: f64,
}

/// Microns per full-resolution pixel, across and down.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scale {
    pub x: f64,
    pub y: f64,
}

impl Scale {
    pub fn square(mpp: f64) -> Self {
        Self { x: mpp, y: mpp }
    }

    /// The side of a square pixel of the same area.
    pub fn mpp(self) -> f64 {
        if self.x == self.y { self.x } else { (self.x * self.y).sqrt() }
    }

    pub fn distance(self, from: Point, to: Point) -> Microns {
        Microns(((to.x - from.x) * self.x).hypot((to.y - from.y) * self.y))
    }

    pub fn shifted(self, from: Point, across: Microns, down: Microns) -> Point {
        Point { x: from.x + across.0 / self.x, y: from.y + down.0 / self.y }
    }

    pub fn area_mm2(self, pixels: f64) -> f64 {
        pixels * self.x * self.y / 1e6
    }
}

impl Point {
    /// To whole pixels.
    pub fn rounded(self) -> Self {
        Self { x: self.x.round(), y: self.y.round() }
    }
}
