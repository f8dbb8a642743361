//! The first reading of a region file, which keeps only the outlines that shape the counted area.

use std::{cell::Cell, collections::BTreeMap, path::Path};

use anyhow::{Result, bail, ensure};
use geo::{CoordsIter, MultiPolygon};
use whyslide_job::{Setting, SettingError};
use whyslide_slide::{Point, Region};

use super::{
    classes::{RegionClasses, Role, class_of, is_core, is_mark, is_overlay, is_work_area, key, labels},
    outline::Outline,
};
use crate::annotations::{Feature, Kind, read_features};

/// The outlines of a whole slide have far fewer, unless they are those of its cells.
const MOST_CORNERS: usize = 5_000_000;
/// What ImageScope's exclusions are called in results.
const NEGATIVE_PEN: &str = "negative pen";

/// Class names, each as it was first spelt.
#[derive(Default)]
pub(super) struct Names(BTreeMap<String, String>);

impl Names {
    /// An empty name is no class.
    pub fn add(&mut self, name: &str) {
        if !name.is_empty() {
            self.0.entry(key(name)).or_insert_with(|| name.into());
        }
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(&key(name))
    }

    pub fn to_vec(&self) -> Vec<String> {
        self.0.values().cloned().collect()
    }

    /// For a message.
    pub fn listed(&self) -> String {
        const SHOWN: usize = 12;
        let first = self.0.values().take(SHOWN).cloned().collect::<Vec<_>>().join(", ");
        if self.0.len() > SHOWN { format!("{first} and {} more", self.0.len() - SHOWN) } else { first }
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }
}

/// A feature without its geometry.
pub(super) struct Kept {
    pub feature: Feature,
    pub role: Role,
    /// The class or name that gave it its role, if one did.
    pub label: String,
}

#[derive(Default)]
pub(super) struct Selection {
    pub kept: Vec<Kept>,
    pub outlines: Vec<Outline>,
    /// Whether the outlines are detections, because the file has no others.
    pub of_detections: bool,
    /// Whether outlines were passed over that might lie inside the counted ones.
    pub has_others: bool,
    /// The classes to count that no outline has.
    pub absent: Vec<String>,
    /// The classes of all outlines, and those that could be meant if the user names none.
    classes: Names,
    candidates: Names,
    has_points_or_lines: bool,
    corners: usize,
}

/// An export of everything holds the cells and tiles that were detected inside the annotations, which are no regions.
pub(super) fn is_outline(kind: Kind, of_detections: bool) -> bool {
    kind != Kind::Cell && (kind == Kind::Detection) == of_detections
}

impl Selection {
    pub fn read(path: &Path, classes: &RegionClasses, offset: Point) -> Result<Self> {
        let has_detections = Cell::new(false);
        let has_cells = Cell::new(false);
        let read = |of_detections: bool| {
            let mut selection = Self { of_detections, absent: classes.include.clone(), ..Self::default() };
            let is_wanted = |kind: Kind| {
                has_detections.set(has_detections.get() || kind == Kind::Detection);
                has_cells.set(has_cells.get() || kind == Kind::Cell);
                is_outline(kind, of_detections)
            };
            read_features(path, &is_wanted, &mut |feature| selection.add(feature, classes, offset))?;
            anyhow::Ok(selection)
        };
        let mut selection = read(false)?;
        if selection.classes.len() == 0 && has_detections.get() {
            selection = Self { has_points_or_lines: true, ..read(true)? };
        }
        let file = path.display();
        if selection.classes.len() == 0 {
            ensure!(!has_cells.get(), "{file} has cells, but no outline around them: export the annotations");
            ensure!(!selection.has_points_or_lines, "{file} has points or open lines, but no outline");
        } else if classes.include.is_empty() {
            selection.choose(path)?;
        } else if selection.absent.len() == classes.include.len() {
            bail!(
                "{file} has no outline of class {}, only: {}",
                classes.include.join(" or "),
                selection.classes.listed()
            );
        }
        Ok(selection)
    }

