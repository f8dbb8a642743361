//! Mapping regions, as the pipeline's task.

use std::{collections::HashSet, path::Path};

use anyhow::Result;
use serde_json::{Value, json};
use whyslide_job::{Advance, Progress};
use whyslide_regions::{Mapper, RegionMap};
use whyslide_report::{MappedSlide, write_regions};
use whyslide_results::{Catalogue, Draft, Entry, ImageFolder, Job, NO_TISSUE, PatchGrid, RegionRecord, VERSION};
use whyslide_slide::{Pyramid, Slide, Tissue};

use super::train::UNSCALED;
use crate::{
    input::Input,
    mitosis::Explaining,
    pipeline::{self, Failures, Outcome, Task, Work},
};

pub(super) struct Mapping<'a> {
    pub mapper: &'a Mapper,
    /// A map that was already made in memory, and only needs saving.
    pub made: Option<&'a RegionMap>,
}

/// Why the map should not be trusted.
pub(super) fn warning(slide: &Slide, map: &RegionMap) -> Result<Option<String>> {
    // An image without a verdict has been searched for tissue already.
    let is_bare = !map.counted.contains(&true) || map.verdict.is_some() && Tissue::of(slide)?.area_mm2() == 0.;
    Ok(slide.warning().or(is_bare.then(|| NO_TISSUE.into())))
}

impl Task for Mapping<'_> {
    type Done = RegionRecord;
    const JOB: Job = Job::Regions;
    const STAGE: &'static str = "Mapping";

    fn settings(&self) -> Value {
        // Only the rule can differ from what the model's hash stands for.
        let rule = self.mapper.header.recipe.rule;
        json!({
            "model": self.mapper.hash,
            "threshold": rule.threshold,
            "least_patches": rule.least_patches,
            "least_share": rule.least_share,
        })
    }

    fn write(&self, work: &Work, _: &Entry, draft: &Draft, advance: Advance) -> Result<()> {
        let pyramid = Pyramid::open(&work.input.path, work.input.scale)?;
        let slide = &self.mapper.slide_of(&pyramid)?;
        let map = &self.made.cloned().map_or_else(|| self.mapper.map(slide, advance), Ok)?;

        let header = &self.mapper.header;
        let view = self.mapper.view(slide)?;
        let grid = &PatchGrid::new(slide, view, header.recipe.sweep.patch);
        let marked_area = grid.area(&map.marked);
        let record = &RegionRecord {
            format: RegionRecord::FORMAT,
            image: work.image(pyramid.size(), pyramid.scale()),
            model: self.mapper.hash.clone(),
            version: Some(VERSION.into()),
            method: header.recipe.name().into(),
            settings: header.recipe,
            classes: header.classes.clone(),
            verdict: map.verdict.map(|positive| header.classes[usize::from(positive)].clone()),
            patch_size: [grid.rect(0).width(), grid.rect(0).height()],
            patches: map.counted.iter().filter(|&&counted| counted).count(),
            warning: warning(slide, map)?,
            positive_patches: map.marked.iter().filter(|&&marked| marked).count(),
            positive_share: marked_area / grid.area(&map.counted).max(1.),
            positive_mm2: pyramid.scale().map(|scale| scale.area_mm2(marked_area)),
        };
        write_regions(draft, &MappedSlide { slide, view, grid, map, record, is_unscaled: header.pixel.is_none() })
    }

    fn result_in(entry: &Entry) -> Option<RegionRecord> {
        entry.regions.clone()
    }

    fn explain(&self, catalogue: &Catalogue, _: &HashSet<ImageFolder>, progress: &dyn Progress) -> Result<Failures> {
        Explaining::finish_curation(catalogue, progress).map(|_| Failures::new())
    }
}

/// Maps each input, and writes a report on each and a table of all.
pub fn map(
    inputs: &[Input],
    mapper: &Mapper,
    results: &Path,
    progress: &dyn Progress,
) -> Result<Vec<Outcome<RegionRecord>>> {
    if mapper.header.pixel.is_none() {
        progress.note(UNSCALED);
    }
    pipeline::run(&Mapping { mapper, made: None }, inputs, results, progress)
}
