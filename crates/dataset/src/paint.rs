//! Paints something like a field of H&E, for demonstrations and tests. It says nothing about accuracy.

use std::f32::consts::TAU;

use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};
use whyslide_slide::{Point, RgbImage};

use crate::{Label, Mark};

pub const PAINTED_MPP: f64 = 0.25;
/// Pixels between neighbouring cells.
const SPACING: u32 = 66;
/// In pixels. No microscope gives edges as crisp as a brush's, and a model takes such cells for something else.
const LENS_BLUR: f32 = 1.;
const HAEMATOXYLIN: [f32; 3] = [0.65, 0.78, 0.33];
const EOSIN: [f32; 3] = [0.14, 0.99, 0.3];

pub struct Painting {
    pub pixels: RgbImage,
    pub marks: Vec<Mark>,
}

/// Smooth noise between 0 and 1, with features about `size` pixels across.
fn noise(x: f32, y: f32, size: f32) -> f32 {
    let corner = |x: f32, y: f32| {
        let mixed =
            (x as i32 as u32).wrapping_mul(0x9E37_79B1) ^ (y as i32 as u32).wrapping_mul(0x85EB_CA77) ^ size.to_bits();
        ((mixed ^ mixed >> 15).wrapping_mul(0x2C1B_3C6D) >> 8) as f32 / (1 << 24) as f32
    };
    // Slanted, so that the lattice does not show.
    let (x, y) = ((0.8 * x + 0.6 * y) / size, (0.8 * y - 0.6 * x) / size);
    let (left, top) = (x.floor(), y.floor());
    let mix = |from: f32, to: f32, along: f32| from + (to - from) * along * along * (3. - 2. * along);
    let row = |top: f32| mix(corner(left, top), corner(left + 1., top), x - left);
    mix(row(top), row(top + 1.), y - top)
}

/// How much haematoxylin and eosin each pixel has taken up.
struct Section {
    width: usize,
    stains: Vec<[f32; 2]>,
    rng: ChaCha8Rng,
}

impl Section {
    /// Paints an ellipse with `stain`, given the pixel and how far out it lies, from 0 to 1.
    fn blot(
        &mut self,
        [x, y]: [f32; 2],
        radii: [f32; 2],
        angle: f32,
        edge: f32,
        stain: impl Fn(f32, f32, f32) -> [f32; 2],
    ) {
        let (sin, cos) = angle.sin_cos();
        let reach = radii[0].max(radii[1]) * 1.15 + edge;
        for row in (y - reach) as usize..((y + reach) as usize + 1).min(self.stains.len() / self.width) {
            for column in (x - reach) as usize..((x + reach) as usize + 1).min(self.width) {
                let (px, py) = (column as f32, row as f32);
                let out =
                    (((px - x) * cos + (py - y) * sin) / radii[0]).hypot(((py - y) * cos - (px - x) * sin) / radii[1]);
                let out = out * (0.9 + 0.2 * noise(px, py, 13.));
                let cover = ((1. - out) * radii[1] / edge + 0.5).clamp(0., 1.);
                let pixel = &mut self.stains[row * self.width + column];
                let stain = stain(px, py, out.min(1.));
                *pixel = [0, 1].map(|index| pixel[index] + cover * (stain[index] - pixel[index]));
            }
        }
    }

    fn nucleus(&mut self, at: [f32; 2], angle: f32) {
        let radii = [self.rng.random_range(17.0..25.), self.rng.random_range(13.0..18.)];
        let depth = self.rng.random_range(0.35..0.75);
        self.blot(at, radii, angle, 2., |x, y, out| [depth + 0.5 * out.powi(8) + 0.55 * noise(x, y, 3.).powi(2), 0.2]);
        let nucleolus = at.map(|along| along + self.rng.random_range(-6.0..6.));
        self.blot(nucleolus, [3.2; 2], 0., 2., |_, _, _| [1.5, 0.4]);
    }

    fn fibroblast(&mut self, at: [f32; 2], angle: f32) {
        self.blot(at, [20., 4.5], angle, 2., |x, y, _| [0.6 + 0.4 * noise(x, y, 3.), 0.25]);
    }

    fn lymphocyte(&mut self, at: [f32; 2], angle: f32) {
        self.blot(at, [11., 10.], angle, 2., |x, y, _| [1.45 + 0.4 * noise(x, y, 4.), 0.15]);
    }

