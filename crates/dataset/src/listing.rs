//! What every dataset says of each of its images.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use whyslide_slide::{GivenScale, Scale, image_files};

use crate::{
    MitosisKind, Split,
    split::Cases,
    table::{Row, Table},
};

#[derive(Clone, Debug, PartialEq)]
pub struct Listed {
    pub path: PathBuf,
    /// As the dataset has it.
    pub name: String,
    /// The name of the dataset's folder.
    pub source: String,
    pub case: String,
    pub split: Option<Split>,
    pub scale: GivenScale,
    /// Whether every mitosis in it is marked. Only then is a call without a mark known to be false.
    pub exhaustive: bool,
    /// What `kinds.csv` says of the mitosis nearest its centre.
    pub kind: Option<MitosisKind>,
}

/// Gives `$owner` the fields of the [`Listed`] that it holds.
macro_rules! extends_listed {
    ($owner:ty) => {
        impl std::ops::Deref for $owner {
            type Target = Listed;
            fn deref(&self) -> &Listed {
                &self.listed
            }
        }
    };
}
pub(crate) use extends_listed;

pub(crate) fn source_name(folder: &Path) -> Result<String> {
    Ok(folder.join(".").canonicalize()?.file_name().unwrap_or_default().to_string_lossy().into())
}

/// Reads the columns `image`, and optionally `case`, `split`, `mpp` and `exhaustive`, of each row.
pub(crate) fn read_listing(table: &Table, given: GivenScale) -> Result<Vec<Listed>> {
    let source = source_name(table.folder())?;
    let split = table.first_of(&["split", "set", "subset"])?.unwrap_or("split");
    let case = table.first_of(&["case", "caseid", "patient", "patientid"])?.unwrap_or("case");
    let has_splits = table.rows().any(|row| matches!(row.optional(split), Ok(Some(_))));
    let mut paths = HashSet::new();
    let mut cases = Cases::default();
    let read = |row: Row| {
        let path = row.path("image")?;
        let name = row.text("image")?.replace('\\', "/");
        ensure!(path.is_file(), row.error(format!("there is no file {}", path.display())));
        ensure!(paths.insert(path.clone()), row.error(format!("{name} is listed twice")));
        let split = if has_splits { Some(row.text(split)?.parse().map_err(|cause| row.error(cause))?) } else { None };
        let case = cases.admit(row.optional(case)?.unwrap_or(&name), split).map_err(|cause| row.error(cause))?;
        let exhaustive = row.flag("exhaustive")?.unwrap_or(true);
        Ok(Listed {
            scale: scale_of(&row, given)?,
            path,
            name,
            source: source.clone(),
            case,
            split,
            exhaustive,
            kind: None,
        })
    };
    let listed = table.rows().map(read).collect::<Result<Vec<_>>>()?;
    ensure!(!listed.is_empty(), "{} lists no images", table.path.display());
    Ok(listed)
}

fn scale_of(row: &Row, given: GivenScale) -> Result<GivenScale> {
    let listed = row.optional("mpp")?.map(|_| row.number("mpp")).transpose()?;
    let settled = (GivenScale { mpp: listed, overrides: false }.reconcile(None, "the table"))
        .and_then(|listed| given.reconcile(listed, "the table"));
    Ok(GivenScale { mpp: settled.map_err(|cause| row.error(cause))?.map(Scale::mpp), ..given })
}

/// The images directly in a folder. In a data set, subfolders have meanings of their own, such as cases and masks.
pub(crate) fn images_in(folder: &Path) -> Result<Vec<PathBuf>> {
    ensure!(folder.is_dir(), "{} is not a folder", folder.display());
    let mut images = image_files(&[folder.into()], &|_| true)?;
    images.retain(|path| path != folder);
    Ok(images)
}
