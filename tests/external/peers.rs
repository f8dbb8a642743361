use whyslide::{mitosis::starter_model, results::LibraryFile};
use whyslide_mitosis::{classifier, finder};
use whyslide_nn::{Frozen, Layers, Schedule, Tensor, Trainer, image_batch, values};
use whyslide_store::Tensors;

use super::*;

pub fn reference(job: &str) -> Command {
    let mut command = Command::new("python");
    command.env("PYTHONPATH", "benches").args(["tests/external/reference.py", job]);
    command
}

#[test]
#[ignore = "needs the real data and PyTorch"]
fn trained_networks_compute_and_learn_as_in_pytorch() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("reference.safetensors");
    output(reference("networks").arg(data("mitosis/atypia14/images/H03_00Aa.jpg")).arg(&path));
    let (expected, model) = (Tensors::parse(&std::fs::read(path).unwrap()).unwrap(), starter_model().unwrap());
    let model = model.into_two_stage().unwrap();

    type Forward = fn(&dyn Layers, Tensor<4>) -> Tensor<1>;
    let finder: Forward = |net, images| finder::forward(net, images).flatten(0, 3);
    let classifier: Forward = |net, images| classifier::forward(net, images).flatten(0, 1);
    for (name, weights, forward, height, width) in
        [("finder", model.finder, finder, 150, 203), ("classifier", model.classifier, classifier, 96, 96)]
    {
        let images = image_batch(
            expected.bytes(&format!("{name}.pixels")).unwrap(),
            height,
            width,
            model.settings.normalisation,
        );
        let assert_matches = |part: &str, found: Vec<f32>, tolerance: f32| {
            let expected = expected.floats(&format!("{name}.{part}"), &[found.len()]).unwrap();
            let largest = expected.iter().fold(0f32, |most, value| most.max(value.abs()));
            let worst = found.iter().zip(&expected).map(|(a, b)| (a - b).abs()).max_by(f32::total_cmp).unwrap();
            assert!(worst <= tolerance * largest, "{name} {part}: off by {worst} of {largest}");
        };
        assert_matches("output", values(forward(&Frozen::new(&weights), images.clone())), 1e-4);
        let mut trainer = Trainer::new(weights, Schedule::new(5, 3e-4, 5.));
        let losses = (0..5).map(|_| trainer.step(|net| forward(net, images.clone()).square().mean()).unwrap());
        assert_matches("losses", losses.collect(), 1e-3);
    }
}

#[test]
#[ignore = "needs NumPy and SciPy"]
fn numpys_files_read_alike_and_the_power_is_scipys() {
    let folder = tempfile::tempdir().unwrap();
    let power: f64 = String::from_utf8(output(reference("arrays").arg(folder.path()))).unwrap().trim().parse().unwrap();
    let [half, columns] = ["half", "columns"].map(|name| {
        output(whyslide(&format!("prototypes fit {name}.npz -o {name}.safetensors")).current_dir(&folder));
        LibraryFile::open(&folder.path().join(format!("{name}.safetensors"))).unwrap().library
    });
    assert!(half == columns && half.prototypes[0].id.to_string().starts_with("cell é"));
    assert!((half.transform.power - power).abs() < 1e-3, "{} is not {power}", half.transform.power);
    let refused = whyslide("prototypes fit objects.npz -o objects.safetensors").current_dir(&folder).output().unwrap();
    assert!(String::from_utf8_lossy(&refused.stderr).contains("astype(str)"), "{refused:?}");
}
