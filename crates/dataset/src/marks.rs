//! Marked cells, and what their classes mean.

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use whyslide_job::{Setting, SettingError};
use whyslide_slide::{GivenScale, Point, Slide};

use crate::{Listed, annotations::Shape, listing::extends_listed, names::fold, table::plain};

const MITOSIS: [&str; 5] = ["mitosis", "mitoses", "mitotic", "mitoticfigure", "mitoticfigures"];
const LOOKALIKE: [&str; 7] =
    ["nonmitosis", "notmitosis", "nonmitotic", "notmitoticfigure", "nonmitoticfigure", "lookalike", "hardnegative"];
/// In microns. A shape wider than this outlines a region, not a cell.
const WIDEST_CELL: f64 = 100.;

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
    /// The longer side of its box in pixels; 0 for a point.
    pub size: f64,
}

/// An image with its marks. Unless it is listed as not exhaustive, every mitosis in it is marked.
#[derive(Clone, Debug, PartialEq)]
pub struct MarkedImage {
    pub listed: Listed,
    pub marks: Vec<Mark>,
}
extends_listed!(MarkedImage);

impl MarkedImage {
    /// Opens the image, and checks that each mark is a single cell inside it. Errors name the file.
    pub fn open(&self) -> Result<Slide> {
        let open = || {
            let slide = Slide::open(&self.path, self.scale)?;
            for &Mark { at: at @ Point { x, y }, size, .. } in &self.marks {
                let (width, height) = slide.size();
                let across = size * slide.scale().mpp();
                // A box around a cell at the edge may have its centre just outside.
                let nearest = slide.nearest(at);
                ensure!(
                    (nearest.x - x).abs().max((nearest.y - y).abs()) <= size / 2.,
                    "the mark at ({x}, {y}) is outside its {width} × {height} px"
                );
                ensure!(
                    across <= WIDEST_CELL,
                    "the mark at ({x}, {y}) is {across:.0} µm across, which is no single cell"
                );
            }
            Ok(slide)
        };
        open().with_context(|| self.path.display().to_string())
    }

    pub fn mitoses(&self) -> impl Iterator<Item = Point> {
        self.marks.iter().filter(|mark| mark.label == Label::Mitosis).map(|mark| mark.at)
    }
}

/// What the user says of a dataset of marks.
#[derive(Clone, Debug, Default)]
pub struct MarkOptions {
    pub scale: GivenScale,
    /// Where the images are, if not near the annotations.
    pub images: Option<std::path::PathBuf>,
    /// Classes that mean a mitosis, a look-alike, and nothing of interest.
    pub mitosis: Vec<String>,
    pub lookalike: Vec<String>,
    pub ignored: Vec<String>,
}

/// What a class means, if it is one of the usual names for a mitosis or a look-alike.
pub(crate) fn usual_label(class: &str) -> Option<Label> {
    // "mitosis?" says something that "mitosis" does not.
    let is_among = |names: &[&str]| !class.contains('?') && names.contains(&&*plain(class));
    if is_among(&MITOSIS) { Some(Label::Mitosis) } else { is_among(&LOOKALIKE).then_some(Label::NonMitosis) }
}

impl MarkOptions {
    /// `None` for a class that the user asked to ignore. An unknown class is an error, and is never guessed at.
    pub(crate) fn label(&self, Shape { class, place, .. }: &Shape) -> Result<Option<Label>> {
        let is_among = |names: &[String]| names.iter().any(|name| fold(name.trim()) == fold(class));
        if is_among(&self.ignored) {
            Ok(None)
        } else if is_among(&self.mitosis) {
            Ok(Some(Label::Mitosis))
        } else if is_among(&self.lookalike) {
            Ok(Some(Label::NonMitosis))
        } else if let Some(label) = usual_label(class) {
            Ok(Some(label))
        } else {
            let message = format!("{place}: the label \"{class}\" is neither mitosis nor non-mitosis; say which it is");
            bail!(SettingError::new(message, [Setting::MitosisClass, Setting::LookalikeClass, Setting::IgnoreClass]))
        }
    }
}
