//! One image's report, and its figures for other programs.

use anyhow::Result;
use minijinja::context;
use whyslide_prototypes::Explanation;
use whyslide_results::{Draft, Explainer, Findings, Job, MitosesFile, Record};

use super::{
    card::{AboutLibrary, Card},
    density::Density,
};
use crate::{
    page::{data_url, dots, render},
    qupath::{self, HOTSPOT, MITOSIS, rectangle, square},
};

/// Writes `mitoses.csv`, `.geojson` and `.json`. The report is written only with an `explainer`, so while a run has
/// yet to fit its library there is none.
pub fn write_mitoses(draft: &Draft, findings: &Findings, explainer: Option<&Explainer>) -> Result<()> {
    let explanations = explainer.map_or(Ok(Vec::new()), |explainer| explainer.explain_all(findings))?;
    let write_page = || {
        let has_regions = draft.folder().has_result(Job::Regions);
        draft.write_page(explainer.map(|explainer| page(findings, explainer, &explanations, has_regions)).transpose()?)
    };
    let write_tables = || {
        let listed = MitosesFile::new(findings, explainer.and_then(Explainer::library), &explanations);
        draft.write(&Job::Mitoses.file("csv"), csv(findings))?;
        draft.write(&Job::Mitoses.file("geojson"), geojson(findings)?)?;
        draft.write(&Job::Mitoses.file("json"), serde_json::to_vec_pretty(&listed)?)
    };
    let (page, tables) = rayon::join(write_page, write_tables);
    page.and(tables)
}

fn page(findings: &Findings, explainer: &Explainer, explanations: &[Explanation], has_regions: bool) -> Result<String> {
    let Findings { record, figures, .. } = findings;
    let calls = findings.called();
    let carded = findings.carded();
    let card = |&index: &usize| Card::new(index + 1, record, &figures[index], explainer, explanations.get(index));
    let cards: Vec<Card> = carded.iter().map(card).collect();
    let without_card = calls.iter().enumerate().filter(|(index, _)| carded.binary_search(index).is_err());
    let values = context! {
        record, cards, has_regions,
        called => calls.len(),
        atypical => findings.atypical(),
        borderline => figures.len() - calls.len(),
        about => AboutLibrary::new(explainer, explanations, cards.iter()),
        dots => dots(without_card.map(|(_, figure)| figure.at), record.image.mpp),
        overview => data_url(&findings.overview),
        analysed => data_url(&findings.analysed),
        density => Density::of(&record.image, calls.iter().map(|figure| figure.at)),
    };
    render("mitoses.html", values)
}

fn csv(findings: &Findings) -> String {
    let rows = findings.called().iter().map(|figure| format!("{},{},{}\n", figure.at.x, figure.at.y, figure.score));
    std::iter::once("x,y,score\n".into()).chain(rows).collect()
}

/// The calls and the hotspot, as QuPath reads them.
fn geojson(findings: &Findings) -> Result<Vec<u8>> {
    let Record { image, hotspot, offset, .. } = &findings.record;
    let figures = findings
        .called()
        .iter()
        .map(|figure| MITOSIS.feature(&square(figure.at, image.mpp), *offset, &[("score", Some(figure.score.into()))]));
    let measurements = [
        ("unreviewed count", hotspot.count as f64),
        ("area mm2", hotspot.area_mm2),
        ("tissue mm2", hotspot.tissue_mm2),
    ];
    let window =
        HOTSPOT.feature(&rectangle(hotspot.into()), *offset, &measurements.map(|(name, value)| (name, Some(value))));
    qupath::encode(figures.chain([window]))
}
