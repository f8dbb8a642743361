//! Why a figure or a patch has its score. What cannot be shown is answered with the reason, as `missing`.

use anyhow::{Context, Result, bail};
use axum::{Json, extract::Query, response::Response};
use serde_json::{Value, json};
use whyslide_job::{Setting, SettingError, locked};
use whyslide_report::{Card, ramp_ends};
use whyslide_results::{Explainer, PICTURE_PIXEL, RegionLayer};
use whyslide_slide::Point;

use super::request::Named;
use crate::{
    flags::describe,
    viewer::{opened::Opened, patch_shape::shape_of},
};

fn or_missing(value: Result<Value>) -> Value {
    value.unwrap_or_else(|error| json!({ "missing": describe(&error) }))
}

fn explanation(opened: &Opened, at: Point) -> Result<Value> {
    let review = opened.review()?;
    let (index, figure) =
        review.figure_at(at).context("The model kept no candidate here, so it has no score to explain.")?;
    let explainer = opened.explainer()?;
    let file = match explainer {
        Explainer::Library(file) => file,
        Explainer::Missing(reason) => bail!("{reason}"),
    };
    let record = &review.findings.record;
    let explanation = explainer.explain(&record.image, figure)?;
    let card = Card::new(index + 1, record, figure, explainer, explanation.as_ref());
    let used = explanation.iter().flat_map(|explanation| &explanation.contributions);
    let origins: Vec<_> = used.map(|one| &file.cells()[one.prototype].origin).collect();
    Ok(json!({ "card": card, "origins": origins, "library": file.id() }))
}

pub(super) async fn figure(slide: Named, Query(at): Query<Point>) -> Response {
    slide
        .answer(move |_, opened| {
            let state = opened.review()?.state()?;
            let mark = state.cell_near(at).and_then(|cell| state.mark(cell));
            Ok(Json(json!({ "mark": mark, "explanation": or_missing(explanation(opened, at)) })))
        })
        .await
}

pub(super) async fn fade_map(slide: Named, Query(at): Query<Point>) -> Response {
    slide
        .answer(move |app, opened| {
            let review = opened.review()?;
            let afresh = || {
                let picture = review.picture(at, opened.slide().as_ref())?.context("it needs the slide")?;
                if review.findings.record.model != app.counter.model() {
                    let message = "it needs the model that made these results: start the viewer";
                    bail!(SettingError::new(message, [Setting::Model]));
                }
                let _explaining = locked(&app.explaining);
                app.counter.detector.fade_map(&picture.decode()?, PICTURE_PIXEL)
            };
            let kept = review.figure_at(at).and_then(|(_, figure)| figure.fade.clone());
            Ok(Json(or_missing(kept.map_or_else(afresh, Ok).map(|fade| json!(fade)))))
        })
        .await
}

pub(super) async fn regions(slide: Named) -> Response {
    let shown = |layer: &RegionLayer| json!({ "record": layer.record, "step": layer.step, "ramp": ramp_ends(&layer.record.settings) });
    slide.answer(move |_, opened| Ok(Json(or_missing(opened.regions().map(shown))))).await
}

/// Null where no patch was scored.
pub(super) async fn patch(slide: Named, Query(at): Query<Point>) -> Response {
    slide
        .answer(move |app, opened| {
            let layer = opened.regions()?;
            let Some(patch) = layer.patch(at) else { return Ok(Json(Value::Null)) };
            let afresh = || {
                let _explaining = locked(&app.explaining);
                shape_of(&patch, &layer.record, opened.available().context("it needs the slide")?, app.mapper.as_ref())
            };
            let shape = or_missing(patch.shape.clone().map_or_else(afresh, Ok).map(|shape| json!(shape)));
            Ok(Json(json!({ "patch": patch, "shape": shape })))
        })
        .await
}
