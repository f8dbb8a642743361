//! Pretrained backbones. These are the only downloads that this program makes.

use std::{env, time::Duration};

use anyhow::{Context, Result, ensure};
use ureq::{
    Agent,
    config::ConfigBuilder,
    tls::{RootCerts, TlsConfig},
    typestate::AgentScope,
};
use whyslide_job::{Setting, SettingError};
use whyslide_store::{Tensors, fingerprint, write_whole};

const MOST_BYTES: u64 = 200 << 20;
/// A download fails once the server has been silent for this long. A slow one that keeps going is never cut off.
const TIMEOUT: Duration = Duration::from_secs(60);

/// A file on Hugging Face. Its revision and hash are pinned, so that a seed gives the same model next year.
struct Source {
    owner: &'static str,
    name: &'static str,
    revision: &'static str,
    sha256: &'static str,
    description: &'static str,
}

const RESNET18: Source = Source {
    owner: "timm",
    name: "resnet18.tv_in1k",
    revision: "bbd144b3e5565108aad885f145491d11bc6ce807",
    sha256: "694f673df6520a3158624e8a89af086f59923ee4cd7436fe5bc3bc71d295ad81",
    description: "ImageNet weights (47 MB)",
};

const DETR: Source = Source {
    owner: "facebook",
    name: "detr-resnet-50",
    revision: "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
    sha256: "830f5e2eeaada8c8c8281779dcc8ab12833972eb8514ed0a35be6c1d4420ad81",
    description: "COCO weights (167 MB)",
};

/// Torchvision's ResNet-18, which transfers to mitoses better than timm's own. `announce` is called before a download.
pub fn imagenet_resnet18(announce: impl FnOnce(&str)) -> Result<Tensors> {
    RESNET18.load(announce)
}

/// DETR, whose ResNet-50 was trained on COCO. `announce` is called before a download.
pub fn coco_resnet50(announce: impl FnOnce(&str)) -> Result<Tensors> {
    DETR.load(announce)
}

impl Source {
    /// Reads the weights from the user's cache, and downloads them if they are not there.
    fn load(&self, announce: impl FnOnce(&str)) -> Result<Tensors> {
        let cache = dirs::cache_dir().context("there is no cache folder for pretrained weights")?;
        let path = cache.join(format!("whyslide/weights/{}.safetensors", self.name));
        if let Some(file) = std::fs::read(&path).ok().filter(|file| self.matches(file)) {
            return Tensors::parse(&file);
        }
        let hub = env::var("HF_ENDPOINT").unwrap_or_else(|_| "https://huggingface.co".into());
        announce(&format!("Downloading {} from {}", self.description, self.url(&hub)));
        let file = self.download(&hub, &client(TIMEOUT).build().new_agent())?;
        write_whole(&path, &file)?;
        Tensors::parse(&file)
    }

    fn matches(&self, file: &[u8]) -> bool {
        fingerprint([file]) == self.sha256
    }

    fn url(&self, hub: &str) -> String {
        let Self { owner, name, revision, .. } = self;
        format!("{}/{owner}/{name}/resolve/{revision}/model.safetensors", hub.trim_end_matches('/'))
    }

    fn download(&self, hub: &str, agent: &Agent) -> Result<Vec<u8>> {
        let url = self.url(hub);
        let failure = |what: String| {
            SettingError::new(format!("{what}: fetch it elsewhere, and give the file"), [Setting::Start])
        };
        let file = (agent.get(&url).call())
            .and_then(|mut response| response.body_mut().with_config().limit(MOST_BYTES).read_to_vec())
            .map_err(|cause| failure(format!("cannot download {url} ({cause})")))?;
        ensure!(self.matches(&file), failure(format!("{url} did not give the expected file")));
        Ok(file)
    }
}

fn client(timeout: Duration) -> ConfigBuilder<AgentScope> {
    // The system's certificates are used, because many hospital networks re-sign the traffic that passes through them.
    let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build();
    Agent::config_builder()
        .tls_config(tls)
        .timeout_resolve(Some(timeout))
        .timeout_connect(Some(timeout))
        .timeout_per_read(Some(timeout))
}

#[cfg(test)]
mod tests {
    use std::{
        io::{BufRead, BufReader, Write},
        net::TcpListener,
    };

    use super::*;

    /// Downloads from a local server that sends `reply`, and then stays silent until the client hangs up.
    fn download_from_mock(reply: &'static str, timeout: Duration) -> Result<Vec<u8>> {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let hub = format!("http://{}/", listener.local_addr().unwrap());
        let server = std::thread::spawn(move || {
            let (stream, _) = listener.accept().unwrap();
            // This ends the test if the client has no timeout of its own.
            stream.set_read_timeout(Some(Duration::from_secs(20))).unwrap();
            let mut lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let request: Vec<String> = lines.by_ref().take_while(|line| !line.is_empty()).collect();
            (&stream).write_all(reply.as_bytes()).unwrap();
            lines.next();
            request
        });
        let sha256_of_abc = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
        let source = Source { sha256: sha256_of_abc, ..RESNET18 };
        let file = source.download(&hub, &client(timeout).proxy(None).build().new_agent());
        let request = server.join().unwrap();
        assert_eq!(
            request[0],
            format!("GET /timm/resnet18.tv_in1k/resolve/{}/model.safetensors HTTP/1.1", source.revision)
        );
        file
    }

    #[test]
    fn a_server_that_stalls_gives_a_timeout() {
        for reply in ["", "HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\na"] {
            let error = download_from_mock(reply, Duration::from_millis(500)).unwrap_err();
            assert!(error.to_string().contains("timeout"), "{error}");
            assert_eq!(error.downcast_ref::<SettingError>().unwrap().settings, [Setting::Start]);
        }
    }

    #[test]
    fn only_the_pinned_contents_are_accepted() {
        assert_eq!(download_from_mock("HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\nabc", TIMEOUT).unwrap(), b"abc");
        let error = download_from_mock("HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\nabd", TIMEOUT).unwrap_err();
        assert!(error.to_string().contains("did not give the expected file"), "{error}");
    }
}
