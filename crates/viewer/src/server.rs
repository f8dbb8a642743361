use std::{
    net::{Ipv4Addr, TcpListener},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use anyhow::{Context, Result};
use axum::{Router, middleware, serve::ListenerExt};

use crate::{
    Models, Options, api, catalogue::Catalogue, detection::Detection, exporter::Exporter, guard, launch,
    opened::OpenedSlides, page,
};

/// What the requests share.
pub(crate) struct App {
    pub options: Options,
    pub models: Box<dyn Models>,
    pub catalogue: Catalogue,
    pub slides: OpenedSlides,
    pub detection: Detection,
    pub exporter: Exporter,
    /// Held by detection and curation, which both rewrite explanations.
    pub rewriting: Mutex<()>,
    /// Held while a network explains something, so that stepping quickly cannot start dozens of passes at once.
    pub explaining: Mutex<()>,
}

/// Every value behind these locks is whole between statements, so a panic elsewhere does not spoil it.
pub(crate) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn user_name() -> String {
    whoami::username().unwrap_or_else(|_| "unknown".into())
}

pub struct Server {
    app: Arc<App>,
    listener: TcpListener,
    token: String,
}

impl Server {
    /// Listens on loopback only.
    pub fn bind(options: Options, models: Box<dyn Models>) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, options.port))
            .with_context(|| format!("cannot listen on port {}: choose another with --port", options.port))?;
        listener.set_nonblocking(true)?;
        let app = App {
            catalogue: Catalogue::default(),
            slides: OpenedSlides::new(&options),
            detection: Detection::default(),
            exporter: Exporter::start(&options.results),
            rewriting: Mutex::default(),
            explaining: Mutex::default(),
            options,
            models,
        };
        Ok(Self { app: Arc::new(app), listener, token: format!("{:032x}", rand::random::<u128>()) })
    }

    /// Whoever has it can see the slides and decide on them.
    pub fn link(&self) -> Result<String> {
        Ok(format!("http://{}/{}/", self.listener.local_addr()?, self.token))
    }

    /// Serves until Ctrl-C, and then brings the exports up to date.
    pub fn run(self, open_browser: bool) -> Result<()> {
        let _launcher = open_browser.then_some(self.link()?).and_then(|link| {
            launch::browser(&link)
                .inspect_err(|error| eprintln!("No browser was opened ({error:#}): use the link."))
                .ok()
        });
        let Self { app, listener, token } = self;
        let routes = Router::new()
            .nest(&format!("/{token}/"), page::routes().nest("/api", api::routes()))
            .with_state(app.clone())
            .layer(middleware::from_fn_with_state(Arc::from(token), guard::admit));
        // Requests only wait here; their work is done on other threads.
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let interrupted = runtime.block_on(async {
            let listener = tokio::net::TcpListener::from_std(listener)?.tap_io(|stream| drop(stream.set_nodelay(true)));
            tokio::spawn(axum::serve(listener, routes).into_future());
            tokio::signal::ctrl_c().await
        });
        runtime.shutdown_background();
        app.detection.stop();
        app.exporter.finish().and(interrupted.map_err(Into::into))
    }
}
