use std::fs;

use whyslide_dataset::*;

fn read(files: &[&str], table: Option<&str>, options: BagOptions) -> Result<Bags, String> {
    let folder = tempfile::tempdir().unwrap();
    for path in files.iter().map(|name| folder.path().join(name)) {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, "").unwrap();
    }
    if let Some(table) = table {
        fs::write(folder.path().join("bags.csv"), table).unwrap();
    }
    read_bags(folder.path(), options).map_err(|error| format!("{error:#}"))
}

fn labelled(labels: [&str; 3], options: BagOptions) -> Result<Vec<bool>, String> {
    let [a, b, c] = labels;
    let found =
        read(&["a.png", "b.png", "c.png"], Some(&format!("image,label\na.png,{a}\nb.png,{b}\nc.png,{c}\n")), options)?;
    Ok(found.bags.iter().map(|bag| bag.positive).collect())
}

#[test]
fn the_positive_class_is_obvious_or_asked_for() {
    let plain = BagOptions::default();
    for labels in [
        ["Tumour", "normal", "tumour "],
        ["malignant", "benign", "MALIGNANT"],
        ["1", "0", "1.0"],
        ["1", "-1", "1"],
        ["DCIS", "normal", "dcis"],
        ["tumor", "non-tumor", "tumor"],
    ] {
        assert_eq!(labelled(labels, plain), Ok(vec![true, false, true]), "{labels:?}");
    }
    assert!(labelled(["ER+", "ER-", "ER+"], plain).unwrap_err().contains("the setting positive"));
    assert_eq!(
        labelled(["ER+", "ER-", "ER+"], BagOptions { positive: Some("er-"), ..plain }),
        Ok(vec![false, true, false])
    );
    assert!(
        labelled(["cat", "dog", "cat"], BagOptions { positive: Some("bird"), ..plain })
            .unwrap_err()
            .contains("\"cat\" and \"dog\"")
    );
    let known = ["dog".into(), "cat".into()];
    assert_eq!(labelled(["cat", "cat", "Cat"], BagOptions { known: Some(&known), ..plain }), Ok(vec![true; 3]));
    for (labels, positive) in [(["cat", "dog", "cat"], Some("dog")), (["necrosis", "normal", "normal"], None)] {
        let error = labelled(labels, BagOptions { known: Some(&known), positive, ..plain }).unwrap_err();
        assert!(error.contains("the model finds \"cat\""), "{error}");
    }
}

#[test]
fn one_class_or_three_are_named_with_their_row() {
    let error = |labels| labelled(labels, BagOptions::default()).unwrap_err();
    assert!(error(["tumour"; 3]).contains("line 2 on, is \"tumour\": two classes are needed"));
    assert!(error(["normal", "tumour", "tumuor"]).contains("line 4: \"tumuor\" is a third class"));
    assert!(error(["normal", "", "tumour"]).contains("line 3: label is empty"));
}

#[test]
fn folders_give_classes_splits_and_cases() {
    let files = [
        "train/tumour/p1/a.png",
        "train/tumour/p1/b.JPG",
        "train/normal/a.png",
        "test/normal/a.png",
        "test/normal/notes.txt",
        "test/normal/Masks/a.png",
    ];
    let found = read(&files, None, BagOptions::default()).unwrap();
    let rows: Vec<_> = found.bags.iter().map(|bag| (bag.split.unwrap(), bag.positive, bag.case == "p1")).collect();
    assert_eq!(
        rows,
        [
            (Split::Test, false, false),
            (Split::Train, false, false),
            (Split::Train, true, true),
            (Split::Train, true, true)
        ]
    );
    let leaking = read(&[&files[..], &["test/normal/p1/c.png"]].concat(), None, BagOptions::default());
    assert!(leaking.unwrap_err().contains("case p1 is in both"));
}
