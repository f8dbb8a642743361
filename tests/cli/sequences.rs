//! Random sequences of what happens to a study, through each interface. After every step the table is true and
//! nothing is lost, and after every whole run the folder is that of one clean run.

use std::{
    collections::{BTreeSet, HashMap},
    process::Stdio,
    sync::atomic::{AtomicUsize, Ordering},
    thread,
    time::{Duration, Instant},
};

use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng, seq::IndexedRandom};
use serde_json::json;
use whyslide::{
    Cohort, Counter, Progress,
    results::ImageFolder,
    review::{Change, Curator, Edits, SlideReview},
    slide::Point,
    stop, until_stopped,
};

use super::{served::Served, *};

const SIDE: u32 = 700;
const SCALES: [f64; 2] = [0.25, 0.28];
const STEPS: usize = 30;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Interface {
    CommandLine,
    Jobs,
    Library,
    Viewer,
    Python,
}

/// What a count is made from: the seed of a painting, and the index of a scale.
type Source = (u64, usize);

struct Slide {
    name: String,
    source: Source,
    /// What its folder may hold a count of. After a kill that is either of two.
    counted: BTreeSet<Source>,
    /// Whether the file was replaced since the last whole run. Moved as well, it would rightly be a new slide.
    is_replaced: bool,
    has_result: bool,
}

struct Study {
    desk: Desk,
    rng: ChaCha8Rng,
    folder: String,
    slides: Vec<Slide>,
    counter: Counter,
    /// The `mitoses.csv` and the row of a clean run.
    clean: HashMap<Source, (String, Row)>,
    /// The places of the decisions on each painting.
    decided: HashMap<u64, BTreeSet<(u32, u32)>>,
    curated: Option<Value>,
    /// Whether the last change to the study was a whole run.
    is_finished: bool,
    /// About how long a run takes, within which a kill should fall.
    run_time: Duration,
    cut_short: usize,
}

/// Stops a job at one of its reports of progress.
struct StopAfter(AtomicUsize);

impl Progress for StopAfter {
    fn advance(&self, _: usize) {
        if self.0.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |left| left.checked_sub(1)).is_err() {
            stop();
        }
    }
}

impl Study {
    fn new(seed: u64) -> Self {
        let slide = |index: u64| Slide {
            name: format!("slide{index}"),
            source: (2 * index, 0),
            counted: BTreeSet::new(),
            is_replaced: false,
            has_result: false,
        };
        let mut study = Self {
            desk: Desk::new(),
            rng: ChaCha8Rng::seed_from_u64(seed),
            folder: "slides".into(),
            slides: (0..4).map(slide).collect(),
            counter: Counter::new(Default::default()).unwrap(),
            clean: HashMap::new(),
            decided: HashMap::new(),
            curated: None,
            is_finished: false,
            run_time: Duration::ZERO,
            cut_short: 0,
        };
        for slide in &study.slides {
            study.desk.paint(&study.file(slide), SIDE, slide.source.0);
        }
        let began = Instant::now();
        study.desk.run("mitosis detect slides --mpp 0.25 -o timed").ok();
        study.run_time = began.elapsed();
        study
    }

    fn file(&self, slide: &Slide) -> String {
        format!("{}/{}.png", self.folder, slide.name)
    }

    fn clean(&mut self, source @ (seed, scale): Source) -> &(String, Row) {
        self.clean.entry(source).or_insert_with(|| {
            let desk = Desk::new();
            desk.paint("a.png", SIDE, seed);
            desk.run(&format!("mitosis detect a.png --mpp {} -o out", SCALES[scale])).ok();
            (desk.text("out/a/mitoses.csv"), desk.row())
        })
    }

    /// Runs a command to its end, or kills it after a while. Tells whether it ended by itself.
    fn run(&mut self, mut command: Command, kill: bool) -> bool {
        if !kill {
            Ran::of(&mut command).ok();
            return true;
        }
        let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        thread::sleep(self.run_time.mul_f64(self.rng.random()));
        child.kill().unwrap();
        child.wait().unwrap().success()
    }

