//! A count at a glance.

use anyhow::Result;
use image::imageops::replace;
use whyslide_results::PICTURE_SIDE;
use whyslide_slide::{GLASS, RgbImage};

use super::count::Count;

const COLUMNS: u32 = 8;
const MOST_ROWS: u32 = 2;
const CELL: u32 = PICTURE_SIDE + 4;
const RING: [u8; 3] = [0, 200, 60];
const FRAME: [u8; 3] = [0; 3];

/// Colours the pixels from one corner to the other whose centres pass the test.
fn paint(picture: &mut RgbImage, [from, to]: [[f64; 2]; 2], colour: [u8; 3], test: impl Fn(f64, f64) -> bool) {
    for y in from[1] as u32..picture.height().min(to[1].ceil() as u32) {
        for x in from[0] as u32..picture.width().min(to[0].ceil() as u32) {
            if test(f64::from(x) + 0.5, f64::from(y) + 0.5) {
                picture[(x, y)].0 = colour;
            }
        }
    }
}

impl Count {
    /// The image with each call ringed and the hotspot framed, above the hotspot's strongest calls.
    pub fn picture(&self) -> Result<RgbImage> {
        let record = &self.findings.record;
        let calls = self.findings.called();
        let mut overview = self.image.thumbnail(COLUMNS * CELL)?;
        let across = f64::from(overview.width()) / f64::from(record.image.width);
        let down = f64::from(overview.height()) / f64::from(record.image.height);
        let radius = (9. / record.image.mpp.x * across).max(4.);
        for call in calls {
            let (x, y, reach) = (call.at.x * across, call.at.y * down, radius + 2.);
            let is_on_ring = |a: f64, b: f64| (radius..reach).contains(&(a - x).hypot(b - y));
            paint(&mut overview, [[x - reach, y - reach], [x + reach, y + reach]], RING, is_on_ring);
        }
        let hotspot = &record.hotspot;
        let from = [hotspot.x * across, hotspot.y * down];
        let to = [from[0] + hotspot.width * across, from[1] + hotspot.height * down];
        paint(&mut overview, [from, to], FRAME, |x, y| {
            (x - from[0]).min(to[0] - x).min(y - from[1]).min(to[1] - y) < 2.
        });

        let inside = calls.iter().filter(|call| hotspot.contains(call.at)).filter_map(|call| call.picture.as_ref());
        let shown: Vec<_> = inside.take((COLUMNS * MOST_ROWS) as usize).collect();
        let (columns, rows) = (COLUMNS.min(shown.len() as u32), (shown.len() as u32).div_ceil(COLUMNS));
        let (width, height) = (overview.width().max(columns * CELL), overview.height() + rows * CELL);
        let mut canvas = RgbImage::from_pixel(width, height, [GLASS; 3].into());
        replace(&mut canvas, &overview, 0, 0);
        for (index, picture) in (0..).zip(shown) {
            let top = overview.height() + (index / COLUMNS + 1) * CELL - PICTURE_SIDE;
            replace(&mut canvas, &picture.decode()?, (index % COLUMNS * CELL).into(), top.into());
        }
        Ok(canvas)
    }
}
