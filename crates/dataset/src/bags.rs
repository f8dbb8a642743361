//! Datasets with one label per image: `bags.csv`, or a folder for each class.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use whyslide_job::{Setting, SettingError};
use whyslide_slide::GivenScale;
use whyslide_store::entries;

use crate::{
    Listed, Split,
    listing::{extends_listed, images_in, read_listing, source_name},
    table::{Table, plain},
};

const POSITIVE: [&str; 12] = [
    "tumour",
    "tumor",
    "malignant",
    "cancer",
    "carcinoma",
    "metastasis",
    "abnormal",
    "positive",
    "pos",
    "yes",
    "true",
    "1",
];
const NEGATIVE: [&str; 10] =
    ["normal", "benign", "healthy", "nontumour", "nontumor", "negative", "neg", "no", "false", "0"];

#[derive(Clone, Debug, PartialEq)]
pub struct Bag {
    pub listed: Listed,
    /// Its table and line, or its file, for messages.
    pub origin: String,
    pub positive: bool,
    /// An image that marks where the positive class is. It is used for scoring, never for training.
    pub mask: Option<PathBuf>,
}
extends_listed!(Bag);

#[derive(Clone, Debug, PartialEq)]
pub struct Bags {
    pub bags: Vec<Bag>,
    /// The names of the negative and the positive class.
    pub classes: [String; 2],
}

#[derive(Clone, Copy, Debug, Default)]
pub struct BagOptions<'a> {
    pub scale: GivenScale,
    /// The positive class, where its name does not make that obvious.
    pub positive: Option<&'a str>,
    /// The classes of the model that is to be scored. Labels with these names keep their meaning, even if only one occurs.
    pub known: Option<&'a [String; 2]>,
    /// The column that holds the masks, if not `mask`.
    pub masks: Option<&'a str>,
}

pub fn read_bags(dataset: &Path, options: BagOptions) -> Result<Bags> {
    ensure!(dataset.exists(), "{} does not exist", dataset.display());
    let table = if dataset.is_dir() { dataset.join("bags.csv") } else { dataset.into() };
    let labelled = if table.exists() {
        from_table(&table, options)?
    } else {
        from_folders(dataset, None, &source_name(dataset)?, options)?
    };
    ensure!(
        !labelled.is_empty(),
        "{} is not a dataset: that is a folder with bags.csv, or with a folder of images for each class",
        dataset.display()
    );
    let classes = classes(&labelled, options).with_context(|| dataset.display().to_string())?;
    if let Some([negative, positive]) = options.known {
        let name = dataset.display();
        let found = &classes[1];
        let agrees = same(found, positive) || options.positive.is_some() || POSITIVE.contains(&&*key(found));
        ensure!(
            agrees && !same(found, negative),
            SettingError::new(
                format!(
                    "the model finds \"{positive}\" against \"{negative}\", but in {name} the class to find is \
                     \"{found}\"; if that means the same, say so"
                ),
                [Setting::Positive]
            )
        );
    }
    let bags = labelled.into_iter().map(|(label, bag)| Bag { positive: same(&label, &classes[1]), ..bag }).collect();
    Ok(Bags { bags, classes })
}

/// What two spellings of one label have in common. Signs count, so that "1" and "-1", or "ER+" and "ER-", stay apart.
fn key(label: &str) -> String {
    let signs = label
        .trim()
        .char_indices()
        .filter(|&(index, sign)| sign == '+' || sign == '-' && [0, label.trim().len() - 1].contains(&index));
    plain(label.trim_end_matches(".0")) + &signs.map(|(_, sign)| sign).collect::<String>()
}

fn same(a: &str, b: &str) -> bool {
    key(a) == key(b)
}

