use whyslide::{
    dataset::paint_partly,
    slide::{RgbImage, encode_png},
};

use super::*;

/// An eighth of the usual resolution, so that each patch of tumour holds a like mix of cells.
fn tissue(desk: &Desk, name: &str, (width, height): (u32, u32), tumour_up_to: u32, seed: u64) {
    let painted = paint_partly(8 * width, 8 * height, seed, |x, _| x < 8. * tumour_up_to as f32).pixels;
    desk.write(name, encode_png(&RgbImage::from_fn(width, height, |x, y| painted[(8 * x, 8 * y)])).unwrap());
}

/// Twelve images of mixed sizes, with a scale of 1 µm/px and masks. The left 64 px of a positive one are tumour.
pub fn bags(desk: &Desk) {
    let mut table = "image,label,case,split,mpp,mask\n".to_owned();
    for index in 0..12 {
        let (size, reach) = ((96 + index / 6 * 32, 64), 64 * (index % 2));
        tissue(desk, &format!("data/{index}.png"), size, reach, index.into());
        desk.write(
            &format!("data/m{index}.png"),
            encode_png(&RgbImage::from_fn(size.0, size.1, |x, _| [u8::from(x < reach); 3].into())).unwrap(),
        );
        let (label, split) = (["stroma", "Tumour"][index as usize % 2], if index < 8 { "train" } else { "test" });
        table += &format!("{index}.png,{label},c{},{split},1,m{index}.png\n", index / 2);
    }
    desk.write("data/bags.csv", table);
}

pub fn rows(desk: &Desk, name: &str) -> Vec<Vec<f64>> {
    desk.text(name).lines().skip(1).map(|row| row.split(',').map(|cell| cell.parse().unwrap()).collect()).collect()
}

#[test]
fn image_labels_alone_lead_to_the_tumour() {
    let desk = Desk::new();
    bags(&desk);
    desk.run("regions train data -o model.safetensors --epochs 80").ok();
    let result = desk.run("regions eval data --model model.safetensors --json -o page").json();
    assert_eq!(["bags", "patches", "bag_auc"].map(|key| number(&result[key])), [4., 32., 1.]);
    assert!(number(&result["patch_auc"]) > 0.95 && number(&result["patch_f1"]) > 0.8, "{result}");
    assert!((number(&result["baselines"]["bag_label"]["patch_f1"]) - 2. / 3.).abs() < 1e-9);
    assert!(["clusters", "darkness"].iter().all(|name| result["baselines"][name]["patch_auc"].is_number()));
    assert!(["Fig. 2", "Fig. 3", "Fig. 4"].iter().all(|figure| desk.text("page/evaluation.html").contains(figure)));

    // A far larger image gets an area and no verdict, and its blocks join up. 800 is one block and a patch.
    tissue(&desk, "large.png", (810, 100), 400, 50);
    desk.run("regions map large.png --model model.safetensors -o out").fails(1, &["large.png", "--mpp"]);
    desk.run("regions map large.png data/9.png --mpp 1 --model model.safetensors -o out").ok();
    let (large, patches) = (desk.json("out/large/regions.json"), rows(&desk, "out/large/regions.csv"));
    assert!(large["verdict"].is_null() && desk.json("out/9/regions.json")["verdict"] == "Tumour");
    assert!(patches.len() == 26 * 4 && patches.iter().filter(|row| (row[3] == 1.) == (row[0] < 400.)).count() >= 90);
    let marked: f64 = patches.iter().map(|row| row[3] * (810. - row[0]).min(32.) * (100. - row[1]).min(32.)).sum();
    assert!(
        (number(&large["positive_mm2"]) - marked / 1e6).abs() < 1e-9
            && (number(&large["positive_share"]) - marked / 81_000.).abs() < 1e-9
    );
    let outlines = desk.json("out/large/regions.geojson");
    assert!(
        list(&outlines["features"]).iter().all(|feature| feature["properties"]["classification"]["name"] == "Tumour")
    );

    // The same image at another scale is resampled, and patches are placed in its own pixels.
    desk.run("regions map data/9.png --mpp 0.5 --model model.safetensors -o half").ok();
    assert_eq!(
        rows(&desk, "half/9/regions.csv").iter().map(|row| (row[0], row[1])).collect::<Vec<_>>(),
        [(0., 0.), (64., 0.)]
    );
    desk.run("regions map data/9.png --mpp 1 --least-patches 9 --model model.safetensors -o strict").ok();
    assert_eq!(desk.json("strict/9/regions.json")["verdict"], "stroma");
}