    fn detect(&mut self, interface: Interface, kill: bool) {
        let rows = self.slides.iter().map(|slide| format!("{},{}\n", self.file(slide), SCALES[slide.source.1]));
        self.desk.write("samples.csv", "slide,mpp\n".to_owned() + &rows.collect::<String>());
        for slide in &mut self.slides {
            slide.counted.insert(slide.source);
        }
        self.is_finished = match interface {
            Interface::CommandLine => self.run(self.desk.command("cohort detect samples.csv -o out"), kill),
            Interface::Jobs => self.detect_in_jobs(kill),
            Interface::Library => {
                let progress = StopAfter(if kill { self.rng.random_range(0..12) } else { usize::MAX }.into());
                let cohort =
                    Cohort::from_sheet(&self.desk.path("samples.csv"), Default::default(), &Default::default());
                let outcomes = until_stopped(|| cohort?.detect(&self.counter, &self.desk.path("out"), &progress));
                outcomes.map(|outcomes| outcomes.into_iter().for_each(|one| drop(one.result.unwrap()))).is_ok()
            }
            Interface::Viewer => self.detect_in_viewer(kill),
            Interface::Python => {
                let mut python = Command::new("python");
                let program =
                    "import whyslide; assert not whyslide.Detector().detect_cohort('samples.csv', 'out').failed";
                python.args(["-c", program]).current_dir(&self.desk.0);
                self.run(python, kill)
            }
        };
        assert!(kill || self.is_finished);
        self.cut_short += usize::from(!self.is_finished);
        for slide in self.slides.iter_mut().filter(|_| self.is_finished) {
            slide.counted = [slide.source].into();
            slide.is_replaced = false;
        }
    }

    fn detect_in_jobs(&mut self, kill: bool) -> bool {
        self.desk.run("cohort prepare samples.csv -o out").ok();
        let members = self.desk.run("cohort list samples.csv").json();
        let jobs =
            list(&members).iter().map(|one| format!("cohort job samples.csv {} -o out", one["key"].as_str().unwrap()));
        let steps: Vec<String> = jobs.chain(["merge out".into()]).collect();
        let killed = kill.then(|| self.rng.random_range(0..steps.len()));
        let done = steps.iter().enumerate().take_while(|(index, step)| {
            self.run(self.desk.command(step), Some(*index) == killed) && Some(*index) != killed
        });
        done.count() == steps.len()
    }

    /// As a user would: the new slides first, and then each whose scale is wrong or whose count is stale.
    fn detect_in_viewer(&mut self, kill: bool) -> bool {
        let viewer = Served::start(&self.desk, &format!("{} -o out", self.folder));
        let scale_of = |file: &Value| {
            let slide = self.slides.iter().find(|slide| *file == format!("{}.png", slide.name));
            SCALES[slide.unwrap_or_else(|| panic!("{file} is no slide")).source.1]
        };
        for _ in 0..=self.slides.len() + 1 {
            let catalogue = viewer.settled();
            assert!(catalogue["detection"]["error"].is_null(), "{catalogue}");
            let waiting = list(&catalogue["waiting"]).iter();
            let chosen: Vec<_> =
                waiting.map(|one| json!({ "path": one["path"], "mpp": scale_of(&one["image"]) })).collect();
            let is_due = |row: &&Value| row["stale"].is_string() || row["mpp"] != scale_of(&row["image"]);
            if !chosen.is_empty() {
                viewer.post("detect", &chosen.into()).json();
            } else if let Some(row) = list(&catalogue["rows"]).iter().find(is_due) {
                let folder = row["folder"].as_str().unwrap();
                viewer.post(&format!("slides/{folder}/scale"), &json!(scale_of(&row["image"]))).json();
            } else {
                // Whatever an earlier kill left is finished by now, or when the viewer ends.
                return viewer.terminate() == Some(0);
            }
            if kill {
                thread::sleep(self.run_time.mul_f64(self.rng.random()));
                return false;
            }
        }
        panic!("the viewer never finishes: {}", viewer.settled())
    }

    /// A run that cannot reach its slides, or is not told their scale.
    fn fail(&mut self) {
        let files = self.slides.iter().map(|slide| self.file(slide)).collect::<Vec<_>>().join(" ");
        let is_unmounted = self.is_finished && self.rng.random();
        if is_unmounted {
            self.desk.rename(&self.folder, "unmounted");
        }
        assert_eq!(self.desk.run(&format!("mitosis detect {files} -o out")).code, 1);
        if is_unmounted {
            self.desk.rename("unmounted", &self.folder);
        }
        self.is_finished = false;
    }

