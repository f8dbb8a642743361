//! Where to count: the outlines of a file, by their classes. `docs/counted-area.md` gives the rules.

mod classes;
mod folder;
mod layout;
mod outline;
mod selection;

use std::path::Path;

use anyhow::{Result, bail, ensure};
pub use classes::RegionClasses;
use classes::{Role, class_of, is_overlay, key, labels};
pub use folder::RegionFolder;
pub use layout::Annotation;
use layout::Layout;
use outline::Outline;
use selection::{Names, Selection, is_outline};
use whyslide_job::{Setting, SettingError};
use whyslide_slide::{Point, Region};

use crate::annotations::{Feature, Kind, read_features};

/// What a file says to count, in the pixels of level 0.
#[derive(Clone, Debug, PartialEq)]
pub struct RegionFile {
    /// Empty for a file without features, or if all is left out.
    pub region: Region,
    pub annotations: Vec<Annotation>,
    /// The classes that are counted. There are none if the file only says what to leave out.
    pub classes: Vec<String>,
    /// The classes that took something away from those.
    pub excluded_classes: Vec<String>,
    /// The classes that were asked for and that this file does not have, though it has another of them.
    pub absent_classes: Vec<String>,
}

/// Reads GeoJSON, or the XML of ASAP or ImageScope. `offset` is where the slide's scanned area begins in level 0.
///
/// Fails with a [`SettingError`] if the file leaves open which classes to count, or whether to count another class
/// that lies inside them.
pub fn read_region(path: &Path, classes: &RegionClasses, offset: Point) -> Result<RegionFile> {
    classes.ensure_distinct()?;
    let Selection { kept, outlines, of_detections, has_others, absent, .. } = Selection::read(path, classes, offset)?;
    let layout = Layout::new(kept, outlines);
    if has_others {
        // A second reading spares keeping the other outlines, of which there may be millions.
        let mut inside = Names::default();
        let is_wanted = |kind: Kind| is_outline(kind, of_detections) && kind != Kind::Negative;
        read_features(path, &is_wanted, &mut |feature| {
            let label = feature.class.as_deref().or(feature.name.as_deref()).unwrap_or(class_of(&feature));
            if classes.role(&feature).0 == Role::Other
                && !is_overlay(&feature)
                && !inside.has(label)
                && Outline::all_of(&feature, 0, offset)?.iter().any(|outline| layout.holds(outline, &feature))
            {
                inside.add(label);
            }
            Ok(())
        })?;
        if inside.len() > 0 {
            let message = format!(
                "{} has outlines of {} inside those of {}: say whether to count them or leave them out",
                path.display(),
                inside.listed(),
                layout.classes().listed()
            );
            bail!(SettingError::new(message, [Setting::RegionClass, Setting::ExcludeClass]));
        }
    }
    let region = layout.region();
    Ok(RegionFile {
        annotations: layout.annotations(&region),
        region,
        classes: layout.classes().to_vec(),
        excluded_classes: layout.excluded.to_vec(),
        absent_classes: absent,
    })
}

/// Fails if a class to count is in none of a run's region files, which is most likely a typing error.
///
/// [`read_region`] cannot tell, since one slide of a cohort may well lack a class. This stops reading once it has
/// seen every class. It leaves a file that cannot be read to fail with its own slide.
pub fn check_region_classes<P: AsRef<Path>>(classes: &RegionClasses, files: impl IntoIterator<Item = P>) -> Result<()> {
    // With one class, each file that lacks it fails by itself.
    if classes.include.len() < 2 {
        return Ok(());
    }
    let mut unseen = classes.include.clone();
    let mut seen = Names::default();
    let mut files_read = std::collections::HashSet::new();
    for file in files {
        if unseen.is_empty() || !files_read.insert(file.as_ref().to_owned()) {
            continue;
        }
        for of_detections in [false, true] {
            let mut has_outlines = false;
            let visit = &mut |feature: Feature| {
                if !feature.polygons().is_empty() {
                    has_outlines = true;
                    seen.add(class_of(&feature));
                    unseen.retain(|class| labels(&feature).all(|label| key(label) != key(class)));
                }
                Ok(())
            };
            if read_features(file.as_ref(), &|kind| is_outline(kind, of_detections), visit).is_err() || has_outlines {
                break;
            }
        }
    }
    ensure!(
        unseen.is_empty() || seen.len() == 0,
        "no region file has an outline of class {}, only: {}",
        unseen.join(" or "),
        seen.listed()
    );
    Ok(())
}
