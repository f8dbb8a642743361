//! `review.json`: every change that a person made, in order. It only ever grows.
//!
//! Changes name places on the slide, never figures' numbers, so that they outlast the model that prompted them.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    fs::File,
    path::Path,
};

use anyhow::{Result, ensure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use whyslide_dataset::Label;
use whyslide_predictions::Window;
use whyslide_slide::{Point, Region};
use whyslide_store::write_whole;

use crate::{
    folder::{ImageFolder, names::REVIEW},
    json::{FORMAT, read_if_present, read_versioned},
};

/// In pixels. An outline drawn from afar reaches outside its slide, but the polygon arithmetic has its limits.
pub(super) const FARTHEST: f64 = 1e8;

/// The corners of a polygon, in full-resolution pixels.
pub type Outline = Vec<[f64; 2]>;

pub fn polygon(outline: &Outline) -> geo::Polygon {
    geo::Polygon::new(outline.clone().into(), Vec::new())
}

pub fn union(outlines: &[Outline]) -> Region {
    Region::new(&outlines.iter().map(polygon).collect::<Vec<_>>())
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "change", rename_all = "snake_case")]
pub enum Change {
    /// Without a label, takes the decision back.
    Decide {
        at: Point,
        label: Option<Label>,
    },
    Note {
        at: Point,
        text: String,
    },
    /// Holds for one model only, since scores mean something else under another.
    Threshold {
        value: f32,
        #[serde(default)]
        model: String,
    },
    /// Fixes the centre of the hotspot window where that holds the most figures. Its size follows the results.
    Pin {
        #[serde(default)]
        window: Window,
    },
    /// Limits the count to this and any earlier outlines.
    Region {
        outline: Outline,
    },
    ClearRegions,
    /// The person has looked through this area for figures that the model missed.
    Searched {
        outline: Outline,
    },
    ClearSearched,
    /// Voids the entry at this place in the list.
    Undo {
        entry: usize,
    },
}

