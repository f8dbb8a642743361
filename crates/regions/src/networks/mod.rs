//! The two Siamese networks. Each has an incremental pass, which gives the embedding of an edited image exactly without
//! running the whole network again.

pub(crate) mod paper;
pub(crate) mod patches;

use whyslide_fade::{Editor, Embedding, Image, Model};
use whyslide_nn::{Frozen, Layer, Weights};
use whyslide_predictions::Network;

pub fn layers(network: Network) -> Vec<Layer> {
    if network == Network::Paper { paper::layers() } else { patches::layers() }
}

pub(crate) fn embedding_size(network: Network) -> usize {
    if network == Network::Paper { paper::EMBEDDING } else { patches::EMBEDDING }
}

/// A trained network, as a model for the fade sweep.
pub struct Embedder {
    network: Network,
    net: Frozen,
    patch: usize,
}

impl Embedder {
    pub fn new(network: Network, weights: &Weights, patch: usize) -> Self {
        Self { network, net: Frozen::new(weights), patch }
    }
}

impl Model for Embedder {
    fn embed(&self, images: &[Image]) -> Vec<Embedding> {
        match self.network {
            Network::Paper => paper::embed(&self.net, images),
            Network::Patches => patches::embed(&self.net, self.patch, images),
        }
    }

    fn editor<'a>(&'a self, base: &'a Image) -> Box<dyn Editor + 'a> {
        match self.network {
            Network::Paper => Box::new(paper::Incremental::new(&self.net, base)),
            Network::Patches => Box::new(patches::Incremental::new(&self.net, self.patch, base)),
        }
    }
}
