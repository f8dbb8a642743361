//! Decides which library explains each result in a folder, and writes the reports that are due.
//!
//! A library that somebody supplied or curated stays with its results. One that a run fitted for itself is fitted
//! again once it no longer suits them.

use std::{
    collections::{HashMap, HashSet},
    fs,
    sync::Arc,
};

use anyhow::{Context, Result, anyhow};
use rayon::prelude::*;
use whyslide_job::{Progress, on_own_threads};
use whyslide_report::write_mitoses;
use whyslide_results::{
    Catalogue, Draft, Entry, Explainer, Findings, ImageFolder, Job, Libraries, LibraryFile, LibrarySource,
    MitosisResult, Scoring,
    names::{CANDIDATES, EARLIER_LIBRARY},
};
use whyslide_store::lock;

use super::{
    counter::Counter,
    library::{open_with_pictures, too_few},
    pool::Pool,
};
use crate::pipeline::Failures;

const LOCK: &str = ".libraries.lock";
/// A run's own library is fitted again when the candidates have grown or shrunk by this factor. Adding slides one
/// at a time then costs no more in all than a few runs over the whole cohort.
const DRIFT: f64 = 1.25;

/// Changes a result's findings before its report is written again.
pub(super) type Amend<'a> = &'a (dyn Fn(&mut Findings) -> Result<()> + Sync);

#[derive(Default)]
pub(crate) struct Explaining<'a> {
    /// Needed only to refit a library of another model.
    pub(super) counter: Option<&'a Counter>,
    /// The library that the user named, for the run's own inputs.
    pub(super) named: Option<LibraryFile>,
    /// Whether to fit a new library to all results, whatever explains them now.
    pub(super) refit: bool,
    pub(super) amend: Option<Amend<'a>>,
}

/// Results that one library can explain.
struct Group<'a> {
    scoring: Scoring,
    members: Vec<(&'a Entry, &'a MitosisResult)>,
}

/// Which library is to explain a result.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Choice {
    Named,
    /// The folder's copy of the library with this id.
    Kept(String),
    /// The folder's own library.
    Own,
}

impl<'a> Explaining<'a> {
    pub fn new(counter: &'a Counter) -> Result<Self> {
        let named = counter.library.as_deref().map(open_with_pictures).transpose()?;
        Ok(Self { counter: Some(counter), named, ..Self::default() })
    }

    /// A library that needs no fitting, with which a new result can be explained as soon as it is made.
    pub(super) fn ready_for(&self, earlier: &Entry) -> Result<Option<Explainer>> {
        let Some(scoring) = self.counter.map(Counter::scoring) else { return Ok(None) };
        let libraries = Libraries::open(earlier.folder.results())?;
        let suited = |library: Option<LibraryFile>| library.map_or(Ok(None), |file| libraries.suited(&file, &scoring));
        let library = if self.named.is_some() {
            suited(self.named.clone())?
        } else {
            match library_id(earlier) {
                Some(id) => suited(libraries.kept(&libraries.supplied_origin(&id).unwrap_or(id))?)?,
                None => suited(libraries.own()?.filter(|own| !libraries.is_fitted(&own.id())))?,
            }
        };
        library.map(|library| libraries.keep(&library).map(|()| Explainer::Library(library))).transpose()
    }

    /// Explains every result in the folder that needs it. The named library is for the `chosen` ones alone.
    pub fn run(
        &self,
        catalogue: &Catalogue,
        chosen: &HashSet<ImageFolder>,
        progress: &dyn Progress,
    ) -> Result<Failures> {
        self.run_after(|_| Ok(()), catalogue, chosen, progress)
    }

    /// Makes a curated library the folder's own, and explains by it all results that it suits.
    pub fn adopt(library: &LibraryFile, catalogue: &Catalogue, progress: &dyn Progress) -> Result<Failures> {
        Self::default().run_after(|libraries| libraries.begin_adopting(library), catalogue, &HashSet::new(), progress)
    }

    /// Finishes a curation that was killed, if there is one.
    pub fn finish_curation(catalogue: &Catalogue, progress: &dyn Progress) -> Result<Failures> {
        if Libraries::open(catalogue.results())?.adopting()?.is_none() {
            return Ok(Failures::new());
        }
        Self::default().run(catalogue, &HashSet::new(), progress)
    }

