use super::*;

#[test]
#[ignore = "needs the real data"]
fn the_starter_model_finds_mitoses_in_cases_it_has_not_seen() {
    // Guards against a regression; the model card has the figures themselves.
    for (dataset, least, listed) in [("mitosis/atypia14", 0.6, 0.97), ("mitosis/midesec", 0.68, 0.79)] {
        let result = json(whyslide("mitosis eval --split test").arg(data(dataset)));
        assert!(number(&result["f1"]) >= least, "{dataset}: {}", result["f1"]);
        assert_eq!(result["overlap"], serde_json::json!([]));
        let [called, borderline, candidates] =
            ["called", "borderline", "candidates"].map(|key| number(&result["stages"][key]));
        let marks = number(&result["hits"]) + number(&result["missed"]);
        assert!(called + borderline >= listed * marks, "{dataset}: {}", result["stages"]);
        assert!(candidates <= 120. * number(&result["area_mm2"]), "{dataset}: {candidates}");
    }
}

#[test]
#[ignore = "needs the real data"]
fn the_starter_model_calls_few_ordinary_cells_and_most_mitoses_of_other_laboratories() {
    let tissue = &json(whyslide("mitosis eval --split val").arg(data("mitosis/tissue")))["partly_marked"];
    let per_mm2 = |key: &str| number(&tissue[key]) / number(&tissue["tissue_mm2"]);
    assert!(per_mm2("calls") <= 8. && per_mm2("called_lookalikes") <= 2., "{tissue}");
    let tcga = json(whyslide("mitosis eval --split val").arg(data("mitosis/tcga")));
    assert!(number(&tcga["recall"]) >= 0.83, "{}", tcga["recall"]);
}

#[test]
#[ignore = "needs the real data"]
fn false_calls_on_normal_skin_get_no_worse() {
    // This is a known weakness, not a good result: the model card describes these calls.
    let folder = tempfile::tempdir().unwrap();
    output(whyslide("mitosis detect").arg(data("formats/slides/CMU-1-Small-Region.svs")).arg("-o").arg(folder.path()));
    let table = std::fs::read_to_string(folder.path().join("CMU-1-Small-Region/mitoses.csv")).unwrap();
    let calls = table.lines().count() - 1;
    assert!(calls <= 68, "{calls}");
}

#[test]
#[ignore = "needs the real data"]
fn a_library_explains_images_it_was_not_fitted_on() {
    let (folder, dataset) = (tempfile::tempdir().unwrap(), data("mitosis/atypia14"));
    let library = folder.path().join("library.safetensors");
    output(whyslide("prototypes fit").arg(&dataset).arg("-o").arg(&library));
    let found = json(whyslide("prototypes eval --split test").arg(&dataset).arg("--prototypes").arg(&library));
    assert!(
        number(&found["r2"]) >= 0.96 && number(&found["median_rs"]) <= 7. && number(&found["size"]) <= 95.,
        "{found}"
    );
    assert!(number(&found["uncovered"]) <= 0.02 && number(&found["rejected"]) >= 0.3, "{found}");
}

#[test]
#[ignore = "needs the real data"]
fn a_progressive_jpeg_cut_anywhere_is_refused() {
    let (whole, folder) =
        (std::fs::read(data("mitosis/atypia14/images/H03_00Aa.jpg")).unwrap(), tempfile::tempdir().unwrap());
    let scans = (0..whole.len() - 1).filter(|&at| whole[at] == 0xFF && [0xDA, 0xC4].contains(&whole[at + 1]));
    for cut in scans.chain((1..20).map(|part| whole.len() * part / 20)) {
        let path = folder.path().join("cut.jpg");
        std::fs::write(&path, &whole[..cut]).unwrap();
        let opened =
            whyslide::slide::Slide::open(&path, whyslide::slide::GivenScale { mpp: Some(0.25), overrides: false });
        assert!(
            opened
                .and_then(|slide| whyslide::slide::Tissue::of(&slide))
                .is_err_and(|error| error.to_string().contains("cut short")),
            "cut at {cut} of {}",
            whole.len()
        );
    }
}
