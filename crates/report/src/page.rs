//! Fills the HTML templates. Every value is escaped.

use std::sync::LazyLock;

use anyhow::Result;
use base64::{Engine, engine::general_purpose::STANDARD};
use minijinja::{Environment, UndefinedBehavior};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use rust_embed::Embed;
use serde::Serialize;
use whyslide_slide::{Microns, Picture, Point, RgbImage, Scale, Slide};

/// In every page's footer.
pub(crate) const PAGE_SIGN: &str = "Made by whyslide";
const OVERVIEW_SIDE: f64 = 1400.;
pub(crate) const OVERVIEW_QUALITY: u8 = 80;

#[derive(Embed)]
#[folder = "templates"]
struct Templates;

static TEMPLATES: LazyLock<Environment> = LazyLock::new(|| {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_trim_blocks(true);
    environment.set_lstrip_blocks(true);
    environment.add_filter("fixed", |value: Option<f64>, digits: usize| {
        value.map_or("–".into(), |value| format!("{value:.digits$}"))
    });
    // Rounded down, so that 100% means all.
    environment.add_filter("percent", |share: f64| format!("{}%", (100. * share + 1e-9).floor()));
    environment.add_filter("minute", |time: &str| time.replace('T', " ").chars().take(16).collect::<String>() + " UTC");
    environment.add_filter("url_part", |text: &str| utf8_percent_encode(text, NON_ALPHANUMERIC).to_string());
    environment.set_loader(|name| Ok(Templates::get(name).map(|file| String::from_utf8_lossy(&file.data).into())));
    environment
});

pub(crate) fn render(template: &str, values: impl Serialize) -> Result<String> {
    Ok(TEMPLATES.get_template(template)?.render(values)?)
}

pub(crate) fn data_url(picture: &Picture) -> String {
    format!("data:image/jpeg;base64,{}", STANDARD.encode(&picture.0))
}

/// An SVG path in microns with a dot at each place, at a few bytes each.
pub(crate) fn dots(places: impl Iterator<Item = Point>, scale: Scale) -> String {
    places.map(|at| format!("M{:.0} {:.0}h0", at.x * scale.x, at.y * scale.y)).collect()
}

pub(crate) fn overview_url(pixels: &RgbImage) -> Result<String> {
    Ok(data_url(&Picture::encode(pixels, OVERVIEW_QUALITY)?))
}

/// The whole slide, small enough for a page.
pub(crate) fn overview(slide: &Slide) -> Result<RgbImage> {
    let (width, height) = slide.size();
    let scale = slide.scale();
    let longest = (f64::from(width) * scale.x).max(f64::from(height) * scale.y);
    slide.read(slide.whole(Microns((longest / OVERVIEW_SIDE).max(scale.mpp()))))
}
