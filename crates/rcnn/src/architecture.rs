//! The network's layers, and their initialisation.

use anyhow::{Result, ensure};
use rand::{Rng, RngExt};
use rand_distr::StandardNormal;
use serde::{Deserialize, Serialize};
use whyslide_nn::{Layer, Weights, resnet50};

use crate::{head, proposals, pyramid};

const SIDES: std::ops::RangeInclusive<u32> = 64..=2048;

/// The settings of a network that go with its weights.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Architecture {
    /// The side of a tile in pixels.
    pub tile: u32,
    /// The side that a tile is resized to: torchvision's `min_size`.
    pub input: u32,
    /// The number of classes, including the background, which is class 0.
    pub classes: usize,
    /// The class whose detections are reported.
    pub class: usize,
}

impl Architecture {
    pub fn check(&self) -> Result<()> {
        let (least, most) = (SIDES.start(), SIDES.end());
        ensure!(
            SIDES.contains(&self.tile) && SIDES.contains(&self.input),
            "the tile and the input size must be from {least} to {most} px"
        );
        ensure!((0.25..=4.).contains(&self.zoom()), "the input size must be within four times the tile's");
        ensure!((2..=10_000).contains(&self.classes), "it must have from 2 to 10,000 classes, the background included");
        ensure!(
            (1..self.classes).contains(&self.class),
            "there is no class {}: it has classes 1 to {}, and 0 is the background",
            self.class,
            self.classes - 1
        );
        Ok(())
    }

    /// The factor by which a tile is resized.
    pub(crate) fn zoom(&self) -> f64 {
        f64::from(self.input) / f64::from(self.tile)
    }

    pub fn layers(&self) -> Vec<Layer> {
        [resnet50::layers(pyramid::BODY), pyramid::layers(), proposals::layers(), head::layers(self.classes)].concat()
    }

    /// A network with a pretrained ResNet-50, whose other layers are initialised as in torchvision.
    pub fn untrained(&self, backbone: Weights, rng: &mut impl Rng) -> Weights {
        let mut weights = Weights::random(self.layers(), rng);
        weights.adopt(backbone);
        for Layer { name, .. } in pyramid::layers() {
            weights.get_mut(&format!("{name}.weight")).iter_mut().for_each(|weight| *weight /= 2f32.sqrt());
        }
        for Layer { name, .. } in proposals::layers() {
            weights.get_mut(&format!("{name}.weight")).fill_with(|| 0.01 * rng.sample::<f32, _>(StandardNormal));
        }
        for Layer { name, inputs, kernel, .. } in head::layers(self.classes) {
            let bound = ((inputs * kernel * kernel) as f32).sqrt().recip();
            for part in ["weight", "bias"] {
                weights.get_mut(&format!("{name}.{part}")).fill_with(|| rng.random_range(-bound..bound));
            }
        }
        weights
    }
}

/// Whether a layer is frozen. With a pretrained backbone, torchvision trains neither the stem nor the first stage.
pub fn is_fixed(layer: &Layer) -> bool {
    layer.name.strip_prefix(pyramid::BODY).is_some_and(|name| name == "conv1" || name.starts_with("layer1."))
}
