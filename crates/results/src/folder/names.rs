//! The names of the files in a results folder.

pub const INDEX: &str = "index.html";
pub const SUMMARY: &str = "summary.csv";
pub const ANNOTATIONS: &str = "annotations.csv";
/// The library that a run fitted for itself, or that a person curated.
pub const OWN_LIBRARY: &str = "prototypes.safetensors";
/// Holds a copy of each library that explained these results.
pub const LIBRARIES: &str = "libraries";
pub const LIBRARIES_INDEX: &str = "libraries.json";
/// How the file of an image that came from memory starts.
pub const SAVED_PIXELS: &str = "pixels";
/// How the folder of a dataset that the viewer exported starts.
pub const DATASET_PREFIX: &str = "dataset-";
/// No input's folder may have one of these names.
pub(crate) const RESERVED: [&str; 6] = [INDEX, SUMMARY, ANNOTATIONS, OWN_LIBRARY, LIBRARIES, LIBRARIES_INDEX];

/// Says which input a folder belongs to.
pub const CLAIM: &str = "input.json";
pub const REPORT: &str = "report.html";
pub const CANDIDATES: &str = "candidates.safetensors";
pub const HEATMAP: &str = "heatmap.png";
pub const SHAPES: &str = "shapes.safetensors";
/// Holds the id of the library that explained the earlier result, for a new one that is not explained yet.
pub const EARLIER_LIBRARY: &str = ".earlier-library";
pub const REVIEW: &str = "review.json";
pub const REVIEWED_COUNTS: &str = "reviewed.json";

/// What can be run on an image. Each job has files of its own in the image's folder.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Job {
    Mitoses,
    Regions,
}

impl Job {
    pub const ALL: [Self; 2] = [Self::Mitoses, Self::Regions];

    pub fn name(self) -> &'static str {
        match self {
            Self::Mitoses => "mitoses",
            Self::Regions => "regions",
        }
    }

    pub fn file(self, extension: &str) -> String {
        format!("{}.{extension}", self.name())
    }
}
