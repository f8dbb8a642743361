//! The counted area: the chosen outlines, less the exclusions that apply to each.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};
use whyslide_slide::Region;

use super::{
    classes::{Role, is_core, is_necrosis, is_work_area, key},
    outline::{Outline, Outlines},
    selection::{Kept, Names},
};
use crate::annotations::{Feature, Kind};

/// Where less of an outline than this share lies in the counted area, it is a neighbour that was drawn too wide.
const NEIGHBOUR: f64 = 0.25;

/// A named outline or a TMA core, among those counted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Annotation {
    /// No other in its file has this name. A name that is used again gets a number, as in "Tumor (2)".
    pub name: String,
    pub class: Option<String>,
    /// The part of it that is counted.
    pub region: Region,
}

pub(super) struct Layout {
    kept: Vec<Kept>,
    /// What is left of each chosen outline.
    counted: Outlines,
    /// The TMA cores that were neither chosen nor left out.
    cores: Vec<Outline>,
    /// What is cut out of the outlines of one class, as by ImageScope's negative pen.
    holes: Outlines,
    /// The classes that took something away.
    pub excluded: Names,
}

impl Layout {
    pub fn new(kept: Vec<Kept>, outlines: Vec<Outline>) -> Self {
        let is_hole = |outline: &Outline| {
            let feature = &kept[outline.feature].feature;
            feature.kind == Kind::Negative && feature.class.is_some()
        };
        let (holes, outlines): (Vec<_>, Vec<_>) = outlines.into_iter().partition(is_hole);
        let mut layout = Self {
            kept,
            counted: Outlines::new(Vec::new()),
            cores: Vec::new(),
            holes: Outlines::new(holes),
            excluded: Names::default(),
        };
        let mut chosen = Vec::new();
        let mut exclusions = Vec::new();
        for drawn in outlines {
            let Kept { feature, role, .. } = &layout.kept[drawn.feature];
            let outline = layout.less_holes(&drawn, feature);
            match role {
                Role::Included => {
                    if outline.area < drawn.area {
                        for (_, hole) in layout.holes.near(&drawn) {
                            layout.excluded.add(&layout.kept[hole.feature].label);
                        }
                    }
                    chosen.push(outline);
                }
                Role::Excluded | Role::PlainlyExcluded => exclusions.push(outline),
                Role::Other => layout.cores.push(outline),
            }
        }
        layout.subtract(&Outlines::new(chosen), &Outlines::new(exclusions));
        layout
    }

    fn less_holes(&self, outline: &Outline, feature: &Feature) -> Outline {
        let is_own =
            |hole: &&Outline| self.kept[hole.feature].feature.class == feature.class && !hole.surrounds(outline);
        let holes = self.holes.near(outline).map(|(_, hole)| hole).filter(is_own).map(|hole| &hole.region);
        Outline::new(outline.feature, outline.region.difference(&Region::union(holes)))
    }

    fn subtract(&mut self, chosen: &Outlines, exclusions: &Outlines) {
        let mut is_in_chosen = HashMap::new();
        let mut counted = Vec::new();
        for outline in &chosen.all {
            let mut cuts = Vec::new();
            for (index, exclusion) in exclusions.near(outline) {
                let Kept { feature, role, label } = &self.kept[exclusion.feature];
                let is_plain = *role == Role::PlainlyExcluded;
                let applies = if feature.kind == Kind::MissingCore {
                    // The circles of neighbouring cores can overlap.
                    !is_core(&self.kept[outline.feature].feature)
                } else if is_plain && is_work_area(label) {
                    outline.surrounds(exclusion)
                } else if exclusion.surrounds(outline) {
                    // An island is drawn on purpose. Any other outline in an excluded area goes with that area.
                    let is_hole = || chosen.near(exclusion).any(|(_, outer)| outer.surrounds(exclusion));
                    !(is_plain && is_necrosis(label) || *is_in_chosen.entry(index).or_insert_with(is_hole))
                } else {
                    true
                };
                if applies {
                    if !self.excluded.has(label) && outline.overlap(exclusion) > 0. {
                        self.excluded.add(label);
                    }
                    cuts.push(&exclusion.region);
                }
            }
            counted.push(Outline::new(outline.feature, outline.region.difference(&Region::union(cuts))));
        }
        self.counted = Outlines::new(counted);
    }

    pub fn region(&self) -> Region {
        Region::union(self.counted.all.iter().map(|outline| &outline.region))
    }

    /// The classes of the outlines that have something left to count.
    pub fn classes(&self) -> Names {
        let mut classes = Names::default();
        for outline in self.counted.all.iter().filter(|outline| !outline.region.is_empty()) {
            classes.add(&self.kept[outline.feature].label);
        }
        classes
    }

    /// Whether an outline that was neither chosen nor excluded lies in the counted area. One that surrounds a counted
    /// outline, or only grazes it, does not.
    pub fn holds(&self, outline: &Outline, feature: &Feature) -> bool {
        let outline = self.less_holes(outline, feature);
        let class = feature.class.as_deref().map(key);
        let overlap = |(_, counted): (usize, &Outline)| {
            let is_same_class =
                class.is_some() && class == self.kept[counted.feature].feature.class.as_deref().map(key);
            let overlap = if is_same_class { 0. } else { counted.overlap(&outline) };
            let is_around = outline.area > counted.area && overlap > counted.area / 2.;
            if is_around { 0. } else { overlap }
        };
        self.counted.near(&outline).map(overlap).sum::<f64>() > NEIGHBOUR * outline.area
    }

    /// In the order of the file. `region` is the whole counted area.
    pub fn annotations(&self, region: &Region) -> Vec<Annotation> {
        let mut parts: BTreeMap<usize, Vec<Region>> = BTreeMap::new();
        for outline in &self.counted.all {
            parts.entry(outline.feature).or_default().push(outline.region.clone());
        }
        for core in &self.cores {
            let counted = core.region.intersection(region);
            // A core that only grazes a chosen core is not counted.
            let is_beside_core = || self.counted.near(core).all(|(_, one)| is_core(&self.kept[one.feature].feature));
            if !counted.is_empty() && !is_beside_core() {
                parts.entry(core.feature).or_default().push(counted);
            }
        }
        let mut uses: HashMap<String, usize> = HashMap::new();
        let mut annotations = Vec::new();
        for (number, parts) in parts {
            let feature = &self.kept[number].feature;
            let Some(given) = feature.name.as_deref().or(is_core(feature).then_some("core")) else { continue };
            let mut name = given.to_owned();
            while uses.contains_key(&name) {
                let count = uses.entry(given.into()).or_default();
                *count += 1;
                name = format!("{given} ({count})");
            }
            uses.insert(name.clone(), 1);
            annotations.push(Annotation { name, class: feature.class.clone(), region: Region::union(&parts) });
        }
        annotations
    }
}
