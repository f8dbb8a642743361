use npyz::{WriterBuilder, npz::NpzWriter};

use super::*;

fn write_npz(desk: &Desk, name: &str, arrays: &[(&str, &[u64], &[f64])]) {
    let mut archive = NpzWriter::create(desk.path(name)).unwrap();
    for (name, shape, values) in arrays {
        let mut array =
            archive.array(name, Default::default()).unwrap().default_dtype().shape(shape).begin_nd().unwrap();
        array.extend(values.iter().copied()).unwrap();
        array.finish().unwrap();
    }
}

/// Points on an arc, whose score rises along it.
fn arc(desk: &Desk, name: &str, count: u64) -> Vec<f64> {
    let scores: Vec<f64> = (0..count).map(|row| 0.1 + 0.89 * row as f64 / count as f64).collect();
    let features: Vec<f64> = scores.iter().flat_map(|score| [score.cos(), score.sin(), 0.3]).collect();
    write_npz(desk, name, &[("features", &[count, 3], &features), ("scores", &[count], &scores)]);
    scores
}

#[test]
fn any_models_features_can_be_fitted_explained_and_scored() {
    let desk = Desk::new();
    let (fitted, other) = (arc(&desk, "fit.npz", 400), arc(&desk, "other.npz", 77));
    desk.run("prototypes fit fit.npz -o library.safetensors --threshold 0.6 --floor 0.1").ok();
    let rows = desk.run("prototypes explain other.npz --prototypes library.safetensors --json").json();
    assert_eq!(list(&rows).len(), 77);
    for (row, score) in list(&rows).iter().zip(other) {
        assert_eq!(number(&row["target"]) > 0., score > 0.6);
        assert!(
            list(&row["prototypes"])
                .iter()
                .all(|one| (number(&one["weight"]) > 0.) == (fitted[number(&one["id"]) as usize] > 0.6))
        );
    }
    let pairs = list(&rows).iter().map(|row| (number(&row["target"]), number(&row["estimate"])));
    let mean = pairs.clone().map(|pair| pair.0).sum::<f64>() / 77.;
    let r2 = 1.
        - pairs.clone().map(|pair| (pair.0 - pair.1).powi(2)).sum::<f64>()
            / pairs.map(|pair| (pair.0 - mean).powi(2)).sum::<f64>();
    let fidelity = desk.run("prototypes eval other.npz --prototypes library.safetensors --json").json();
    assert!(r2 > 0.95 && (number(&fidelity["r2"]) - r2).abs() < 1e-9, "{r2} {fidelity}");
    assert!(
        ["mean_rs", "median_rs", "size", "log10_condition", "uncovered"].iter().all(|key| fidelity[key].is_number())
    );

    desk.paint("a.png", 100, 0);
    desk.run("mitosis detect a.png --mpp 0.25 -o out --prototypes library.safetensors")
        .fails(1, &["library.safetensors", "no pictures"]);
}

#[test]
fn bad_features_are_named() {
    let desk = Desk::new();
    arc(&desk, "good.npz", 50);
    desk.run("prototypes fit good.npz -o library.safetensors").ok();
    type Case<'a> = (&'a [u64], &'a [f64], &'a [f64], &'a str);
    let cases: [Case; 6] = [
        (&[2, 3], &[1., 0., 0., 1., f64::NAN, 0.], &[0.5, 0.5], "row 1: its features hold NaN"),
        (&[1, 3], &[0., 0., 0.], &[0.5], "all zero"),
        (&[3], &[1., 0., 0.], &[0.5], "must be n × d"),
        (&[1, 3], &[1., 0., 0.], &[0.5, 0.5], "scores has shape [2]"),
        (&[1, 3], &[1., 0., 0.], &[4.2], "not between 0 and 1"),
        (&[1, 2], &[1., 0.], &[0.5], "it has 2 features, but the library has 3"),
    ];
    let explain = || desk.run("prototypes explain bad.npz --prototypes library.safetensors --json");
    for (shape, features, scores, message) in cases {
        write_npz(&desk, "bad.npz", &[("features", shape, features), ("scores", &[scores.len() as u64], scores)]);
        explain().fails(1, &["bad.npz", message]);
    }
    write_npz(&desk, "bad.npz", &[("arr_0", &[1], &[1.])]);
    explain().fails(1, &["no array named features, only: arr_0"]);
    desk.write("bad.npz", &desk.bytes("good.npz")[..300]);
    explain().fails(1, &["bad.npz", "damaged"]);
    desk.run("prototypes fit good.npz -o library.safetensors --floor 0.7").fails(1, &["must be below the threshold"]);
}

#[test]
fn the_papers_method_has_its_thresholds_and_its_table() {
    let desk = Desk::new();
    arc(&desk, "fit.npz", 400);
    arc(&desk, "other.npz", 77);
    desk.run("prototypes fit fit.npz -o library --preset paper --kernel wendland").ok();
    let library = whyslide::results::LibraryFile::open(&desk.path("library")).unwrap().library;
    assert_eq!((library.transform.threshold, library.floor, library.truncation), (0.969, 0.85, 0.1));
    assert!(!library.kernel.is_gaussian());

    let table = desk.run("prototypes ablate fit.npz other.npz --seeds 2 --json").json();
    let switches =
        |row: &Value| ["trimmed", "variable", "penalised", "separated"].map(|key| u8::from(row[key] == true));
    let papers = [[0, 0, 0, 0], [0, 0, 1, 0], [0, 1, 1, 0], [1, 0, 0, 0], [1, 0, 1, 0], [1, 1, 1, 0], [1, 1, 1, 1]];
    assert_eq!(list(&table).iter().map(switches).collect::<Vec<_>>(), papers);
    assert!(list(&table).iter().all(|row| row["r2"]["error"].is_number() && number(&row["size"]["mean"]) >= 1.));
    desk.run("prototypes ablate fit.npz").fails(1, &["one to score on"]);
}

#[test]
fn a_refitted_library_keeps_its_kernel() {
    let desk = Desk::new();
    desk.paint("a.png", 1500, 1);
    desk.run("prototypes fit a.png --mpp 0.25 -o library --kernel wendland").ok();
    let ran = desk.run("mitosis detect a.png --mpp 0.25 --prototypes library --threshold 0.6 -o out").ok();
    assert!(ran.err.contains("refitting"), "{}", ran.err);
    let kept = fs::read_dir(desk.path("out/libraries")).unwrap().next().unwrap().unwrap().path();
    assert!(!whyslide::results::LibraryFile::open(&kept).unwrap().library.kernel.is_gaussian());
}
