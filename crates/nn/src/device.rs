//! Where the networks run. One device serves the whole process, since tensors on two cannot be combined.

use std::sync::OnceLock;

use burn::tensor::Device;

pub(crate) struct Gpu {
    pub device: Device,
    pub name: String,
    /// False for a software driver, which imitates a graphics card on the CPU.
    pub is_physical: bool,
}

/// The GPU in use, or `None` for the CPU. The first tensor fixes this to the CPU if nothing was chosen before.
pub(crate) static GPU: OnceLock<Option<Gpu>> = OnceLock::new();

pub(crate) fn is_gpu() -> bool {
    GPU.get_or_init(|| None).is_some()
}

pub(crate) fn current() -> Device {
    GPU.get_or_init(|| None).as_ref().map_or_else(Device::flex, |gpu| gpu.device.clone())
}
