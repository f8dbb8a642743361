//! The few slides being looked at. Each part of one is read when first needed, so the picture waits for no other.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use anyhow::{Context, Result, anyhow};
use quick_cache::{
    DefaultHashBuilder, OptionsBuilder, UnitWeighter,
    sync::{Cache, DefaultLifecycle},
};
use whyslide_results::{Explainer, ImageFolder, ImageInfo, RegionLayer, review::SlideReview};
use whyslide_slide::{Pyramid, Scale, Slide};

use crate::flags::describe;

/// Each has its own cache of decoded tiles.
const MOST_OPEN: usize = 4;

/// Made once, by the first thread to ask.
struct Lazy<T>(OnceLock<Result<T, String>>);

impl<T> Lazy<T> {
    fn new() -> Self {
        Self(OnceLock::new())
    }

    fn get(&self, make: impl FnOnce() -> Result<T>) -> Result<&T> {
        let made = self.0.get_or_init(|| make().map_err(|error| describe(&error)));
        made.as_ref().map_err(|error| anyhow!("{error}"))
    }
}

pub(super) struct Opened {
    pub folder: ImageFolder,
    pub revision: String,
    pub image: ImageInfo<Option<Scale>>,
    pyramid: Lazy<Option<Pyramid>>,
    overview: Lazy<Pyramid>,
    review: Lazy<SlideReview>,
    explainer: Lazy<Explainer>,
    regions: Lazy<Option<RegionLayer>>,
}

impl Opened {
    /// `None` if the image's file is nowhere to be found.
    pub fn pyramid(&self) -> Result<Option<&Pyramid>> {
        let open = || self.folder.locate(&self.image).map(|path| self.image.open(&path)).transpose();
        self.pyramid.get(open).map(Option::as_ref)
    }

    /// The image, if its file can be found and read.
    pub fn available(&self) -> Option<&Pyramid> {
        self.pyramid().ok().flatten()
    }

    /// The same at the scale of its count.
    pub fn slide(&self) -> Option<Slide> {
        Some(self.available()?.with_scale(self.image.mpp?))
    }

    /// The small picture of the whole that the results keep.
    pub fn overview(&self) -> Result<&Pyramid> {
        self.overview.get(|| Ok(Pyramid::from_pixels(self.review()?.findings.overview.decode()?, None)))
    }

    pub fn review(&self) -> Result<&SlideReview> {
        self.review.get(|| SlideReview::open(&self.folder))
    }

    pub fn explainer(&self) -> Result<&Explainer> {
        self.explainer.get(|| Explainer::of(&self.folder))
    }

    pub fn regions(&self) -> Result<&RegionLayer> {
        let layer = self.regions.get(|| RegionLayer::open(&self.folder))?.as_ref();
        let is_of_this_image = |layer: &&RegionLayer| layer.record.image.fingerprint == self.image.fingerprint;
        layer.filter(is_of_this_image).context("there is no region map of this image as it is now")
    }
}

pub(super) struct OpenedSlides {
    results: PathBuf,
    /// By the folder's name and its revision, so that a slide is opened anew whenever its results have changed.
    recent: Cache<(String, String), Arc<Opened>>,
}

impl OpenedSlides {
    pub fn new(results: &Path) -> Self {
        // With several shards, each would hold a few slides of its own.
        let mut options = OptionsBuilder::new();
        options.shards(1).estimated_items_capacity(MOST_OPEN).weight_capacity(MOST_OPEN as u64);
        let options = options.build().expect("both capacities are given");
        let recent =
            Cache::with_options(options, UnitWeighter, DefaultHashBuilder::default(), DefaultLifecycle::default());
        Self { results: results.into(), recent }
    }

    pub fn get(&self, name: &str) -> Result<Arc<Opened>> {
        let folder = ImageFolder::named(&self.results, name)?;
        let revision = folder.revision();
        self.recent.get_or_insert_with(&(name.to_owned(), revision.clone()), || {
            Ok(Arc::new(Opened {
                image: folder.image()?,
                folder,
                revision,
                pyramid: Lazy::new(),
                overview: Lazy::new(),
                review: Lazy::new(),
                explainer: Lazy::new(),
                regions: Lazy::new(),
            }))
        })
    }

    /// Looks again for a slide that was not found, since its drive may be back.
    pub fn get_afresh(&self, name: &str) -> Result<Arc<Opened>> {
        let opened = self.get(name)?;
        if opened.available().is_none() {
            self.recent.remove(&(name.to_owned(), opened.revision.clone()));
        }
        self.get(name)
    }
}
