//! The server and page in which results are reviewed.
//!
//! No file is served from disk: the page is built in, and all else is made from the results as it is asked for.

mod api;
mod app;
mod assets;
mod detection;
mod exporter;
mod guard;
mod launch;
mod opened;
mod options;
mod patch_shape;
mod redo;
mod server;
mod waiting;

pub(crate) use options::{Options, results_for, user_name};
pub(crate) use server::Server;