fn from_table(path: &Path, options: BagOptions) -> Result<Vec<(String, Bag)>> {
    let masks = options.masks.map_or("mask".into(), plain);
    let table = Table::read(path, &["image", "label"])?;
    ensure!(
        options.masks.is_none() || table.column(&masks)?.is_some(),
        "{} has no column named {masks}",
        path.display()
    );
    let rows = table.rows().zip(read_listing(&table, options.scale)?).map(|(row, listed)| {
        let mask = row.optional(&masks)?.map(|_| row.path(&masks)).transpose()?;
        Ok((row.text("label")?.into(), Bag { listed, origin: row.place(), positive: false, mask }))
    });
    rows.collect()
}

/// `CLASS/image`, or `SPLIT/CLASS/image`. Images in a folder of their own below the class are one case.
fn from_folders(root: &Path, split: Option<Split>, source: &str, options: BagOptions) -> Result<Vec<(String, Bag)>> {
    let name_of = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let folders_in = |path: &Path| {
        let holds_images = |name: String| !name.starts_with('.') && !["mask", "masks"].contains(&&*plain(&name));
        anyhow::Ok(entries(path)?.into_iter().filter(move |path| path.is_dir() && holds_images(name_of(path))))
    };
    let mut labelled = Vec::new();
    for folder in folders_in(root)? {
        let label = name_of(&folder);
        if let (None, Ok(split)) = (split, label.parse()) {
            labelled.extend(from_folders(&folder, Some(split), source, options)?);
            continue;
        }
        for (case, holder) in
            [(None, folder.clone())].into_iter().chain(folders_in(&folder)?.map(|case| (Some(name_of(&case)), case)))
        {
            for path in images_in(&holder)? {
                let origin = path.display().to_string();
                let name = path.strip_prefix(root)?.display().to_string();
                let case =
                    case.clone().unwrap_or_else(|| split.map_or(name.clone(), |split| format!("{split}/{name}")));
                let listed = Listed {
                    path,
                    name,
                    source: source.into(),
                    case,
                    split,
                    scale: options.scale,
                    exhaustive: true,
                    kind: None,
                };
                labelled.push((label.clone(), Bag { listed, origin, positive: false, mask: None }));
            }
        }
    }
    let mut cases = crate::split::Cases::default();
    for (_, bag) in &mut labelled {
        bag.listed.case = cases.admit(&bag.case, bag.split).with_context(|| bag.origin.clone())?;
    }
    Ok(labelled)
}

fn classes(labelled: &[(String, Bag)], options: BagOptions) -> Result<[String; 2]> {
    // Each label as first spelt, with where that was and how often it occurs.
    let mut found: BTreeMap<String, (&String, &String, usize)> = BTreeMap::new();
    for (label, bag) in labelled {
        found.entry(key(label)).or_insert((label, &bag.origin, 0)).2 += 1;
    }
    if let Some(known) = options.known.filter(|known| {
        options.positive.is_none() && found.keys().all(|label| known.iter().any(|name| key(name) == *label))
    }) {
        return Ok(known.clone());
    }
    let mut found: Vec<_> = found.into_values().collect();
    found.sort_by_key(|&(.., count)| std::cmp::Reverse(count));
    let (first, second) = match found[..] {
        [(first, ..), (second, ..)] => (first, second),
        [(first, ..), (second, ..), (third, origin, _), ..] => {
            bail!("{origin}: \"{third}\" is a third class, beside \"{first}\" and \"{second}\"")
        }
        _ => bail!("every image, from {} on, is \"{}\": two classes are needed", found[0].1, found[0].0),
    };
    // This is 1 for a label that sounds positive, -1 for one that sounds negative, and otherwise 0.
    let positivity = |label: &str| match options.positive {
        Some(positive) => i32::from(same(label, positive)),
        None => i32::from(POSITIVE.contains(&&*key(label))) - i32::from(NEGATIVE.contains(&&*key(label))),
    };
    ensure!(
        positivity(first) != positivity(second),
        SettingError::new(
            format!("the classes are \"{first}\" and \"{second}\": say which one to find"),
            [Setting::Positive]
        )
    );
    Ok(if positivity(first) > positivity(second) { [second, first] } else { [first, second] }.map(String::clone))
}
