//! Where the networks run. One device serves the whole process, since tensors on two cannot be combined.

use std::sync::OnceLock;

use anyhow::{Result, ensure};
use burn::tensor::Device;

/// Where the user wants the networks to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeviceChoice {
    /// A graphics card where there is one and the build can use it, and else the CPU.
    Auto,
    /// The tuned kernels.
    Cpu,
    /// A graphics card, or else a driver that imitates one.
    Gpu,
}

/// The GPU in use, with its name.
static GPU: OnceLock<Option<(Device, String)>> = OnceLock::new();

/// Whether this build has the `gpu` feature.
pub const HAS_GPU_SUPPORT: bool = cfg!(feature = "gpu");

#[cfg(feature = "gpu")]
fn find_gpu(choice: DeviceChoice) -> Option<(Device, String)> {
    use burn::tensor::DeviceType;

    // Asking for an identity opens the device, and Burn panics on one that cannot be opened.
    let identified = |device: Device| {
        let identity = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| device.identity())).ok()??;
        Some((identity, device))
    };
    // Discrete cards are listed first. A software driver has no card behind it, and is far slower than the CPU path.
    let mut imitation = None;
    for (identity, device) in Device::enumerate(DeviceType::Wgpu).into_vec().into_iter().filter_map(identified) {
        if identity.physical.is_some() {
            return Some((device, identity.name));
        }
        imitation.get_or_insert((device, identity.name));
    }
    imitation.filter(|_| choice == DeviceChoice::Gpu)
}

#[cfg(not(feature = "gpu"))]
fn find_gpu(_: DeviceChoice) -> Option<(Device, String)> {
    None
}

/// Chooses the device, before the first network is made ready; without this it is the CPU. Gives a GPU's name.
pub fn use_device(choice: DeviceChoice) -> Result<Option<&'static str>> {
    let found = if choice == DeviceChoice::Cpu { None } else { find_gpu(choice) };
    if choice == DeviceChoice::Gpu {
        ensure!(HAS_GPU_SUPPORT, "this build of whyslide has no GPU support");
        ensure!(found.is_some(), "no GPU was found: it needs a Vulkan, Metal or DirectX 12 driver");
    }
    let wants_gpu = found.is_some();
    let chosen = GPU.get_or_init(|| found).as_ref().map(|(_, name)| name.as_str());
    ensure!(chosen.is_some() == wants_gpu, "the device cannot change once a network has run");
    Ok(chosen)
}

pub(crate) fn is_gpu() -> bool {
    GPU.get_or_init(|| None).is_some()
}

pub(crate) fn current() -> Device {
    GPU.get_or_init(|| None).as_ref().map_or_else(Device::flex, |(device, _)| device.clone())
}
