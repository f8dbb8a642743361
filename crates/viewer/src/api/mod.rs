//! What the page asks of the server. It is no public interface, and changes with the page.

mod home;
mod library;
mod pictures;
mod review;
mod why;

use std::sync::Arc;

use anyhow::{Result, anyhow};
use axum::{
    Json, Router,
    extract::{FromRequestParts, Path, State},
    http::{StatusCode, header, request::Parts},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use serde::Deserialize;
use serde_json::json;

use crate::{opened::Opened, server::App};

type Shared = State<Arc<App>>;

pub(crate) fn routes() -> Router<Arc<App>> {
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
        .route("/review", get(review::standing).post(review::change))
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
        .route("/stop", post(home::stop))
        .route("/dataset", post(home::dataset))
        .route("/library", get(library::survey).post(library::curate))
}

/// Does the work where it may block. An error becomes a message that the page shows as it is.
async fn answer<T: IntoResponse>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Response {
    let done = tokio::task::spawn_blocking(|| work().map(IntoResponse::into_response)).await;
    done.unwrap_or_else(|_| Err(anyhow!("whyslide crashed on this request; please report that"))).unwrap_or_else(
        |error| (StatusCode::UNPROCESSABLE_ENTITY, Json(json!({ "error": format!("{error:#}") }))).into_response(),
    )
}

/// The slide that a request's path names.
struct Named {
    app: Arc<App>,
    name: String,
}

impl FromRequestParts<Arc<App>> for Named {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Response> {
        #[derive(Deserialize)]
        struct Name {
            name: String,
        }
        let Path(Name { name }) = Path::from_request_parts(parts, app).await.map_err(IntoResponse::into_response)?;
        Ok(Self { app: app.clone(), name })
    }
}

impl Named {
    async fn answer<T: IntoResponse>(self, work: impl FnOnce(&App, &Opened) -> Result<T> + Send + 'static) -> Response {
        answer(move || work(&self.app, &*self.app.slides.get(&self.name)?)).await
    }
}

/// The page names the file, so that no slide's name goes into a header.
fn download(kind: &'static str, bytes: Vec<u8>) -> Response {
    ([(header::CONTENT_TYPE, kind), (header::CONTENT_DISPOSITION, "attachment")], bytes).into_response()
}
