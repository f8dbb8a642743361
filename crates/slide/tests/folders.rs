//! Which files `image_files` takes for slides.

use std::{
    fs,
    path::{Path, PathBuf},
};

use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng, seq::IndexedRandom};
use tempfile::TempDir;
use whyslide_slide::{EMPTY_FOLDER, GivenScale, image_files, inspect};

struct Tree(TempDir);

impl Tree {
    fn of(names: &[&str]) -> Self {
        let tree = Self(tempfile::tempdir().unwrap());
        for name in names {
            tree.write(name, "x");
        }
        tree
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    fn found(&self, inputs: &[&str]) -> Vec<String> {
        let inputs: Vec<PathBuf> = inputs.iter().map(|name| self.path(name)).collect();
        let files = image_files(&inputs, &|folder| folder.ends_with("results")).unwrap();
        let relative = |file: &Path| file.strip_prefix(&self.0).unwrap().to_string_lossy().replace('\\', "/");
        files.iter().map(|file| relative(file)).collect()
    }

    fn error(&self, name: &str) -> String {
        format!("{:#}", inspect(&self.path(name), GivenScale::default()).unwrap_err())
    }
}

#[test]
fn subfolders_are_searched_in_natural_order() {
    let tree = Tree::of(&[
        "case10/a.svs",
        "case2/logs/a.svs.parcel",
        "case2/b10.SVS",
        "case2/b9.svs",
        "case3.png",
        "notes.txt",
        "README",
        "results/a/overview.jpg",
        ".cache/a.png",
        "._case3.png",
        "__MACOSX/case2/a.svs",
    ]);
    assert_eq!(tree.found(&[""]), ["case2/b9.svs", "case2/b10.SVS", "case3.png", "case10/a.svs"]);
    assert_eq!(tree.found(&["case10", "results", "./case10/a.svs"]), ["case10/a.svs", "results/a/overview.jpg"]);
}

#[test]
fn parts_of_slides_and_tools_data_are_not_slides() {
    let tree = Tree::of(&[
        "a.mrxs",
        "a/preview.jpg",
        "b.vsi",
        "_b_/stack1/frame.tif",
        "c(0,0).jpg",
        "c_map.jpg",
        "d.svs",
        "d_label.jpg",
        "d.svs.Macro.png",
        "d.dzi",
        "d_files/9/0_0.jpeg",
        "e_files/0/0_0.png",
        "field_label.jpg",
        "motic/1.mdsx",
        "motic/label.jpg",
        "project/project.qpproj",
        "project/data/1/thumbnail.jpg",
        "project/data/own.svs",
        "svs_files/f.svs",
        "trial/data/1/g.svs",
    ]);
    tree.write("c.vms", "[Virtual Microscope Specimen]\r\nImageFile=c(0,0).jpg\r\nMapFile=c_map.jpg\r\n");
    let expected = [
        "a.mrxs",
        "b.vsi",
        "c.vms",
        "d.svs",
        "field_label.jpg",
        "motic/1.mdsx",
        "project/data/own.svs",
        "svs_files/f.svs",
        "trial/data/1/g.svs",
    ];
    assert_eq!(tree.found(&[""]), expected);
    // As a shell expands `*`.
    assert_eq!(tree.found(&["_b_", "a", "a.mrxs", "b.vsi", "c.vms", "c_map.jpg"]), expected[..3]);
    assert_eq!(tree.found(&["c_map.jpg"]), ["c_map.jpg"]);
}

#[test]
fn what_cannot_be_read_is_listed_and_says_what_to_do() {
    let tree = Tree::of(&["a.kfb", "b.sdpc", "c.isyntax", "e.ome.zarr/0/0.png", "empty/notes.txt"]);
    // A VSI file is a TIFF on the outside, but holds only an overview.
    tree.write("d.vsi", "II*\0");
    assert_eq!(tree.found(&["", "empty"]), ["a.kfb", "b.sdpc", "c.isyntax", "d.vsi", "e.ome.zarr", "empty"]);
    for (name, advice) in [
        ("a.kfb", "export it as SVS"),
        ("b.sdpc", "export it as SVS"),
        ("c.isyntax", "isyntax2raw"),
        ("d.vsi", "QuPath"),
        ("e.ome.zarr", "raw2ometiff"),
        ("empty", EMPTY_FOLDER),
    ] {
        assert!(tree.error(name).contains(advice), "{name}: {}", tree.error(name));
    }
}

#[cfg(unix)]
#[test]
fn links_keep_their_names_and_cycles_end() {
    let tree = Tree::of(&["store/Smith.tif", "study/inner/a.tif"]);
    for (link, target) in [
        ("study/P001.tif", "store/Smith.tif"),
        ("study/P002.tif", "store/Smith.tif"),
        ("study/P003.tif", "absent.tif"),
        ("study/inner/back", "study"),
        ("study/inner/top", ""),
        ("study/more", "store"),
        ("study/share", "unmounted"),
        ("store/again", "study"),
    ] {
        std::os::unix::fs::symlink(tree.path(target), tree.path(link)).unwrap();
    }
    let expected = ["P001.tif", "P002.tif", "P003.tif", "inner/a.tif", "more/Smith.tif", "share"];
    assert_eq!(tree.found(&["study", "study/P001.tif"]), expected.map(|name| format!("study/{name}")));
}

/// Permissions do not stop a superuser, so the folder is taken away between being listed and being read.
#[test]
fn a_subfolder_that_cannot_be_read_is_one_input() {
    let tree = Tree::of(&["a/1.svs", "b.svs"]);
    let found = image_files(&[tree.path("")], &|folder| fs::remove_dir_all(folder).is_err()).unwrap();
    assert_eq!(found, [tree.path("a"), tree.path("b.svs")]);
}

/// The start of a DICOM file, in which a sequence names another series before the file's own.
fn dicom(series: &str, is_explicit: bool, padding: usize) -> Vec<u8> {
    let uid = |text: &str| {
        let length = text.len() as u8;
        let field = if is_explicit { [b'U', b'I', length, 0] } else { [length, 0, 0, 0] };
        [b"\x20\0\x0E\0", &field[..], text.as_bytes()].concat()
    };
    let parts: [&[u8]; 9] = [
        &[0; 128],
        b"DICM\x02\0\x01\0OB\0\0\x02\0\0\0\0\x01",
        b"\x08\0\x15\x11",
        if is_explicit { b"SQ\0\0" } else { b"" },
        b"\xFF\xFF\xFF\xFF\xFE\xFF\0\xE0\xFF\xFF\xFF\xFF",
        &uid("9.99"),
        b"\xFE\xFF\x0D\xE0\0\0\0\0\xFE\xFF\xDD\xE0\0\0\0\0",
        &uid(series),
        &vec![0; padding],
    ];
    parts.concat()
}

#[test]
fn a_dicom_series_is_one_slide_however_it_is_named() {
    let tree = Tree::of(&["broken.dcm"]);
    for (name, series, is_explicit, padding) in [
        ("a.dcm", "1.2\0", true, 0),
        ("b.dcm", "1.2\0", true, 900),
        ("c.dcm", "1.30", true, 0),
        ("d.dcm", "1.2\0", false, 10),
        ("e.dcm", "1.30", true, 0),
        ("export/1.2.840.7", "1.2\0", true, 5),
        ("export/IM0002", "1.2\0", true, 0),
    ] {
        tree.write(name, dicom(series, is_explicit, padding));
    }
    assert_eq!(tree.found(&[""]), ["b.dcm", "broken.dcm", "c.dcm", "export/1.2.840.7"]);
    assert_eq!(tree.found(&["e.dcm", "d.dcm", "c.dcm", "b.dcm", "a.dcm"]), ["c.dcm", "b.dcm"]);
    assert_eq!(tree.found(&["a.dcm"]), ["a.dcm"]);
}

#[test]
fn mutated_dicom_headers_never_lose_a_file() {
    let tree = Tree::of(&[]);
    let rng = &mut ChaCha8Rng::seed_from_u64(0);
    for _ in 0..2000 {
        let mut bytes = dicom("1.2\0", rng.random(), 16);
        for _ in 0..rng.random_range(1..5) {
            let at = rng.random_range(128..bytes.len());
            bytes[at] = *[0, 0xFF, 0xFE, 0xE0, b'U', rng.random()].choose(rng).unwrap();
        }
        tree.write("a.dcm", bytes);
        assert_eq!(tree.found(&[""]), ["a.dcm"]);
    }
}

#[test]
fn any_names_are_each_listed_once() {
    let tree = Tree::of(&[]);
    let rng = &mut ChaCha8Rng::seed_from_u64(0);
    for _ in 0..1500 {
        let letters =
            (0..rng.random_range(1..6)).map(|_| *['0', '1', '9', 'a', '-', ' ', 'ß', '病'].choose(rng).unwrap());
        tree.write(&format!("{}.svs", letters.collect::<String>()), "");
    }
    assert_eq!(tree.found(&[""]).len(), fs::read_dir(&tree.0).unwrap().count());
}
