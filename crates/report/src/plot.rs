//! Line plots as SVG.

use std::ops::Range;

use anyhow::Result;
pub(crate) use plotters::chart::SeriesLabelPosition as Corner;
use plotters::prelude::*;

/// Okabe and Ito's colours, which colour-blind readers can tell apart.
const COLOURS: [RGBColor; 6] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
];
const FONT: (&str, u32) = ("sans-serif", 15);

pub(crate) struct Axis {
    pub title: &'static str,
    pub range: Range<f64>,
}

impl Axis {
    /// Just long enough for the values.
    pub fn around(title: &'static str, values: impl Iterator<Item = f64> + Clone) -> Self {
        let (low, high) = (values.clone().fold(f64::INFINITY, f64::min), values.fold(f64::NEG_INFINITY, f64::max));
        Self { title, range: low..high + (0.02 * (high - low)).max(1e-9) }
    }
}

pub(crate) struct Line {
    /// A line without one is drawn faintly.
    pub name: Option<String>,
    pub points: Vec<(f64, f64)>,
    /// A point to single out, such as the one at the threshold.
    pub marked: Option<(f64, f64)>,
}

pub(crate) fn lines(x: Axis, y: Axis, lines: &[Line], legend: Corner) -> Result<String> {
    let mut svg = String::new();
    {
        let area = SVGBackend::with_string(&mut svg, (520, 400)).into_drawing_area();
        area.fill(&WHITE)?;
        let mut chart = ChartBuilder::on(&area)
            .margin(14)
            .x_label_area_size(44)
            .y_label_area_size(66)
            .build_cartesian_2d(x.range, y.range)?;
        chart
            .configure_mesh()
            .max_light_lines(0)
            .bold_line_style(BLACK.mix(0.08))
            .label_style(FONT)
            .x_desc(x.title)
            .y_desc(y.title)
            .draw()?;
        for line in lines.iter().filter(|line| line.name.is_none()) {
            chart.draw_series(LineSeries::new(line.points.iter().copied(), BLACK.mix(0.12)))?;
        }
        let named = lines.iter().filter_map(|line| Some((line, line.name.as_ref()?)));
        for ((line, name), colour) in named.zip(COLOURS.into_iter().cycle()) {
            let drawn = chart.draw_series(LineSeries::new(line.points.iter().copied(), colour.stroke_width(2)))?;
            drawn.label(name).legend(move |(x, y)| PathElement::new([(x, y), (x + 18, y)], colour.stroke_width(3)));
            chart.draw_series(line.marked.map(|point| Circle::new(point, 5, colour.filled())))?;
        }
        chart.configure_series_labels().position(legend).label_font(FONT).background_style(WHITE.mix(0.8)).draw()?;
        area.present()?;
    }
    Ok(svg)
}
