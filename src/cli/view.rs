use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::{
    common::{Common, ModelChoice},
    output::{Status, say},
};
use crate::{
    CounterOptions,
    viewer::{Options, Server, results_for, user_name},
};

#[derive(clap::Args)]
pub struct Arguments {
    /// A folder of results, a folder of slides, or one slide
    #[arg(value_name = "DIR")]
    path: PathBuf,
    /// Where the slides' results are to be [default: whyslide-results, beside the slides]
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
    /// [default: any free one]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    /// Only print the link
    #[arg(long)]
    no_open: bool,
    /// Whose decisions they are [default: your user name]
    #[arg(long, value_name = "NAME")]
    reviewer: Option<String>,
    #[command(flatten)]
    model: ModelChoice,
    /// For new detections [default: the library beside the model, else the results' own]
    #[arg(long, value_name = "FILE")]
    prototypes: Option<PathBuf>,
    /// The model of the region maps, for shape functions that the results did not keep
    #[arg(long, value_name = "FILE")]
    region_model: Option<PathBuf>,
}

impl Arguments {
    pub fn run(self, common: &Common) -> Result<Status> {
        ensure!(self.path.exists(), "{} does not exist", self.path.display());
        let options = Options {
            results: self.output.map_or_else(|| results_for(&self.path), Ok)?,
            images: self.path,
            scale: common.scale(),
            counting: CounterOptions { prototypes: self.prototypes, ..self.model.options(common) },
            region_model: self.region_model,
            reviewer: self.reviewer.unwrap_or_else(user_name),
            port: self.port.unwrap_or(0),
        };
        let server = Server::bind(options, common.thread_pool()?)?;
        say!("{}", server.link()?);
        eprintln!(
            "Open that link, and keep it to yourself. Decisions are saved as you make them. Ctrl-C stops the viewer."
        );
        server.run(!self.no_open).map(|()| Status::AllDone)
    }
}
