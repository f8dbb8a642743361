//! The shape function of a patch for which the results kept none.

use anyhow::{Context, Result, ensure};
use whyslide_job::{Setting, SettingError};
use whyslide_regions::Mapper;
use whyslide_results::{Patch, RegionRecord};
use whyslide_slide::Pyramid;

/// A patch scored again has the same score but for rounding.
const SAME_SCORE: f32 = 1e-3;

pub(super) fn shape_of(
    patch: &Patch,
    record: &RegionRecord,
    pyramid: &Pyramid,
    mapper: Option<&Mapper>,
) -> Result<Vec<f32>> {
    ensure!(record.method != "clusters", "the cluster baseline fades nothing, so it has none");
    let message = "the results did not keep this one: name the model that made them when you start the viewer,";
    let mapper = mapper.filter(|mapper| mapper.hash == record.model);
    let mapper = mapper.ok_or_else(|| SettingError::new(message, [Setting::RegionModel]))?;
    let slide = mapper.slide_of(pyramid)?;
    let view = mapper.view(&slide)?;
    // An image with a verdict was scored whole. In a larger one, the patch is tried alone.
    let (part, index) = if record.verdict.is_some() {
        (view, patch.index)
    } else {
        let side = record.settings.sweep.patch as u32;
        let start =
            |at: f64, mpp: f64, room: u32| ((at * mpp / view.pixel.0).round() as u32).min(room.saturating_sub(side));
        let corner = (start(patch.at.x, slide.scale().x, view.width), start(patch.at.y, slide.scale().y, view.height));
        (slide.part(view, corner, (side, side)), 0)
    };
    let mut map = mapper.map_bag(&slide.read(part)?);
    let is_same = map.scores.get(index).is_some_and(|score| (score - patch.score).abs() <= SAME_SCORE);
    map.shapes.remove(&index).filter(|_| is_same).context("its score depends on its surroundings, and it was not kept")
}
