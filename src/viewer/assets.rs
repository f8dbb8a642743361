//! The page's files, which are built into the program.

use axum::{Router, http::header, routing::get};
use rust_embed::Embed;

#[derive(Embed)]
#[folder = "src/viewer/page"]
struct Page;

pub(super) fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    let files = Page::iter().filter_map(|name| Some((Page::get(&name)?, name)));
    files.fold(Router::new(), |routes, (file, name)| {
        let kind = format!("{}; charset=utf-8", file.metadata.mimetype());
        let path = format!("/{}", name.trim_end_matches("index.html"));
        routes.route(&path, get(move || async move { ([(header::CONTENT_TYPE, kind)], file.data) }))
    })
}
