use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};
use rand_distr::StandardNormal;
use whyslide_prototypes::*;

/// A cosine head on features that vary in three directions.
fn candidates(count: usize, seed: u64) -> Candidates {
    let rng = &mut ChaCha8Rng::seed_from_u64(seed);
    let mut candidates = Candidates::default();
    for row in 0..count {
        let [a, b, c]: [f32; 3] = std::array::from_fn(|_| rng.sample(StandardNormal));
        let features = [a, 0.5 * b, 0.2 * c, 2.];
        let cosine = a / features.iter().map(|value| value * value).sum::<f32>().sqrt();
        candidates.push(Id::Number(row as i64), &features, 1. / (1. + (-4. * cosine).exp())).unwrap();
    }
    candidates
}

fn settings() -> Settings {
    Settings::new(0.6, 0.1)
}

#[test]
fn a_library_explains_candidates_it_has_not_seen() {
    let library = fit(&candidates(1500, 1), &settings()).unwrap().library;
    let fidelity = Fidelity::of(&library, &candidates(1000, 2), |_, _| false).unwrap();
    assert!(fidelity.r2.unwrap() >= 0.95 && fidelity.median_rs.unwrap() <= 10., "{fidelity:?}");
    assert!(fidelity.size <= 190 && fidelity.uncovered <= 0.02, "{fidelity:?}");
}

#[test]
fn prototypes_are_real_candidates_clear_of_the_threshold_with_their_own_sign() {
    for count in [12, 60, 700] {
        let candidates = candidates(count, count as u64);
        let settings = Settings { margin: 0.05, ..settings() };
        let Fitted { library, rows } = fit(&candidates, &settings).unwrap();
        assert!(!rows.is_empty() && rows.len() == library.prototypes.len());
        for (prototype, row) in library.prototypes.iter().zip(rows) {
            assert_eq!(
                (&prototype.id, (&prototype.direction[..], prototype.score)),
                (&Id::Number(row as i64), candidates.iter().nth(row).unwrap())
            );
            assert!(prototype.score >= settings.floor && (prototype.score - 0.6).abs() > 0.05);
            assert_eq!(prototype.coefficient > 0., prototype.score > 0.6);
        }
    }
}

#[test]
fn an_explanation_is_the_smallest_set_with_nine_tenths_of_the_weight() {
    let library = fit(&candidates(500, 3), &settings()).unwrap().library;
    for (features, score) in candidates(200, 4).iter() {
        // The paper's formulas, written out.
        let mut weights: Vec<f64> = (library.prototypes.iter())
            .map(|prototype| {
                let cosine: f64 =
                    features.iter().zip(&prototype.direction).map(|(a, b)| f64::from(*a) * f64::from(*b)).sum();
                let kernel = (-f64::from(prototype.concentration) * (1. - cosine)).exp();
                if kernel >= 0.1 { prototype.coefficient * kernel } else { 0. }
            })
            .collect();
        weights.sort_by(|a, b| b.abs().total_cmp(&a.abs()));
        let held = |count: usize| weights[..count].iter().map(|weight| weight.abs()).sum::<f64>();
        let smallest = (0..).find(|&count| held(count) >= 0.9 * held(weights.len())).unwrap();
        let power = library.transform.power;

        let scaled: Vec<f32> = features.iter().map(|value| value * 7.).collect();
        let found = library.explain(&scaled, score, |_| false).unwrap();
        assert!((found.target - (f64::from(score).powf(power) - 0.6f64.powf(power)) / power).abs() < 1e-6);
        assert!((found.estimate - weights.iter().sum::<f64>()).abs() < 1e-4);
        assert_eq!(found.contributions.len(), smallest);
        assert!(found.contributions.iter().zip(&weights).all(|(one, weight)| (one.weight - weight).abs() < 1e-4));
    }
}

#[test]
fn what_is_unlike_everything_is_uncovered_and_nothing_need_explain_itself() {
    let library = fit(&candidates(300, 5), &settings()).unwrap().library;
    let stranger = library.explain(&[0., 0., 0., -1.], 0.9, |_| false).unwrap();
    assert_eq!((stranger.estimate, stranger.contributions.len()), (0., 0));
    for (index, prototype) in library.prototypes.iter().enumerate() {
        let [with, without] = [false, true].map(|hide| {
            library.explain(&prototype.direction, prototype.score, |other| hide && other == index).unwrap()
        });
        assert!((with.estimate - without.estimate - prototype.coefficient).abs() < 1e-6);
        assert!(without.contributions.iter().all(|one| one.prototype != index));
    }
}