    fn run_after(
        &self,
        first: impl FnOnce(&mut Libraries) -> Result<()> + Send,
        catalogue: &Catalogue,
        chosen: &HashSet<ImageFolder>,
        progress: &dyn Progress,
    ) -> Result<Failures> {
        on_own_threads(|| {
            let _lock = lock(&catalogue.results().join(LOCK))?;
            let mut libraries = Libraries::open(catalogue.results())?;
            first(&mut libraries)?;
            let adopting = libraries.adopting()?;
            if let Some(library) = &adopting {
                libraries.set_own(library)?;
            }
            if let Some(library) = &self.named {
                libraries.mark_as_supplied(&library.id())?;
            }

            let entries = restored_entries(catalogue)?;
            let mut due = Vec::new();
            let mut failures = Failures::new();
            for group in groups(&entries) {
                let mut explainers: HashMap<Choice, Result<Arc<Explainer>>> = HashMap::new();
                for &(entry, result) in &group.members {
                    let is_chosen = chosen.contains(&entry.folder);
                    let choice = match &adopting {
                        _ if self.refit => Choice::Own,
                        _ if is_chosen && self.named.is_some() => Choice::Named,
                        Some(library) if library.suits(&group.scoring) => Choice::Kept(library.id()),
                        _ => library_id(entry)
                            .and_then(|id| libraries.supplied_origin(&id))
                            .map_or(Choice::Own, Choice::Kept),
                    };
                    let explainer = explainers.entry(choice).or_insert_with_key(|choice| {
                        self.explainer_for(choice, &group, &mut libraries, progress).map(Arc::new)
                    });
                    match explainer {
                        Ok(explainer) if is_due(entry, result, explainer) || is_chosen && self.amend.is_some() => {
                            due.push((&entry.folder, explainer.clone(), self.amend.filter(|_| is_chosen)));
                        }
                        Ok(_) => {}
                        Err(error) => drop(failures.insert(entry.folder.clone(), anyhow!(progress.describe(error)))),
                    }
                }
            }

            if let Some(Explainer::Missing(reason)) = due.iter().map(|due| &*due.1).find(|one| one.library().is_none())
            {
                progress.note(reason);
            }
            progress.begin("Explaining", due.len());
            let written = due.par_iter().filter_map(|(folder, explainer, amend)| {
                let outcome = write_report(folder, Some(explainer), *amend);
                catalogue.forget(folder);
                progress.advance(1);
                outcome.err().map(|error| ((*folder).clone(), error))
            });
            failures.par_extend(written);
            if adopting.is_some() && failures.is_empty() {
                libraries.finish_adopting()?;
            }
            // After a curation, the library before it stays, so that the user can go back.
            if let Some(own) =
                libraries.own()?.map(|own| own.id()).filter(|id| !due.is_empty() && libraries.is_fitted(id))
            {
                let used: HashSet<_> = catalogue.entries()?.iter().filter_map(|entry| library_id(entry)).collect();
                libraries.discard_fitted(|id| id == own || used.contains(id))?;
            }
            Ok(failures)
        })
    }

    fn explainer_for(
        &self,
        choice: &Choice,
        group: &Group,
        libraries: &mut Libraries,
        progress: &dyn Progress,
    ) -> Result<Explainer> {
        let library = match (choice, &self.named) {
            (Choice::Kept(id), _) => {
                let kept = libraries.kept(id)?.context("its library has gone")?;
                match self.suited_or_noted(&kept, group, libraries, progress) {
                    Some(library) => library,
                    None => return self.own(group, libraries, progress),
                }
            }
            (Choice::Named, Some(named)) => self.suited(named, group, libraries, progress)?,
            _ => return self.own(group, libraries, progress),
        };
        Ok(Explainer::Library(library))
    }

    /// The library, or its examples refitted for the group's model and threshold.
    fn suited(
        &self,
        library: &LibraryFile,
        group: &Group,
        libraries: &mut Libraries,
        progress: &dyn Progress,
    ) -> Result<LibraryFile> {
        if let Some(suited) = libraries.suited(library, &group.scoring)? {
            return libraries.keep(&suited).map(|()| suited);
        }
        let refitted = self.pool_of(group)?.refit_for_run(library, &group.scoring, self.counter, progress)?;
        libraries.keep(library)?;
        libraries.add(&refitted, &group.scoring, LibrarySource::Refitted { from: library.id() })?;
        Ok(refitted)
    }

    /// For a library that this run did not name, and so does not fail for.
    fn suited_or_noted(
        &self,
        library: &LibraryFile,
        group: &Group,
        libraries: &mut Libraries,
        progress: &dyn Progress,
    ) -> Option<LibraryFile> {
        let note =
            |error: &_| progress.note(&format!("{}, so another explains these results", progress.describe(error)));
        self.suited(library, group, libraries, progress).inspect_err(note).ok()
    }