    fn move_or_rescale(&mut self, step: usize) {
        let index = self.rng.random_range(0..self.slides.len());
        let file = self.file(&self.slides[index]);
        let can_move = self.slides.iter().all(|slide| !slide.is_replaced);
        match self.rng.random_range(0..3) {
            0 if can_move => {
                self.slides[index].name = format!("renamed{step}");
                self.desk.rename(&file, &self.file(&self.slides[index]));
            }
            1 if can_move => {
                let moved = format!("moved{step}");
                self.desk.rename(&std::mem::replace(&mut self.folder, moved.clone()), &moved);
            }
            _ => self.slides[index].source.1 ^= 1,
        }
        self.is_finished = false;
    }

    fn replace_slide(&mut self) {
        let index = self.rng.random_range(0..self.slides.len());
        self.slides[index].source.0 ^= 1;
        self.slides[index].is_replaced = true;
        self.desk.paint(&self.file(&self.slides[index]), SIDE, self.slides[index].source.0);
        self.is_finished = false;
    }

    fn decide(&mut self, interface: Interface) {
        let slide = self.slides.choose(&mut self.rng).unwrap();
        // Places so far apart that no two are taken for one figure.
        let [x, y] = [(); 2].map(|()| 50 + 200 * self.rng.random_range(0..4));
        let at = Point { x: x.into(), y: y.into() };
        if interface == Interface::Viewer {
            let viewer = Served::start(&self.desk, "out");
            viewer.decide(&slide.name, &json!(at), "mitosis").json();
            assert_eq!(viewer.terminate(), Some(0));
        } else {
            let review = SlideReview::open(&ImageFolder::named(&self.desk.path("out"), &slide.name).unwrap()).unwrap();
            review.apply(Change::Decide { at, label: Some(Label::Mitosis) }, "tester").unwrap();
            whyslide::merge(&self.desk.path("out"), &()).unwrap();
        }
        self.decided.entry(slide.source.0).or_default().insert((x, y));
    }

    fn curate(&mut self, interface: Interface, kill: bool) {
        let library = |desk: &Desk| desk.run("review library out --json").json();
        let before = library(&self.desk);
        let prototypes = list(&before["prototypes"]).iter().filter(|one| one["label"].is_null());
        let Some(chosen) = prototypes.map(|one| one["id"].as_str().unwrap()).next() else { return };
        let relabel = vec![(chosen.to_owned(), Some(Label::Mitosis))];
        let mut has_ended = true;
        match interface {
            Interface::Library => {
                let curator = Curator::open(&self.desk.path("out"), None, &self.counter, &()).unwrap();
                let (file, _) = curator.refit(&Edits { relabel, ..Edits::default() }).unwrap();
                let progress = StopAfter(if kill { self.rng.random_range(0..3) } else { usize::MAX }.into());
                until_stopped(|| curator.adopt(&file, &progress)).ok();
            }
            Interface::Viewer => {
                let edits = json!({ "relabel": relabel });
                let body = json!({ "slide": self.slides[0].name, "library": before["library"], "edits": edits, "apply": true });
                Served::start(&self.desk, "out").post("library", &body).json();
            }
            _ => {
                has_ended = self.run(self.desk.command(&format!("review curate out --relabel {chosen}=mitosis")), kill)
            }
        }
        let after = library(&self.desk)["library"].clone();
        assert!(after != before["library"] || !has_ended);
        if after != before["library"] {
            self.curated = Some(after);
        }
    }

