//! What a page's description and tags say of it.

use super::file::Page;
use crate::{source::StatedScale, units::Scale};

/// These scanners' tiles overlap or are padded, so reading them as a plain TIFF would be wrong without any error.
pub(super) fn needs_openslide(page: &Page) -> bool {
    page.has_scanner_tags
        || page.is_tiled
            && (["Philips", "MedScan"].iter().any(|maker| page.software.starts_with(maker))
                || page.description.contains("leica-microsystems.com/scn"))
}

/// Whether the description calls the page a label or macro image.
pub(super) fn is_label(page: &Page) -> bool {
    let first_words = page.description.lines().take(2).filter_map(|line| line.split_whitespace().next());
    first_words.map(str::to_ascii_lowercase).any(|word| word == "label" || word == "macro")
}

/// Motic and other makers copy Aperio's layout and description under their own name.
pub(super) fn is_svs(first: &Page) -> bool {
    let has_fields = || ["MPP", "AppMag"].iter().any(|name| svs_number(first, name).is_some());
    first.description.starts_with("Aperio") || !first.description.starts_with('<') && has_fields()
}

/// A field of a description such as `Aperio Image Library|AppMag = 40|MPP = 0,25`.
pub(super) fn svs_number(first: &Page, name: &str) -> Option<f64> {
    let fields = first.description.split('|').skip(1).filter_map(|field| field.split_once('='));
    fields.filter(|(key, _)| key.trim() == name).find_map(|(_, value)| value.trim().replace(',', ".").parse().ok())
}

/// A field of ImageJ's description, which has a `name=value` on each line.
pub(super) fn imagej_field<'a>(first: &'a Page, name: &str) -> Option<&'a str> {
    first.description.strip_prefix("ImageJ=")?.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('='))
}

/// tifffile describes the first page of each separate image in this way.
pub(super) fn starts_a_series(page: &Page) -> bool {
    page.description.starts_with('{') && page.description.contains("\"shape\":")
}

pub(super) fn microns_in(unit: &str) -> Option<f64> {
    match unit.trim() {
        "nm" => Some(1e-3),
        "µm" | "μm" | "um" | "micron" | "microns" | "\\u00B5m" => Some(1.),
        "mm" => Some(1e3),
        "cm" => Some(1e4),
        "m" => Some(1e6),
        _ => None,
    }
}

/// The scale in a page's resolution tags, if it could be a microscope's.
pub(super) fn resolution(page: &Page, first: &Page) -> Option<StatedScale> {
    let pixels_per_unit = page.resolution?;
    let unit = match page.resolution_unit {
        // Desktop scanners go up to 9,600 dpi, which could pass for a low magnification.
        2 if pixels_per_unit[0] <= 9600. && pixels_per_unit[0] % 300. == 0. => return None,
        2 => 25_400.,
        3 => 10_000.,
        _ => microns_in(imagej_field(first, "unit")?)?,
    };
    let [x, y] = pixels_per_unit.map(|pixels| unit / pixels);
    Some((Scale { x, y }, "the resolution tags")).filter(|(scale, _)| scale.is_plausible())
}
