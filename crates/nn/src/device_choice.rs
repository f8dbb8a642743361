//! Chooses between the CPU and a graphics card.

use std::panic::{AssertUnwindSafe, catch_unwind};

use anyhow::{Context, Result, ensure};

use crate::{
    device::{GPU, Gpu},
    device_trial::Trial,
};

/// Where the user wants the networks to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeviceChoice {
    /// A graphics card, if a short trial shows that it agrees with the CPU and is clearly faster. Otherwise the CPU.
    Auto,
    /// The CPU, with the tuned kernels.
    Cpu,
    /// A graphics card, without a trial. If there is none, a software driver that imitates one.
    Gpu,
}

/// Whether this build has the `gpu` feature.
pub const HAS_GPU_SUPPORT: bool = cfg!(feature = "gpu");

/// Every GPU that can be opened, with discrete cards first.
#[cfg(feature = "gpu")]
fn find_gpus() -> Vec<Gpu> {
    use burn::tensor::{Device, DeviceType};

    // Asking for an identity opens the device, and Burn panics on one that cannot be opened.
    let open = |device: Device| {
        let identity = catch_unwind(AssertUnwindSafe(|| device.identity())).ok()??;
        Some(Gpu { device, is_physical: identity.physical.is_some(), name: identity.name })
    };
    Device::enumerate(DeviceType::Wgpu).into_vec().into_iter().filter_map(open).collect()
}

#[cfg(not(feature = "gpu"))]
fn find_gpus() -> Vec<Gpu> {
    Vec::new()
}

/// Burn panics when a driver rejects a shader or runs out of memory. Such a card fails the trial.
fn passes_trial(gpu: &Gpu) -> bool {
    catch_unwind(AssertUnwindSafe(|| Trial::run(&gpu.device))).is_ok_and(|trial| trial.favours_gpu())
}

/// Chooses the device, and gives its name if it is a GPU. Call this before the first network is made: without it,
/// networks run on the CPU.
pub fn use_device(choice: DeviceChoice) -> Result<Option<&'static str>> {
    let found = match (choice, GPU.get()) {
        // A second trial could come out differently, so `Auto` keeps the device that is already in use.
        (DeviceChoice::Auto, Some(in_use)) => return Ok(in_use.as_ref().map(|gpu| gpu.name.as_str())),
        (DeviceChoice::Auto, None) => find_gpus().into_iter().find(|gpu| gpu.is_physical).filter(passes_trial),
        (DeviceChoice::Cpu, _) => None,
        (DeviceChoice::Gpu, _) => {
            ensure!(HAS_GPU_SUPPORT, "this build of whyslide has no GPU support");
            let best = find_gpus().into_iter().min_by_key(|gpu| !gpu.is_physical);
            Some(best.context("no GPU was found: it needs a Vulkan, Metal or DirectX 12 driver")?)
        }
    };
    let wants_gpu = found.is_some();
    let in_use = GPU.get_or_init(|| found);
    ensure!(in_use.is_some() == wants_gpu, "the device cannot change once a network has run");
    Ok(in_use.as_ref().map(|gpu| gpu.name.as_str()))
}
