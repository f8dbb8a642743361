//! What the page asks of the server. It is no public interface, and changes with the page.

mod home;
mod library;
mod pictures;
mod request;
mod review;
mod why;

use std::sync::Arc;

use axum::{
    Router,
    routing::{get, post},
};

use super::app::App;

pub(super) fn routes() -> Router<Arc<App>> {
    let slide = Router::new()
        .route("/about", get(home::about))
        .route("/location", post(home::point_to))
        .route("/scale", post(home::rescale))
        .route("/tiles/{shrink}/{column}/{row}", get(pictures::tile))
        .route("/picture", get(pictures::cell))
        .route("/tissue.png", get(pictures::tissue))
        .route("/regions.png", get(pictures::regions))
        .route("/prototypes/{index}", get(pictures::prototype))
        .route("/figures", get(review::figures))
        .route("/revision", get(review::revision))
        .route("/review", get(review::state).post(review::change))
        .route("/exports/{file}", get(review::export))
        .route("/why", get(why::figure))
        .route("/fade", get(why::fade_map))
        .route("/regions", get(why::regions))
        .route("/patch", get(why::patch));
    Router::new()
        .nest("/slides/{name}", slide)
        .route("/viewer", get(home::viewer))
        .route("/catalogue", get(home::catalogue))
        .route("/holder/{fingerprint}", get(home::holder))
        .route("/summary.csv", get(home::summary))
        .route("/detect", post(home::detect))
        .route("/redo", post(home::redo))
        .route("/stop", post(home::stop))
        .route("/dataset", post(home::dataset))
        .route("/library", get(library::survey).post(library::curate))
}