    /// The curated library in the folder, or else one that is fitted to the results.
    fn own(&self, group: &Group, libraries: &mut Libraries, progress: &dyn Progress) -> Result<Explainer> {
        let own = libraries.own()?;
        let curated = own.as_ref().filter(|own| !self.refit && !libraries.is_fitted(&own.id()));
        if let Some(library) = curated.and_then(|curated| self.suited_or_noted(curated, group, libraries, progress)) {
            return Ok(Explainer::Library(library));
        }
        let candidates = group.candidates();
        let standing = libraries.last_fitted(&group.scoring)?.filter(|(library, then)| {
            !self.refit && own.is_some() && group.still_has_cells_of(library) && is_near(*then, candidates)
        });
        if let Some((library, _)) = standing {
            return Ok(Explainer::Library(library));
        }
        let library = match self.pool_of(group)?.fit(&group.scoring) {
            Ok(library) => library,
            Err(cause) => return Ok(Explainer::Missing(too_few(&cause))),
        };
        libraries.add(&library, &group.scoring, LibrarySource::Fitted { candidates })?;
        if curated.is_none() {
            libraries.set_own(&library)?;
            let size = library.cells().len();
            let path = libraries.own_path();
            progress
                .note(&format!("Fitted a library of {size} unverified examples to these results: {}", path.display()));
        }
        Ok(Explainer::Library(library))
    }

    fn pool_of(&self, group: &Group) -> Result<Pool> {
        let mut pool = Pool::new(self.counter.map_or(0, |counter| counter.seed));
        for (entry, _) in group.members.iter().filter(|(_, result)| result.candidates > 0) {
            // A damaged file fails its own report, and should not cost the others their library.
            if let Ok(findings) = Findings::open(&entry.folder) {
                pool.add(&findings, None);
            }
        }
        Ok(pool)
    }
}

impl Group<'_> {
    /// Copies of an image count once.
    fn candidates(&self) -> usize {
        let by_image = self.members.iter().map(|(_, result)| (&result.record.image.fingerprint, result.candidates));
        by_image.collect::<HashMap<_, _>>().values().sum()
    }

    /// Whether each example's image is still there, under its name and at the scale at which it was cut.
    fn still_has_cells_of(&self, library: &LibraryFile) -> bool {
        library.cells().iter().map(|cell| &cell.origin).all(|origin| {
            let mut images = self.members.iter().map(|(_, result)| &result.record.image);
            images.any(|image| {
                (&image.fingerprint, &image.name, image.mpp) == (&origin.fingerprint, &origin.image, origin.mpp)
            })
        })
    }
}

/// The library that explains the result, or that explained the one before while this one waits for its report.
pub(super) fn library_id(entry: &Entry) -> Option<String> {
    let earlier = || fs::read_to_string(entry.folder.file(EARLIER_LIBRARY)).ok().filter(|_| !entry.has_report);
    entry.mitoses.as_ref()?.library.clone().or_else(earlier)
}

fn is_near(then: usize, now: usize) -> bool {
    (then.max(now) as f64) < then.min(now) as f64 * DRIFT
}

fn groups(entries: &[Arc<Entry>]) -> Vec<Group<'_>> {
    let mut groups: Vec<Group> = Vec::new();
    for (entry, result) in entries.iter().filter_map(|entry| Some((&**entry, entry.mitoses.as_ref()?))) {
        let scoring = result.record.scoring();
        match groups.iter_mut().find(|group| group.scoring == scoring) {
            Some(group) => group.members.push((entry, result)),
            None => groups.push(Group { scoring, members: vec![(entry, result)] }),
        }
    }
    groups
}

/// The entries, once killed commits are finished and a lost `mitoses.json` is made again from the candidates.
fn restored_entries(catalogue: &Catalogue) -> Result<Vec<Arc<Entry>>> {
    let mut entries = catalogue.entries()?;
    for entry in entries.iter_mut().filter(|entry| entry.mitoses.is_none()) {
        let folder = entry.folder.clone();
        folder.recover()?;
        if folder.has_result(Job::Mitoses) && !folder.job_file(Job::Mitoses, "json").exists() {
            // If this fails too, the row says that the file cannot be read.
            write_report(&folder, None, None).ok();
        }
        *entry = catalogue.entry(&folder);
    }
    Ok(entries)
}

fn is_due(entry: &Entry, result: &MitosisResult, explainer: &Explainer) -> bool {
    let has_tables = ["csv", "geojson"].iter().all(|extension| entry.folder.job_file(Job::Mitoses, extension).exists());
    !entry.has_report || !has_tables || result.library != explainer.library().map(LibraryFile::id)
}

fn write_report(folder: &ImageFolder, explainer: Option<&Explainer>, amend: Option<Amend>) -> Result<()> {
    let stamp = folder.state(Job::Mitoses)?.stamp;
    let mut findings = Findings::open(folder)?;
    let draft = Draft::new(folder, Job::Mitoses, "report")?;
    if let Some(amend) = amend {
        amend(&mut findings)?;
        draft.write(CANDIDATES, findings.encode()?)?;
    }
    write_mitoses(&draft, &findings, explainer)?;
    // A run that has replaced the result meanwhile explains its own.
    draft.commit_if(|state| state.stamp == stamp).map(drop)
}
