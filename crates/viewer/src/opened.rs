//! The few slides being looked at. Each part of one is read when first needed, so the picture waits for no other.

use std::{
    num::NonZeroUsize,
    path::PathBuf,
    sync::{Arc, Mutex, OnceLock},
};

use anyhow::{Context, Result, anyhow};
use lru::LruCache;
use whyslide_review::{Explainer, Identity, ImageFolder, Job, RegionLayer, Specimen};
use whyslide_slide::{Scale, Slide};

use crate::{Options, server::locked};

/// Each has its own cache of decoded tiles.
const MOST_OPEN: NonZeroUsize = NonZeroUsize::new(4).expect("it is not zero");

/// Made once, by the first thread to ask.
struct Lazy<T>(OnceLock<Result<T, String>>);

impl<T> Lazy<T> {
    fn new() -> Self {
        Self(OnceLock::new())
    }

    fn get(&self, make: impl FnOnce() -> Result<T>) -> Result<&T> {
        let made = self.0.get_or_init(|| make().map_err(|error| format!("{error:#}")));
        made.as_ref().map_err(|error| anyhow!("{error}"))
    }
}

pub(crate) struct Opened {
    pub folder: ImageFolder,
    pub revision: String,
    pub identity: Identity,
    library: Option<PathBuf>,
    slide: Lazy<Option<Slide>>,
    overview: Lazy<Slide>,
    specimen: Lazy<Specimen>,
    explainer: Lazy<(Explainer, Option<String>)>,
    regions: Lazy<Option<RegionLayer>>,
}

impl Opened {
    /// `None` if its file is nowhere to be found.
    pub fn slide(&self) -> Result<Option<&Slide>> {
        let open = || self.identity.locate(&self.folder).map(|path| self.identity.open(&path)).transpose();
        self.slide.get(open).map(Option::as_ref)
    }

    pub fn slide_at_hand(&self) -> Option<&Slide> {
        self.slide().ok().flatten()
    }

    /// The small picture of the whole that the results keep.
    pub fn overview(&self) -> Result<&Slide> {
        self.overview.get(|| Ok(Slide::from_pixels(self.specimen()?.findings.overview.decode()?, Scale::square(1.))))
    }

    pub fn specimen(&self) -> Result<&Specimen> {
        self.specimen.get(|| Specimen::open(&self.folder))
    }

    /// With its library's id.
    pub fn explainer(&self) -> Result<&(Explainer, Option<String>)> {
        self.explainer.get(|| {
            let explainer = Explainer::of(&self.folder, self.library.as_deref())?;
            let id = explainer.library().map(|file| file.id());
            Ok((explainer, id))
        })
    }

    pub fn regions(&self) -> Result<&RegionLayer> {
        let layer = self.regions.get(|| RegionLayer::open(&self.folder.for_job(Job::Regions)))?.as_ref();
        let is_of_this_image = |layer: &&RegionLayer| {
            let own = &layer.record.fingerprint;
            own.is_none() || *own == self.identity.fingerprint
        };
        layer.filter(is_of_this_image).context("there is no region map of this image as it is now")
    }
}

pub(crate) struct OpenedSlides {
    results: PathBuf,
    library: Option<PathBuf>,
    recent: Mutex<LruCache<String, Arc<Opened>>>,
}

impl OpenedSlides {
    pub fn new(options: &Options) -> Self {
        let recent = Mutex::new(LruCache::new(MOST_OPEN));
        Self { results: options.results.clone(), library: options.library.clone(), recent }
    }

    /// Opened anew whenever its results have changed on disk.
    pub fn get(&self, name: &str) -> Result<Arc<Opened>> {
        let folder = ImageFolder::named(&self.results, name, Job::Mitoses)?;
        let (revision, mut recent) = (folder.revision(), locked(&self.recent));
        if let Some(opened) = recent.get(name).filter(|opened| opened.revision == revision) {
            return Ok(opened.clone());
        }
        let opened = Arc::new(Opened {
            identity: Identity::of(&folder)?,
            folder,
            revision,
            library: self.library.clone(),
            slide: Lazy::new(),
            overview: Lazy::new(),
            specimen: Lazy::new(),
            explainer: Lazy::new(),
            regions: Lazy::new(),
        });
        recent.put(name.into(), opened.clone());
        Ok(opened)
    }

    /// Looks again for a slide that was not found, since its drive may be back.
    pub fn get_afresh(&self, name: &str) -> Result<Arc<Opened>> {
        if self.get(name)?.slide_at_hand().is_none() {
            locked(&self.recent).pop(name);
        }
        self.get(name)
    }
}
