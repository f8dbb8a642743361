use anyhow::Result;

use super::{Bars, Common, Status};

#[derive(clap::Subcommand)]
pub enum Command {}

impl Command {
    pub fn run(self, _: &Common, _: &Bars) -> Result<Status> {
        anyhow::bail!("this command is not built yet")
    }
}