#[test]
fn masks_and_test_images_never_reach_a_model() {
    let desk = Desk::new();
    bags(&desk);
    desk.run("regions train data -o first.safetensors --epochs 4").ok();
    desk.write("data/m1.png", desk.bytes("data/m0.png"));
    desk.write("data/9.png", desk.bytes("data/8.png"));
    desk.run("regions train data -o second.safetensors --epochs 4 --threads 1").ok();
    assert!(desk.bytes("first.safetensors") == desk.bytes("second.safetensors"));
}

#[test]
fn the_paper_preset_marks_patches_in_positive_images_only() {
    let desk = Desk::new();
    bags(&desk);
    desk.run("regions train data -o paper.safetensors --preset paper --epochs 40").ok();
    desk.run("regions map data/8.png data/9.png --mpp 1 --model paper.safetensors -o out").ok();
    let [negative, positive] = [8, 9].map(|index| rows(&desk, &format!("out/{index}/regions.csv")));
    assert!([&negative, &positive].iter().all(|rows| rows.iter().map(|row| row[2]).fold(0., f64::max) == 1.));
    assert!(negative.iter().all(|row| row[3] == 0.) && positive.iter().all(|row| (row[3] == 1.) == (row[2] >= 0.5)));

    // Mitoses found later keep both pages.
    desk.run("mitosis detect data/9.png --mpp 0.5 -o out").ok();
    assert!(
        desk.text("out/9/regions.html").contains("Shape functions")
            && desk.text("out/9/report.html").contains("mitoses called")
    );
    assert!(
        desk.text("out/index.html").contains("9/regions.html") && desk.text("out/index.html").contains("8/report.html")
    );
}

#[test]
fn cross_validation_scores_every_case_unseen() {
    let desk = Desk::new();
    bags(&desk);
    let result = desk
        .run("regions eval data --folds 2 --epochs 2 --fill blur --direction out --summary area --steps 3 --json")
        .json();
    assert!(result["bags"] == 8 && list(&result["thresholds"]).len() == 2 && list(&result["overlap"]).is_empty());
}

#[test]
fn a_bad_row_is_named_before_training() {
    let desk = Desk::new();
    bags(&desk);
    tissue(&desk, "data/tiny.png", (20, 70), 0, 0);
    let table = desk.text("data/bags.csv");
    for (from, to, message) in [
        ("\n3.png", "\ngone.png", "there is no file"),
        ("m3.png", "m7.png", "its mask is 128 × 64 px, but the image is 96 × 64"),
        ("m3.png", "gone.png", "its mask"),
        ("3.png,Tumour,c1,train,1,m3.png", "tiny.png,Tumour,c1,train,1,", "smaller than one patch"),
        ("1,m3.png", ",m3.png", "it has no scale, but other images have"),
    ] {
        desk.write("data/bags.csv", table.replace(from, to));
        desk.run("regions train data -o model.safetensors").fails(1, &["bags.csv, line 5", message]);
    }
    desk.write(
        "data/bags.csv",
        table
            .replace("stroma,c0,train", "Tumour,c0,train")
            .replace("stroma,c1", "Tumour,c1")
            .replace("stroma,c2", "Tumour,c2")
            .replace("stroma,c3", "Tumour,c3"),
    );
    desk.run("regions train data -o model.safetensors").fails(1, &["none of the 8 training images is \"stroma\""]);
}
