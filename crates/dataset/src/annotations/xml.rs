//! What the XML formats share.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use geo::Coord;
use roxmltree::{Document, Node};

use crate::table::read_text;

/// XML is held in memory whole, at several times its size.
const MOST_MEGABYTES: u64 = 200;

/// Gives `read` the file's outermost element.
pub(super) fn with_root<T>(path: &Path, read: impl FnOnce(Node) -> Result<T>) -> Result<T> {
    ensure!(
        path.metadata().map_or(0, |file| file.len()) <= MOST_MEGABYTES * 1_000_000,
        "{} is over {MOST_MEGABYTES} MB, which is the most that is read as XML: save it without the shapes that are \
         not needed, or as GeoJSON",
        path.display()
    );
    let text = read_text(path)?;
    let document =
        Document::parse(text.trim_start()).with_context(|| format!("{} is not valid XML", path.display()))?;
    read(document.root_element())
}

/// The elements of this name, at any depth.
pub(super) fn elements<'a, 'text>(node: Node<'a, 'text>, name: &'static str) -> impl Iterator<Item = Node<'a, 'text>> {
    node.descendants().filter(move |node| node.has_tag_name(name))
}

/// Reads the attributes `X` and `Y` of each element.
pub(super) fn corners<'a, 'text: 'a>(nodes: impl IntoIterator<Item = Node<'a, 'text>>) -> Result<Vec<Coord>> {
    // The programs write numbers in the user's locale, and never with thousands separators.
    let number = |node: Node, axis: &str| {
        node.attribute(axis)?.replace(',', ".").trim().parse().ok().filter(|number: &f64| number.is_finite())
    };
    let corners = nodes.into_iter().map(|node| Some(Coord { x: number(node, "X")?, y: number(node, "Y")? }));
    corners.collect::<Option<_>>().context("a coordinate is not a number")
}
