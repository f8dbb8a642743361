use anyhow::Result;
use minijinja::context;
use rayon::prelude::*;
use whyslide_store::write_whole;

use super::{density::Density, exports};
use crate::{
    Card, Explainer, Findings, ImageFolder,
    page::{data_url, dots, render},
};

/// Explains an image's figures, and writes its report and exports.
pub fn publish(folder: &ImageFolder, findings: &Findings, explainer: &Explainer) -> Result<()> {
    let Findings { record, figures, overview, analysed, .. } = findings;
    let explanations =
        figures.par_iter().map(|figure| explainer.explain(record, figure)).collect::<Result<Vec<_>>>()?;
    let card = |index: usize| explainer.card(index + 1, record, &figures[index], explanations[index].as_ref());
    let carded = findings.carded();
    let cards: Vec<Card> = carded.iter().copied().map(card).collect();
    let about = explainer.about(&explanations.iter().flatten().collect::<Vec<_>>(), cards.iter());
    let (accepted, borderline) = (findings.accepted().len(), figures.len() - findings.accepted().len());
    // Figures without a card are dots.
    let uncarded = findings.accepted().iter().enumerate().filter(|(index, _)| carded.binary_search(index).is_err());
    let dots = dots(uncarded.map(|(_, figure)| figure.at), record.mpp);
    let values = context! {
        record, dots, accepted, borderline, cards, about,
        has_regions => folder.make_way_for_mitoses()?,
        overview => data_url(overview),
        analysed => data_url(analysed),
        density => Density::of(record, findings.accepted().iter().map(|figure| figure.at)),
    };
    let page = render("mitoses.html", values)?;

    let files = [
        (folder.own_file("csv"), exports::csv(findings).into_bytes()),
        (folder.own_file("geojson"), exports::geojson(findings)?),
        (folder.report(), page.into_bytes()),
    ];
    files.par_iter().try_for_each(|(path, bytes)| write_whole(path, bytes))?;
    explainer.library().map_or(Ok(()), |library| library.keep_in(folder.results_folder()))?;
    // Last, since it says which library the report has.
    write_whole(&folder.own_file("json"), exports::json(findings, explainer, &explanations)?)
}
