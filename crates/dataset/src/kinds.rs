//! The optional table `kinds.csv`, which says of single mitoses whether they are atypical and which form they have.

use std::{collections::HashMap, path::PathBuf};

use anyhow::{Result, ensure};

use crate::table::{Row, Table, plain};

pub(crate) const KINDS: &str = "kinds.csv";
/// AMi-Br's four normal phases and four atypical forms, in the order of the classifier's outputs.
const FORMS: [&str; 8] = [
    "prometaphase",
    "metaphase",
    "ring shape",
    "anaphase-telophase",
    "bipolar asymmetric",
    "multipolar",
    "segregation",
    "other",
];
const FORM_COLUMNS: [&str; 3] = ["form", "form1", "form2"];

/// What pathologists said of one mitosis.
#[derive(Clone, Debug, PartialEq)]
pub struct MitosisKind {
    atypical: bool,
    /// Each reader's choice among [`FORMS`].
    forms: Vec<usize>,
}

impl MitosisKind {
    /// One for atypia, and one for each form.
    pub const TARGETS: usize = 1 + FORMS.len();

    /// 1 if it is atypical and 0 if not, and then the share of readers who chose each form, if any chose one.
    pub fn targets(&self) -> [Option<f32>; Self::TARGETS] {
        let share =
            |form: usize| self.forms.iter().filter(|&&one| one == form).count() as f32 / self.forms.len() as f32;
        std::array::from_fn(|index| match index {
            0 => Some(f32::from(self.atypical)),
            _ => (!self.forms.is_empty()).then(|| share(index - 1)),
        })
    }
}

/// The kind of the central mitosis of each image that the table names. `mitoses` has the count of each image's marks.
pub(crate) fn read_kinds(table: &Table, mitoses: &HashMap<PathBuf, usize>) -> Result<HashMap<PathBuf, MitosisKind>> {
    let mut kinds = HashMap::new();
    for row in table.rows() {
        let name = row.text("image")?;
        let path = row.path("image")?;
        // A row is left over when its image is taken out of the dataset.
        let Some(&count) = mitoses.get(&path) else { continue };
        ensure!(count > 0, row.error(format!("{name} has no marked mitosis")));
        let atypical = row.flag("atypical")?.ok_or_else(|| row.error(String::from("atypical is empty")))?;
        let forms = FORM_COLUMNS.iter().filter_map(|column| form(&row, column).transpose()).collect::<Result<_>>()?;
        let earlier = kinds.insert(path, MitosisKind { atypical, forms });
        ensure!(earlier.is_none(), row.error(format!("{name} is listed twice")));
    }
    Ok(kinds)
}

fn form(row: &Row, column: &str) -> Result<Option<usize>> {
    let Some(text) = row.optional(column)? else { return Ok(None) };
    // AMi-Br puts NMF or AMF (normal or atypical mitotic figure) first, and spells one form in its own way.
    let name = plain(text).replace("assymetric", "asymmetric");
    let name = name.trim_start_matches("nmf").trim_start_matches("amf");
    let form = FORMS.iter().position(|form| plain(form) == name);
    ensure!(form.is_some(), row.error(format!("the form \"{text}\" is none of {}", FORMS.join(", "))));
    Ok(form)
}
