use crate::{Image, Rect};

pub type Embedding = Vec<f32>;

/// Pixel values held at once for full passes.
const MOST_VALUES: usize = 1 << 22;

/// New pixels for one rectangle of an image.
pub struct Edit {
    pub rect: Rect,
    pub pixels: Image,
}

impl Edit {
    /// What the part `window` of `base` looks like after this edit.
    pub fn seen_through(&self, base: &Image, window: Rect) -> Image {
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
    /// The images are all of one size.
    fn embed(&self, images: &[Image]) -> Vec<Embedding>;

    /// A model that can update its embedding for a small change, without a full pass, overrides this.
    fn editor<'a>(&'a self, base: &'a Image) -> Box<dyn Editor + 'a> {
        Box::new(FullPasses { model: self, base })
    }
}

/// Embeds variations of one image.
pub trait Editor: Sync {
    fn unedited(&self) -> Embedding;

    /// One embedding for each edit, made alone.
    fn edited(&self, edits: &[Edit]) -> Vec<Embedding>;
}

/// The editor that any model has: it runs the whole model on each edited image.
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
                .embed(&edits.iter().map(|edit| edit.seen_through(self.base, self.base.bounds())).collect::<Vec<_>>())
        };
        edits.chunks(MOST_VALUES.div_ceil(self.base.values.len())).flat_map(embed).collect()
    }
}
