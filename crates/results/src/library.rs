//! A prototype library as one file, with the pictures and labels of its examples.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use whyslide_dataset::Label;
use whyslide_predictions::scoring::HIT_RADIUS;
use whyslide_prototypes::Library;
use whyslide_slide::{Microns, Picture, Point, Scale};
use whyslide_store::{Decoded, Format, Tensors, fingerprint, write_whole};

use crate::image::ImageInfo;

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
    pub fn new(image: &ImageInfo, at: Point) -> Self {
        Self { image: image.name.clone(), fingerprint: image.fingerprint.clone(), at, mpp: image.mpp }
    }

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

/// What a library is fitted for. It explains only results that have the same.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scoring {
    /// The model's hash.
    pub model: String,
    pub threshold: f32,
    pub floor: f32,
}

#[derive(Clone, Debug)]
pub struct LibraryFile {
    pub library: Library,
    /// `None` for a library fitted to bare feature vectors.
    pub examples: Option<Examples>,
    id: String,
}

#[derive(Serialize, Deserialize)]
struct Header<L, E> {
    library: L,
    examples: E,
}

impl LibraryFile {
    pub const FORMAT: Format = Format { kind: "prototype library", version: 2 };

    pub fn new(library: Library, examples: Option<Examples>) -> Result<Self> {
        let id = fingerprint([&serde_json::to_vec(&Header { library: &library, examples: &examples })?[..]]);
        Ok(Self { library, examples, id })
    }

    pub fn open(path: &Path) -> Result<Self> {
        Self::decode(&whyslide_store::read(path)?)
            .with_context(|| format!("cannot use {} as a library", path.display()))
    }

    fn decode(file: &[u8]) -> Result<Self> {
        let Decoded::<Box<serde_json::value::RawValue>> { tensors, settings, .. } =
            Tensors::decode(file, Self::FORMAT)?;
        let Header::<Library, Option<Examples>> { library, mut examples } =
            serde_json::from_str(settings.get()).context("its settings cannot be read")?;
        if let Some(Examples { cells, .. }) = &mut examples {
            ensure!(cells.len() == library.prototypes.len(), "its examples and prototypes differ in number");
            for (index, cell) in cells.iter_mut().enumerate() {
                cell.picture = Picture(tensors.bytes(&format!("picture.{index}"))?.into());
            }
        }
        let id = fingerprint([settings.get().as_bytes()]);
        Ok(Self { library: library.with_directions(&tensors)?, examples, id })
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        let mut tensors = Tensors::default();
        self.library.store_directions(&mut tensors);
        for (index, cell) in self.cells().iter().enumerate() {
            tensors.put_bytes(&format!("picture.{index}"), cell.picture.0.clone());
        }
        write_whole(path, tensors.encode(Self::FORMAT, &Header { library: &self.library, examples: &self.examples })?)
    }

    /// Identifies the prototypes, their weights and their labels. It is the SHA-256 of the settings' text as the
    /// file has it, so a stored library keeps its id whatever becomes of these types.
    pub fn id(&self) -> String {
        self.id.clone()
    }

    /// Empty for a library fitted to bare feature vectors.
    pub fn cells(&self) -> &[Example] {
        self.examples.as_ref().map_or(&[], |examples| &examples.cells)
    }

    /// `None` for a library fitted to bare feature vectors.
    pub fn scoring(&self) -> Option<Scoring> {
        let model = self.examples.as_ref()?.model.clone();
        Some(Scoring { model, threshold: self.library.transform.threshold, floor: self.library.floor })
    }

    /// A library that does not suit some results must be refitted before it explains them.
    pub fn suits(&self, scoring: &Scoring) -> bool {
        self.scoring().as_ref() == Some(scoring)
    }
}
