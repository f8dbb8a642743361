//! Boxes: IoU, their encoding as offsets from other boxes, and non-maximum suppression.

/// ln(1000 / 16): a box grows at most 62.5-fold in one step.
const MOST_GROWTH: f32 = 4.135_166_6;

/// Left, top, right and bottom, in pixels.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rect(pub [f32; 4]);

impl Rect {
    pub fn around([x, y]: [f32; 2], [width, height]: [f32; 2]) -> Self {
        Self([x - 0.5 * width, y - 0.5 * height, x + 0.5 * width, y + 0.5 * height])
    }

    pub fn size(self) -> [f32; 2] {
        [self.0[2] - self.0[0], self.0[3] - self.0[1]]
    }

    pub fn centre(self) -> [f32; 2] {
        [0, 1].map(|axis| self.0[axis] + 0.5 * self.size()[axis])
    }

    pub fn area(self) -> f32 {
        self.size()[0] * self.size()[1]
    }

    /// Intersection over union.
    #[inline(always)]
    pub fn iou(self, other: Self) -> f32 {
        // `f32::min` is avoided, because its handling of NaN keeps a loop over boxes from being vectorised.
        let lesser = |a: f32, b: f32| if a < b { a } else { b };
        let greater = |a: f32, b: f32| if a > b { a } else { b };
        let shared = |axis: usize| {
            greater(lesser(self.0[axis + 2], other.0[axis + 2]) - greater(self.0[axis], other.0[axis]), 0.)
        };
        let both = shared(0) * shared(1);
        both / (self.area() + other.area() - both)
    }

    pub fn scaled(self, factor: f32) -> Self {
        Self(self.0.map(|edge| edge * factor))
    }

    pub fn moved(self, [across, down]: [f32; 2]) -> Self {
        Self([self.0[0] + across, self.0[1] + down, self.0[2] + across, self.0[3] + down])
    }

    /// The part inside a square image, if both of its sides are at least `least`.
    pub fn clipped(self, side: f32, least: f32) -> Option<Self> {
        Some(Self(self.0.map(|edge| edge.clamp(0., side)))).filter(|rect| rect.size().iter().all(|&size| size >= least))
    }
}

/// Encodes a box as four offsets from another: two for its shift and two for its change of size, each with a weight.
#[derive(Clone, Copy)]
pub(crate) struct BoxCoder {
    pub shift: f32,
    pub growth: f32,
}

impl BoxCoder {
    pub fn encode(self, from: Rect, to: Rect) -> [f32; 4] {
        let shift = |axis: usize| self.shift * (to.centre()[axis] - from.centre()[axis]) / from.size()[axis];
        let growth = |axis: usize| self.growth * (to.size()[axis] / from.size()[axis]).ln();
        [shift(0), shift(1), growth(0), growth(1)]
    }

    pub fn decode(self, from: Rect, offsets: &[f32]) -> Rect {
        Rect::around(
            [0, 1].map(|axis| offsets[axis] / self.shift * from.size()[axis] + from.centre()[axis]),
            [0, 1].map(|axis| (offsets[axis + 2] / self.growth).min(MOST_GROWTH).exp() * from.size()[axis]),
        )
    }
}

/// An input of non-maximum suppression. It competes only with the boxes of its own group.
#[derive(Clone, Copy)]
pub(crate) struct NmsBox {
    pub rect: Rect,
    pub score: f32,
    pub group: usize,
    /// The index of the anchor or proposal that it came from.
    pub index: usize,
}

/// Non-maximum suppression. It keeps the best `most` boxes whose IoU with every better box kept in their group is at
/// most `overlap`.
pub(crate) fn nms(mut boxes: Vec<NmsBox>, overlap: f32, most: usize) -> Vec<NmsBox> {
    boxes.sort_by(|a, b| b.score.total_cmp(&a.score));
    let mut kept: Vec<Vec<Rect>> = vec![Vec::new(); boxes.iter().map(|one| one.group + 1).max().unwrap_or(0)];
    let survives = |one: &NmsBox| {
        // Each run of boxes is compared without a branch, so that the compiler can vectorise it.
        let overlaps_any = |run: &[Rect]| run.iter().fold(false, |any, other| any | (other.iou(one.rect) > overlap));
        let is_kept = !kept[one.group].chunks(64).any(overlaps_any);
        if is_kept {
            kept[one.group].push(one.rect);
        }
        is_kept
    };
    boxes.into_iter().filter(survives).take(most).collect()
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};

    use super::*;

    fn random(rng: &mut ChaCha8Rng) -> Rect {
        Rect::around([(); 2].map(|()| rng.random_range(0.0..90.)), [(); 2].map(|()| rng.random_range(5.0..60.)))
    }

    #[test]
    fn decoding_undoes_encoding() {
        let rng = &mut ChaCha8Rng::seed_from_u64(0);
        let coder = BoxCoder { shift: 10., growth: 5. };
        for _ in 0..200 {
            let from = random(rng);
            let to = random(rng);
            assert!(coder.decode(from, &coder.encode(from, to)).iou(to) > 0.9999);
        }
        assert_eq!(Rect([0., 0., 4., 4.]).iou(Rect([2., 0., 6., 4.])), 1. / 3.);
    }

    #[test]
    fn a_box_survives_exactly_when_no_better_survivor_of_its_group_overlaps_it() {
        let rng = &mut ChaCha8Rng::seed_from_u64(1);
        let all: Vec<_> =
            (0..600).map(|index| NmsBox { rect: random(rng), score: rng.random(), group: index % 2, index }).collect();
        let kept = nms(all.clone(), 0.5, usize::MAX);
        for one in &all {
            let beats =
                |other: &NmsBox| other.group == one.group && other.score > one.score && other.rect.iou(one.rect) > 0.5;
            assert_eq!(kept.iter().any(|other| other.index == one.index), !kept.iter().any(beats));
        }
    }
}
