//! A cohort's sample sheet.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use whyslide_slide::GivenScale;

use crate::table::{Row, Table};

const SLIDE: [&[&str]; 7] =
    [&["slidepath"], &["slidefile"], &["slide"], &["image"], &["path"], &["file"], &["filename"]];
const SCALE: [&str; 7] = ["mpp", "scale", "mppµmpx", "scaleµmpx", "scaleumpx", "micronsperpixel", "pixelsize"];
const REGION: [&str; 8] =
    ["region", "regions", "regionfile", "regionpath", "regiongeojson", "roi", "roifile", "geojson"];

/// One row of a sample sheet.
#[derive(Clone, Debug, PartialEq)]
pub struct Sample {
    pub slide: PathBuf,
    pub mpp: Option<f64>,
    /// A GeoJSON file, a folder of them, or the results of `regions map`.
    pub region: Option<PathBuf>,
}

/// Reads the sheet alone: a slide that is missing or damaged fails later, as one among the others.
/// Paths start from the sheet's folder, and are given in full.
pub fn read_sheet(path: &Path) -> Result<Vec<Sample>> {
    let (table, slide) = Table::read_any(path, &SLIDE)?;
    let (scale, region) = (table.first_of(&SCALE)?.unwrap_or("mpp"), table.first_of(&REGION)?.unwrap_or("region"));
    let mut places = HashMap::new();
    let read = |row: Row| {
        let full_path = |column| anyhow::Ok(std::path::absolute(row.path(column)?)?);
        // R and pandas write these for an empty cell.
        let filled = |column| anyhow::Ok(row.optional(column)?.filter(|cell| !["NA", "NaN", "nan"].contains(cell)));
        let sample = Sample {
            slide: full_path(slide[0])?,
            mpp: filled(scale)?.map(|_| row.number(scale)).transpose()?,
            region: filled(region)?.map(|_| full_path(region)).transpose()?,
        };
        GivenScale { mpp: sample.mpp, overrides: false }.reconcile(None, "").map_err(|cause| row.error(cause))?;
        match places.insert(sample.slide.clone(), row.place()) {
            Some(first) => Err(row.error(format!("{} is listed twice; see {first}", row.text(slide[0])?))),
            None => Ok(sample),
        }
    };
    let samples = table.rows().map(read).collect::<Result<Vec<_>>>()?;
    ensure!(!samples.is_empty(), "{} lists no slides", path.display());
    Ok(samples)
}
