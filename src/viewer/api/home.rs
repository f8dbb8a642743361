//! The list of slides, and what is done to all of them.

use std::path::{self, PathBuf};

use anyhow::{Context, ensure};
use axum::{
    Json,
    extract::{Path, State},
    response::Response,
};
use serde::{Deserialize, Serialize};
use serde_json::json;
use whyslide_report::summary_table;
use whyslide_results::{Job, Row, Summary, claim_folders, file_name, find_folder, names::DATASET_PREFIX};
use whyslide_slide::GivenScale;

use super::request::{Named, Shared, answer, download};
use crate::{Input, flags::describe, review::export_dataset};

pub(super) async fn viewer(State(app): Shared) -> Response {
    answer(move || {
        let results = path::absolute(&app.options.results)?;
        let model = app.options.counting.model.as_deref().map_or("the starter model".into(), file_name);
        Ok(Json(json!({ "results": results.to_string_lossy(), "reviewer": app.options.reviewer, "model": model })))
    })
    .await
}

#[derive(Serialize)]
struct ListedRow {
    #[serde(flatten)]
    row: Row,
    /// Why its count should be made again.
    stale: Option<&'static str>,
}

pub(super) async fn catalogue(State(app): Shared) -> Response {
    answer(move || {
        // First, so that a run is never shown as over before its results are listed.
        let detection = app.detection.status();
        let entries = app.catalogue().entries()?;
        let waiting = app.waiting.list(&app.options, &entries)?;
        let Summary { rows, warnings, .. } = Summary::new(&entries, |_| false);
        let rows = rows.into_iter().zip(&entries).map(|(row, entry)| ListedRow { row, stale: app.staleness(entry) });
        let rows: Vec<_> = rows.collect();
        Ok(Json(json!({ "detection": detection, "waiting": waiting, "rows": rows, "warnings": warnings })))
    })
    .await
}

/// The name of a slide with these contents whose file can be read, or null.
pub(super) async fn holder(State(app): Shared, Path(fingerprint): Path<String>) -> Response {
    answer(move || {
        let entries = app.catalogue().entries()?.into_iter();
        let mut names =
            entries.filter(|entry| entry.fingerprint() == Some(&fingerprint)).map(|entry| entry.folder.name());
        Ok(Json(names.find(|name| app.slides.get(name).is_ok_and(|opened| opened.available().is_some()))))
    })
    .await
}

pub(super) async fn summary(State(app): Shared) -> Response {
    answer(move || {
        let summary = Summary::new(&app.catalogue().entries()?, |_| false);
        Ok(download("text/csv; charset=utf-8", summary_table(&summary)?))
    })
    .await
}

#[derive(Deserialize)]
pub(super) struct Chosen {
    path: String,
    mpp: Option<f64>,
}

pub(super) async fn detect(State(app): Shared, Json(chosen): Json<Vec<Chosen>>) -> Response {
    answer(move || {
        ensure!(!chosen.is_empty(), "no image was chosen");
        let waiting = app.waiting.list(&app.options, &app.catalogue().entries()?)?;
        let input = |Chosen { path, mpp }: Chosen| {
            // Only what was listed, so that the page cannot have other files read.
            let listed = waiting.iter().find(|image| image.path == path);
            let file = &listed.with_context(|| format!("{path} is not among the images waiting for detection"))?.file;
            ensure!(
                !find_folder(&app.options.results, file).is_some_and(|own| app.counter.differs_from_awaited_run(&own)),
                "{} was to be counted in a region or with other settings: run that command again to finish it",
                file_name(file)
            );
            let scale = GivenScale { mpp: mpp.or(app.options.scale.mpp), ..app.options.scale };
            scale.reconcile(None, "").map(|_| Input::new(file, scale))
        };
        let mut inputs = chosen.into_iter().map(input).collect::<Result<Vec<_>, _>>()?;
        // Every listed slide gets a row: a damaged one fails with its reason, and one left unticked is pending.
        let damaged = waiting.iter().filter(|image| image.is_unreadable());
        inputs.extend(damaged.map(|image| Input::new(&image.file, app.options.scale)));
        let results = &app.options.results;
        // Scanners' shares are often read-only.
        let advice = || format!("cannot write {}, so start the viewer with -o and another folder", results.display());
        std::fs::create_dir_all(results).with_context(advice)?;
        claim_folders(results, &waiting.iter().map(|image| &*image.file).collect::<Vec<_>>())?;
        app.detect(vec![(app.counter.clone(), inputs)]).map(Json)
    })
    .await
}

/// Detects again, for a scale that was mistyped.
pub(super) async fn rescale(Named { app, name }: Named, Json(mpp): Json<f64>) -> Response {
    answer(move || app.redo(&[name], Some(mpp)).map(Json)).await
}

/// Detects again, for counts that are stale.
pub(super) async fn redo(State(app): Shared, Json(names): Json<Vec<String>>) -> Response {
    answer(move || app.redo(&names, None).map(Json)).await
}

pub(super) async fn stop(State(app): Shared) -> Json<()> {
    app.detection.stop();
    Json(())
}

pub(super) async fn dataset(State(app): Shared) -> Response {
    answer(move || {
        let results = path::absolute(&app.options.results)?;
        let mut paths = (1..).map(|number| results.join(format!("{DATASET_PREFIX}{number}")));
        let output = paths.find(|path| !path.exists()).expect("some number is free");
        Ok(Json(json!({ "exported": export_dataset(&results, &output)?, "path": output.to_string_lossy() })))
    })
    .await
}

pub(super) async fn about(Named { app, name }: Named) -> Response {
    answer(move || {
        let opened = app.slides.get_afresh(&name)?;
        Ok(Json(json!({
            "name": name,
            "identity": opened.image,
            "revision": opened.revision,
            "available": opened.available().is_some(),
            "unreadable": opened.pyramid().err().as_ref().map(describe),
            "last_seen": opened.folder.input()?.to_string_lossy(),
            "stale": app.staleness(&app.catalogue().entry(&opened.folder)),
            "has_mitoses": opened.folder.has_result(Job::Mitoses),
            "has_regions": opened.folder.has_result(Job::Regions),
        })))
    })
    .await
}

/// Slides seldom move alone, so the others that are missing are looked for in the same folder.
pub(super) async fn point_to(slide: Named, Json(path): Json<String>) -> Response {
    slide
        .answer(move |app, opened| {
            // File managers copy a path in quotes.
            let path = PathBuf::from(path.trim().trim_matches('"'));
            opened.folder.point_to(&path)?;
            let folder = if path.is_dir() { &path } else { path.parent().unwrap_or(&path) };
            let entries = app.catalogue().entries()?.into_iter();
            let missing = entries.filter(|entry| !entry.input.exists() && folder.join(&entry.name).is_file());
            let found = missing.filter(|entry| entry.folder.point_to(folder).is_ok()).count();
            app.exporter.note_change();
            Ok(Json(json!({ "others": found })))
        })
        .await
}