impl Change {
    fn is_sound(&self) -> bool {
        let are_near = |lengths: &[f64]| lengths.iter().all(|length| length.abs() <= FARTHEST);
        match self {
            Self::Decide { at, .. } | Self::Note { at, .. } => are_near(&[at.x, at.y]),
            Self::Pin { window: Window { x, y, width, height } } => are_near(&[*x, *y, *width, *height]),
            Self::Region { outline } | Self::Searched { outline } => {
                outline.len() >= 3 && are_near(outline.as_flattened())
            }
            Self::Threshold { .. } | Self::ClearRegions | Self::ClearSearched | Self::Undo { .. } => true,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Entry {
    who: String,
    when: Timestamp,
    #[serde(flatten)]
    change: Change,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Log {
    format: u32,
    /// By the image's fingerprint: if a file is replaced, the decisions on the old one are kept and not applied.
    images: BTreeMap<String, Vec<Entry>>,
}

impl Log {
    pub fn open(folder: &ImageFolder) -> Result<Self> {
        let path = folder.file(REVIEW);
        let log = read_if_present(&path, read_versioned)?.unwrap_or(Self { format: FORMAT, images: BTreeMap::new() });
        let is_sound = log.images.values().flatten().all(|entry| entry.change.is_sound());
        ensure!(is_sound, "{} is damaged: it has a place or an outline that no slide has", path.display());
        Ok(log)
    }

    /// Gives the entry's place in the list.
    pub fn push(&mut self, image: &str, who: &str, change: Change) -> Result<usize> {
        let entries = self.images.entry(image.into()).or_default();
        if let Change::Undo { entry } = change {
            let is_change = entries.get(entry).is_some_and(|entry| !matches!(entry.change, Change::Undo { .. }));
            ensure!(is_change, "there is no change {entry} to undo");
        }
        entries.push(Entry { who: who.into(), when: Timestamp::now().round(jiff::Unit::Second)?, change });
        Ok(entries.len() - 1)
    }

    /// The caller has held the folder's lock since it opened the log.
    pub fn save(&self, folder: &ImageFolder) -> Result<()> {
        write_whole(&folder.file(REVIEW), serde_json::to_vec(self)?)?;
        // The new name must survive a power cut too. Some file systems cannot sync a folder, and need not.
        File::open(folder.file(".")).and_then(|folder| folder.sync_all()).ok();
        Ok(())
    }

    pub fn review(&self, image: &str, model: &str) -> Review {
        let entries = self.images.get(image).map_or(&[][..], Vec::as_slice);
        let undo = |entry: &Entry| if let Change::Undo { entry } = entry.change { Some(entry) } else { None };
        let undone: HashSet<usize> = entries.iter().filter_map(undo).collect();
        let mut review = Review::default();
        let mut marks = BTreeMap::new();
        for (index, Entry { who, when, change }) in entries.iter().enumerate() {
            match change {
                _ if undone.contains(&index) => continue,
                Change::Undo { .. } => continue,
                Change::Pin { window } => {
                    review.window = Some(*window);
                    continue;
                }
                Change::Decide { at, label } => {
                    let mark = mark_at(&mut marks, *at);
                    mark.label = *label;
                    mark.who = label.map(|_| who.clone());
                    mark.when = label.map(|_| *when);
                }
                Change::Note { at, text } => mark_at(&mut marks, *at).note.clone_from(text),
                Change::Threshold { value, model: own } if own == model => review.threshold = Some(*value),
                Change::Threshold { .. } => continue,
                Change::Region { outline } => review.regions.push(outline.clone()),
                Change::ClearRegions => review.regions.clear(),
                Change::Searched { outline } => review.searched.push(outline.clone()),
                Change::ClearSearched => review.searched.clear(),
            }
            review.reviewers.insert(who.clone());
            review.changed = Some(*when);
        }
        review.marks = marks.into_values().filter(|mark| mark.label.is_some() || !mark.note.is_empty()).collect();
        let has_begun = review.marks.iter().any(|mark| mark.label.is_some()) || !review.searched.is_empty();
        review.window = review.window.filter(|_| has_begun);
        review.set_aside = self.images.values().map(Vec::len).sum::<usize>() - entries.len();
        review
    }
}

/// Which folder has the review of each image, by the image's contents.
pub struct ReviewIndex(HashMap<String, (usize, ImageFolder)>);

impl ReviewIndex {
    /// Of several reviews of one image it takes the longest. One that cannot be read is reported in its own row.
    pub fn of(results: &Path) -> Result<Self> {
        let mut longest: HashMap<String, (usize, ImageFolder)> = HashMap::new();
        for folder in ImageFolder::all(results)? {
            let Ok(log) = Log::open(&folder) else { continue };
            for (image, entries) in log.images {
                if longest.get(&image).is_none_or(|(length, _)| *length < entries.len()) {
                    longest.insert(image, (entries.len(), folder.clone()));
                }
            }
        }
        Ok(Self(longest))
    }

    /// Gives a copied or renamed image the review that it has in another folder, unless it has other decisions here.
    pub fn bring_review(&self, image: &str, folder: &ImageFolder) -> Result<()> {
        let Some((_, source)) = self.0.get(image).filter(|(_, source)| source != folder) else { return Ok(()) };
        let entries = Log::open(source)?.images.remove(image).unwrap_or_default();
        let _lock = folder.lock()?;
        let mut log = Log::open(folder)?;
        let own = log.images.entry(image.into()).or_default();
        if entries.starts_with(own) {
            *own = entries;
        }
        log.save(folder)
    }
}

fn mark_at(marks: &mut BTreeMap<(u64, u64), Mark>, at: Point) -> &mut Mark {
    let blank = Mark { at, label: None, who: None, when: None, note: String::new() };
    marks.entry((at.y.to_bits(), at.x.to_bits())).or_insert(blank)
}

/// A decision, a note, or both.
#[derive(Clone, Debug, Serialize)]
pub struct Mark {
    pub at: Point,
    pub label: Option<Label>,
    /// Who made the decision.
    pub who: Option<String>,
    pub when: Option<Timestamp>,
    pub note: String,
}

/// What the changes add up to.
#[derive(Clone, Debug, Default)]
pub struct Review {
    pub marks: Vec<Mark>,
    pub threshold: Option<f32>,
    /// Pinned from the first decision on.
    pub window: Option<Window>,
    pub regions: Vec<Outline>,
    pub searched: Vec<Outline>,
    pub reviewers: BTreeSet<String>,
    pub changed: Option<Timestamp>,
    /// How many changes were made to other contents of the image's file.
    pub set_aside: usize,
}
