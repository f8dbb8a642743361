//! The figures of one image, for other programs.

use anyhow::Result;
use geo::Polygon;
use serde::{Deserialize, Serialize};
use whyslide_prototypes::{Explanation, Id};
use whyslide_slide::{Microns, Point, Scale};

use crate::{
    Explainer, Figure, Findings, Record, Window,
    folder::FORMAT,
    qupath::{self, Class, rectangle},
};

pub(crate) const MITOSIS: Class = Class { object_type: "detection", name: "Mitosis", colour: [0, 114, 178] };
pub(crate) const HOTSPOT: Class = Class { object_type: "annotation", name: "Hotspot", colour: [0, 0, 0] };
/// Half the side of the square drawn around a figure.
const MARK: Microns = Microns(6.25);

#[derive(Serialize, Deserialize)]
pub(crate) struct Mitoses {
    format: u32,
    #[serde(flatten)]
    pub record: Record,
    /// Identifies the library that explains the figures.
    pub library: Option<String>,
    /// Always false: this file holds the model's own calls, and `reviewed.json` what a person made of them.
    reviewed: bool,
    pub figures: Vec<Listed>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Listed {
    x: f64,
    y: f64,
    score: f32,
    pub accepted: bool,
    /// The score that the prototypes add up to; `None` where they do not reach, or there are none.
    estimated_score: Option<f32>,
    prototypes: Vec<Weighted>,
}

#[derive(Serialize, Deserialize)]
struct Weighted {
    id: Id,
    weight: f64,
}

pub(crate) fn json(
    findings: &Findings,
    explainer: &Explainer,
    explanations: &[Option<Explanation>],
) -> Result<Vec<u8>> {
    let figures = findings.figures.iter().zip(explanations).map(|(figure, explanation)| {
        let covered = explainer.library().zip(explanation.as_ref().filter(|one| !one.contributions.is_empty()));
        let prototypes = covered.into_iter().flat_map(|(file, explanation)| {
            explanation
                .contributions
                .iter()
                .map(|one| Weighted { id: file.library.prototypes[one.prototype].id.clone(), weight: one.weight })
        });
        Listed {
            x: figure.at.x,
            y: figure.at.y,
            score: figure.score,
            accepted: figure.score >= findings.record.settings.threshold,
            estimated_score: covered.map(|(file, explanation)| file.library.transform.score(explanation.estimate)),
            prototypes: prototypes.collect(),
        }
    });
    Ok(serde_json::to_vec_pretty(&Mitoses {
        format: FORMAT,
        record: findings.record.clone(),
        library: explainer.id(),
        reviewed: false,
        figures: figures.collect(),
    })?)
}

pub(crate) fn csv(findings: &Findings) -> String {
    let rows = findings.accepted().iter().map(|figure| format!("{},{},{}\n", figure.at.x, figure.at.y, figure.score));
    std::iter::once("x,y,score\n".into()).chain(rows).collect()
}

pub(crate) fn square(at: Point, scale: Scale) -> Polygon {
    let (across, down) = (MARK.0 / scale.x, MARK.0 / scale.y);
    rectangle(Window { x: at.x - across, y: at.y - down, width: 2. * across, height: 2. * down })
}

/// The accepted figures and the hotspot, as QuPath reads them.
pub(crate) fn geojson(findings: &Findings) -> Result<Vec<u8>> {
    let Record { mpp, hotspot, offset, .. } = &findings.record;
    let figures = findings.accepted().iter().map(|Figure { at, score, .. }| {
        MITOSIS.feature(&square(*at, *mpp), *offset, &[("score", Some((*score).into()))])
    });
    let measurements = [
        ("unreviewed count", hotspot.count as f64),
        ("area mm2", hotspot.area_mm2),
        ("tissue mm2", hotspot.tissue_mm2),
    ];
    let window =
        HOTSPOT.feature(&rectangle(hotspot.into()), *offset, &measurements.map(|(name, value)| (name, Some(value))));
    qupath::encode(figures.chain([window]))
}
