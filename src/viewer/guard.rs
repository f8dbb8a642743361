//! Keeps out other users of the machine, and other pages in the browser.
//!
//! The token is in the path and not in a cookie, since a browser sends its cookies to every port of a host.

use std::sync::Arc;

use axum::{
    extract::{Request, State},
    http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header},
    middleware::Next,
    response::{IntoResponse, Redirect, Response},
};
use subtle::ConstantTimeEq;

const LOOPBACK: [&str; 3] = ["127.0.0.1", "localhost", "[::1]"];
/// OpenSeadragon and the reports write styles of their own. No script runs but the page's.
const POLICY: &str = "default-src 'none'; script-src 'self'; connect-src 'self'; img-src 'self' data:; \
    style-src 'self' 'unsafe-inline'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";
/// Set on every response that has none of its own.
const HEADERS: [(&str, &str); 5] = [
    ("content-security-policy", POLICY),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("cache-control", "no-store"),
];

/// Any port will do, for a tunnel's sake. A foreign name is a page that has pointed its own at this machine.
fn is_local(headers: &HeaderMap) -> bool {
    let Some(host) = headers.get(header::HOST).and_then(|host| host.to_str().ok()) else { return false };
    let name = host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map_or(host, |(name, _)| name);
    LOOPBACK.iter().any(|known| name.eq_ignore_ascii_case(known))
        && headers.get_all(header::ORIGIN).iter().all(|origin| *origin == *format!("http://{host}"))
}

pub(crate) async fn admit(State(token): State<Arc<str>>, request: Request, next: Next) -> Response {
    let path = request.uri().path().trim_start_matches('/');
    let (given, has_slash) = path.split_once('/').map_or((path, false), |(first, _)| (first, true));
    let mut response = if !is_local(request.headers()) {
        (StatusCode::FORBIDDEN, "whyslide answers only its own page, at localhost or 127.0.0.1.").into_response()
    } else if !bool::from(given.as_bytes().ct_eq(token.as_bytes())) {
        (StatusCode::FORBIDDEN, "Use the whole link that `whyslide view` printed. It changes with every start.")
            .into_response()
    } else if has_slash {
        next.run(request).await
    } else {
        Redirect::temporary(&format!("/{token}/")).into_response()
    };
    for (name, value) in HEADERS {
        response.headers_mut().entry(HeaderName::from_static(name)).or_insert(HeaderValue::from_static(value));
    }
    response
}
