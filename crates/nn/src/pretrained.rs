//! The only downloads that this program makes.

use std::env;

use anyhow::{Context, Result, ensure};
use ureq::tls::{RootCerts, TlsConfig};
use whyslide_store::{Tensors, fingerprint, write_whole};

const MOST_BYTES: u64 = 200 << 20;

/// Torchvision's ResNet-18, which carries over to mitoses better than timm's own. `announce` is told before a download.
pub fn imagenet_resnet18(announce: impl FnOnce(&str)) -> Result<Tensors> {
    let sha256 = "694f673df6520a3158624e8a89af086f59923ee4cd7436fe5bc3bc71d295ad81";
    fetch("timm/resnet18.tv_in1k", sha256, "ImageNet weights (47 MB)", announce)
}

/// DETR, whose ResNet-50 was trained on COCO. `announce` is told before a download.
pub fn coco_resnet50(announce: impl FnOnce(&str)) -> Result<Tensors> {
    let sha256 = "830f5e2eeaada8c8c8281779dcc8ab12833972eb8514ed0a35be6c1d4420ad81";
    fetch("facebook/detr-resnet-50", sha256, "COCO weights (167 MB)", announce)
}

/// From the user's cache or else from Hugging Face. The hash is pinned, so that a seed gives the same model next year.
fn fetch(model: &str, sha256: &str, what: &str, announce: impl FnOnce(&str)) -> Result<Tensors> {
    let cache = dirs::cache_dir().context("there is no cache folder for pretrained weights")?;
    let name = model.split_once('/').map_or(model, |(_, name)| name);
    let path = cache.join(format!("whyslide/weights/{name}.safetensors"));
    let is_genuine = |file: &Vec<u8>| fingerprint([&file[..]]) == sha256;
    if let Some(file) = std::fs::read(&path).ok().filter(is_genuine) {
        return Tensors::parse(&file);
    }
    let hub = env::var("HF_ENDPOINT").unwrap_or_else(|_| "https://huggingface.co".into());
    let url = format!("{}/{model}/resolve/main/model.safetensors", hub.trim_end_matches('/'));
    announce(&format!("Downloading {what} from {url}"));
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
