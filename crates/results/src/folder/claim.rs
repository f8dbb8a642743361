//! Gives each input its folder: the one that it had, wherever it has moved and whatever it is now called, or else a
//! new one named after it.

use std::{
    collections::{HashMap, HashSet},
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use rayon::prelude::*;
use whyslide_store::{file_fingerprint, fingerprint, modification_stamp, write_whole_if_absent};

use super::{
    image_folder::ImageFolder,
    location::{Claim, full_path, location},
    names::{CLAIM, Job, RESERVED},
};
use crate::image::{file_name, path_text};

/// Leaves room for a hash within the 255 bytes that file systems allow.
const LONGEST_NAME: usize = 240;

/// The folders that an input may have, best first: one named after its stem, and one after its path too.
fn choices(results: &Path, input: &Path) -> Vec<ImageFolder> {
    let mut stem = path_text(input.file_stem().unwrap_or_default().as_ref());
    stem.truncate(stem.floor_char_boundary(LONGEST_NAME));
    let is_reserved = stem.is_empty() || stem.starts_with('.') || RESERVED.contains(&&*stem.to_lowercase());
    let unique = format!("{stem}-{}", &fingerprint([location(input).as_os_str().as_encoded_bytes()])[..8]);
    let names = (!is_reserved).then_some(stem).into_iter().chain([unique]);
    names.map(|name| ImageFolder { path: results.join(name) }).collect()
}

fn belongs_to(folder: &ImageFolder, input: &Path) -> bool {
    folder.input().is_ok_and(|own| own == input || location(&own) == location(input))
}

/// The input's folder, if it has one under its own name. This reads no other folder.
pub fn find_folder(results: &Path, input: &Path) -> Option<ImageFolder> {
    let input = full_path(input).ok()?;
    choices(results, &input).into_iter().find(|folder| belongs_to(folder, &input))
}

/// A folder for each input, in order, so that which of two namesakes gets the plain name does not depend on timing.
pub fn claim_folders(results: &Path, inputs: &[&Path]) -> Result<Vec<ImageFolder>> {
    let mut found: Vec<_> = inputs.par_iter().map(|input| find_folder(results, input)).collect();
    if found.iter().any(Option::is_none) {
        fs::create_dir_all(results).with_context(|| format!("cannot write {}", results.display()))?;
        let inputs = inputs.iter().map(|input| full_path(input)).collect::<Result<Vec<_>>>()?;
        reunite(results, &inputs, &mut found)?;
        for (input, folder) in inputs.iter().zip(&mut found).filter(|(_, folder)| folder.is_none()) {
            *folder = Some(create(results, input)?);
        }
    }
    let above: HashSet<&Path> = inputs.iter().flat_map(|input| input.ancestors().skip(1)).collect();
    above.par_iter().filter_map(|folder| find_folder(results, folder)).for_each(|folder| discard_if_unused(&folder));
    Ok(found.into_iter().flatten().collect())
}

/// A folder of slides that was empty or unmounted got a failed row, which is wrong once its slides are back.
fn discard_if_unused(folder: &ImageFolder) {
    if folder.has_review() || Job::ALL.iter().any(|&job| folder.has_result(job)) {
        return;
    }
    let states = Job::ALL.map(|job| job.file("state"));
    // Whatever else is in it, or cannot be removed, only leaves the row as it was.
    for name in states.iter().map(String::as_str).chain([".lock", CLAIM]) {
        fs::remove_file(folder.file(name)).ok();
    }
    fs::remove_dir(&folder.path).ok();
}

/// How an input is recognised as the image of a folder that has lost its own. The surest comes first.
#[derive(PartialEq, Eq, Hash)]
enum Clue {
    Location(PathBuf),
    ContentsAndName(String, String),
    Contents(String),
    /// The same place beside results that have moved, whatever the file now holds.
    Beside(PathBuf),
    /// This and the rest are weak, and only for folders with no result or review, where a wrong match does no harm.
    LinkTarget(PathBuf),
    Modified(String),
    Name(String),
}

const CLUES: usize = 7;

/// Hands the folders of moved and renamed images to the inputs that have none.
fn reunite(results: &Path, inputs: &[PathBuf], found: &mut [Option<ImageFolder>]) -> Result<()> {
    let mut taken: HashSet<ImageFolder> = found.iter().flatten().cloned().collect();
    let here = results.canonicalize()?;
    let unclaimed: Vec<_> = ImageFolder::all(results)?.into_iter().filter(|folder| !taken.contains(folder)).collect();
    let clues: Vec<_> = unclaimed.par_iter().map(|folder| clues_of_folder(folder, &here)).collect();
    let mut folders_by_clue: HashMap<Clue, Vec<&ImageFolder>> = HashMap::new();
    for (folder, clues) in unclaimed.iter().zip(clues).rev() {
        clues.into_iter().for_each(|clue| folders_by_clue.entry(clue).or_default().push(folder));
    }

    let needs_contents = folders_by_clue.keys().any(|clue| matches!(clue, Clue::ContentsAndName(..)));
    let homeless = inputs.par_iter().enumerate().filter(|(index, _)| found[*index].is_none());
    let homeless: Vec<_> = homeless.map(|(index, input)| (index, clues_of_input(input, needs_contents))).collect();
    for rank in 0..CLUES {
        for (index, clues) in &homeless {
            if found[*index].is_none()
                && let Some(folders) = clues[rank].as_ref().and_then(|clue| folders_by_clue.get_mut(clue))
                && let Some(folder) = std::iter::from_fn(|| folders.pop()).find(|folder| !taken.contains(*folder))
            {
                taken.insert(folder.clone());
                let input = &inputs[*index];
                let is_renamed = || folder.image().is_ok_and(|image| image.name != file_name(input));
                let is_in_place = rank == 0 && !is_renamed();
                found[*index] = Some(if is_in_place { folder.clone() } else { hand_over(folder, input)? });
            }
        }
    }
    Ok(())
}

fn clues_of_folder(folder: &ImageFolder, results: &Path) -> Vec<Clue> {
    let Ok(claim) = Claim::of(folder) else { return Vec::new() };
    let mut clues = vec![Clue::Location(location(&claim.path()))];
    let is_gone = !claim.path().exists();
    // A copy of the results still points to the slides of the original.
    let is_copied = claim.results.as_deref().is_some_and(|then| then != path_text(results));
    // 0.3.0 recorded the target of a link, and gave the results the link's name.
    let may_be_linked = claim.modified.is_none();
    if !(is_gone || is_copied || may_be_linked) {
        return clues;
    }
    if is_gone && is_copied {
        clues.extend(claim.path_beside(results).map(Clue::Beside));
    }
    match folder.image() {
        Ok(image) if is_gone => {
            clues.extend([
                Clue::ContentsAndName(image.fingerprint.clone(), image.name),
                Clue::Contents(image.fingerprint),
            ]);
        }
        Ok(image) if is_copied || image.name != claim.file_name() => {
            clues.push(Clue::ContentsAndName(image.fingerprint, image.name));
        }
        Err(_) if is_gone && !folder.has_review() => {
            clues.push(Clue::Name(claim.file_name().into()));
            clues.extend(claim.modified.map(Clue::Modified));
        }
        Err(_) if may_be_linked && !folder.has_review() => clues.push(Clue::LinkTarget(claim.path())),
        _ => {}
    }
    clues
}

fn clues_of_input(input: &Path, needs_contents: bool) -> [Option<Clue>; CLUES] {
    let contents = needs_contents.then(|| file_fingerprint(input).ok()).flatten();
    [
        Some(Clue::Location(location(input))),
        contents.clone().map(|contents| Clue::ContentsAndName(contents, file_name(input))),
        contents.map(Clue::Contents),
        Some(Clue::Beside(location(input))),
        input.canonicalize().ok().map(Clue::LinkTarget),
        input.is_file().then(|| Clue::Modified(modification_stamp(input))),
        input.exists().then(|| Clue::Name(file_name(input))),
    ]
}

/// The folder takes the image's present name, since a rename is often meant to hide the old one.
fn hand_over(folder: &ImageFolder, input: &Path) -> Result<ImageFolder> {
    folder.set_input(input)?;
    let mut choices = choices(folder.results(), input).into_iter();
    match choices.find(|choice| choice == folder || !choice.path.exists()) {
        Some(free) if free != *folder => {
            fs::rename(&folder.path, &free.path).with_context(|| format!("cannot write {}", free.path.display()))?;
            Ok(free)
        }
        _ => Ok(folder.clone()),
    }
}

fn create(results: &Path, input: &Path) -> Result<ImageFolder> {
    let is_draft = |entry: std::io::Result<fs::DirEntry>| {
        entry.is_ok_and(|entry| entry.file_name().as_encoded_bytes().starts_with(b".draft"))
    };
    for folder in choices(results, input) {
        // Whatever is there already, and is not ours, stays untouched.
        if !folder.path.exists() || fs::read_dir(&folder.path).is_ok_and(|mut entries| entries.all(is_draft)) {
            write_whole_if_absent(&folder.file(CLAIM), Claim::new(&folder, input)?.encode()?)?;
        }
        if belongs_to(&folder, input) {
            return Ok(folder);
        }
    }
    bail!("the folders in {} that {} could have are taken by something else", results.display(), input.display())
}
