use super::*;

#[test]
#[ignore = "needs the real data"]
fn the_starter_model_finds_mitoses_in_cases_it_has_not_seen() {
    // Guards against a regression; the model card has the figures themselves.
    for (dataset, least) in [("mitosis/atypia14", 0.57), ("mitosis/midesec", 0.65)] {
        let result = json(whyslide("mitosis eval --split test").arg(data(dataset)));
        assert!(number(&result["f1"]) >= least, "{dataset}: {}", result["f1"]);
        assert_eq!(result["overlap"], serde_json::json!([]));
    }
}

#[test]
#[ignore = "needs the real data"]
fn a_library_explains_images_it_was_not_fitted_on() {
    let (folder, dataset) = (tempfile::tempdir().unwrap(), data("mitosis/atypia14"));
    let library = folder.path().join("library.safetensors");
    output(whyslide("prototypes fit").arg(&dataset).arg("-o").arg(&library));
    let found = json(whyslide("prototypes eval --split test").arg(&dataset).arg("--prototypes").arg(&library));
    assert!(
        number(&found["r2"]) >= 0.96 && number(&found["median_rs"]) <= 5. && number(&found["size"]) <= 95.,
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
