//! A cohort's sample sheet.

use std::{
    collections::{HashMap, HashSet},
    path::{Component, Path, PathBuf, absolute},
};

use anyhow::{Result, anyhow, ensure};
use whyslide_slide::{GivenScale, image_files};

use crate::{
    listing::images_in,
    names::{NameIndex, prefer_exact},
    table::{NoHeader, Row, Table},
};

/// The first of these columns that a sheet has gives its slides.
const SLIDE: [&[&str]; 14] = [
    &["slidepath"],
    &["slidefile"],
    &["wsipath"],
    &["imagepath"],
    &["filepath"],
    &["slide"],
    &["image"],
    &["path"],
    &["file"],
    &["filename"],
    &["wsi"],
    &["slideid"],
    &["slidename"],
    &["imageid"],
];
/// TRIDENT's and CLAM's columns, whose paths start from a folder of slides that the sheet does not name.
const FROM_SLIDE_FOLDER: [&str; 2] = ["wsi", "slideid"];
/// CLAM and TRIDENT save small pictures in these, under the slides' own names.
const PREVIEW_FOLDERS: [&str; 5] = ["masks", "stitches", "thumbnails", "contours", "visualization"];
/// These have the Greek letter mu, which is what the micro sign in a header is read as.
const SCALE: [&str; 10] = [
    "mpp",
    "scale",
    "mppμmpx",
    "mppumpx",
    "scaleμmpx",
    "scaleumpx",
    "micronsperpixel",
    "pixelsize",
    "pixelsizeμm",
    "pixelsizeum",
];
const REGION: [&str; 8] =
    ["region", "regions", "regionfile", "regionpath", "regiongeojson", "roi", "roifile", "geojson"];

/// One row of a sample sheet.
#[derive(Clone, Debug, PartialEq)]
pub struct Sample {
    pub slide: PathBuf,
    pub mpp: Option<f64>,
    /// A file of outlines, a folder of them, or the results of `regions map`.
    pub region: Option<PathBuf>,
}

/// Opens no slide: one that is missing or damaged fails later, as one among the others.
///
/// A slide is given by its path from the sheet's folder, or by its name, with or without the extension. A name is
/// looked for in that folder and its subfolders. The paths that are returned are absolute, and links are not resolved.
pub fn read_sheet(path: &Path) -> Result<Vec<Sample>> {
    let (table, columns) = Table::read_any(path, &SLIDE).map_err(|error| {
        if !error.is::<NoHeader>() {
            return error;
        }
        anyhow!("{} has no header row with a column for the slides, such as slide, slide_id or wsi", path.display())
    })?;
    let scale = table.first_of(&SCALE)?.unwrap_or("mpp");
    let region = table.first_of(&REGION)?.unwrap_or("region");
    let mut finder = Finder::new(&table, columns[0])?;
    let mut places = HashMap::new();
    let read = |row: Row| {
        let sample = Sample {
            slide: finder.slide(&row)?,
            mpp: row.optional(scale)?.map(|_| row.number(scale)).transpose()?,
            region: if row.optional(region)?.is_some() { Some(absolute(row.path(region)?)?) } else { None },
        };
        GivenScale { mpp: sample.mpp, overrides: false }.reconcile(None, "").map_err(|cause| row.error(cause))?;
        match places.insert(sample.slide.clone(), row.place()) {
            Some(first) => Err(row.error(format!("{} is listed twice; see {first}", row.text(columns[0])?))),
            None => Ok(sample),
        }
    };
    let samples = table.rows().map(read).collect::<Result<Vec<_>>>()?;
    ensure!(!samples.is_empty(), "{} lists no slides", path.display());
    Ok(samples)
}

/// Finds the file that a row means. Each folder is searched once, and only if a row needs it.
struct Finder<'a> {
    column: &'a str,
    folder: PathBuf,
    /// The paths as the rows spell them. A file that one row gives by its path is not another row's.
    spelt: HashSet<PathBuf>,
    /// By folder, and by whether its subfolders are included.
    indexes: HashMap<(PathBuf, bool), NameIndex>,
}

impl<'a> Finder<'a> {
    fn new(table: &Table, column: &'a str) -> Result<Self> {
        let spelt = table.rows().map(|row| Ok(absolute(row.path(column)?)?)).collect::<Result<_>>()?;
        Ok(Self { column, folder: absolute(table.folder().join("."))?, spelt, indexes: HashMap::new() })
    }

    /// A slide that is nowhere keeps the path that the row gives it.
    fn slide(&mut self, row: &Row) -> Result<PathBuf> {
        let spelt = absolute(row.path(self.column)?)?;
        // A broken link is the slide that was meant, and no other file may stand in for it.
        let is_there = spelt.symlink_metadata().is_ok() && !spelt.is_dir();
        let (Some(name), Some(parent), false) = (spelt.file_name(), spelt.parent(), is_there) else { return Ok(spelt) };
        let cell = PathBuf::from(row.text(self.column)?.replace('\\', "/"));
        let is_name = cell.components().all(|part| matches!(part, Component::Normal(_)))
            && (cell.components().count() == 1 || FROM_SLIDE_FOLDER.contains(&self.column));
        let searched = if is_name { &self.folder } else { parent };
        let index = self.indexes.entry((searched.into(), is_name)).or_insert_with(|| index(searched, is_name));
        let folders = cell.parent().filter(|_| is_name).unwrap_or(Path::new(""));
        let is_possible = |file: &&PathBuf| {
            (**file == spelt || !self.spelt.contains(*file)) && file.parent().is_some_and(|own| own.ends_with(folders))
        };
        match prefer_exact(index.get(name).iter().filter(is_possible).collect(), name)[..] {
            [] => Ok(spelt),
            [file] => Ok(file.clone()),
            [first, second, ..] => Err(row.error(format!(
                "{} is ambiguous, as it could be {} or {}: give its path, with the extension",
                cell.display(),
                first.display(),
                second.display()
            ))),
        }
    }
}

/// A folder that cannot be read has no images, so that its slides fail one by one.
fn index(folder: &Path, has_subfolders: bool) -> NameIndex {
    let is_preview = |folder: &Path| PREVIEW_FOLDERS.iter().any(|name| folder.ends_with(name));
    let images = if has_subfolders { image_files(&[folder.into()], &is_preview) } else { images_in(folder) };
    NameIndex::of_images(images.unwrap_or_default().iter().filter(|&image| image != folder))
}
