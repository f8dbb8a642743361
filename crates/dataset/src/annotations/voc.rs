//! Pascal VOC's XML.

use std::path::Path;

use anyhow::{Context, Result};
use roxmltree::Node;

use super::{
    feature::place,
    shape::{ImageShapes, Shape},
    xml::elements,
};
use crate::table::parse_number;

fn child_text<'a>(node: Node<'a, '_>, name: &str) -> Option<&'a str> {
    node.children().find(|child| child.has_tag_name(name))?.text().map(str::trim)
}

pub(super) fn read(path: &Path, root: Node) -> Result<ImageShapes> {
    let shape = |(index, object): (usize, Node)| {
        let place = place(path, "object", index);
        let bounds = elements(object, "bndbox").next().with_context(|| format!("{place}: it has no bndbox"))?;
        let number = |name: &str| {
            parse_number(name, child_text(bounds, name).unwrap_or_default()).with_context(|| place.clone())
        };
        Shape::around(
            [[number("xmin")?, number("ymin")?], [number("xmax")?, number("ymax")?]],
            child_text(object, "name"),
            place,
        )
    };
    let shapes = elements(root, "object").enumerate().map(shape).collect::<Result<_>>()?;
    let side = |name: &str| child_text(elements(root, "size").next()?, name)?.parse().ok().filter(|&side| side > 0);
    // The image's name inside the file goes stale when files are renamed, so tools go by the file's own name.
    Ok(ImageShapes { size: side("width").zip(side("height")), ..ImageShapes::named_after(path, shapes) })
}
