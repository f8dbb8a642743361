//! One image's region map, as files and as a page.

use std::io::{self, Write};

use anyhow::Result;
use geo::Area;
use minijinja::context;
use serde::{Deserialize, Serialize};
use whyslide_regions::{Mapper, Recipe, RegionMap};
use whyslide_slide::{Picture, Point, Pyramid, Scale, Slide, Tissue, encode_png};
use whyslide_store::{file_fingerprint, write_whole, write_whole_with};

use super::{
    layer::save_shapes,
    outline::{Grid, svg_path},
    pictures::{STRONGEST, heatmap, ramp_ends, shape_plot},
};
use crate::{
    ImageFolder, NO_TISSUE,
    folder::{FORMAT, HEATMAP},
    page::{data_url, overview, overview_url, render},
    qupath::{self, Class},
};

const TOP_PATCHES: usize = 9;
/// A top patch is shown with this many times its side around it.
const SURROUND: u32 = 3;

/// `regions.json`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RegionRecord {
    pub format: u32,
    pub image: String,
    /// Identifies the input's contents. Version 0.1.0 wrote none.
    pub fingerprint: Option<String>,
    pub painted: bool,
    pub width: u32,
    pub height: u32,
    pub mpp: Option<Scale>,
    /// The model's hash.
    pub model: String,
    pub method: String,
    pub settings: Recipe,
    /// The negative and the positive class.
    pub classes: [String; 2],
    /// One of the classes; `None` for an image far larger than those the model was trained on.
    pub verdict: Option<String>,
    /// A patch's width and height in full-resolution pixels.
    pub patch_size: [f64; 2],
    /// Those that count: in a far larger image, those on tissue.
    pub patches: usize,
    pub warning: Option<String>,
    pub positive_patches: usize,
    /// Of the area of the patches that count.
    pub positive_share: f64,
    pub positive_mm2: Option<f64>,
}

/// A row for each patch that was scored.
fn write_csv(map: &RegionMap, grid: &Grid, file: &mut dyn Write) -> io::Result<()> {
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

/// Writes the map's exports, heatmap and report.
pub fn publish_regions(
    folder: &ImageFolder,
    image: &str,
    painted: bool,
    slide: &Slide,
    mapper: &Mapper,
    map: &RegionMap,
) -> Result<RegionRecord> {
    let (view, recipe, classes) = (mapper.view(slide)?, mapper.header.recipe, &mapper.header.classes);
    let grid = Grid::new(slide, view, recipe.sweep.patch);
    let (outlines, marked_area, patches) =
        (grid.outlines(map), grid.area(&map.marked), map.counted.iter().filter(|&&counted| counted).count());
    // A far larger image has been searched for tissue already.
    let is_bare = patches == 0 || map.verdict.is_some() && Tissue::of(slide)?.area_mm2() == 0.;
    let in_mm2 = |pixels: f64| Pyramid::scale(slide).map(|scale| scale.area_mm2(pixels));
    let record = RegionRecord {
        format: FORMAT,
        image: image.into(),
        fingerprint: folder.input().and_then(|path| file_fingerprint(path.as_ref())).ok(),
        painted,
        width: slide.size().0,
        height: slide.size().1,
        mpp: Pyramid::scale(slide),
        model: mapper.hash.clone(),
        method: recipe.name().into(),
        settings: recipe,
        classes: classes.clone(),
        verdict: map.verdict.map(|positive| classes[usize::from(positive)].clone()),
        patch_size: [grid.rect(0).width(), grid.rect(0).height()],
        patches,
        warning: slide.warning().or(is_bare.then(|| NO_TISSUE.into())),
        positive_patches: map.marked.iter().filter(|&&marked| marked).count(),
        positive_share: marked_area / grid.area(&map.counted).max(1.),
        positive_mm2: in_mm2(marked_area),
    };

    let top = map.strongest(TOP_PATCHES).into_iter().map(|index| {
        let (corner, side) = (grid.rect(index).min(), recipe.sweep.patch as u32);
        let centre = Point { x: corner.x + record.patch_size[0] / 2., y: corner.y + record.patch_size[1] / 2. };
        let picture = data_url(&Picture::encode(&slide.read(slide.around(centre, view.pixel, SURROUND * side))?, 90)?);
        Ok(context!(picture, x => corner.x, y => corner.y, score => map.scores[index], marked => map.marked[index]))
    });
    let top = top.collect::<Result<Vec<_>>>()?;
    let plain = overview(slide)?;
    let heat = heatmap(&plain, (view.width, view.height), map, &recipe);

    let values = context! {
        record, top,
        plain => overview_url(&plain)?,
        heat => overview_url(&heat)?,
        outline => svg_path(&outlines),
        ramp => ramp_ends(&recipe),
        plot => shape_plot(map, &recipe.sweep)?,
        strongest => STRONGEST,
        needed => recipe.rule.needed(patches),
        gated => patches > 0 && !map.eligible.contains(&true),
        unscaled => mapper.header.pixel.is_none(),
    };

    let class = Class { object_type: "annotation", name: &classes[1], colour: [213, 94, 0] };
    let features = outlines
        .iter()
        .map(|outline| class.feature(outline, slide.offset(), &[("area mm2", in_mm2(outline.unsigned_area()))]));
    write_whole(&folder.own_file("geojson"), qupath::encode(features)?)?;
    write_whole_with(&folder.own_file("csv"), |file| write_csv(map, &grid, file))?;
    write_whole(&folder.file(HEATMAP), encode_png(&heat)?)?;
    save_shapes(folder, &record, map)?;
    write_whole(&folder.report(), render("regions.html", values)?)?;
    write_whole(&folder.own_file("json"), serde_json::to_vec_pretty(&record)?)?;
    Ok(record)
}
