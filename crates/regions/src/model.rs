//! A trained region model, and the single file that holds it.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use whyslide_dataset::Provenance;
use whyslide_fade::Axis;
use whyslide_nn::Weights;
use whyslide_slide::Microns;
use whyslide_store::{Decoded, Format, Precision, Tensors};

use crate::{
    Method, Recipe,
    clusters::{self, Cluster},
};

/// Everything in a model except the network's weights.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Header {
    pub recipe: Recipe,
    /// The names of the negative and the positive class.
    pub classes: [String; 2],
    /// The pixel size that inputs are resampled to, or `None` if the training images had no scale.
    pub pixel: Option<Microns>,
    /// The width and height of the largest training image.
    pub largest: (u32, u32),
    pub(crate) axis: Axis,
    pub(crate) clusters: Vec<Cluster>,
    /// The training provenance: which images the model was trained on.
    pub seen: Provenance,
}

#[derive(Clone)]
pub struct Model {
    pub header: Header,
    pub weights: Weights,
    /// Identifies the file that this model was read from.
    pub hash: String,
}

impl Model {
    /// Version 2 no longer stores hashes of case names, which a reader of version 1 requires.
    pub const FORMAT: Format = Format { kind: "region model", version: 2 };

    pub fn open(path: &Path) -> Result<Self> {
        Self::decode(&whyslide_store::read(path)?)
            .with_context(|| format!("cannot use {} as a region model", path.display()))
    }

    pub fn decode(file: &[u8]) -> Result<Self> {
        let Decoded { tensors, settings: header, checksum } = Tensors::decode::<Header>(file, Self::FORMAT)?;
        header.recipe.check()?;
        let (layers, is_sound) = match header.recipe.method {
            Method::Fade(network) => (
                crate::networks::layers(network),
                header.axis.positive.len() == crate::networks::embedding_size(network),
            ),
            Method::Clusters => (clusters::layers(header.recipe.sweep.patch), !header.clusters.is_empty()),
        };
        ensure!(is_sound, "its settings do not fit its network");
        Ok(Self { weights: Weights::load(layers, &tensors, "")?, header, hash: checksum })
    }

    /// Writes the model. It never replaces a file of another kind.
    pub fn save(&self, path: &Path) -> Result<()> {
        Self::FORMAT.check_destination(path)?;
        whyslide_store::write_whole(path, self.encode()?)
    }

    pub fn encode(&self) -> Result<Vec<u8>> {
        let mut tensors = Tensors::default();
        self.weights.store(&mut tensors, "", Precision::Single);
        tensors.encode(Self::FORMAT, &self.header)
    }
}
