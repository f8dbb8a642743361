//! Why a figure or a patch has its score. What cannot be shown is answered with the reason, as `missing`.

use anyhow::{Context, Result};
use axum::{Json, extract::Query, response::Response};
use serde_json::{Value, json};
use whyslide_review::Explainer;
use whyslide_slide::Point;

use super::Named;
use crate::{opened::Opened, server::locked};

fn or_missing(value: Result<Value>) -> Value {
    value.unwrap_or_else(|error| json!({ "missing": format!("{error:#}") }))
}

fn explanation(opened: &Opened, at: Point) -> Result<Value> {
    let (specimen, (explainer, library)) = (opened.specimen()?, opened.explainer()?);
    let (index, figure) =
        specimen.figure_at(at).context("The model kept no candidate here, so it has no score to explain.")?;
    let file = match explainer {
        Explainer::Library(file) => file,
        Explainer::Missing(reason) => anyhow::bail!("{reason}"),
    };
    let explanation = explainer.explain(&specimen.findings.record, figure)?;
    let card = explainer.card(index + 1, &specimen.findings.record, figure, explanation.as_ref());
    let used = explanation.iter().flat_map(|explanation| &explanation.contributions);
    let origins: Vec<_> = used.map(|one| &file.cells()[one.prototype].origin).collect();
    Ok(json!({ "card": card, "origins": origins, "library": library }))
}

pub(super) async fn figure(slide: Named, Query(at): Query<Point>) -> Response {
    slide
        .answer(move |_, opened| {
            let specimen = opened.specimen()?;
            let standing = specimen.standing(specimen.review()?)?;
            let mark = standing.cell_near(at).and_then(|cell| standing.mark(cell));
            Ok(Json(json!({ "mark": mark, "explanation": or_missing(explanation(opened, at)) })))
        })
        .await
}

pub(super) async fn fade_map(slide: Named, Query(at): Query<Point>) -> Response {
    slide
        .answer(move |app, opened| {
            let specimen = opened.specimen()?;
            let afresh = || {
                let picture = specimen.picture(at, opened.slide_at_hand())?.context("it needs the slide")?;
                let _explaining = locked(&app.explaining);
                app.models.fade_map(&specimen.findings.record.model, &picture)
            };
            let kept = specimen.figure_at(at).and_then(|(_, figure)| figure.fade.clone());
            Ok(Json(or_missing(kept.map_or_else(afresh, Ok).map(|fade| json!(fade)))))
        })
        .await
}

pub(super) async fn regions(slide: Named) -> Response {
    slide.answer(|_, opened| Ok(Json(or_missing(opened.regions().map(|layer| json!(layer)))))).await
}

/// Null where no patch was scored.
pub(super) async fn patch(slide: Named, Query(at): Query<Point>) -> Response {
    slide
        .answer(move |app, opened| {
            let layer = opened.regions()?;
            let Some(patch) = layer.patch(at) else { return Ok(Json(Value::Null)) };
            let afresh = || {
                let _explaining = locked(&app.explaining);
                app.models.shape(&layer.record, opened.slide_at_hand().context("it needs the slide")?, &patch)
            };
            let shape = or_missing(patch.shape.clone().map_or_else(afresh, Ok).map(|shape| json!(shape)));
            Ok(Json(json!({ "patch": patch, "shape": shape })))
        })
        .await
}
