//! One image's region map, as files and as a page.

use std::io::{self, Write};

use anyhow::Result;
use geo::{Area, MultiPolygon};
use minijinja::context;
use whyslide_predictions::RegionMap;
use whyslide_results::{
    Draft, Job, PatchGrid, RegionRecord,
    names::{HEATMAP, SHAPES},
    shapes_file,
};
use whyslide_slide::{Picture, Point, RgbImage, Slide, View, encode_png};
use whyslide_store::write_whole_with;

use super::pictures::{STRONGEST, heatmap, ramp_ends, shape_plot};
use crate::{
    page::{data_url, overview, overview_url, render},
    qupath::{self, Class},
};

const TOP_PATCHES: usize = 9;
/// A top patch is shown with this many times its side around it.
const SURROUND: u32 = 3;
/// More corners than this make a page heavy, and are finer than its picture.
const MOST_DRAWN_CORNERS: usize = 20_000;

/// A slide with its map.
pub struct MappedSlide<'a> {
    pub slide: &'a Slide,
    /// What the patches were cut from.
    pub view: View,
    pub grid: &'a PatchGrid,
    pub map: &'a RegionMap,
    pub record: &'a RegionRecord,
    /// Whether the model learnt from images without a scale.
    pub is_unscaled: bool,
}

/// Writes the map's files, heatmap and report.
pub fn write_regions(draft: &Draft, mapped: &MappedSlide) -> Result<()> {
    let MappedSlide { slide, view, grid, map, record, .. } = *mapped;
    let outlines = grid.outlines(map);
    let plain = overview(slide)?;
    let heat = heatmap(&plain, (view.width, view.height), map, &record.settings);

    let class = Class { object_type: "annotation", name: &record.classes[1], colour: [213, 94, 0] };
    let features = outlines.iter().map(|outline| {
        let area_mm2 = record.image.mpp.map(|scale| scale.area_mm2(outline.unsigned_area()));
        class.feature(outline, slide.offset(), &[("area mm2", area_mm2)])
    });
    draft.write(&Job::Regions.file("geojson"), qupath::encode(features)?)?;
    write_whole_with(&draft.file(&Job::Regions.file("csv")), |file| write_csv(map, grid, file))?;
    draft.write(HEATMAP, encode_png(&heat)?)?;
    draft.write(SHAPES, shapes_file(record, map)?)?;
    draft.write_page(Some(page(mapped, &outlines, &plain, &heat)?))?;
    draft.write(&Job::Regions.file("json"), serde_json::to_vec_pretty(record)?)
}

fn page(mapped: &MappedSlide, outlines: &MultiPolygon, plain: &RgbImage, heat: &RgbImage) -> Result<String> {
    let MappedSlide { slide, view, grid, map, record, is_unscaled } = *mapped;
    let recipe = &record.settings;
    let top = map.strongest(TOP_PATCHES).into_iter().map(|index| {
        let corner = grid.rect(index).min();
        let centre = Point { x: corner.x + record.patch_size[0] / 2., y: corner.y + record.patch_size[1] / 2. };
        let pixels = slide.read(slide.around(centre, view.pixel, SURROUND * recipe.sweep.patch as u32))?;
        let picture = data_url(&Picture::encode(&pixels, 90)?);
        Ok(context!(picture, x => corner.x, y => corner.y, score => map.scores[index], marked => map.marked[index]))
    });
    let values = context! {
        record,
        top => top.collect::<Result<Vec<_>>>()?,
        plain => overview_url(plain)?,
        heat => overview_url(heat)?,
        outline => svg_path(outlines),
        ramp => ramp_ends(recipe),
        plot => shape_plot(map, &recipe.sweep)?,
        strongest => STRONGEST,
        needed => recipe.rule.needed(record.patches),
        gated => record.patches > 0 && !map.eligible.contains(&true),
        unscaled => is_unscaled,
    };
    render("regions.html", values)
}

/// A row for each patch that was scored.
fn write_csv(map: &RegionMap, grid: &PatchGrid, file: &mut dyn Write) -> io::Result<()> {
    writeln!(file, "x,y,score,positive")?;
    for (index, score) in map.scores.iter().enumerate().filter(|(_, score)| !score.is_nan()) {
        writeln!(
            file,
            "{},{},{score},{}",
            grid.rect(index).min().x,
            grid.rect(index).min().y,
            u8::from(map.marked[index])
        )?;
    }
    Ok(())
}

/// `None` where there would be too much to draw.
fn svg_path(outlines: &MultiPolygon) -> Option<String> {
    let rings = outlines.0.iter().flat_map(|polygon| [polygon.exterior()].into_iter().chain(polygon.interiors()));
    let corners = |ring: &geo::LineString| {
        ring.coords().map(|at| format!("{:.0} {:.0}", at.x, at.y)).collect::<Vec<_>>().join(" ")
    };
    (rings.clone().map(|ring| ring.0.len()).sum::<usize>() <= MOST_DRAWN_CORNERS)
        .then(|| rings.map(|ring| format!("M{}Z", corners(ring))).collect())
}
