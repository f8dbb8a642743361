//! Datasets of marked cells: a folder with `images.csv` and `points.csv`.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use whyslide_slide::{GivenScale, Point, Slide};

use crate::{
    Listed,
    listing::{extends_listed, read_listing},
    table::{Row, Table, plain},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Label {
    Mitosis,
    NonMitosis,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Mark {
    pub at: Point,
    pub label: Label,
}

/// An image in which every mitosis is marked.
#[derive(Clone, Debug, PartialEq)]
pub struct MarkedImage {
    pub listed: Listed,
    pub marks: Vec<Mark>,
}

extends_listed!(MarkedImage);

impl MarkedImage {
    /// Errors name the file.
    pub fn open(&self) -> Result<Slide> {
        let slide = Slide::open(&self.path, self.scale).with_context(|| self.path.display().to_string())?;
        for Mark { at, .. } in &self.marks {
            let (name, (width, height)) = (self.path.display(), slide.size());
            ensure!(
                slide.contains(*at),
                "{name}: the mark at ({}, {}) is outside its {width} × {height} px",
                at.x,
                at.y
            );
        }
        Ok(slide)
    }

    pub fn mitoses(&self) -> impl Iterator<Item = Point> {
        self.marks.iter().filter(|mark| mark.label == Label::Mitosis).map(|mark| mark.at)
    }
}

pub fn is_marked_dataset(path: &Path) -> bool {
    path.join("images.csv").exists() || path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("csv"))
}

/// `dataset` is the folder, or either of its tables.
pub fn read_marked_images(dataset: &Path, given: GivenScale) -> Result<Vec<MarkedImage>> {
    ensure!(dataset.exists(), "{} does not exist", dataset.display());
    let folder = if dataset.is_dir() { dataset } else { dataset.parent().unwrap_or(dataset) };
    let (images_path, points_path) = (folder.join("images.csv"), folder.join("points.csv"));
    ensure!(
        images_path.exists(),
        "{} is not a dataset: that is a folder with images.csv and points.csv",
        dataset.display()
    );

    let listing = read_listing(&Table::read(&images_path, &["image"])?, given)?;
    let index_of: HashMap<PathBuf, usize> = listing.iter().map(|image| image.path.clone()).zip(0..).collect();
    let mut images: Vec<_> = listing.into_iter().map(|listed| MarkedImage { listed, marks: Vec::new() }).collect();

    let points = Table::read(&points_path, &["image", "x", "y", "label"])?;
    for row in points.rows() {
        let name = row.text("image")?;
        let index =
            index_of.get(&row.path("image")?).with_context(|| row.error(format!("images.csv does not list {name}")))?;
        let mark = Mark { at: Point { x: row.number("x")?, y: row.number("y")? }, label: label_of(&row)? };
        // A repeated row would be a mitosis that no detector can find.
        match images[*index].marks.iter().find(|known| known.at == mark.at) {
            Some(known) => {
                ensure!(known.label == mark.label, row.error("this place is already marked with the other label"))
            }
            None => images[*index].marks.push(mark),
        }
    }
    Ok(images)
}

fn label_of(row: &Row) -> Result<Label> {
    let label = row.text("label")?;
    match plain(label).as_str() {
        "mitosis" | "mitoses" | "mitotic" | "mitoticfigure" => Ok(Label::Mitosis),
        "nonmitosis" | "notmitosis" | "nonmitotic" | "notmitoticfigure" | "nonmitoticfigure" | "lookalike"
        | "hardnegative" => Ok(Label::NonMitosis),
        _ => Err(row.error(format!("the label \"{label}\" is neither mitosis nor non-mitosis"))),
    }
}
