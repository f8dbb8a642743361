use std::sync::TryLockError;

use anyhow::ensure;
use axum::{
    Json,
    extract::{Query, State},
    response::Response,
};
use serde::Deserialize;
use serde_json::json;
use whyslide_review::{Edits, Explainer};

use super::{Shared, answer};

#[derive(Deserialize)]
pub(super) struct Choice {
    slide: Option<String>,
}

/// Of the slide's library, or else of the first that a slide has.
pub(super) async fn survey(State(app): Shared, Query(Choice { slide }): Query<Choice>) -> Response {
    answer(move || {
        Ok(Json(match Explainer::first(&app.options.results, slide.as_deref(), app.options.library.as_deref())? {
            (slide, Explainer::Library(_)) => json!({ "survey": app.models.survey(&slide)?, "slide": slide }),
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
        app.models.curate(&slide, &library, &edits, apply).map(Json)
    })
    .await
}
