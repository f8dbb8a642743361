//! Tests that need the real data (`WHYSLIDE_DATA`) or Python with the peers. `.ci/run` runs them.

mod accuracy;
mod outlines;
mod paper;
mod peers;
mod regions;
mod slides;
mod writers;

use std::{path::PathBuf, process::Command};

fn data(name: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("WHYSLIDE_DATA").expect("WHYSLIDE_DATA names the data folder")).join(name)
}

#[track_caller]
fn output(command: &mut Command) -> Vec<u8> {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

fn whyslide(words: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_whyslide"));
    command.args(words.split(' '));
    command
}

#[track_caller]
fn json(command: &mut Command) -> serde_json::Value {
    serde_json::from_slice(&output(command.arg("--json"))).unwrap()
}

fn number(value: &serde_json::Value) -> f64 {
    value.as_f64().unwrap()
}
