//! The list of slides, and what is done to all of them.

use std::path::{self, PathBuf};

use anyhow::{Context, ensure};
use axum::{
    Json,
    extract::{Path, State},
    response::Response,
};
use serde::Deserialize;
use serde_json::json;
use whyslide_review::{Job, export_dataset, summary_table};
use whyslide_slide::{GivenScale, Slide};

use super::{Named, Shared, answer, download};
use crate::detection::Detection;

pub(super) async fn viewer(State(app): Shared) -> Response {
    answer(move || {
        let results = path::absolute(&app.options.results)?;
        Ok(Json(json!({ "results": results.to_string_lossy(), "reviewer": app.options.reviewer, "model": app.models.name() })))
    })
    .await
}

pub(super) async fn catalogue(State(app): Shared) -> Response {
    answer(move || {
        // First, so that a run is never shown as over before its results are listed.
        let detection = app.detection.status();
        let rows = app.catalogue.rows(&app.options.results)?;
        Ok(Json(
            json!({ "detection": detection, "waiting": app.catalogue.waiting(&app.options, &rows)?, "rows": rows }),
        ))
    })
    .await
}

/// The name of a slide with these contents whose file is at hand, or null.
pub(super) async fn holder(State(app): Shared, Path(fingerprint): Path<String>) -> Response {
    answer(move || {
        let rows = app.catalogue.rows(&app.options.results)?.into_iter();
        let mut names = rows.filter(|row| row.fingerprint.as_ref() == Some(&fingerprint)).map(|row| row.folder);
        Ok(Json(names.find(|name| app.slides.get(name).is_ok_and(|opened| opened.slide_at_hand().is_some()))))
    })
    .await
}

pub(super) async fn summary(State(app): Shared) -> Response {
    answer(move || Ok(download("text/csv; charset=utf-8", summary_table(&app.catalogue.rows(&app.options.results)?)?)))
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
        let waiting = app.catalogue.waiting(&app.options, &app.catalogue.rows(&app.options.results)?)?;
        let image = |Chosen { path, mpp }: Chosen| {
            // Only what was listed, so that the page cannot have other files read.
            let listed = waiting.iter().find(|image| image.path == path);
            let file = &listed.with_context(|| format!("{path} is not among the images waiting for detection"))?.file;
            let scale = GivenScale { mpp: mpp.or(app.options.scale.mpp), ..app.options.scale };
            scale.reconcile(None, "").map(|_| (file.clone(), scale))
        };
        let (images, results) = (chosen.into_iter().map(image).collect::<Result<_, _>>()?, &app.options.results);
        // Scanners' shares are often read-only.
        let advice = || format!("cannot write {}, so start the viewer with -o and another folder", results.display());
        std::fs::create_dir_all(results).with_context(advice)?;
        Detection::start(&app, images).map(Json)
    })
    .await
}

/// Detects again, for a scale that was mistyped.
pub(super) async fn rescale(Named { app, name }: Named, Json(mpp): Json<f64>) -> Response {
    answer(move || {
        let (opened, scale) = (app.slides.get(&name)?, GivenScale { mpp: Some(mpp), ..app.options.scale });
        let record = &opened.specimen()?.findings.record;
        let advice = "these results were made with another model, settings or region: run `mitosis detect` again";
        ensure!(app.models.would_repeat(record), advice);
        let path = opened.identity.locate(&opened.folder).context("the slide is not at hand")?;
        // A run that fails would leave the slide without results, so what would make it fail is asked first.
        app.models.admit(Slide::open(&path, scale)?.scale())?;
        opened.identity.point_to(&opened.folder, &path)?;
        Detection::start(&app, vec![(path, scale)]).map(Json)
    })
    .await
}

pub(super) async fn stop(State(app): Shared) -> Json<()> {
    app.detection.stop();
    Json(())
}

pub(super) async fn dataset(State(app): Shared) -> Response {
    answer(move || {
        let results = path::absolute(&app.options.results)?;
        let mut paths = (1..).map(|number| results.join(format!("dataset-{number}")));
        let output = paths.find(|path| !path.exists()).expect("some number is free");
        Ok(Json(json!({ "taught": export_dataset(&results, &output)?, "path": output.to_string_lossy() })))
    })
    .await
}

pub(super) async fn about(Named { app, name }: Named) -> Response {
    answer(move || {
        let opened = app.slides.get_afresh(&name)?;
        Ok(Json(json!({
            "name": name,
            "identity": opened.identity,
            "revision": opened.revision,
            "at_hand": opened.slide_at_hand().is_some(),
            "unreadable": opened.slide().err().map(|error| format!("{error:#}")),
            "last_seen": opened.folder.input()?,
            "has_mitoses": opened.folder.is_finished(),
            "has_regions": opened.folder.for_job(Job::Regions).is_finished(),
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
            opened.identity.point_to(&opened.folder, &path)?;
            let folder = if path.is_dir() { &path } else { path.parent().unwrap_or(&path) };
            let rows = app.catalogue.rows(&app.options.results)?.into_iter();
            let missing = rows.filter(|row| !PathBuf::from(&row.path).exists() && folder.join(&row.image).is_file());
            let others = missing.filter_map(|row| app.slides.get(&row.folder).ok());
            let found = others.filter(|other| other.identity.point_to(&other.folder, folder).is_ok()).count();
            app.exporter.note_change();
            Ok(Json(json!({ "others": found })))
        })
        .await
}