    fn add(&mut self, mut feature: Feature, classes: &RegionClasses, offset: Point) -> Result<()> {
        let corners: usize = feature.polygons().iter().map(CoordsIter::coords_count).sum();
        if corners == 0 {
            self.has_points_or_lines |= !feature.geometries.is_empty();
            return Ok(());
        }
        let (role, label) = match feature.kind {
            Kind::Negative if classes.excludes(NEGATIVE_PEN) => (Role::Excluded, NEGATIVE_PEN),
            Kind::Negative => (Role::PlainlyExcluded, NEGATIVE_PEN),
            Kind::MissingCore => (Role::Excluded, "missing core"),
            _ => classes.role(&feature),
        };
        let label = label.to_owned();
        if feature.kind == Kind::Negative {
            self.classes.add(NEGATIVE_PEN);
        } else {
            self.classes.add(class_of(&feature));
            self.absent.retain(|class| labels(&feature).all(|label| key(label) != key(class)));
        }
        if role == Role::Other && !is_mark(&feature) {
            self.candidates.add(class_of(&feature));
        }
        // Once a second class has turned up, the reading goes on only to name them all in the error.
        let may_be_meant = classes.include.is_empty() && self.candidates.len() == 1 && !is_mark(&feature);
        if role == Role::Other && !may_be_meant && !is_core(&feature) {
            self.has_others |= !is_overlay(&feature);
            return Ok(());
        }
        self.corners += corners;
        ensure!(
            self.corners <= MOST_CORNERS,
            "{}: the outlines up to here have over {} million corners; export the regions without the cells in them",
            feature.place,
            MOST_CORNERS / 1_000_000
        );
        self.outlines.extend(Outline::all_of(&feature, self.kept.len(), offset)?);
        let strays = Outline::stray_holes(&feature);
        feature.geometries = Vec::new();
        if strays.is_empty() || feature.class.is_none() {
            self.kept.push(Kept { feature, role, label });
            return Ok(());
        }
        let holes = Feature { kind: Kind::Negative, geometries: vec![MultiPolygon(strays).into()], ..feature.clone() };
        self.kept.push(Kept { feature, role, label });
        self.outlines.extend(Outline::all_of(&holes, self.kept.len(), offset)?);
        self.kept.push(Kept { feature: holes, role: Role::PlainlyExcluded, label: String::new() });
        Ok(())
    }

    /// Settles what to count when the user has named no class.
    fn choose(&mut self, path: &Path) -> Result<()> {
        let file = path.display();
        if self.candidates.len() > 1 {
            let message = format!("{file} has outlines of several classes ({}): choose", self.candidates.listed());
            bail!(SettingError::new(message, [Setting::RegionClass]));
        }
        let has_candidates = self.candidates.len() == 1;
        let is_meant = |kept: &Kept| match kept.role {
            Role::Other => true,
            Role::PlainlyExcluded => !has_candidates && is_work_area(&kept.label),
            Role::Included | Role::Excluded => false,
        };
        for kept in self.kept.iter_mut().filter(|kept| is_meant(kept)) {
            kept.role = Role::Included;
        }
        // An array whose cores are all missing has nothing to count.
        if self.kept.iter().any(|kept| kept.role == Role::Included || is_core(&kept.feature)) {
            return Ok(());
        }
        if !self.kept.iter().any(|kept| kept.role == Role::Excluded) {
            let message = format!(
                "{file} has no outlines but {}: say whether to count inside them or everywhere else",
                self.classes.listed()
            );
            bail!(SettingError::new(message, [Setting::RegionClass, Setting::ExcludeClass]));
        }
        self.outlines.push(Outline::new(self.kept.len(), Region::everywhere()));
        self.kept.push(Kept { feature: Feature::default(), role: Role::Included, label: String::new() });
        Ok(())
    }
}
