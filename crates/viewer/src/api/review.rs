//! Figures, decisions and counts. All counting is done here, so the page shows what the exports will say.

use anyhow::{Context, Result, ensure};
use axum::{
    Json,
    extract::{Path, Query},
    response::{Html, IntoResponse, Response},
};
use serde::{Deserialize, Serialize};
use serde_json::json;
use whyslide_review::{Change, Density, Export, Outline, Record, State, Tally};

use super::{Named, download};
use crate::opened::Opened;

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
            let (specimen, findings) = (opened.specimen()?, &opened.specimen()?.findings);
            let figures = findings.figures.iter().map(|figure| (figure.at.x, figure.at.y, figure.score)).collect();
            let tissue_step = findings.cover()?.step;
            Ok(Json(Figures { version: specimen.version(), record: &findings.record, tissue_step, figures })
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
    tally: Tally,
    density: Density,
    regions: Vec<Outline>,
    searched: Vec<Outline>,
    set_aside: usize,
    /// The number by which the change just made can be undone.
    entry: Option<usize>,
}

fn letter(state: State) -> char {
    match state {
        State::Called => 'c',
        State::Borderline => 'b',
        State::Accepted => 'a',
        State::Rejected => 'r',
        State::Outside => 'o',
    }
}

/// With a `threshold`, as it would be under that one.
fn shown(opened: &Opened, threshold: Option<f32>) -> Result<Shown> {
    // Taken first, so that a change made meanwhile is fetched again.
    let (revision, specimen) = (opened.folder.review_revision(), opened.specimen()?);
    let mut review = specimen.review()?;
    review.threshold = threshold.or(review.threshold);
    let standing = specimen.standing(review)?;
    let cells = || standing.cells.iter();
    Ok(Shown {
        revision,
        version: specimen.version(),
        states: cells().map(|cell| letter(cell.state)).collect(),
        others: cells().filter(|cell| cell.score.is_none()).map(|cell| (cell.at.x, cell.at.y)).collect(),
        density: Density::of(&specimen.findings.record, cells().filter(|cell| cell.counts()).map(|cell| cell.at)),
        tally: standing.tally,
        regions: standing.review.regions,
        searched: standing.review.searched,
        set_aside: standing.review.set_aside,
        entry: None,
    })
}

#[derive(Deserialize)]
pub(super) struct Trial {
    threshold: Option<f32>,
}

pub(super) async fn standing(slide: Named, Query(Trial { threshold }): Query<Trial>) -> Response {
    slide.answer(move |_, opened| shown(opened, threshold).map(Json)).await
}

/// Pages ask this often, to learn of each other's decisions and of new runs.
pub(super) async fn revision(slide: Named) -> Response {
    slide
        .answer(|app, Opened { folder, .. }| {
            let problem = app.exporter.problem();
            Ok(Json(json!({ "revision": folder.review_revision(), "is_finished": folder.is_finished(), "problem": problem })))
        })
        .await
}

#[derive(Deserialize)]
pub(super) struct Request {
    /// Of the figures that the page shows.
    version: String,
    who: String,
    change: Change,
}

pub(super) async fn change(slide: Named, Json(Request { version, who, change }): Json<Request>) -> Response {
    slide
        .answer(move |app, opened| {
            let specimen = opened.specimen()?;
            ensure!(specimen.version() == version, "a new detection has replaced the figures on this page");
            let entry = specimen.apply(change, &who)?;
            app.exporter.note_change();
            Ok(Json(Shown { entry: Some(entry), ..shown(opened, None)? }))
        })
        .await
}

pub(super) async fn export(slide: Named, Path((_, file)): Path<(String, String)>) -> Response {
    slide
        .answer(move |_, opened| {
            let export = Export::ALL.into_iter().find(|export| export.file_name() == file);
            let (export, specimen) = (export.context("there is no such export")?, opened.specimen()?);
            let bytes = specimen.export(export, &specimen.standing(specimen.review()?)?, opened.slide_at_hand())?;
            Ok(match export {
                Export::Csv => download("text/csv; charset=utf-8", bytes),
                Export::GeoJson => download("application/geo+json", bytes),
                Export::Report => Html(bytes).into_response(),
            })
        })
        .await
}