#[test]
fn the_seed_alone_decides_the_library() {
    let on = |threads| {
        rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .build()
            .unwrap()
            .install(|| fit(&candidates(600, 6), &settings()).unwrap().library)
    };
    assert_eq!(on(1), on(3));
}

#[test]
fn the_power_that_made_the_scores_is_recovered() {
    let rng = &mut ChaCha8Rng::seed_from_u64(7);
    for power in [0.5f32, 3., 20.] {
        let scores: Vec<f32> =
            (0..20_000).map(|_| (0.5 + 0.1 * rng.sample::<f32, _>(StandardNormal)).powf(power.recip())).collect();
        let transform = ShiftedBoxCox::estimate(&scores, 0.7);
        assert!((transform.power / f64::from(power) - 1.).abs() < 0.1, "{transform:?}");
        assert_eq!(transform.target(0.7), 0.);
        assert!(
            scores.iter().all(|&score| score > 1. || (transform.score(transform.target(score)) - score).abs() < 1e-5)
        );
    }
}

#[test]
fn degenerate_candidates_give_a_library_or_a_reason() {
    let alike = |score: fn(usize) -> f32| {
        let mut candidates = Candidates::default();
        (0..30).for_each(|row| candidates.push(Id::Number(row as i64), &[1., 2.], score(row)).unwrap());
        fit(&candidates, &settings()).map(|fitted| fitted.library).map_err(|error| error.to_string())
    };
    let flat = alike(|_| 0.9).unwrap();
    assert!((flat.transform.score(flat.explain(&[1., 2.], 0.9, |_| false).unwrap().estimate) - 0.9).abs() < 0.01);
    assert!(alike(|_| 0.6).unwrap_err().contains("clear of the threshold"));
    assert!(alike(|row| if row < 3 { 0.9 } else { 0. }).unwrap_err().contains("only 3 candidates"));
}

#[test]
fn wendland_kernels_fit_too_and_follow_their_formula() {
    let method = Method { paper: false, kernel: Shape::Wendland };
    let library = fit(&candidates(800, 1), &method.settings(0.6, 0.1)).unwrap().library;
    let unseen = candidates(200, 2);
    assert!(Fidelity::of(&library, &unseen, |_, _| false).unwrap().r2.unwrap() > 0.9);
    for (features, score) in unseen.iter() {
        let weight = |prototype: &Prototype| {
            let cosine: f32 = features.iter().zip(&prototype.direction).map(|(a, b)| a * b).sum();
            let radius = f64::from(prototype.concentration * (1. - cosine).max(0.) / 10f32.ln()).sqrt().min(1.);
            prototype.coefficient * (1. - radius).powi(4) * (4. * radius + 1.)
        };
        let estimate = library.explain(features, score, |_| false).unwrap().estimate;
        assert!((estimate - library.prototypes.iter().map(weight).sum::<f64>()).abs() < 1e-3);
    }
}

#[test]
fn the_papers_optimiser_prunes_by_its_penalties_and_trimming_shortens_explanations() {
    let settings = Method { paper: true, ..Method::default() }.settings(0.6, 0.1);
    let rows = ablate(&candidates(330, 1), &candidates(300, 2), &settings, 2, &|| ()).unwrap();
    let mean = |estimate: Option<Estimate>| estimate.unwrap().mean;
    assert!(
        rows.len() == 7 && rows.iter().all(|row| mean(row.r2) > 0.8 && row.r2.unwrap().error.unwrap() > 0.),
        "{rows:?}"
    );
    assert!(mean(rows[6].size) < mean(rows[3].size) && mean(rows[6].median_rs) < mean(rows[0].median_rs), "{rows:?}");

    let shared = Settings { shares_concentration: true, separates: false, ..settings };
    let prototypes = fit(&candidates(330, 1), &shared).unwrap().library.prototypes;
    assert!(prototypes.iter().all(|one| one.concentration == prototypes[0].concentration));
    assert!(prototypes.iter().all(|one| (one.coefficient > 0.) == (one.score > 0.6)));
}

#[test]
fn a_standard_error_is_the_sample_deviation_over_the_root_of_the_count() {
    let Estimate { mean, error } = Estimate::of([2., 4., 4., 6.].map(Some)).unwrap();
    assert!(mean == 4. && (error.unwrap() - (8f64 / 3.).sqrt() / 2.).abs() < 1e-12);
    assert!(Estimate::of([Some(1.), None]).is_none());
}
