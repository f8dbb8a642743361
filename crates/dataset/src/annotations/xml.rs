//! ASAP's annotations and Pascal VOC.

use std::path::Path;

use anyhow::{Context, Result, bail};
use roxmltree::{Document, Node};

use super::{Shape, Sheet};
use crate::table::{parse_number, read_text};

pub(super) fn read(path: &Path) -> Result<Sheet> {
    let text = read_text(path)?;
    let document = Document::parse(&text).with_context(|| format!("{} is not valid XML", path.display()))?;
    match document.root_element().tag_name().name() {
        "ASAP_Annotations" => asap(path, document.root_element()),
        "annotation" => voc(path, document.root_element()),
        other => bail!("{} starts with <{other}>, so it is neither ASAP's nor Pascal VOC's XML", path.display()),
    }
}

fn named<'a, 'text>(node: Node<'a, 'text>, name: &'static str) -> impl Iterator<Item = Node<'a, 'text>> {
    node.descendants().filter(move |node| node.has_tag_name(name))
}

fn child_text<'a>(node: Node<'a, '_>, name: &str) -> Option<&'a str> {
    node.children().find(|child| child.has_tag_name(name))?.text().map(str::trim)
}

fn asap(path: &Path, root: Node) -> Result<Sheet> {
    let mut shapes = Vec::new();
    for (index, annotation) in named(root, "Annotation").enumerate() {
        let place = format!("{}, annotation {}", path.display(), index + 1);
        // ASAP writes numbers in the user's locale, and never with thousands separators.
        let number = |node: Node, axis: &str| node.attribute(axis)?.replace(',', ".").trim().parse().ok();
        let corners = named(annotation, "Coordinate")
            .map(|node| Some([number(node, "X")?, number(node, "Y")?]))
            .collect::<Option<Vec<_>>>();
        let corners = corners.with_context(|| format!("{place}: a coordinate is not a number"))?;
        let class = annotation.attribute("PartOfGroup").filter(|&group| group != "None");
        let each = if annotation.attribute("Type") == Some("PointSet") { 1 } else { corners.len().max(1) };
        for figure in corners.chunks(each) {
            shapes.push(Shape::around(figure.iter().copied(), class, place.clone())?);
        }
    }
    Ok(Sheet::named_after(path, shapes))
}

fn voc(path: &Path, root: Node) -> Result<Sheet> {
    let shape = |(index, object): (usize, Node)| {
        let place = format!("{}, object {}", path.display(), index + 1);
        let bounds = named(object, "bndbox").next().with_context(|| format!("{place}: it has no bndbox"))?;
        let number = |name: &str| {
            parse_number(name, child_text(bounds, name).unwrap_or_default()).with_context(|| place.clone())
        };
        Shape::around(
            [[number("xmin")?, number("ymin")?], [number("xmax")?, number("ymax")?]],
            child_text(object, "name"),
            place,
        )
    };
    let shapes = named(root, "object").enumerate().map(shape).collect::<Result<_>>()?;
    let side = |name: &str| child_text(named(root, "size").next()?, name)?.parse().ok().filter(|&side| side > 0);
    // The name inside goes stale when files are renamed; the file's own is what tools go by.
    Ok(Sheet { size: side("width").zip(side("height")), ..Sheet::named_after(path, shapes) })
}
