//! A mitosis model, ready to count: from a slide to its findings.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Result, ensure};
use rayon::prelude::*;
use whyslide_dataset::{Provenance, RegionFile};
use whyslide_job::Advance;
use whyslide_mitosis::{Detector, Model};
use whyslide_predictions::HOTSPOT_MM2;
use whyslide_report::overviews;
use whyslide_results::{
    CountedArea, Figure, Findings, ImageInfo, LibraryFile, NO_TISSUE, PICTURE_PIXEL, Record, RunSettings, Scoring,
    VERSION, picture_at,
};
use whyslide_slide::{Picture, Slide, Tissue};

use crate::region_files::Outlines;

/// Pictures kept beyond those of the report's cards, as examples for a library.
const MOST_SPARE_PICTURES: usize = 1500;
const FOREIGN: &str = "most of the image was left out: it does not have the colours of H&E, \
    or is far too dark, as 12-bit data in a 16-bit file is";

/// The settings of a [`Counter`]. The default is the starter model, as it is.
#[derive(Clone, Debug, Default)]
pub struct CounterOptions {
    /// A model's file.
    pub model: Option<PathBuf>,
    /// The library that explains the figures; by default the one beside the model, else one fitted to the results.
    pub prototypes: Option<PathBuf>,
    /// The score from which a figure is called.
    pub threshold: Option<f32>,
    /// The area of the hotspot window; by default [`HOTSPOT_MM2`].
    pub area_mm2: Option<f64>,
    /// The seed for fitting a library.
    pub seed: u64,
}

impl CounterOptions {
    /// The model, with the threshold.
    pub(crate) fn load_model(&self) -> Result<Model> {
        let mut model = self.model.as_deref().map_or_else(starter_model, Model::open)?;
        if let Some(threshold) = self.threshold {
            ensure!(0. < threshold && threshold < 1., "the threshold must be between 0 and 1");
            model.settings.set_threshold(threshold);
        }
        Ok(model)
    }
}

/// The model that ships in the program.
pub fn starter_model() -> Result<Model> {
    Model::decode(whyslide_starter::MITOSIS_MODEL)
}

/// A file that belongs with a model. Only `.safetensors` is dropped from its name, so `run.1` and `run.2` stay apart.
pub(super) fn file_beside(model: &Path, kind: &str) -> PathBuf {
    let extension = format!("{kind}.safetensors");
    let has_usual_extension = model.extension().is_some_and(|own| own.eq_ignore_ascii_case("safetensors"));
    if has_usual_extension { model.with_extension(extension) } else { model.with_added_extension(extension) }
}

/// Where training leaves a model's library.
pub fn library_beside(model: &Path) -> PathBuf {
    file_beside(model, "prototypes")
}

/// The library that training left beside this model.
fn trained_library(path: &Path, model: &Model) -> Option<PathBuf> {
    // 0.3.0 dropped any extension, so a library under that name may be another model's.
    let stored_by_0_3 = || {
        let path = path.with_extension("prototypes.safetensors");
        (LibraryFile::open(&path).ok()?.scoring()?.model == model.hash()).then_some(path)
    };
    Some(library_beside(path)).filter(|path| path.exists()).or_else(stored_by_0_3)
}

/// Counts mitoses. Clones share the model.
#[derive(Clone)]
pub struct Counter {
    pub(crate) detector: Arc<Detector>,
    /// What the model was trained on.
    pub(crate) provenance: Arc<Provenance>,
    pub(crate) library: Option<PathBuf>,
    pub(crate) seed: u64,
    model: String,
    area_mm2: f64,
}

impl Counter {
    /// Loads the model.
    pub fn new(options: CounterOptions) -> Result<Self> {
        let model = options.load_model()?;
        let area_mm2 = options.area_mm2.unwrap_or(HOTSPOT_MM2);
        ensure!(area_mm2 > 0. && area_mm2.is_finite(), "the hotspot's area must be above 0");
        let library = options.prototypes.or_else(|| trained_library(options.model.as_deref()?, &model));
        // The working folder may change while the counter is kept.
        let library = library.map(std::path::absolute).transpose()?;
        Ok(Self { library, seed: options.seed, area_mm2, ..Self::of(&model) })
    }

    /// A model in memory, with the default settings.
    pub fn of(model: &Model) -> Self {
        Self {
            detector: Detector::new(model).into(),
            provenance: model.seen.clone().into(),
            library: None,
            seed: 0,
            model: model.hash().into(),
            area_mm2: HOTSPOT_MM2,
        }
    }

    /// The model's hash.
    pub fn model(&self) -> &str {
        &self.model
    }

