//! Figures, decisions and counts. All counting is done here, so the page shows what the exports will say.

use anyhow::{Context, Result, ensure};
use axum::{
    Json,
    extract::{Path, Query},
    response::{Html, IntoResponse, Response},
};
use serde::{Deserialize, Serialize};
use serde_json::json;
use whyslide_report::{Density, Export};
use whyslide_results::{
    Record, Status,
    review::{Change, Outline, ReviewCounts},
};

use super::request::{Named, download};
use crate::viewer::opened::Opened;

/// What stays the same while a person reviews.
#[derive(Serialize)]
struct Figures<'a> {
    version: String,
    record: &'a Record,
    /// The size of the tissue mask's cells.
    tissue_step: [f64; 2],
    /// x, y and score.
    figures: Vec<(f64, f64, f32)>,
}

pub(super) async fn figures(slide: Named) -> Response {
    slide
        .answer(|_, opened| {
            let slide = opened.review()?;
            let findings = &slide.findings;
            let figures = findings.figures.iter().map(|figure| (figure.at.x, figure.at.y, figure.score)).collect();
            let tissue_step = findings.mask.step;
            Ok(Json(Figures { version: slide.version()?, record: &findings.record, tissue_step, figures })
                .into_response())
        })
        .await
}

#[derive(Serialize)]
struct Shown {
    revision: String,
    version: String,
    /// A letter for each figure, and then for each of `others`.
    states: String,
    /// The places that only a person marked.
    others: Vec<(f64, f64)>,
    tally: ReviewCounts,
    density: Density,
    regions: Vec<Outline>,
    searched: Vec<Outline>,
    set_aside: usize,
    /// The number by which the change just made can be undone.
    entry: Option<usize>,
}

fn letter(status: Status) -> char {
    match status {
        Status::Called => 'c',
        Status::Borderline => 'b',
        Status::Accepted => 'a',
        Status::Rejected => 'r',
        Status::Outside => 'o',
    }
}

/// With a `threshold`, the review as it would stand under that one.
fn shown(opened: &Opened, threshold: Option<f32>) -> Result<Shown> {
    // Taken first, so that a change made meanwhile is fetched again.
    let revision = opened.folder.review_revision();
    let slide = opened.review()?;
    let mut review = slide.review()?;
    review.threshold = threshold.or(review.threshold);
    let state = slide.state_under(review)?;
    let cells = || state.cells.iter();
    Ok(Shown {
        revision,
        version: slide.version()?,
        states: cells().map(|cell| letter(cell.status)).collect(),
        others: cells()
            .filter(|cell| cell.figure.score.is_none())
            .map(|cell| (cell.figure.at.x, cell.figure.at.y))
            .collect(),
        density: Density::of(
            &slide.findings.record.image,
            cells().filter(|cell| cell.status.is_counted()).map(|cell| cell.figure.at),
        ),
        tally: state.counts,
        regions: state.review.regions,
        searched: state.review.searched,
        set_aside: state.review.set_aside,
        entry: None,
    })
}

#[derive(Deserialize)]
pub(super) struct Trial {
    threshold: Option<f32>,
}

pub(super) async fn state(slide: Named, Query(Trial { threshold }): Query<Trial>) -> Response {
    slide.answer(move |_, opened| shown(opened, threshold).map(Json)).await
}

/// Pages ask this often, to learn of each other's decisions and of new runs.
pub(super) async fn revision(slide: Named) -> Response {
    slide
        .answer(|app, Opened { folder, .. }| {
            Ok(Json(json!({ "revision": folder.review_revision(), "problem": app.exporter.problem() })))
        })
        .await
}

#[derive(Deserialize)]
pub(super) struct Request {
    /// The version of the figures that the page shows.
    version: String,
    who: String,
    change: Change,
}

pub(super) async fn change(slide: Named, Json(Request { version, who, change }): Json<Request>) -> Response {
    slide
        .answer(move |app, opened| {
            let slide = opened.review()?;
            ensure!(slide.version()? == version, "a new detection has replaced the figures on this page");
            let entry = slide.apply(change, &who)?;
            app.exporter.note_change();
            Ok(Json(Shown { entry: Some(entry), ..shown(opened, None)? }))
        })
        .await
}

pub(super) async fn export(slide: Named, Path((_, file)): Path<(String, String)>) -> Response {
    slide
        .answer(move |_, opened| {
            let export = Export::ALL.into_iter().find(|export| export.file_name() == file);
            let export = export.context("there is no such export")?;
            let review = opened.review()?;
            let bytes = export.of(review, &review.state()?, opened.slide().as_ref())?;
            Ok(match export {
                Export::Csv => download("text/csv; charset=utf-8", bytes),
                Export::GeoJson => download("application/geo+json", bytes),
                Export::Report => Html(bytes).into_response(),
            })
        })
        .await
}
