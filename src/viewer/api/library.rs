//! Surveying and curating a library.

use std::sync::TryLockError;

use anyhow::ensure;
use axum::{
    Json,
    extract::{Query, State},
    response::Response,
};
use serde::Deserialize;
use serde_json::json;
use whyslide_results::Explainer;

use super::request::{Shared, answer};
use crate::review::{Curator, Edits, first_explained};

#[derive(Deserialize)]
pub(super) struct Choice {
    slide: Option<String>,
}

/// Surveys the slide's library, or else the first that a slide has.
pub(super) async fn survey(State(app): Shared, Query(Choice { slide }): Query<Choice>) -> Response {
    answer(move || {
        Ok(Json(match first_explained(&app.options.results, slide.as_deref())? {
            (slide, Explainer::Library(_)) => {
                let curator = Curator::open(&app.options.results, Some(&slide), &app.counter, &())?;
                json!({ "survey": curator.survey()?, "slide": slide })
            }
            (_, Explainer::Missing(reason)) => json!({ "missing": reason }),
        }))
    })
    .await
}

#[derive(Deserialize)]
pub(super) struct Curation {
    slide: String,
    library: String,
    edits: Edits,
    apply: bool,
}

pub(super) async fn curate(
    State(app): Shared,
    Json(Curation { slide, library, edits, apply }): Json<Curation>,
) -> Response {
    answer(move || {
        let rewriting = app.rewriting.try_lock();
        ensure!(
            !matches!(rewriting, Err(TryLockError::WouldBlock)),
            "a detection or a refit is running: try again after it"
        );
        app.threads.install(|| {
            let curator = Curator::open(&app.options.results, Some(&slide), &app.counter, &())?;
            ensure!(curator.library().id() == library, "the library has changed since this page was loaded: reload it");
            let (file, comparison) = curator.refit(&edits)?;
            if apply {
                curator.adopt(&file, &())?;
            }
            Ok(Json(comparison))
        })
    })
    .await
}
