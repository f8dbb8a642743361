//! Reads weights as PyTorch users save them.

use std::{fs::File, io::Read, path::Path};

use anyhow::{Context, Result, bail, ensure};
use pytorch_reader::{DType, PytorchReader};
use whyslide_job::{Setting, SettingError};
use whyslide_nn::{Layer, Weights, resnet50};
use whyslide_store::{Dtype, Tensors};

use crate::{Architecture, head, pyramid::BODY};

/// This is far above the 0.5 GB of this network with an optimiser's state.
const MOST_BYTES: u64 = 4 << 30;
/// Every ResNet has this tensor once, so what comes before it in a name is the ResNet's prefix.
const LANDMARK: &str = "layer1.0.conv1.weight";
/// The parts that `DataParallel` and `torch.compile` add to tensor names.
const WRAPPERS: [&str; 2] = ["module", "_orig_mod"];

/// Reads the floating-point tensors of a safetensors file or of one from `torch.save`. A pickle is parsed, never run.
pub fn read_state_dict(path: &Path) -> Result<Tensors> {
    let mut start = Vec::new();
    let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(file.metadata()?.len() <= MOST_BYTES, "it is larger than 4 GB, which no such network is");
    file.take(9).read_to_end(&mut start)?;
    if start.get(8) == Some(&b'{') {
        return Tensors::parse(&whyslide_store::read(path)?);
    }
    let reader =
        PytorchReader::new(path).context("it is neither a safetensors file nor a whole one from torch.save")?;
    let mut tensors = Tensors::default();
    for (name, tensor) in reader.tensors() {
        let dtype = match tensor.dtype() {
            DType::F64 => Dtype::F64,
            DType::F32 => Dtype::F32,
            DType::F16 => Dtype::F16,
            DType::BF16 => Dtype::BF16,
            _ => continue,
        };
        tensors.put_raw(
            name,
            dtype,
            tensor.shape(),
            tensor.read().with_context(|| format!("tensor {name} is damaged"))?,
        );
    }
    Ok(tensors)
}

/// The prefix of the only tensor name that ends with `landmark`.
fn prefix_of(tensors: &Tensors, landmark: &str) -> Result<String> {
    match tensors.names().filter_map(|name| name.strip_suffix(landmark)).collect::<Vec<_>>()[..] {
        [prefix] => Ok(prefix.into()),
        [] => bail!("tensor {landmark} is missing"),
        [first, second, ..] => {
            bail!("it holds more than one network, under \"{first}\" and \"{second}\": save one alone")
        }
    }
}

/// Finds a ResNet-50 among the tensors, under any prefix.
pub fn backbone_in(tensors: Tensors) -> Result<Weights> {
    let prefix = prefix_of(&tensors, LANDMARK)?;
    Weights::load(
        resnet50::layers(BODY),
        &tensors.renamed(|name| Some(format!("{BODY}{}", name.strip_prefix(&prefix)?))),
        "",
    )
}

/// Gives a tensor its current name. Before version 0.13, torchvision did not wrap these layers in a `Sequential`.
fn current_name(name: &str) -> String {
    match name.split('.').collect::<Vec<_>>()[..] {
        ["backbone", "fpn", blocks, level, part] => format!("backbone.fpn.{blocks}.{level}.0.{part}"),
        ["rpn", "head", "conv", part] => format!("rpn.head.conv.0.0.{part}"),
        _ => name.into(),
    }
}

impl Architecture {
    /// Loads a state dict, and takes the number of classes from it. `class` may be left out if there is only one
    /// besides the background.
    pub fn import(tensors: Tensors, tile: u32, input: u32, class: Option<usize>) -> Result<(Self, Weights)> {
        let unwrapped =
            |name: &str| name.split('.').filter(|part| !WRAPPERS.contains(part)).collect::<Vec<_>>().join(".");
        let tensors = tensors.renamed(|name| Some(unwrapped(name)));
        let prefix = prefix_of(&tensors, &format!("{BODY}{LANDMARK}"))?;
        let mut tensors = tensors.renamed(|name| name.strip_prefix(&prefix).map(current_name));
        ensure!(
            !tensors.contains("roi_heads.box_head.0.0.weight"),
            "it is a fasterrcnn_resnet50_fpn_v2, whose heads differ from those of fasterrcnn_resnet50_fpn"
        );
        let classes = tensors.shape(&format!("{}.weight", head::LOGITS))?.first().copied().unwrap_or(0);
        ensure!(
            class.is_some() || classes <= 2,
            SettingError::new(
                format!("it has classes 1 to {}: say which is the mitosis", classes - 1),
                [Setting::Class]
            )
        );
        let architecture = Self { tile, input, classes, class: class.unwrap_or(1) };
        architecture.check()?;
        for Layer { name, inputs, outputs, kernel, .. } in head::layers(classes) {
            let name = format!("{name}.weight");
            let flat = [outputs, inputs * kernel * kernel];
            let shape = tensors.shape(&name)?;
            ensure!(shape == flat, "tensor {name} has shape {shape:?}, not {flat:?}");
            tensors.reshape(&name, &[outputs, inputs, kernel, kernel])?;
        }
        let layers = architecture.layers();
        // A deeper backbone or head also has every tensor of this one. It would load without error and give wrong
        // results.
        let is_unexpected = |name: &&str| {
            let is_ours =
                |owner: &str| layers.iter().any(|layer| layer.name == owner || layer.norm.as_deref() == Some(owner));
            ["backbone.", "rpn.", "roi_heads.box_"].iter().any(|part| name.starts_with(part))
                && !name.rsplit_once('.').is_some_and(|(owner, _)| is_ours(owner))
        };
        if let Some(unexpected) = tensors.names().find(is_unexpected) {
            bail!("tensor {unexpected} belongs to no layer of fasterrcnn_resnet50_fpn");
        }
        Ok((architecture, Weights::load(layers, &tensors, "")?))
    }
}
