//! Whether an input's result stands, or must be made.

use std::path::{self, Path};

use anyhow::Result;
use serde_json::json;
use whyslide_results::{Catalogue, ImageFolder, Job, JobState, Request, VERSION, file_name, names, path_text};
use whyslide_slide::ensure_not_folder;
use whyslide_store::{file_fingerprint, fingerprint, is_sampled, modification_stamp};

use super::task::{Task, Work};
use crate::{input::Input, region_files::RegionFiles};

pub(super) struct Plan<'a> {
    pub work: Work<'a>,
    /// A hash of all that the result depends on.
    pub stamp: String,
    pub request: Request,
    pub is_done: bool,
}

impl<'a> Plan<'a> {
    pub fn new<T: Task>(
        task: &T,
        input: &'a Input,
        folder: &ImageFolder,
        regions: &RegionFiles,
        catalogue: &Catalogue,
    ) -> Result<Self> {
        ensure_not_folder(&input.path)?;
        let earlier = folder.state(T::JOB).unwrap_or_default();
        let entry = catalogue.entry(folder);
        let earlier_image = entry.image_of(T::JOB);
        let modified = modification_stamp(&input.path);

        // A large file's fingerprint only samples it, so its modification time is part of the stamp too. While that is
        // unchanged, the stored fingerprint is used again.
        let is_large = is_sampled(&input.path);
        let contents = match (earlier_image, &earlier.request) {
            (Some((_, contents)), Some(request)) if is_large && request.modified == modified => contents.into(),
            _ => file_fingerprint(&input.path)?,
        };
        let find = |region| regions.find(region, &input.path, &|| Ok(contents.clone()));
        let outlines = input.region.as_ref().map(find).transpose()?;
        let region = outlines.as_ref().map(|outlines| path_and_fingerprint(&outlines.path, folder)).transpose()?;
        let classes = outlines.as_ref().map(|outlines| outlines.classes.clone()).unwrap_or_default();

        let dependencies = json!({
            "version": VERSION,
            "settings": task.settings(),
            "image": contents,
            "modified": is_large.then_some(&modified),
            "painted": input.painted,
            "mpp": input.scale.mpp,
            "override_mpp": input.scale.overrides,
            "region": region.as_ref().map(|(_, fingerprint)| fingerprint),
            "region_modified": outlines.iter().find(|file| is_sampled(&file.path)).map(|file| modification_stamp(&file.path)),
            "region_classes": classes.include,
            "exclude_classes": classes.exclude,
        });
        let stamp = fingerprint([dependencies.to_string().as_bytes()]);
        let stands = earlier.stamp.as_ref() == Some(&stamp) && earlier_image.is_some() && is_whole(folder, T::JOB);
        let is_renamed = stands && earlier_image.is_some_and(|(name, _)| name != file_name(&input.path));
        let request = Request {
            name: file_name(&input.path),
            modified,
            mpp: input.scale.mpp,
            override_mpp: input.scale.overrides,
            region,
            region_classes: classes.include,
            exclude_classes: classes.exclude,
        };
        let work = Work { input, fingerprint: contents, outlines, is_renamed };
        Ok(Self { work, stamp, request, is_done: stands && !is_renamed })
    }

    /// The job's state once the result is made.
    pub fn state(&self) -> JobState {
        JobState { stamp: Some(self.stamp.clone()), request: Some(self.request.clone()), ..JobState::default() }
    }
}

/// What a run notes in the folders that it has yet to reach.
pub(crate) fn settings_stamp(task: &impl Task, has_region: bool) -> String {
    fingerprint([json!([task.settings(), has_region]).to_string().as_bytes()])
}

/// The image's own map is named from its folder, so that it is still found when the results have moved.
fn path_and_fingerprint(outlines: &Path, folder: &ImageFolder) -> Result<(String, String)> {
    let fingerprint = file_fingerprint(outlines)?;
    let own_map = folder.job_file(Job::Regions, "geojson").canonicalize();
    let is_own_map = own_map.is_ok_and(|own| outlines.canonicalize().is_ok_and(|file| file == own));
    Ok((if is_own_map { file_name(outlines) } else { path_text(&path::absolute(outlines)?) }, fingerprint))
}

/// Whether nobody has deleted a file of the result. The report on mitoses is left to the step that explains them.
fn is_whole(folder: &ImageFolder, job: Job) -> bool {
    let others = match job {
        Job::Mitoses => vec![folder.file(names::CANDIDATES)],
        Job::Regions => vec![folder.file(names::HEATMAP), folder.report(job)],
    };
    let tables = ["csv", "geojson"].map(|extension| folder.job_file(job, extension));
    tables.iter().chain(&others).all(|file| file.exists())
}
