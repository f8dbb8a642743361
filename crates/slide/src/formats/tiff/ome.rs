//! OME-TIFF's XML, which lists the images in a file and the pages that hold their planes.

use std::collections::HashSet;

use anyhow::{Context, Result, ensure};
use roxmltree::{Document, Node};

use super::{
    channels,
    file::Page,
    metadata,
    series::{Listing, Role, Series, not_rgb},
};
use crate::{source::DAMAGED, units::Scale};

/// The last word of the name of an image that is not tissue.
const ASSOCIATED_IMAGES: [&str; 5] = ["label", "macro", "overview", "thumbnail", "preview"];

/// `None` if the first page has no OME-XML, or if the XML describes other pixels, as it does after a resize.
pub(super) fn list<'a>(pages: &[&'a Page]) -> Result<Option<Listing<'a>>> {
    let Ok(xml) = Document::parse(&pages[0].description) else { return Ok(None) };
    let root = xml.root_element();
    let images: Vec<Node> = children(root, "Image").collect();
    if !root.has_tag_name("OME") || images.is_empty() {
        return Ok(None);
    }
    // Each file of a set carries the whole set's XML, and says by a UUID which planes are its own.
    let files: HashSet<_> =
        root.descendants().filter(|node| node.has_tag_name("UUID")).map(|node| node.text()).collect();
    let own_uuid = root.attribute("UUID").filter(|_| files.len() > 1);

    let mut series = Vec::new();
    let mut magnification = None;
    let mut next_page = 0_usize;
    for &image in &images {
        let Some(pixels) = children(image, "Pixels").next() else { continue };
        let Some(planes) = Planes::of(pixels, own_uuid, next_page) else { continue };
        let page_of = |channel| {
            let index = planes.page_index(channel).context("its colours are in separate files: merge them into one")?;
            pages.get(index).copied().with_context(|| format!("{DAMAGED}: an image that it lists is missing"))
        };
        let samples = page_of(0).map_or(1, |page| page.samples.max(1) as usize);
        let channels = size(pixels, 'C');
        let depth = size(pixels, 'Z').saturating_mul(size(pixels, 'T'));
        next_page = next_page.saturating_add(depth.saturating_mul(channels.div_ceil(samples)));
        // A lone image is usually named after its file, which may be called anything.
        if images.len() > 1 && image.attribute("Name").is_some_and(is_associated) {
            continue;
        }

        ensure!(channels <= samples || (channels, samples) == (3, 1), not_rgb(channels));
        let order = if channels > samples { channels::rgb_order(pixels)?.into() } else { vec![0] };
        let own_pages = order.into_iter().map(page_of).collect::<Result<Vec<_>>>()?;
        if size(pixels, 'X') != own_pages[0].size.0 as usize {
            return Ok(None);
        }
        let scale = physical_size(pixels).map(|scale| (scale, "OME's PhysicalSize"));
        let scale = scale.or(metadata::resolution(own_pages[0], pages[0]));
        magnification = magnification.or(objective_power(root, image));
        series.push(Series { pages: own_pages, role: Role::Image, scale, planes: depth });
    }
    // Some writers put a lone image's reduced levels in further pages, which the XML does not mention.
    if let ([_], [only]) = (&images[..], &series[..]) {
        let smaller = pages.iter().filter(|page| page.pixels() < only.page().pixels() && !metadata::is_label(page));
        series.extend(smaller.map(|page| Series::of_page(page, Role::Derived, None)).collect::<Vec<_>>());
    }
    Ok(Some(Listing { format: "OME-TIFF", magnification, series }))
}

fn children<'a, 'x>(node: Node<'a, 'x>, name: &'static str) -> impl Iterator<Item = Node<'a, 'x>> {
    node.children().filter(move |child| child.has_tag_name(name))
}

fn number<T: std::str::FromStr>(node: Node, name: &str) -> Option<T> {
    node.attribute(name)?.trim().parse().ok()
}

fn size(pixels: Node, axis: char) -> usize {
    number(pixels, &format!("Size{axis}")).unwrap_or(1).max(1)
}

/// Converters write names such as "label image", "macro mask image", "slide.vsi - overview" and "LABELIMAGE".
fn is_associated(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let name = name.trim().trim_end_matches("image").trim_end_matches([' ', '_']).trim_end_matches(" mask");
    name.rsplit(|letter: char| !letter.is_alphanumeric()).next().is_some_and(|word| ASSOCIATED_IMAGES.contains(&word))
}

fn physical_size(pixels: Node) -> Option<Scale> {
    let along = |axis: char| {
        let unit = pixels.attribute(&*format!("PhysicalSize{axis}Unit")).unwrap_or("µm");
        Some(number::<f64>(pixels, &format!("PhysicalSize{axis}"))? * metadata::microns_in(unit)?)
    };
    Some(Scale { x: along('X')?, y: along('Y')? })
}

fn objective_power(root: Node, image: Node) -> Option<f64> {
    let objectives: Vec<Node> = children(root, "Instrument").flat_map(|node| children(node, "Objective")).collect();
    let used = children(image, "ObjectiveSettings").next().and_then(|settings| settings.attribute("ID"));
    let objective = objectives.iter().find(|objective| objectives.len() == 1 || objective.attribute("ID") == used)?;
    number(*objective, "NominalMagnification")
}

/// Where one image's planes are among the file's pages.
struct Planes {
    runs: Vec<Run>,
    /// How far apart the channels of one focal plane are in the order of planes.
    channel_stride: usize,
}

/// Consecutive planes in consecutive pages.
struct Run {
    first_plane: usize,
    count: usize,
    first_page: usize,
}

impl Planes {
    /// `None` if the image has no planes in this file. An image that names no pages starts at `next_page`.
    fn of(pixels: Node, own_uuid: Option<&str>, next_page: usize) -> Option<Self> {
        let order = pixels.attribute("DimensionOrder").unwrap_or("XYCZT");
        let stride = |axis: char| {
            let faster = order.chars().skip(2).take(3).take_while(|&other| other != axis);
            faster.fold(1, |product: usize, other| product.saturating_mul(size(pixels, other)))
        };
        let run = |data: Node| {
            let offset = |axis: char| stride(axis).saturating_mul(number(data, &format!("First{axis}")).unwrap_or(0));
            let page = number(data, "IFD");
            Run {
                first_plane: offset('C').saturating_add(offset('Z')).saturating_add(offset('T')),
                count: number(data, "PlaneCount").unwrap_or(if page.is_some() { 1 } else { usize::MAX }),
                first_page: page.unwrap_or(0),
            }
        };
        let is_own = |data: &Node| own_uuid.is_none() || children(*data, "UUID").all(|uuid| uuid.text() == own_uuid);
        let mut runs: Vec<Run> = children(pixels, "TiffData").filter(is_own).map(run).collect();
        if children(pixels, "TiffData").chain(children(pixels, "MetadataOnly")).next().is_none() {
            runs.push(Run { first_plane: 0, count: usize::MAX, first_page: next_page });
        }
        runs.sort_by_key(|run| run.first_plane);
        (!runs.is_empty()).then(|| Self { runs, channel_stride: stride('C') })
    }

    /// The page of one channel of the first focal plane and time point.
    fn page_index(&self, channel: usize) -> Option<usize> {
        let plane = self.runs[0].first_plane.checked_add(channel.checked_mul(self.channel_stride)?)?;
        self.runs.iter().find_map(|run| {
            let within = plane.checked_sub(run.first_plane).filter(|&within| within < run.count.max(1))?;
            run.first_page.checked_add(within)
        })
    }
}
