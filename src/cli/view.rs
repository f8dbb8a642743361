use anyhow::Result;

use super::{Bars, Common, Status};

#[derive(clap::Args)]
pub struct Arguments {}

impl Arguments {
    pub fn run(self, _: &Common, _: &Bars) -> Result<Status> {
        anyhow::bail!("this command is not built yet")
    }
}
