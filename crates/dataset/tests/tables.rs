use std::fs;

use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};
use whyslide_dataset::*;
use whyslide_slide::Point;

const IMAGES: &str = "image,case,split,mpp\nimg/a.png,one,train,0.25\nimg/b é.png,two,val,0.5\n";
const POINTS: &str = "image,x,y,label\nimg/a.png,10.5,20,mitosis\nimg/b é.png,3,4,non-mitosis\n";

/// Everything read, except where the folder happens to be.
fn read(images: impl AsRef<[u8]>, points: impl AsRef<[u8]>) -> Result<Vec<MarkedImage>, String> {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("img")).unwrap();
    let files =
        [("images.csv", images.as_ref()), ("points.csv", points.as_ref()), ("img/a.png", b""), ("img/b é.png", b"")];
    files.iter().for_each(|(name, bytes)| fs::write(folder.path().join(name), bytes).unwrap());
    let found = read_marked_images(folder.path(), &MarkOptions::default()).map_err(|error| format!("{error:#}"))?;
    Ok(found
        .images
        .into_iter()
        .map(|MarkedImage { listed, marks }| MarkedImage {
            listed: Listed { path: listed.path.strip_prefix(&folder).unwrap().into(), source: String::new(), ..listed },
            marks,
        })
        .collect())
}

#[test]
fn a_clean_dataset() {
    let [first, second] = &read(IMAGES, POINTS).unwrap()[..] else { panic!() };
    assert_eq!((first.case.as_str(), first.split, first.scale.mpp), ("one", Some(Split::Train), Some(0.25)));
    assert_eq!(first.marks, [Mark { at: Point { x: 10.5, y: 20. }, label: Label::Mitosis, size: 0. }]);
    assert_eq!((second.split, second.mitoses().count(), second.marks.len()), (Some(Split::Val), 0, 1));
}

#[test]
fn tables_as_people_save_them_read_the_same() {
    let variants: [fn(&str) -> Vec<u8>; 12] = [
        |text| text.replace(',', ";").replace(".5", ",5").replace(".25", ",25").into(),
        |text| text.replace(',', "\t").replace('\n', "\r\n").into(),
        |text| format!("\u{feff}{text}").into(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        |text| format!("Study 7, second reading\n\n{}\n,,,\n", text.replace('\n', "\n\n")).into(),
        |text| {
            text.replace("image,", " Image , ")
                .replace("train", "Training")
                .replace("non-mitosis", "Not mitotic figure")
                .into()
        },
        |text| text.replace("img/", "img\\").into(),
        |text| format!("{text}Total,,,\n").into(),
        |text| text.replace("img/b é.png,3", "img/b e\u{301}.png,3").into(),
        |text| text.replace('\n', ",\n").into(),
        |text| {
            text.lines()
                .enumerate()
                .map(|(index, line)| format!("{index},\"{}\"\n", line.replace(',', "\",\"")))
                .collect::<String>()
                .into()
        },
        |text| format!("sep=|\n{}", text.replace(',', "|")).into(),
    ];
    for (index, variant) in variants.iter().enumerate() {
        assert_eq!(read(variant(IMAGES), variant(POINTS)), read(IMAGES, POINTS), "variant {index}");
    }
    assert_eq!(read(IMAGES, POINTS.repeat(2)), read(IMAGES, POINTS));
}

#[test]
fn thousands_and_missing_values_read_where_they_are_plain() {
    for number in ["1 400.25", "1\u{a0}400.25", "1'400.25", "\"1,400.25\"", "\"1.400,25\""] {
        assert_eq!(read(IMAGES, POINTS.replace("10.5", number)).unwrap()[0].marks[0].at.x, 1400.25, "{number}");
    }
    let with_x = |x: &str| read(IMAGES, POINTS.replace(',', ";").replace("10.5", x).replace(";3;", ";1.300;"));
    assert_eq!(with_x("10.5").unwrap()[1].marks[0].at.x, 1.3);
    assert!(with_x("10,5").unwrap_err().contains("line 3: x is \"1.300\", which could be read two ways"));
    for missing in ["NA", "n/a", "#N/A", "nan"] {
        assert_eq!(read(IMAGES.replace("0.25", missing), POINTS).unwrap()[0].scale.mpp, None, "{missing}");
    }
}

#[test]
fn faults_name_their_line_and_cause() {
    let cases = [
        ("10.5", "ten", "points.csv, line 2: x is \"ten\""),
        ("10.5", "NaN", "not a plain number"),
        ("10.5", "\"1,050\"", "could be read two ways"),
        ("10.5", "10,5", "line 2: it has more cells than the header"),
        ("non-mitosis", "maybe", "line 3: the label \"maybe\""),
        ("img/a.png,10", "img/c.png,10", "line 2: images.csv does not list img/c.png"),
        ("img/a.png,one", "img/c.png,one", "images.csv, line 2: there is no file"),
        ("img/b é.png,two", "img/a.png,two", "listed twice"),
        ("two", "ONE", "case ONE is in both train and val"),
        ("one,train,0.25\nimg/b é.png,two", "é,train,0.25\nimg/b é.png,e\u{301}", "is in both train and val"),
        ("10.5", "1 05", "not a plain number"),
        ("10.5", "1.000.5", "not a plain number"),
        ("val,", ",", "line 3: split is empty"),
        ("val,", "holdout,", "none of train, val and test"),
        ("0.25", "40", "not a microscope's scale"),
        ("x,y", "x,x,y", "two columns named x"),
        ("x,y", "left,top", "no header row with the columns x, y; or"),
    ];
    for (from, to, message) in cases {
        let error = read(IMAGES.replace(from, to), POINTS.replace(from, to)).unwrap_err();
        assert!(error.contains(message), "{error}");
    }
    assert!(read(b"image\nb \xe9.png\n", POINTS).unwrap_err().contains("not UTF-8"));
}

#[test]
fn folds_keep_cases_together_and_none_is_empty() {
    let rng = &mut ChaCha8Rng::seed_from_u64(0);
    for folds in 2..7 {
        let names: Vec<String> = (0..90).map(|_| rng.random_range(0..9).to_string()).collect();
        let cases: Vec<&str> = names.iter().map(String::as_str).collect();
        let dealt = folds_by_case(&cases, folds, rng).unwrap();
        assert!((0..90).all(|a| (0..90).all(|b| cases[a] != cases[b] || dealt[a] == dealt[b])));
        assert!((0..folds).all(|fold| dealt.contains(&fold)));
    }
    assert!(folds_by_case(&["a", "a", "b"], 3, rng).is_err());
}

#[test]
fn lines_are_numbered_alike_however_they_end() {
    let error = read(IMAGES, POINTS.replace("non-mitosis", "maybe").replace('\n', "\r\n")).unwrap_err();
    assert!(error.contains("line 3: the label"), "{error}");
}
