//! The MIDOG rule: a hit is a centre within 7.5 µm of a mark, one to one, and counts are summed before F1.

use std::{iter::Sum, ops::Add};

use rand::{Rng, seq::IndexedRandom};
use serde::Serialize;
use whyslide_slide::{Microns, Point, Scale};

use crate::nearby::Nearby;

pub const HIT_RADIUS: Microns = Microns(7.5);
const RESAMPLES: usize = 2000;

/// One image's detections, matched to its marks at every threshold at once.
#[derive(Clone, Debug)]
pub struct Matching {
    /// Each detection's score and the mark that it hit, best first.
    pub detections: Vec<(f32, Option<usize>)>,
    pub marks: usize,
    pub area_mm2: f64,
}

impl Matching {
    /// `detections` come best first. Above any threshold, the hits are as many as any pairing could give.
    pub fn new(detections: &[(Point, f32)], marks: &[Point], scale: Scale, area_mm2: f64) -> Self {
        let mut nearby = Nearby::new(scale, HIT_RADIUS);
        marks.iter().enumerate().for_each(|(index, &at)| nearby.insert(index, at));
        let in_reach: Vec<Vec<usize>> = detections.iter().map(|&(at, _)| nearby.around(at).collect()).collect();
        let mut holders = vec![None; marks.len()];
        for detection in 0..detections.len() {
            claim(detection, &in_reach, &mut holders, &mut Vec::new());
        }
        let mut matched: Vec<_> = detections.iter().map(|&(_, score)| (score, None)).collect();
        for (mark, holder) in holders.into_iter().enumerate() {
            if let Some(holder) = holder {
                matched[holder].1 = Some(mark);
            }
        }
        Self { detections: matched, marks: marks.len(), area_mm2 }
    }

    pub fn counts(&self, threshold: f32) -> Counts {
        let called = self.detections.iter().filter(|(score, _)| *score >= threshold);
        let hits = called.clone().filter(|(_, mark)| mark.is_some()).count();
        Counts { hits, false_calls: called.count() - hits, missed: self.marks - hits, area_mm2: self.area_mm2 }
    }
}

/// Gives the detection a mark, moving earlier ones to other marks where that frees one (Kuhn's algorithm).
fn claim(detection: usize, in_reach: &[Vec<usize>], holders: &mut [Option<usize>], tried: &mut Vec<usize>) -> bool {
    for &mark in &in_reach[detection] {
        if !tried.contains(&mark) {
            tried.push(mark);
            if holders[mark].is_none_or(|holder| claim(holder, in_reach, holders, tried)) {
                holders[mark] = Some(detection);
                return true;
            }
        }
    }
    false
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Counts {
    pub hits: usize,
    pub false_calls: usize,
    pub missed: usize,
    pub area_mm2: f64,
}

fn share(part: usize, whole: usize) -> Option<f64> {
    (whole > 0).then(|| part as f64 / whole as f64)
}

/// Each ratio is `None` where there is nothing to divide by.
impl Counts {
    pub fn precision(&self) -> Option<f64> {
        share(self.hits, self.hits + self.false_calls)
    }

    pub fn recall(&self) -> Option<f64> {
        share(self.hits, self.hits + self.missed)
    }

    pub fn f1(&self) -> Option<f64> {
        share(2 * self.hits, 2 * self.hits + self.false_calls + self.missed)
    }
}

impl Add for Counts {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            hits: self.hits + other.hits,
            false_calls: self.false_calls + other.false_calls,
            missed: self.missed + other.missed,
            area_mm2: self.area_mm2 + other.area_mm2,
        }
    }
}

impl Sum for Counts {
    fn sum<I: Iterator<Item = Self>>(counts: I) -> Self {
        counts.fold(Self::default(), Add::add)
    }
}

/// The 95% percentile interval of F1 when the units are drawn again with replacement. It needs two units.
pub fn f1_interval(units: &[Counts], rng: &mut impl Rng) -> Option<[f64; 2]> {
    let mut resample = || (0..units.len()).filter_map(|_| units.choose(rng).copied()).sum::<Counts>().f1();
    let mut scores: Vec<f64> = (0..RESAMPLES).filter_map(|_| resample()).collect();
    scores.sort_by(f64::total_cmp);
    (units.len() > 1 && !scores.is_empty())
        .then(|| [0.025, 0.975].map(|level| scores[(level * scores.len() as f64) as usize]))
}

/// The counts at each score that some detection has, from the highest down.
pub fn curve(matchings: &[&Matching]) -> Vec<(f32, Counts)> {
    let mut detections: Vec<_> = matchings.iter().flat_map(|matching| &matching.detections).collect();
    detections.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut counts: Counts = matchings.iter().map(|matching| matching.counts(f32::INFINITY)).sum();
    let step = |tied: &[&(f32, Option<usize>)]| {
        let hits = tied.iter().filter(|(_, mark)| mark.is_some()).count();
        counts = Counts {
            missed: counts.missed - hits,
            ..counts + Counts { hits, false_calls: tied.len() - hits, ..Counts::default() }
        };
        (tied[0].0, counts)
    };
    detections.chunk_by(|a, b| a.0 == b.0).map(step).collect()
}
