//! Tells whether three separate channels are the red, green and blue of a brightfield image. Converters store those
//! just as they store three fluorescent dyes.

use anyhow::{Result, ensure};
use roxmltree::Node;

use super::raster::Raster;

const NOT_BRIGHTFIELD: &str = "it holds 3 separate channels that are not the red, green and blue of an H&E image";
/// Names that differ only in a number are usually a converter's "Channel 1" and so on, unless they are these.
const NUMBERED_MARKERS: [&str; 7] = ["cy", "cd", "af", "opal", "alexa", "alexafluor", "atto"];
/// How many chunks are decoded to see whether the image is bright.
const SAMPLED_CHUNKS: usize = 8;
/// Nearly every pixel of glass or stained tissue is brighter than this, and nearly none in fluorescence.
const DARK: u32 = 70;

/// The numbers of the red, green and blue channels of an OME `Pixels` element that has three.
pub(super) fn rgb_order(pixels: Node) -> Result<[usize; 3]> {
    let channels: Vec<Node> = pixels.children().filter(|node| node.has_tag_name("Channel")).take(3).collect();
    ensure!(!channels.iter().any(is_fluorescent), "{NOT_BRIGHTFIELD}: they are described as fluorescence");

    let letters = |channel: &Node| {
        let name = channel.attribute("Name").unwrap_or_default().to_ascii_lowercase();
        name.replace("channel", "").replace(|letter: char| !letter.is_alphabetic(), "")
    };
    let names: Vec<String> = channels.iter().map(letters).collect();
    let named = ["red", "green", "blue"]
        .map(|colour| names.iter().position(|name| *name == colour[..1] || name.ends_with(colour)));
    if let [Some(red), Some(green), Some(blue)] = named {
        return Ok([red, green, blue]);
    }
    ensure!(
        names.iter().all(|name| *name == names[0] && !NUMBERED_MARKERS.contains(&name.as_str())),
        "{NOT_BRIGHTFIELD}: they are named after dyes or stains"
    );
    // A colour is a signed number whose bytes are red, green, blue and opacity.
    let colour_of = |channel: &Node| Some(channel.attribute("Color")?.parse::<i64>().ok()? as u32 >> 8);
    match [0xFF0000, 0xFF00, 0xFF].map(|colour| channels.iter().position(|own| colour_of(own) == Some(colour))) {
        [Some(red), Some(green), Some(blue)] => Ok([red, green, blue]),
        _ => Ok([0, 1, 2]),
    }
}

fn is_fluorescent(channel: &Node) -> bool {
    let says = |word: &str| {
        let modes = ["IlluminationType", "ContrastMethod", "AcquisitionMode", "Fluor"];
        modes.iter().filter_map(|name| channel.attribute(*name)).any(|mode| mode.to_ascii_lowercase().contains(word))
    };
    let has_value = |name: &&str| channel.attribute(*name).is_some_and(|value| !matches!(value, "" | "0" | "0.0"));
    // Some microscopes fill these in for every channel.
    let has_dye = ["Fluor", "ExcitationWavelength", "EmissionWavelength"].iter().any(has_value);
    says("fluorescence") || has_dye && !says("transmitted") && !says("brightfield")
}

/// Channels often have no names, but fluorescence shows as bright spots on a dark ground.
///
/// Converters fill what was not scanned with black, so only the busiest chunks of the full resolution are looked at.
pub(super) fn ensure_bright(raster: &Raster) -> Result<()> {
    let mut all = 0;
    let mut dark = 0;
    for place in raster.busiest(SAMPLED_CHUNKS) {
        let pixels = raster.decode(place)?;
        all += pixels.pixels().len();
        dark += pixels.pixels().filter(|pixel| pixel.0.map(u32::from).iter().sum::<u32>() < 3 * DARK).count();
    }
    ensure!(2 * dark <= all, "{NOT_BRIGHTFIELD}: the image is mostly dark, as fluorescence is");
    Ok(())
}
