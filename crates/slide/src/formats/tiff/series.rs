//! The images that a TIFF's metadata lists, before it is settled which are scenes and which are levels.

use anyhow::{Result, ensure};

use super::{file::Page, metadata};
use crate::{source::StatedScale, units::Scale};

/// What the file says a series is.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    /// An image of its own. Converters also list a pyramid's levels and unnamed labels in this way.
    Image,
    /// A reduced copy or an associated picture, so never a scene.
    Derived,
    /// A page of which nothing is said.
    Unknown,
}

pub(super) struct Series<'a> {
    /// The first focal plane and time point: one page, or one each for red, green and blue.
    pub pages: Vec<&'a Page>,
    pub role: Role,
    pub scale: Option<StatedScale>,
    /// The number of focal planes times the number of time points.
    pub planes: usize,
}

impl<'a> Series<'a> {
    pub fn of_page(page: &'a Page, role: Role, scale: Option<StatedScale>) -> Self {
        Self { pages: vec![page], role, scale, planes: 1 }
    }

    pub fn page(&self) -> &'a Page {
        self.pages[0]
    }
}

pub(super) struct Listing<'a> {
    pub format: &'static str,
    pub magnification: Option<f64>,
    /// In the file's order, without those that are named as labels.
    pub series: Vec<Series<'a>>,
}

pub(super) fn not_rgb(channels: usize) -> String {
    format!("it holds {channels} separate channels, so it is not an RGB image of H&E")
}

/// An SVS file has one scene, and its description is on the first page.
pub(super) fn of_svs<'a>(pages: &[&'a Page]) -> Listing<'a> {
    let first = pages[0];
    let is_aperio = first.description.starts_with("Aperio");
    let field = if is_aperio { "Aperio's MPP" } else { "the description's MPP" };
    let mpp = metadata::svs_number(first, "MPP").map(|mpp| (Scale::square(mpp), field));
    let series = |page| Series::of_page(page, Role::Derived, mpp.or(metadata::resolution(page, first)));
    Listing {
        format: if is_aperio { "Aperio SVS" } else { "SVS" },
        magnification: metadata::svs_number(first, "AppMag"),
        series: pages.iter().copied().filter(|page| !metadata::is_label(page)).map(series).collect(),
    }
}

pub(super) fn of_plain_tiff<'a>(pages: &[&'a Page]) -> Result<Listing<'a>> {
    let first = pages[0];
    let listing = |series| Listing { format: "TIFF", magnification: None, series };
    // ImageJ keeps each channel of a composite image in a page of its own.
    let channels = metadata::imagej_field(first, "channels").and_then(|count| count.parse().ok()).unwrap_or(1);
    if channels > 1 && first.samples == 1 && pages.len() > 1 {
        ensure!(channels == 3 && pages.len() >= 3, not_rgb(channels));
        let scale = metadata::resolution(first, first);
        return Ok(listing(vec![Series {
            pages: pages[..3].into(),
            role: Role::Image,
            scale,
            planes: pages.len() / 3,
        }]));
    }
    let series = |page: &'a Page| {
        let role = if metadata::starts_a_series(page) { Role::Image } else { Role::Unknown };
        Series::of_page(page, if page.is_derived { Role::Derived } else { role }, metadata::resolution(page, first))
    };
    Ok(listing(pages.iter().copied().filter(|page| !metadata::is_label(page)).map(series).collect()))
}