    /// A shrunken nucleus with a few spurs: anything from plainly no mitosis to very like one.
    fn shrunken(&mut self, at: [f32; 2], angle: f32) {
        self.blot(at, [27., 23.], angle, 8., |x, y, _| [0.14, 0.36 + 0.16 * noise(x, y, 3.)]);
        let radius = self.rng.random_range(7.0..10.);
        let depth = self.rng.random_range(1.4..2.);
        self.blot(at, [radius * 1.15, radius], angle, 2.4, |x, y, _| [depth + 0.5 * noise(x, y, 3.), 0.25]);
        for _ in 0..self.rng.random_range(0..7) {
            let turn: f32 = self.rng.random_range(0.0..TAU);
            let place = [at[0] + radius * turn.cos(), at[1] + radius * turn.sin()];
            self.blot(place, [3.8, 2.2], turn, 2.4, |_, _, _| [depth + 0.2, 0.25]);
        }
    }

    /// Chromosomes in one plate or two, in pale cytoplasm.
    fn chromosomes(&mut self, at: [f32; 2], angle: f32) {
        let length = self.rng.random_range(13.0..20.);
        self.blot(at, [33., 29.], angle, 9., |x, y, _| [0.16, 0.26 + 0.16 * noise(x, y, 3.)]);
        let plates: &[f32] = if self.rng.random_bool(0.25) { &[-11., 11.] } else { &[0.] };
        let thickness = self.rng.random_range(3.5..9.) / plates.len() as f32;
        let (sin, cos) = angle.sin_cos();
        for index in 0..46 {
            let along = length * self.rng.random_range(-1.0..1.) / (plates.len() as f32).sqrt();
            let across = plates[index % plates.len()] + thickness * self.rng.random_range(-1.0..1.);
            let place = [at[0] + along * cos - across * sin, at[1] + along * sin + across * cos];
            let radii = [self.rng.random_range(3.0..7.5), 1.9];
            let turn = angle + TAU / 4. + self.rng.random_range(-1.0..1.);
            let depth = self.rng.random_range(1.7..2.4);
            self.blot(place, radii, turn, 2.4, |_, _, _| [depth, 0.25]);
        }
    }
}

/// A painted field at [`PAINTED_MPP`], with far more mitoses than any tumour has.
pub fn paint(width: u32, height: u32, seed: u64) -> Painting {
    paint_partly(width, height, seed, |_, _| true)
}

/// Like [`paint`] where `is_tumour` holds for a pixel, and sparse stroma elsewhere.
pub fn paint_partly(width: u32, height: u32, seed: u64, is_tumour: impl Fn(f32, f32) -> bool) -> Painting {
    let stroma = |index: u32| {
        let (x, y) = ((index % width) as f32 + seed as u16 as f32 * 977., (index / width) as f32);
        let fibres = noise(x * 0.3, y + 60. * noise(x, y, 170.), 5.);
        [0.1 + 0.1 * noise(x, y, 2.5), (0.2 + 0.4 * fibres + 0.12 * noise(x, y, 2.)) * (noise(x, y, 45.) * 5.).min(1.)]
    };
    let mut section = Section {
        width: width as usize,
        stains: (0..width * height).map(stroma).collect(),
        rng: ChaCha8Rng::seed_from_u64(seed),
    };
    let mut marks = Vec::new();
    let across = width / SPACING;
    for cell in 0..across * (height / SPACING) {
        let at = [cell % across, cell / across]
            .map(|index| (index as f32 + 0.5) * SPACING as f32 + section.rng.random_range(-15.0..15.));
        let angle = section.rng.random_range(0.0..TAU);
        let kind = section.rng.random_range(0..100);
        let mut mark = |label| {
            marks.push(Mark { at: Point { x: at[0].round().into(), y: at[1].round().into() }, label, size: 0. })
        };
        match kind {
            0..45 if !is_tumour(at[0], at[1]) => section.fibroblast(at, angle / 12.),
            _ if !is_tumour(at[0], at[1]) => {}
            0..4 => {
                section.chromosomes(at, angle);
                mark(Label::Mitosis);
            }
            4..14 => {
                section.shrunken(at, angle);
                mark(Label::NonMitosis);
            }
            14..20 => section.lymphocyte(at, angle),
            20..92 => section.nucleus(at, angle),
            _ => {}
        }
    }
    let light = |[haematoxylin, eosin]: [f32; 2]| {
        [0, 1, 2].map(|c| (246. * (-haematoxylin * HAEMATOXYLIN[c] - eosin * EOSIN[c]).exp()) as u8)
    };
    let sharp = RgbImage::from_fn(width, height, |x, y| light(section.stains[(y * width + x) as usize]).into());
    Painting { pixels: image::imageops::blur(&sharp, LENS_BLUR), marks }
}
