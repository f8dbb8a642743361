//! Sample sheets, and the slides that their rows mean.

use std::{fs, path::Path};

use whyslide_dataset::read_sheet;

const FILES: [&str; 11] = [
    "a.svs",
    "masks/a.jpg",
    "wsis/b.ndpi",
    "wsis/TCGA-01.5F2A/TCGA-01.5F2A.svs",
    "wsis/c.ome.tif",
    "wsis/one/d.svs",
    "wsis/two/d.svs",
    "wsis/e.svs",
    "wsis/e.png",
    "wsis/f.mrxs",
    "wsis/f/Slidedat.ini",
];

/// Each row's slide, from the sheet's folder.
fn slides_in(folder: &Path, sheet: &str) -> Result<Vec<String>, String> {
    for path in FILES.map(|name| folder.join(name)) {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, "").unwrap();
    }
    fs::write(folder.join("sheet.csv"), sheet).unwrap();
    let samples = read_sheet(&folder.join("sheet.csv")).map_err(|error| format!("{error:#}"))?;
    let relative = |slide: &Path| slide.strip_prefix(folder).unwrap().to_str().unwrap().replace('\\', "/");
    Ok(samples.iter().map(|sample| relative(&sample.slide)).collect())
}

fn slides(sheet: &str) -> Result<Vec<String>, String> {
    slides_in(tempfile::tempdir().unwrap().path(), sheet)
}

#[test]
fn clam_and_trident_name_their_slides() {
    let expected = ["a.svs", "wsis/b.ndpi", "wsis/TCGA-01.5F2A/TCGA-01.5F2A.svs", "wsis/c.ome.tif", "wsis/f.mrxs"];
    for sheet in [
        ",case_id,slide_id,label\n0,p,a,x\n1,p,B,x\n2,q,TCGA-01.5F2A,y\n3,r,c,y\n4,s,f,y\n",
        "slide_id,process,status\na.svs,1,tbp\nb.ndpi,1,tbp\nTCGA-01.5F2A.svs,1,tbp\nc.ome.tif,1,tbp\nf.mrxs,1,tbp\n",
        "wsi,mpp\na.svs,0.25\nb.ndpi,\nTCGA-01.5F2A/TCGA-01.5F2A.svs,0.5\nc.ome,0.5\nf.mrxs,0.5\n",
        "slide\n./a\nwsis/b\nwsis\\TCGA-01.5F2A\\TCGA-01.5F2A\nwsis/c\nwsis/f\n",
    ] {
        assert_eq!(slides(sheet).unwrap(), expected, "{sheet}");
    }
    assert_eq!(slides("wsi\none/d.svs\ntwo/d\n").unwrap(), ["wsis/one/d.svs", "wsis/two/d.svs"]);
}

#[test]
fn an_ambiguous_name_is_an_error_and_a_missing_slide_is_not() {
    for name in ["d.svs", "e"] {
        let error = slides(&format!("slide_id\na\n{name}\n")).unwrap_err();
        assert!(error.contains(&format!("line 3: {name} is ambiguous")), "{error}");
    }
    assert!(slides("slide_id\nb\nb.ndpi\n").unwrap_err().contains("line 3: b.ndpi is listed twice"));
    // No other file stands in for one that is missing.
    let rows = ["lost", "b.svs", "TCGA-01", "one/d.svs", "e.svs", "wsis/e.svs"];
    assert_eq!(slides(&format!("slide\n{}\n", rows.join("\n"))).unwrap(), rows);
}

#[test]
fn a_closing_total_is_no_slide() {
    for total in ["Total,,2", ",TOTAL,2", "Grand total:,,2", "Total (n = 1),,"] {
        assert_eq!(slides(&format!("slide,site,blocks\na.svs,x,2\n{total}\n")).unwrap(), ["a.svs"], "{total}");
    }
    assert_eq!(slides("slide\nSUM149\ntotal.svs\n").unwrap(), ["SUM149", "total.svs"]);
}

#[test]
fn the_scale_may_have_its_unit_in_the_header() {
    let folder = tempfile::tempdir().unwrap();
    for title in ["MPP", "mpp (\u{b5}m/px)", "Scale [\u{3bc}m/px]", "Pixel size (um)"] {
        fs::write(folder.path().join("sheet.csv"), format!("wsi,{title}\na.svs,0.25\n")).unwrap();
        assert_eq!(read_sheet(&folder.path().join("sheet.csv")).unwrap()[0].mpp, Some(0.25), "{title}");
    }
}

#[cfg(unix)]
#[test]
fn links_keep_their_own_names() {
    let folder = tempfile::tempdir().unwrap();
    for (link, target) in [("P001.svs", "a.svs"), ("P002.svs", "a.svs"), ("b.ndpi", "unmounted.ndpi")] {
        std::os::unix::fs::symlink(target, folder.path().join(link)).unwrap();
    }
    let found = slides_in(folder.path(), "slide_id\nP001\nP002.svs\nb.ndpi\n").unwrap();
    assert_eq!(found, ["P001.svs", "P002.svs", "b.ndpi"]);
}
