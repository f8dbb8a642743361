//! Which input a folder belongs to.

use std::{
    collections::{HashMap, HashSet},
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use whyslide_store::{fingerprint, write_whole, write_whole_if_absent};

use super::{CLAIM, INDEX, ImageFolder, Job, RUN_LIBRARY, SUMMARY, last_part, read_json};
use crate::Identity;

/// Says whose folder this is.
#[derive(Serialize, Deserialize)]
struct Claim {
    input: String,
    /// Where the results were then, by which a moved or copied folder is told.
    results: Option<String>,
}

fn full_path(path: &Path) -> Result<PathBuf> {
    Ok(path.canonicalize().or_else(|_| std::path::absolute(path))?)
}

impl ImageFolder {
    /// The input's full path, and the folders that it may have, in order: one named after its stem or, if another
    /// input has that, after its path too.
    fn choices(results: &Path, input: &Path, job: Job) -> Result<(String, Vec<Self>)> {
        let path = full_path(input)?;
        let stem = input.file_stem().unwrap_or_default().to_string_lossy();
        let is_reserved =
            stem.chars().all(|letter| letter == '.') || [INDEX, SUMMARY, RUN_LIBRARY].contains(&&*stem.to_lowercase());
        let unique = format!("{stem}-{}", &fingerprint([path.as_os_str().as_encoded_bytes()])[..8]);
        // An input that once needed the longer name keeps it.
        let names = (!is_reserved && !results.join(&unique).exists()).then_some(&*stem).into_iter().chain([&*unique]);
        Ok((path.to_string_lossy().into(), names.map(|name| Self { path: results.join(name), job }).collect()))
    }

    /// The input's folder, if it has one.
    pub fn find(results: &Path, input: &Path, job: Job) -> Option<Self> {
        let (mine, choices) = Self::choices(results, input, job).ok()?;
        choices.into_iter().find(|folder| folder.input().is_ok_and(|input| input == mine))
    }

    /// The input's folder, made if need be.
    pub fn claim(results: &Path, input: &Path, job: Job) -> Result<Self> {
        // Looking for a folder that it had elsewhere reads every claim, so that needs a sign that there is one.
        if results.join(input.file_stem().unwrap_or_default()).join(CLAIM).exists() {
            return Ok(Self::claim_each(results, &[input.into()], job)?.remove(0));
        }
        Self::claim_by_name(results, input, job)
    }

    fn claim_by_name(results: &Path, input: &Path, job: Job) -> Result<Self> {
        let (mine, choices) = Self::choices(results, input, job)?;
        for folder in choices {
            // Whatever is there already, and is not ours, stays untouched.
            if !folder.path.exists() || fs::read_dir(&folder.path).is_ok_and(|mut entries| entries.all(is_draft)) {
                write_whole_if_absent(&folder.file(CLAIM), folder.claim_for(input)?)?;
            }
            if folder.input().is_ok_and(|input| input == mine) {
                return Ok(folder);
            }
        }
        bail!("the folders in {} that {} could have are taken by something else", results.display(), input.display())
    }

    /// [`ImageFolder::claim`] for each input, in order. An image that has moved, or whose results have, gets its
    /// folder back, and with it its review.
    pub fn claim_each(results: &Path, inputs: &[PathBuf], job: Job) -> Result<Vec<Self>> {
        let found: Vec<_> = inputs.iter().map(|input| Self::find(results, input, job)).collect();
        let mut others: HashMap<String, Vec<(Self, Claim)>> = HashMap::new();
        if found.iter().any(Option::is_none) && results.is_dir() {
            let taken: HashSet<_> = found.iter().flatten().map(|folder| &folder.path).collect();
            for folder in Self::all(results, job)?.into_iter().filter(|folder| !taken.contains(&folder.path)) {
                if let Ok(claim) = read_json::<Claim>(&folder.file(CLAIM)) {
                    others.entry(last_part(&claim.input).into()).or_default().push((folder, claim));
                }
            }
        }
        let here = full_path(results)?;
        let mut claim = |input: &PathBuf| {
            let mine = full_path(input)?.to_string_lossy().into_owned();
            let namesakes = others.entry(last_part(&mine).into()).or_default();
            let has_moved = |(folder, claim): &(Self, Claim)| {
                (!Path::new(&claim.input).exists()
                    || claim.results.as_ref().is_some_and(|then| here != Path::new(then)))
                    && Identity::of(folder)
                        .is_ok_and(|identity| identity.fingerprint.is_some() && identity.is_at(input))
            };
            let own = namesakes.iter().position(|(_, claim)| claim.input == mine);
            let Some(index) = own.or_else(|| namesakes.iter().position(has_moved)) else {
                return Self::claim_by_name(results, input, job);
            };
            let (folder, _) = namesakes.remove(index);
            folder.hand_to(input).map(|()| folder)
        };
        inputs.iter().zip(found).map(|(input, found)| found.map_or_else(|| claim(input), Ok)).collect()
    }

    fn claim_for(&self, input: &Path) -> Result<Vec<u8>> {
        let results = self.results_folder();
        fs::create_dir_all(results).with_context(|| format!("cannot write {}", results.display()))?;
        let text = |path: &Path| full_path(path).map(|path| path.to_string_lossy().into_owned());
        Ok(serde_json::to_vec_pretty(&Claim { input: text(input)?, results: Some(text(results)?) })?)
    }

    pub(crate) fn hand_to(&self, input: &Path) -> Result<()> {
        write_whole(&self.file(CLAIM), self.claim_for(input)?)
    }

    /// The image's full path when it was last seen.
    pub fn input(&self) -> Result<String> {
        Ok(read_json::<Claim>(&self.file(CLAIM))?.input)
    }
}

fn is_draft(entry: std::io::Result<fs::DirEntry>) -> bool {
    entry.is_ok_and(|entry| entry.file_name().to_string_lossy().starts_with(".draft"))
}
