use whyslide::{
    regions::{Mapper, Model},
    slide::{GivenScale, Pyramid, View, encode_png},
};
use whyslide_store::Tensors;

use super::{peers::reference, *};

#[test]
#[ignore = "needs the real data"]
fn the_default_beats_every_baseline_on_lung() {
    let result = json(whyslide("regions eval --split test").arg(data("regions/lung")));
    for measure in ["patch_f1", "patch_auc"] {
        assert!(
            result["baselines"]
                .as_object()
                .unwrap()
                .values()
                .all(|other| number(&other[measure]) + 0.04 < number(&result[measure])),
            "{result}"
        );
    }
}

#[test]
#[ignore = "needs the real data and PyTorch"]
fn the_incremental_sweep_gives_the_distances_of_pytorchs_full_passes() {
    let folder = tempfile::tempdir().unwrap();
    let [model, image, distances] =
        ["model.safetensors", "image.png", "distances.safetensors"].map(|name| folder.path().join(name));
    output(whyslide("regions train --preset paper --epochs 1 -o").arg(&model).arg(data("regions/lung")));
    let slide =
        Pyramid::open(&data("regions/breast/images/ytma10_010704_malignant1.jpg"), GivenScale::default()).unwrap();
    let mapper = Mapper::new(&Model::open(&model).unwrap());
    let slide = mapper.slide_of(&slide).unwrap();
    let pixels = slide.read(View { width: 203, height: 140, ..mapper.view(&slide).unwrap() }).unwrap();
    std::fs::write(&image, encode_png(&pixels).unwrap()).unwrap();
    output(reference("fades").args([&model, &image, &distances]));

    let found: Vec<f32> = mapper.map_bag(&pixels).shapes.values().flat_map(|shape| shape[..3].to_vec()).collect();
    let expected =
        Tensors::parse(&std::fs::read(distances).unwrap()).unwrap().floats("distances", &[7 * 5 * 3]).unwrap();
    let worst = found.iter().zip(&expected).map(|(a, b)| (a - b).abs()).max_by(f32::total_cmp).unwrap();
    assert!(worst <= 1e-3 * expected.iter().copied().fold(0., f32::max), "{worst}");
}
