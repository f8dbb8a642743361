use std::process::ExitCode;

use clap::Parser;
use whyslide::cli;

// The networks make and drop large tensors all the time, which the system's allocator maps afresh each time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    match cli::Cli::parse().run() {
        Ok(cli::Status::AllDone) => ExitCode::SUCCESS,
        Ok(cli::Status::SomeFailed) => ExitCode::FAILURE,
        Err(error) if cli::is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
