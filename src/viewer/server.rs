//! Listens, and serves until it is told to end.

use std::{
    io,
    net::{Ipv4Addr, TcpListener},
    sync::Arc,
};

use anyhow::{Context, Result};
use axum::{Router, middleware, serve::ListenerExt};
use rayon::ThreadPool;

use super::{api, app::App, assets, guard, launch, options::Options};

pub(crate) struct Server {
    app: Arc<App>,
    listener: TcpListener,
    token: String,
}

impl Server {
    /// Listens on loopback only.
    pub fn bind(options: Options, threads: ThreadPool) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, options.port))
            .with_context(|| format!("cannot listen on port {}: choose another with --port", options.port))?;
        listener.set_nonblocking(true)?;
        let app = App::new(options, threads)?;
        Ok(Self { app: Arc::new(app), listener, token: format!("{:032x}", rand::random::<u128>()) })
    }

    /// Whoever has it can see the slides and decide on them.
    pub fn link(&self) -> Result<String> {
        Ok(format!("http://{}/{}/", self.listener.local_addr()?, self.token))
    }

    /// Serves until Ctrl-C or SIGTERM, and then brings the exports up to date.
    pub fn run(self, open_browser: bool) -> Result<()> {
        let _launcher = open_browser.then_some(self.link()?).and_then(|link| {
            launch::browser(&link)
                .inspect_err(|error| eprintln!("No browser was opened ({error:#}): use the link."))
                .ok()
        });
        let Self { app, listener, token } = self;
        let routes = Router::new()
            .nest(&format!("/{token}/"), assets::routes().nest("/api", api::routes()))
            .with_state(app.clone())
            .layer(middleware::from_fn_with_state(Arc::from(token), guard::admit));
        // Requests only wait here; their work is done on other threads.
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let interrupted = runtime.block_on(async {
            let listener = tokio::net::TcpListener::from_std(listener)?.tap_io(|stream| drop(stream.set_nodelay(true)));
            let ended = end_signal()?;
            tokio::spawn(axum::serve(listener, routes).into_future());
            ended.await
        });
        runtime.shutdown_background();
        app.detection.stop();
        app.exporter.finish().and(interrupted.map_err(Into::into))
    }
}

/// Listens from this moment on for Ctrl-C, and for SIGTERM, which a scheduler or a shutdown sends.
#[cfg(unix)]
fn end_signal() -> io::Result<impl Future<Output = io::Result<()>>> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => Ok(()),
            _ = terminate.recv() => Ok(()),
        }
    })
}

#[cfg(not(unix))]
fn end_signal() -> io::Result<impl Future<Output = io::Result<()>>> {
    Ok(tokio::signal::ctrl_c())
}
