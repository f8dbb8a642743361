//! The faded images that a sweep shows to a model.

use crate::{Axis, Direction, Edit, Embedding, Fill, Image, Rect, Sweep};

pub(crate) struct Fades<'a> {
    sweep: &'a Sweep,
    image: &'a Image,
    blurred: Option<Image>,
    colour: [f32; 3],
    /// The values of t at which each patch needs an image of its own. At any other, all patches share one image.
    pub own_levels: Vec<f32>,
}

impl<'a> Fades<'a> {
    pub fn new(sweep: &'a Sweep, image: &'a Image) -> Self {
        let blurred = (sweep.fill == Fill::Blur).then(|| image.blurred(sweep.patch.div_ceil(4)));
        let colour = match sweep.fill {
            Fill::Mean => image.mean_colour(),
            Fill::White => [255.; 3],
            Fill::Black | Fill::Blur => [0.; 3],
        };
        let own_levels = match sweep.direction {
            Direction::Out => 0..sweep.steps - 1,
            Direction::In => usize::from(blurred.is_none())..sweep.steps,
        };
        Self { sweep, image, blurred, colour, own_levels: sweep.levels()[own_levels].into() }
    }

    /// Switches to a sweep that differs only in its measure, which does not affect the images.
    pub fn measured_by(self, sweep: &'a Sweep) -> Self {
        Self { sweep, ..self }
    }

    /// The image at which every patch's fade starts: the whole image, or an empty one. A fade into a blurred image has
    /// none.
    pub fn shared(&self) -> Option<Image> {
        match self.sweep.direction {
            Direction::Out => Some(self.image.clone()),
            Direction::In => {
                self.blurred.is_none().then(|| Image::plain(self.sweep.patch, self.sweep.patch, self.colour))
            }
        }
    }

    /// The faded patch at each of `own_levels`.
    pub fn of(&self, rect: Rect) -> impl Iterator<Item = Edit> {
        let rect = if self.sweep.direction == Direction::In { rect.grown_to(self.sweep.patch) } else { rect };
        let plain = || Image::plain(rect.width, rect.height, self.colour);
        let patch = self.image.crop(rect);
        let fill = self.blurred.as_ref().map_or_else(plain, |all| all.crop(rect));
        self.own_levels.iter().map(move |&t| Edit { rect, pixels: patch.faded(&fill, t) })
    }

    /// A patch's shape function, from the embeddings of the shared image and of its own.
    pub fn shape(&self, axis: &Axis, shared: Option<&Embedding>, own: &[Embedding]) -> Vec<f32> {
        let (before, after) = if self.sweep.direction == Direction::In { (shared, None) } else { (None, shared) };
        let start = shared.unwrap_or(&own[0]);
        before
            .into_iter()
            .chain(own)
            .chain(after)
            .map(|embedding| self.sweep.measured(axis, start, embedding))
            .collect()
    }
}