    pub fn settings(&self) -> RunSettings {
        let detector = &self.detector.settings;
        RunSettings { threshold: detector.threshold, floor: detector.floor, area_mm2: self.area_mm2 }
    }

    pub(crate) fn scoring(&self) -> Scoring {
        let RunSettings { threshold, floor, .. } = self.settings();
        Scoring { model: self.model.clone(), threshold, floor }
    }

    /// Finds the tissue, detects in it, counts, and takes the pictures that a report and a library need.
    pub(crate) fn find(
        &self,
        image: ImageInfo,
        slide: &Slide,
        outlines: Option<&Outlines>,
        advance: Advance,
    ) -> Result<Findings> {
        self.detector.settings.admit(slide.scale())?;
        let region_file = outlines.map(|outlines| outlines.read(slide)).transpose()?;
        let region = region_file.as_ref().map(|file| Arc::new(file.region.clone()));
        let all_tissue = CountedArea::new(slide, Tissue::of(slide)?);
        let has_tissue = all_tissue.tissue_mm2() > 0.;
        let area = match &region {
            Some(region) => all_tissue.within(region.clone()),
            None => all_tissue,
        };

        let detections = self.detector.detect(slide, area.tissue(), advance)?;

        let settings = self.settings();
        let figures: Vec<Figure> = detections.iter().map(Figure::from).collect();
        let totals = area.count(&figures, settings.threshold, settings.area_mm2);
        let warning = warning(slide, &area, has_tissue, region_file.as_ref());
        let (annotations, region_classes, excluded_classes) =
            region_file.map(|file| (file.annotations, file.classes, file.excluded_classes)).unwrap_or_default();
        let record = Record {
            image,
            offset: slide.offset(),
            region: outlines.map(Outlines::name),
            region_classes,
            excluded_classes,
            warning,
            model: self.model.clone(),
            precision: self.detector.precision(),
            version: Some(VERSION.into()),
            settings,
            tissue_mm2: totals.tissue_mm2,
            hotspot: totals.hotspot,
            annotations: area.count_annotations(&annotations, &figures, settings.threshold, settings.area_mm2),
        };
        let mut findings = Findings {
            record,
            figures: detections,
            overview: Picture::default(),
            analysed: Picture::default(),
            mask: area.tissue().to_mask()?,
            region,
            annotations,
        };
        let (pictures, taken) = rayon::join(|| overviews(slide, area.tissue()), || take_pictures(&mut findings, slide));
        [findings.overview, findings.analysed] = taken.and(pictures)?;
        Ok(findings)
    }

    /// Gives fade maps to the figures with these indices, if they have a picture and no map yet.
    pub(crate) fn add_fade_maps(&self, findings: &mut Findings, indices: &[usize]) -> Result<()> {
        for &index in indices {
            let figure = &mut findings.figures[index];
            if let (Some(picture), None) = (&figure.picture, &figure.fade) {
                figure.fade = Some(self.detector.fade_map(&picture.decode()?, PICTURE_PIXEL)?);
            }
        }
        Ok(())
    }
}

fn take_pictures(findings: &mut Findings, slide: &Slide) -> Result<()> {
    let carded = findings.carded();
    let stride = findings.figures.len().div_ceil(MOST_SPARE_PICTURES);
    let figures = findings.figures.par_iter_mut().enumerate();
    figures.filter(|(index, _)| index % stride == 0 || carded.binary_search(index).is_ok()).try_for_each(
        |(_, figure)| {
            figure.picture = Some(picture_at(slide, figure.at)?);
            Ok(())
        },
    )
}

/// Why the count should not be trusted.
fn warning(slide: &Slide, area: &CountedArea, has_tissue: bool, region: Option<&RegionFile>) -> Option<String> {
    let about_tissue = [
        (!has_tissue, NO_TISSUE),
        (area.tissue_mm2() == 0., "the region holds no tissue, so nothing was counted"),
        (area.tissue().is_foreign, FOREIGN),
        (area.tissue().is_grey, "the image is grey, and the model knows only the colours of H&E"),
    ];
    let about_tissue = about_tissue.into_iter().find_map(|(applies, warning)| applies.then(|| warning.to_owned()));
    let absent = region.map(|file| &file.absent_classes).filter(|classes| !classes.is_empty());
    let about_classes = absent.map(|classes| format!("its region has no outline of class {}", classes.join(" or ")));
    let warnings: Vec<String> = [slide.warning(), about_tissue, about_classes].into_iter().flatten().collect();
    (!warnings.is_empty()).then(|| warnings.join("; "))
}
