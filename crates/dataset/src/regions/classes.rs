//! What an outline's class and name say about counting in it.

use anyhow::{Result, ensure};

use crate::{
    annotations::{Feature, Kind, UNCLASSIFIED},
    marks::usual_label,
    names::fold,
    table::plain,
};

/// The class of a TMA core that has no other.
const CORE: &str = "TMA core";
/// Names that plainly mean "do not count here", beside those that end in `*`.
const LEFT_OUT: [&str; 13] = [
    "necrosis",
    "necroses",
    "necrotic",
    "artefact",
    "artefacts",
    "artifact",
    "artifacts",
    "exclude",
    "excluded",
    "exclusion",
    "exclusions",
    "ignore",
    "ignored",
];
/// Classes that are laid over tissue of any kind. The first three are in whyslide's own exports.
const OVERLAYS: [&str; 4] = ["hotspot", "countedregion", "searched", "tissue"];

/// Which outlines of a file to count in. Each entry is a class or an outline's name, in any letter case.
#[derive(Clone, Debug, Default)]
pub struct RegionClasses {
    /// May be empty if the file has only one class beside its exclusions.
    pub include: Vec<String>,
    /// Left out, as well as the classes whose names plainly say so.
    pub exclude: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Role {
    Included,
    /// Named by the user as one to leave out.
    Excluded,
    /// Left out because of what its name means.
    PlainlyExcluded,
    /// Nothing says what to do with it.
    Other,
}

/// What two spellings of one class have in common.
pub(super) fn key(class: &str) -> String {
    fold(class).split_whitespace().collect::<Vec<_>>().join(" ").replace("tumour", "tumor")
}

/// A name without its parent class, its number or its punctuation: "Tumor: Necrosis 2" gives "necrosis".
fn word(name: &str) -> String {
    plain(name.rsplit(':').next().unwrap_or(name)).trim_end_matches(|letter: char| letter.is_ascii_digit()).into()
}

pub(super) fn class_of(feature: &Feature) -> &str {
    feature.class.as_deref().unwrap_or(if is_core(feature) { CORE } else { UNCLASSIFIED })
}

pub(super) fn is_core(feature: &Feature) -> bool {
    matches!(feature.kind, Kind::Core | Kind::MissingCore)
}

/// All that a feature can be called by, from the most particular to the most general.
pub(super) fn labels(feature: &Feature) -> impl Iterator<Item = &str> {
    let parents = feature.parents.iter().map(String::as_str);
    feature
        .name
        .as_deref()
        .into_iter()
        .chain([class_of(feature)])
        .chain(parents)
        .chain(is_core(feature).then_some(CORE))
}

/// Whether it outlines one cell, as a pathologist rings a mitosis.
pub(super) fn is_mark(feature: &Feature) -> bool {
    usual_label(class_of(feature)).is_some() || word(class_of(feature)) == "mitosisunreviewed"
}

/// Whether it says nothing about the kind of tissue under it.
pub(super) fn is_overlay(feature: &Feature) -> bool {
    is_core(feature) || is_mark(feature) || OVERLAYS.contains(&&*word(class_of(feature)))
}

/// QuPath's `Region*` marks an area to work in, and is often drawn around or across other outlines.
pub(super) fn is_work_area(label: &str) -> bool {
    key(label) == "region*"
}

pub(super) fn is_necrosis(label: &str) -> bool {
    word(label).starts_with("necro")
}

impl RegionClasses {
    pub(super) fn ensure_distinct(&self) -> Result<()> {
        for class in &self.include {
            ensure!(!self.excludes(class), "the class {class} cannot be both counted and left out");
        }
        Ok(())
    }

    pub(super) fn excludes(&self, label: &str) -> bool {
        names(&self.exclude, label)
    }

    /// The feature's role, and the label that decides it.
    pub(super) fn role<'a>(&self, feature: &'a Feature) -> (Role, &'a str) {
        if let Some(label) = labels(feature).find(|label| self.excludes(label)) {
            return (Role::Excluded, label);
        }
        let decide = |label: &'a str| {
            if names(&self.include, label) {
                Some((Role::Included, label))
            } else if label.ends_with('*') || !label.contains('?') && LEFT_OUT.contains(&&*word(label)) {
                Some((Role::PlainlyExcluded, label))
            } else {
                None
            }
        };
        labels(feature).find_map(decide).unwrap_or((Role::Other, class_of(feature)))
    }
}

fn names(classes: &[String], label: &str) -> bool {
    classes.iter().any(|class| key(class) == key(label))
}
