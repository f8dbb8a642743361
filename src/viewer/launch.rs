//! Opens the browser without putting the token on a command line, where every user of the machine could read it.

use std::{io::Write, sync::Arc, thread, time::Duration};

use anyhow::{Context, Result};
use tempfile::NamedTempFile;
use whyslide_job::locked;

/// Long enough for a browser to start.
const LIFE: Duration = Duration::from_secs(60);

/// Removes the page that forwards to the link, if that is still there.
pub(crate) struct Launcher(Arc<std::sync::Mutex<Option<NamedTempFile>>>);

impl Drop for Launcher {
    fn drop(&mut self) {
        locked(&self.0).take();
    }
}

pub(crate) fn browser(link: &str) -> Result<Launcher> {
    // Only its owner can read it. It is in the home folder because sandboxed browsers see no other.
    let home = std::env::home_dir().context("there is no home folder")?;
    let mut page = tempfile::Builder::new().prefix("whyslide-").suffix(".html").tempfile_in(home)?;
    write!(
        page,
        r#"<!doctype html><meta http-equiv="refresh" content="0;url={link}"><a href="{link}">Open whyslide</a>"#
    )?;
    open::that_detached(page.path())?;
    let page = Arc::new(Some(page).into());
    let later = Launcher(Arc::clone(&page));
    thread::spawn(move || {
        thread::sleep(LIFE);
        drop(later);
    });
    Ok(Launcher(page))
}