    fn check_table(&mut self) {
        let results = self.desk.path("out");
        let folders = if results.exists() { ImageFolder::all(&results).unwrap() } else { Vec::new() };
        assert!(folders.len() <= self.slides.len(), "there are ghosts");
        let has_calls = |folder: &&ImageFolder| folder.file("mitoses.csv").exists();
        let calls: Vec<_> =
            folders.iter().filter(has_calls).map(|one| fs::read_to_string(one.file("mitoses.csv")).unwrap()).collect();
        for index in 0..self.slides.len() {
            let counted = self.slides[index].counted.clone();
            let has_result = counted.into_iter().any(|source| calls.contains(&self.clean(source).0));
            assert!(has_result || !self.slides[index].has_result, "slide {index} has lost its result");
            self.slides[index].has_result = has_result;
        }
        assert_eq!(calls.len(), self.slides.iter().filter(|slide| slide.has_result).count());

        assert!(calls.is_empty() || results.join("summary.csv").exists() || !self.is_finished);
        let rows = if results.join("summary.csv").exists() { self.desk.table("out/summary.csv") } else { Vec::new() };
        for row in rows.iter().filter(|row| !row["mitoses"].is_empty()) {
            let found = self.desk.json(&format!("out/{}/mitoses.json", row["folder"]));
            let calls = self.desk.table(&format!("out/{}/mitoses.csv", row["folder"])).len();
            assert_eq!(cells(row, ["mitoses", "mpp"]), [calls.to_string(), found["mpp"]["x"].to_string()]);
        }
    }

    fn check_finished(&mut self) {
        let rows = self.desk.table("out/summary.csv");
        assert_eq!(rows.len(), self.slides.len());
        let mut libraries = Vec::from_iter(self.curated.clone());
        for index in 0..self.slides.len() {
            let Slide { name, source, .. } = &self.slides[index];
            let (name, source) = (name.clone(), *source);
            let row = rows.iter().find(|row| row["image"] == format!("{name}.png")).expect("each slide has a row");
            let columns = ["status", "mitoses", "borderline", "hotspot_count", "tissue_mm2", "mpp", "warning"];
            assert_eq!(cells(row, columns), cells(&self.clean(source).1, columns), "{name}");
            assert!(row["folder"] == name && self.desk.text(&format!("out/{name}/report.html")).contains("data:image"));
            libraries.push(self.desk.json(&format!("out/{name}/mitoses.json"))["library"].clone());

            let decided = self.decided.get(&source.0).map_or(0, BTreeSet::len);
            assert_eq!(row["reviewers"].is_empty(), decided == 0, "{name}");
            if decided > 0 {
                assert_eq!(self.desk.text(&format!("out/{name}/reviewed.csv")).matches(",tester,").count(), decided);
            }
        }
        assert!(libraries.iter().all(|id| id.is_string() && *id == libraries[0]), "{libraries:?}");
    }
}

/// Gives how many runs were cut short.
fn follow(seed: u64, interfaces: &[Interface]) -> usize {
    let mut study = Study::new(seed);
    for step in 0..STEPS {
        let (interface, kill) = (*interfaces.choose(&mut study.rng).unwrap(), study.rng.random_bool(0.5));
        let choice = study.rng.random_range(0..10);
        // Shown only if the test fails.
        println!("seed {seed}, step {step}: choice {choice}, {interface:?}, kill {kill}");
        // Deciding, curating and replacing a slide start from finished results.
        if choice < 4 && !study.is_finished {
            study.detect(interface, false);
            study.check_finished();
        }
        match choice {
            0 | 1 => study.decide(interface),
            2 => study.curate(interface, kill),
            3 => study.replace_slide(),
            4 => study.fail(),
            5..8 => study.move_or_rescale(step),
            _ => study.detect(interface, kill),
        }
        study.check_table();
        if study.is_finished {
            study.check_finished();
        }
    }
    study.detect(interfaces[0], false);
    study.check_finished();
    let times = study.desk.times("out");
    study.detect(interfaces[0], false);
    assert_eq!(study.desk.times("out"), times);
    assert_eq!(column(&study.desk.table("out/summary.csv"), "error"), [""; 4]);
    study.cut_short
}

fn follow_all(interfaces: &[Interface]) {
    let seeds = 0..std::env::var("WHYSLIDE_SEQUENCES").map_or(2, |count| count.parse().unwrap());
    assert!(seeds.map(|seed| follow(seed, interfaces)).sum::<usize>() > 0);
}

#[test]
fn any_sequence_keeps_the_table_true_and_ends_as_one_clean_run() {
    follow_all(&[Interface::CommandLine, Interface::Jobs, Interface::Library, Interface::Viewer]);
}

#[test]
#[ignore = "needs the Python module, which .ci/python builds"]
fn so_does_any_sequence_from_python() {
    follow_all(&[Interface::Python, Interface::Viewer]);
}
