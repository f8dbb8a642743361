//! What the sweep needs from a model.

use crate::{Image, Rect};

pub type Embedding = Vec<f32>;

/// The most pixel values in one batch of full passes.
const MOST_VALUES: usize = 1 << 22;

/// New pixels for one rectangle of an image.
pub struct Edit {
    pub rect: Rect,
    pub pixels: Image,
}

impl Edit {
    /// What the part `window` of `base` looks like after this edit.
    pub fn applied_within(&self, base: &Image, window: Rect) -> Image {
        let mut seen = base.crop(window);
        if let Some(shared) = self.rect.intersection(window) {
            let source = Rect { x: shared.x - self.rect.x, y: shared.y - self.rect.y, ..shared };
            for y in 0..shared.height {
                let start = ((shared.y - window.y + y) * window.width + shared.x - window.x) * 3;
                seen.values[start..][..shared.width * 3].copy_from_slice(self.pixels.row(source, y));
            }
        }
        seen
    }
}

pub trait Model: Sync {
    /// Embeds a batch of images, which all have the same size.
    fn embed(&self, images: &[Image]) -> Vec<Embedding>;

    /// A model that can update its embedding for a small change, without a full pass, overrides this.
    fn editor<'a>(&'a self, base: &'a Image) -> Box<dyn Editor + 'a> {
        Box::new(FullPasses { model: self, base })
    }
}

/// Embeds variations of one image.
pub trait Editor: Sync {
    fn unedited(&self) -> Embedding;

    /// The embedding after each edit. Every edit is applied on its own to the unedited image.
    fn edited(&self, edits: &[Edit]) -> Vec<Embedding>;
}

/// The default editor, which runs the whole model on each edited image.
pub struct FullPasses<'a, M: ?Sized> {
    pub model: &'a M,
    pub base: &'a Image,
}

impl<M: Model + ?Sized> Editor for FullPasses<'_, M> {
    fn unedited(&self) -> Embedding {
        self.model.embed(std::slice::from_ref(self.base)).remove(0)
    }

    fn edited(&self, edits: &[Edit]) -> Vec<Embedding> {
        let embed = |edits: &[Edit]| {
            self.model
                .embed(&edits.iter().map(|edit| edit.applied_within(self.base, self.base.bounds())).collect::<Vec<_>>())
        };
        edits.chunks(MOST_VALUES.div_ceil(self.base.values.len())).flat_map(embed).collect()
    }
}
