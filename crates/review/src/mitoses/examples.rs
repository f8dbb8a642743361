//! A prototype library as one file, with the pictures and labels of its examples.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use whyslide_dataset::Label;
use whyslide_predictions::scoring::HIT_RADIUS;
use whyslide_prototypes::Library;
use whyslide_slide::{Microns, Picture, Point, Scale};
use whyslide_store::{Decoded, Format, Tensors, fingerprint, write_whole};

/// The folder in the results that has a copy of each library that explained them.
const KEPT: &str = "libraries";

/// Where a cell is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    pub image: String,
    /// Identifies the image's contents, whatever it is called.
    pub fingerprint: String,
    pub at: Point,
    pub mpp: Scale,
}

impl Origin {
    /// Allows for another model centring the cell differently.
    pub fn is_same_cell(&self, other: &Self) -> bool {
        self.fingerprint == other.fingerprint && self.mpp.distance(self.at, other.at) <= HIT_RADIUS
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Example {
    pub origin: Origin,
    /// `None` when nobody has verified it.
    pub label: Option<Label>,
    #[serde(skip)]
    pub picture: Picture,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Examples {
    /// The hash of the model whose features the library was fitted to.
    pub model: String,
    /// The size of the pictures' pixels.
    pub pixel: Microns,
    /// One for each prototype.
    pub cells: Vec<Example>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LibraryFile {
    pub library: Library,
    /// `None` for a library fitted to bare feature vectors.
    pub examples: Option<Examples>,
}

impl LibraryFile {
    /// Only Wendland kernels need version 2.
    pub const FORMAT: Format = Format { kind: "prototype library", version: 2 };

    pub fn open(path: &Path) -> Result<Self> {
        Self::decode(&whyslide_store::read(path)?)
            .with_context(|| format!("cannot use {} as a library", path.display()))
    }

    fn decode(file: &[u8]) -> Result<Self> {
        let Decoded { tensors, settings: Self { library, mut examples }, .. } = Tensors::decode(file, Self::FORMAT)?;
        if let Some(Examples { cells, .. }) = &mut examples {
            ensure!(cells.len() == library.prototypes.len(), "its examples and prototypes differ in number");
            for (index, cell) in cells.iter_mut().enumerate() {
                cell.picture = Picture(tensors.bytes(&format!("picture.{index}"))?.into());
            }
        }
        Ok(Self { library: library.with_directions(&tensors)?, examples })
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        let mut tensors = Tensors::default();
        self.library.store_directions(&mut tensors);
        for (index, cell) in self.cells().iter().enumerate() {
            tensors.put_bytes(&format!("picture.{index}"), cell.picture.0.clone());
        }
        let version = if self.library.kernel.is_gaussian() { 1 } else { 2 };
        write_whole(path, tensors.encode(Format { version, ..Self::FORMAT }, self)?)
    }

    /// Identifies the prototypes, their weights and their labels.
    pub fn id(&self) -> String {
        fingerprint([&serde_json::to_vec(self).expect("it has no maps with keys that are not text")[..]])
    }

    /// Where the results keep the library with this id.
    pub(crate) fn kept_path(results: &Path, id: &str) -> PathBuf {
        let name: String = id.chars().filter(char::is_ascii_hexdigit).take(16).collect();
        results.join(KEPT).join(name + ".safetensors")
    }

    /// The file that it came from may be replaced or left behind, and a refitted library never had one.
    pub fn keep_in(&self, results: &Path) -> Result<()> {
        let path = Self::kept_path(results, &self.id());
        if path.exists() { Ok(()) } else { self.save(&path) }
    }

    /// Empty for a library fitted to bare feature vectors.
    pub fn cells(&self) -> &[Example] {
        self.examples.as_ref().map_or(&[], |examples| &examples.cells)
    }

    /// Whether it was fitted for this model, threshold and floor. If not, it must be refitted before use.
    pub fn suits(&self, model: &str, threshold: f32, floor: f32) -> bool {
        self.examples.as_ref().is_some_and(|examples| examples.model == model)
            && (self.library.transform.threshold, self.library.floor) == (threshold, floor)
    }
}
