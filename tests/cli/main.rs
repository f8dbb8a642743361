//! Drives the real program, on painted images.

mod batches;
mod cohort;
mod counted_area;
mod curation;
mod detect;
mod eval;
#[cfg(feature = "gpu")]
mod gpu;
mod inputs;
mod models;
mod paper;
mod prototypes;
mod regions;
mod released;
mod reruns;
mod reviews;
#[cfg(unix)]
mod sequences;
mod served;
mod slides;
mod train;
mod viewer;

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    process::Command,
    time::SystemTime,
};

use serde_json::Value;
use whyslide::dataset::{Label, Painting, paint};

/// A scratch folder in which the program runs.
struct Desk(tempfile::TempDir);

type Row = BTreeMap<String, String>;

fn cells<const N: usize>(row: &Row, columns: [&str; N]) -> [String; N] {
    columns.map(|column| row[column].clone())
}

fn column(rows: &[Row], name: &str) -> Vec<String> {
    rows.iter().map(|row| row[name].clone()).collect()
}

struct Ran {
    code: i32,
    out: String,
    err: String,
}

impl Ran {
    fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        Self {
            code: output.status.code().unwrap(),
            out: String::from_utf8(output.stdout).unwrap(),
            err: String::from_utf8(output.stderr).unwrap(),
        }
    }

    #[track_caller]
    fn ok(self) -> Self {
        assert_eq!(self.code, 0, "{}", self.err);
        self
    }

    #[track_caller]
    fn fails(self, code: i32, messages: &[&str]) -> Self {
        assert!(
            self.code == code && messages.iter().all(|message| self.err.contains(message)),
            "{}: {}",
            self.code,
            self.err
        );
        self
    }

    fn json(self) -> Value {
        serde_json::from_str(&self.ok().out).unwrap()
    }
}

impl Desk {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_whyslide"));
        command.args(line.split(' ')).current_dir(&self.0);
        command
    }

    fn run(&self, line: &str) -> Ran {
        Ran::of(&mut self.command(line))
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    fn bytes(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    fn text(&self, name: &str) -> String {
        String::from_utf8(self.bytes(name)).unwrap()
    }

    fn json(&self, name: &str) -> Value {
        serde_json::from_slice(&self.bytes(name)).unwrap()
    }

    /// A table's rows, each by the names of the columns.
    fn table(&self, name: &str) -> Vec<Row> {
        csv::Reader::from_reader(&self.bytes(name)[..]).deserialize().map(Result::unwrap).collect()
    }

    /// The only row of `out/summary.csv`.
    #[track_caller]
    fn row(&self) -> Row {
        let mut rows = self.table("out/summary.csv");
        assert_eq!(rows.len(), 1, "{rows:#?}");
        rows.remove(0)
    }

    fn rename(&self, from: &str, to: &str) {
        fs::create_dir_all(self.path(to).parent().unwrap()).unwrap();
        fs::rename(self.path(from), self.path(to)).unwrap();
    }

    /// When each file below the folder was written.
    fn times(&self, folder: impl AsRef<Path>) -> BTreeMap<PathBuf, SystemTime> {
        let mut times = BTreeMap::new();
        for path in fs::read_dir(self.path(folder)).unwrap().map(|entry| entry.unwrap().path()) {
            if path.is_dir() {
                times.extend(self.times(path));
            } else {
                times.insert(path.clone(), path.metadata().unwrap().modified().unwrap());
            }
        }
        times
    }

    fn paint(&self, name: &str, side: u32, seed: u64) -> Painting {
        let painting = paint(side, side, seed);
        self.write(name, whyslide::slide::encode_png(&painting.pixels).unwrap());
        painting
    }

    /// A dataset with one image, a case of its own, for each split named.
    fn dataset(&self, folder: &str, splits: &[&str]) -> Vec<Painting> {
        let (mut images, mut points) = ("image,case,split,mpp\n".to_owned(), "image,x,y,label\n".to_owned());
        let paintings: Vec<_> = (0..splits.len())
            .map(|index| self.paint(&format!("{folder}/{index}.png"), 1200, 100 + index as u64))
            .collect();
        for (index, (split, painting)) in splits.iter().zip(&paintings).enumerate() {
            images += &format!("{index}.png,painted{index},{split},0.25\n");
            for mark in &painting.marks {
                let label = if mark.label == Label::Mitosis { "mitosis" } else { "non-mitosis" };
                points += &format!("{index}.png,{},{},{label}\n", mark.at.x, mark.at.y);
            }
        }
        self.write(&format!("{folder}/images.csv"), images);
        self.write(&format!("{folder}/points.csv"), points);
        paintings
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

#[test]
fn wrong_calls_exit_with_two() {
    let desk = Desk::new();
    for line in [
        "mitosis detect a.png",
        "mitosis detect a.png -o out --mpp 40",
        "mitosis detect a.png -o out --mpp nan",
        "mitosis detect a.png -o out --threshold 1.5",
        "mitosis detect a.png -o out --area 0",
        "mitosis detect a.png -o out --threads 0",
        "mitosis detect a.png -o out --override-mpp",
        "mitosis eval data --split holdout",
        "mitosis eval data --finder-steps 3",
        "mitosis eval data --folds 3 --model m",
    ] {
        desk.run(line).fails(2, &["error"]);
    }
    if !whyslide::HAS_GPU_SUPPORT {
        desk.run("mitosis detect a.png -o out --device gpu").fails(2, &["no GPU support", "--device cpu"]);
    }
    assert!(!desk.path("out").exists());
}

#[test]
fn info_never_guesses_a_scale() {
    let desk = Desk::new();
    desk.paint("a.png", 70, 0);
    assert_eq!(desk.run("info a.png --json").json()["mpp"], Value::Null);
    let info = desk.run("info a.png --json --mpp 0.5").json();
    assert_eq!([&info["width"], &info["height"], &info["mpp"], &info["levels"]].map(number), [70., 70., 0.5, 1.]);
    desk.run("info b.png").fails(1, &["b.png", "cannot read"]);
}
