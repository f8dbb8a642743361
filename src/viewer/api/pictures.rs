//! Tiles, layers and cells.

use anyhow::{Context, Result, ensure};
use axum::{
    extract::{Path, Query},
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use serde::Deserialize;
use whyslide_report::{layer_png, unanalysed_png};
use whyslide_slide::{Picture, Point, Pyramid, RgbImage};

use super::request::Named;
use crate::viewer::opened::Opened;

/// As in `zoom.js`.
const TILE: u64 = 512;
const QUALITY: u8 = 88;
const MOST_SHRINK: u8 = 20;

/// The page puts the results' revision in each address, so a picture may be kept.
fn image(kind: &'static str, bytes: Vec<u8>) -> Response {
    ([(header::CONTENT_TYPE, kind), (header::CACHE_CONTROL, "private, max-age=3600")], bytes).into_response()
}

fn jpeg(picture: Picture) -> Response {
    image("image/jpeg", picture.0)
}

#[derive(Deserialize)]
pub(super) struct Tile {
    /// How many times the slide is halved.
    shrink: u8,
    column: u32,
    row: u32,
}

impl Tile {
    fn read(&self, opened: &Opened) -> Result<RgbImage> {
        let full = [opened.image.width, opened.image.height];
        let step = 1u64 << self.shrink.min(MOST_SHRINK);
        let corner = [self.column, self.row].map(|count| u64::from(count) * TILE * step);
        ensure!(
            self.shrink <= MOST_SHRINK && (0..2).all(|axis| corner[axis] < full[axis].into()),
            "there is no such tile"
        );
        let size = [0, 1].map(|axis| (u64::from(full[axis]) - corner[axis]).div_ceil(step).min(TILE) as u32);
        let from = |source: &Pyramid| {
            let ratio =
                [f64::from(source.size().0) / f64::from(full[0]), f64::from(source.size().1) / f64::from(full[1])];
            let origin = Point { x: corner[0] as f64 * ratio[0], y: corner[1] as f64 * ratio[1] };
            source.read_for_display(origin, ratio.map(|ratio| ratio * step as f64), size)
        };
        // The widest views would otherwise decode all of the slide's coarsest level, which may be large.
        let is_fine_enough = |overview: &&Pyramid| u64::from(overview.size().0) * step >= full[0].into();
        let overview = || opened.overview().ok();
        match opened.available() {
            Some(slide) if step == 1 => from(slide),
            Some(slide) => from(overview().filter(is_fine_enough).unwrap_or(slide)),
            None => from(overview().unwrap_or(&Pyramid::blank((1, 1)))),
        }
    }
}

pub(super) async fn tile(slide: Named, Path(tile): Path<Tile>) -> Response {
    slide.answer(move |_, opened| Picture::encode(&tile.read(opened)?, QUALITY).map(jpeg)).await
}

/// Empty where the results kept none and the slide cannot be found.
pub(super) async fn cell(slide: Named, Query(at): Query<Point>) -> Response {
    slide
        .answer(move |_, opened| {
            let picture = opened.review()?.picture(at, opened.slide().as_ref())?;
            Ok(picture.map_or(StatusCode::NO_CONTENT.into_response(), jpeg))
        })
        .await
}

pub(super) async fn prototype(slide: Named, Path((_, index)): Path<(String, usize)>) -> Response {
    slide
        .answer(move |_, opened| {
            let cell = opened.explainer()?.library().and_then(|file| file.cells().get(index));
            Ok(jpeg(cell.context("there is no such prototype")?.picture.clone()))
        })
        .await
}

pub(super) async fn tissue(slide: Named) -> Response {
    slide.answer(|_, opened| Ok(image("image/png", unanalysed_png(&opened.review()?.findings.mask)?))).await
}

pub(super) async fn regions(slide: Named) -> Response {
    slide
        .answer(|_, opened| {
            let layer = opened.regions()?;
            Ok(image("image/png", layer_png(&layer.map, &layer.record.settings)?))
        })
        .await
}
