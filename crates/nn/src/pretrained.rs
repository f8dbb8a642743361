//! The one download that this program makes.

use std::env;

use anyhow::{Context, Result, ensure};
use ureq::tls::{RootCerts, TlsConfig};
use whyslide_store::{Tensors, fingerprint, write_whole};

const MODEL: &str = "timm/resnet18.a1_in1k";
/// Pinned, so that a seed gives the same model next year too.
const SHA256: &str = "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612";
const MOST_BYTES: u64 = 100 << 20;

/// ImageNet's ResNet-18, from the user's cache or else from Hugging Face. `announce` is told before a download.
pub fn imagenet_resnet18(announce: impl FnOnce(&str)) -> Result<Tensors> {
    let cache = dirs::cache_dir().context("there is no cache folder for pretrained weights")?;
    let path = cache.join("whyslide/weights/resnet18.a1_in1k.safetensors");
    let is_genuine = |file: &Vec<u8>| fingerprint([&file[..]]) == SHA256;
    if let Some(file) = std::fs::read(&path).ok().filter(is_genuine) {
        return Tensors::parse(&file);
    }
    let hub = env::var("HF_ENDPOINT").unwrap_or_else(|_| "https://huggingface.co".into());
    let url = format!("{}/{MODEL}/resolve/main/model.safetensors", hub.trim_end_matches('/'));
    announce(&format!("Downloading ImageNet weights (47 MB) from {url}"));
    let file =
        download(&url).with_context(|| format!("cannot download {url}; fetch it elsewhere and pass --from FILE"))?;
    ensure!(is_genuine(&file), "{url} is not the expected file; to use it all the same, fetch it and pass --from FILE");
    write_whole(&path, &file)?;
    Tensors::parse(&file)
}

fn download(url: &str) -> Result<Vec<u8>> {
    // The system's certificates, since many hospital networks re-sign what passes through them.
    let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build();
    let agent = ureq::Agent::config_builder().tls_config(tls).build().new_agent();
    Ok(agent.get(url).call()?.body_mut().with_config().limit(MOST_BYTES).read_to_vec()?)
}
