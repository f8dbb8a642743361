//! What a TIFF's maker says of it.

use anyhow::{Result, ensure};

use super::pages::Page;
use crate::Scale;

/// These makers' tiles overlap or are padded, so reading them as a plain TIFF would be quietly wrong.
pub(super) fn is_a_scanners(page: &Page) -> bool {
    page.has_scanner_tags
        || page.is_tiled
            && (["Philips", "MedScan"].iter().any(|maker| page.software.starts_with(maker))
                || page.description.contains("leica-microsystems.com/scn"))
}

pub(super) fn is_label(page: &Page) -> bool {
    let names = |line: &str| {
        ["label", "macro"]
            .iter()
            .any(|name| line.split_whitespace().next().is_some_and(|word| word.eq_ignore_ascii_case(name)))
    };
    page.description.lines().take(2).any(names)
}

/// The format's name, and the scale with the name of the field that states it.
pub(super) fn describe(first: &Page, base: &Page) -> Result<(&'static str, Option<(Scale, &'static str)>)> {
    let tags = resolution(base, &first.description).map(|scale| (scale, "the resolution tags"));
    if first.description.starts_with("Aperio") {
        let fields = first.description.split('|').filter_map(|field| field.split_once('='));
        let mpp = fields
            .filter(|(name, _)| name.trim() == "MPP")
            .find_map(|(_, value)| value.trim().replace(',', ".").parse().ok());
        return Ok(("Aperio SVS", mpp.map(|mpp| (Scale::square(mpp), "Aperio's MPP")).or(tags)));
    }
    let Some(ome) =
        roxmltree::Document::parse(&first.description).ok().filter(|xml| xml.root_element().has_tag_name("OME"))
    else {
        return Ok(("TIFF", tags));
    };
    let number = |node: roxmltree::Node, name: &str| node.attribute(name)?.trim().parse::<f64>().ok();
    let pixels = ome
        .descendants()
        .find(|&node| node.has_tag_name("Pixels") && number(node, "SizeX") == Some(base.size.0.into()));
    let channels = pixels.and_then(|node| number(node, "SizeC")).unwrap_or(1.);
    ensure!(
        channels <= f64::from(base.samples),
        "it holds {channels} separate channels, so it is not an RGB image of H&E"
    );
    let along = |axis: &str| {
        Some(
            number(pixels?, &format!("PhysicalSize{axis}"))?
                * microns_in(pixels?.attribute(&*format!("PhysicalSize{axis}Unit")).unwrap_or("µm"))?,
        )
    };
    Ok(("OME-TIFF", along("X").zip(along("Y")).map(|(x, y)| (Scale { x, y }, "OME's PhysicalSize")).or(tags)))
}

fn microns_in(unit: &str) -> Option<f64> {
    match unit.trim() {
        "nm" => Some(1e-3),
        "µm" | "μm" | "um" | "micron" | "microns" | "\\u00B5m" => Some(1.),
        "mm" => Some(1e3),
        "cm" => Some(1e4),
        "m" => Some(1e6),
        _ => None,
    }
}

fn resolution(page: &Page, description: &str) -> Option<Scale> {
    let unit = match page.resolution_unit {
        // Desktop scanners go up to 9,600 dpi, which a low magnification could pass for.
        None | Some(2) if page.resolution?[0] <= 9600. && page.resolution?[0] % 300. == 0. => return None,
        None | Some(2) => 25_400.,
        Some(3) => 10_000.,
        // ImageJ names its unit in the description.
        Some(_) => {
            microns_in(description.strip_prefix("ImageJ=")?.lines().find_map(|line| line.strip_prefix("unit="))?)?
        }
    };
    let [x, y] = page.resolution?.map(|pixels| unit / pixels);
    Some(Scale { x, y })
}
