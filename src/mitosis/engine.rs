use std::{path::Path, sync::Arc};

use anyhow::{Context, Result};
use whyslide_dataset::MarkedImage;
use whyslide_mitosis::{Detector, Model};
use whyslide_predictions::{HOTSPOT_MM2, Hotspot, scoring::Matching};
use whyslide_review::{Findings, NO_TISSUE, PICTURE_PIXEL, Record, RunSettings};
use whyslide_slide::{Picture, Region, Slide, Tissue};
use whyslide_store::file_fingerprint;

use crate::batch::{Advance, file_name};

const FOREIGN: &str = "most of the image was left out: it does not have the colours of H&E, \
    or is far too dark, as 12-bit data in a 16-bit file is";

/// A detector with the settings of one run.
pub struct Engine {
    pub detector: Detector,
    /// The model's hash.
    pub model: String,
    /// Of the hotspot window.
    pub area_mm2: f64,
    /// Whether reports are to say that their images are painted.
    pub painted: bool,
}

impl Engine {
    pub fn new(model: &Model) -> Self {
        Self { detector: Detector::new(model), model: model.hash().into(), area_mm2: HOTSPOT_MM2, painted: false }
    }

    pub fn settings(&self) -> RunSettings {
        RunSettings {
            threshold: self.detector.settings.threshold,
            floor: self.detector.settings.floor,
            area_mm2: self.area_mm2,
        }
    }

    /// `slide` was opened from `path`, and `region` read from the file beside it. `advance` is told each share of the
    /// work done.
    pub fn findings(
        &self,
        path: &Path,
        slide: &Slide,
        region: Option<(&Path, Arc<Region>)>,
        advance: Advance,
    ) -> Result<Findings> {
        self.detector.settings.admit(slide.scale())?;
        let (all_tissue, fingerprint) = rayon::join(|| Tissue::of(slide), || file_fingerprint(path));
        let (all_tissue, fingerprint, settings) = (all_tissue?, fingerprint?, self.settings());
        let (has_tissue, (region_file, region)) = (all_tissue.area_mm2() > 0., region.unzip());
        let tissue = region.into_iter().fold(all_tissue, Tissue::limited_to);
        let tissue_mm2 = tissue.area_mm2();
        let warnings = [
            (!has_tissue, NO_TISSUE),
            (tissue_mm2 == 0., "the region holds no tissue, so nothing was counted"),
            (tissue.is_foreign, FOREIGN),
            (tissue.is_grey, "the image is grey, and the model knows only the colours of H&E"),
        ];
        let candidates = self.detector.detect(slide, &tissue, advance)?;
        let accepted: Vec<_> =
            candidates.iter().filter(|one| one.score >= settings.threshold).map(|one| one.at).collect();
        let record = Record {
            image: file_name(path),
            fingerprint,
            painted: self.painted,
            width: slide.size().0,
            height: slide.size().1,
            mpp: slide.scale(),
            offset: slide.offset(),
            region: region_file.map(file_name),
            warning: slide
                .warning()
                .or(warnings.into_iter().find_map(|(applies, warning)| applies.then(|| warning.into()))),
            model: self.model.clone(),
            precision: self.detector.precision(),
            settings,
            tissue_mm2,
            hotspot: Hotspot::find(&accepted, settings.area_mm2, slide, &tissue),
        };
        Findings::new(record, candidates, slide, &tissue)
    }

    /// Gives fade maps to the figures with these indices, if they have a picture.
    pub(crate) fn add_fade_maps(
        &self,
        findings: &mut Findings,
        indices: impl IntoIterator<Item = usize>,
    ) -> Result<()> {
        for index in indices {
            if let Some(figure) = findings.figures.get_mut(index).filter(|figure| figure.fade.is_none()) {
                let fade = |picture: &Picture| self.detector.fade_map(&picture.decode()?, PICTURE_PIXEL);
                figure.fade = figure.picture.as_ref().map(fade).transpose()?;
            }
        }
        Ok(())
    }

    /// The findings in a labelled image, each matched to its marks.
    pub(crate) fn matched(&self, image: &MarkedImage, slide: &Slide) -> Result<(Findings, Matching)> {
        let findings =
            self.findings(&image.path, slide, None, &|_| ()).with_context(|| image.path.display().to_string())?;
        let found: Vec<_> = findings.figures.iter().map(|figure| (figure.at, figure.score)).collect();
        let matching =
            Matching::new(&found, &image.mitoses().collect::<Vec<_>>(), slide.scale(), findings.record.tissue_mm2);
        Ok((findings, matching))
    }
}
