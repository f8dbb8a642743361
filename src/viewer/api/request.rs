//! What all requests share: finding the slide, leaving the async threads, and wording errors.

use std::sync::Arc;

use anyhow::{Result, anyhow};
use axum::{
    Json,
    extract::{FromRequestParts, Path, State},
    http::{StatusCode, header, request::Parts},
    response::{IntoResponse, Response},
};
use serde::Deserialize;
use serde_json::json;

use crate::{
    flags::describe,
    viewer::{app::App, opened::Opened},
};

pub(super) type Shared = State<Arc<App>>;

/// Does the work where it may block. An error becomes a message that the page shows as it is.
pub(super) async fn answer<T: IntoResponse>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Response {
    let done = tokio::task::spawn_blocking(|| work().map(IntoResponse::into_response)).await;
    done.unwrap_or_else(|_| Err(anyhow!("whyslide crashed on this request; please report that"))).unwrap_or_else(
        |error| (StatusCode::UNPROCESSABLE_ENTITY, Json(json!({ "error": describe(&error) }))).into_response(),
    )
}

/// The slide that a request's path names.
pub(super) struct Named {
    pub app: Arc<App>,
    pub name: String,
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
    pub async fn answer<T: IntoResponse>(
        self,
        work: impl FnOnce(&App, &Opened) -> Result<T> + Send + 'static,
    ) -> Response {
        answer(move || work(&self.app, &*self.app.slides.get(&self.name)?)).await
    }
}

/// The page names the file, so that no slide's name goes into a header.
pub(super) fn download(kind: &'static str, bytes: Vec<u8>) -> Response {
    ([(header::CONTENT_TYPE, kind), (header::CONTENT_DISPOSITION, "attachment")], bytes).into_response()
}
