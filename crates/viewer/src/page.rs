//! The page's files, which are built into the program.

use axum::{Router, http::header, routing::get};

macro_rules! files {
    ($($name:literal)*) => { [$(($name, include_str!(concat!("../page/", $name)))),*] };
}

pub(crate) fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    let files = files! {
        "index.html" "icon.svg" "vendor/openseadragon.min.js" "vendor/openseadragon.LICENSE.txt"
        "base.css" "lists.css" "slide/page.css" "slide/stage.css" "slide/figure.css"
        "main.js" "api.js" "dom.js" "home.js" "start.js" "library.js" "edits.js" "prototype.js" "zoom.js"
        "slide/page.js" "slide/session.js" "slide/stage.js" "slide/overlay.js" "slide/counts.js" "slide/gallery.js"
        "slide/figure.js" "slide/patch.js" "slide/keys.js" "slide/header.js" "slide/notices.js"
    };
    files.into_iter().fold(Router::new(), |routes, (name, text)| {
        let kind = match name.rsplit('.').next() {
            Some("html") => "text/html; charset=utf-8",
            Some("css") => "text/css; charset=utf-8",
            Some("svg") => "image/svg+xml",
            Some("js") => "text/javascript; charset=utf-8",
            _ => "text/plain; charset=utf-8",
        };
        let path = format!("/{}", name.trim_end_matches("index.html"));
        routes.route(&path, get(move || async move { ([(header::CONTENT_TYPE, kind)], text) }))
    })
}
