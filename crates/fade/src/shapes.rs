//! Runs a sweep in parallel, on a model that can be shared between threads.

use rayon::prelude::*;

use crate::{Axis, Direction, Embedding, Image, Model, Rect, Sweep, fades::Fades, grid};

/// The number of patches that go to the model in one batch.
const PATCHES_AT_ONCE: usize = 16;

/// The shape function of each patch, row by row: the measure at each of [`Sweep::levels`].
pub type Shapes = Vec<Vec<f32>>;

impl Sweep {
    /// Fades every patch of the image, which must be at least one patch wide and high. Also gives the embedding of the
    /// unedited image, if the sweep computed it.
    pub fn shapes(&self, model: &(impl Model + ?Sized), axis: &Axis, image: &Image) -> (Shapes, Option<Embedding>) {
        let fades = Fades::new(self, image);
        let patches = grid(image.width, image.height, self.patch);
        let editor = (self.direction == Direction::Out).then(|| model.editor(image));
        let shared = match &editor {
            Some(editor) => Some(editor.unedited()),
            None => fades.shared().map(|empty| model.embed(&[empty]).remove(0)),
        };
        let of_group = |rects: &[Rect]| {
            let edits = rects.iter().flat_map(|&rect| fades.of(rect));
            let embeddings = match &editor {
                Some(editor) => editor.edited(&edits.collect::<Vec<_>>()),
                None => model.embed(&edits.map(|edit| edit.pixels).collect::<Vec<_>>()),
            };
            embeddings
                .chunks(fades.own_levels.len())
                .map(|fade| fades.shape(axis, shared.as_ref(), fade))
                .collect::<Vec<_>>()
        };
        (patches.par_chunks(PATCHES_AT_ONCE).flat_map_iter(of_group).collect(), editor.and(shared))
    }
}
