//! Runs the library's jobs on its own threads, without the GIL, while the caller shows progress and hears Ctrl-C.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
        mpsc::{Receiver, RecvTimeoutError, Sender, channel},
    },
    time::{Duration, Instant},
};

use anyhow::Result;
use pyo3::{
    exceptions::{PyRuntimeError, PyValueError},
    prelude::*,
};
use rayon::ThreadPool;
use whyslide::{DeviceChoice, Progress};
use whyslide_job::locked;

use crate::errors::{describe, exception};

const TICK: Duration = Duration::from_millis(100);
/// A job that has not reported by then is left to end at its next report.
const TIME_TO_STOP: Duration = Duration::from_secs(1);

struct Threads {
    count: Option<usize>,
    /// With the process that started it, since a forked child has none of its threads.
    pool: Option<(u32, Arc<ThreadPool>)>,
}

static THREADS: Mutex<Threads> = Mutex::new(Threads { count: None, pool: None });

impl Threads {
    fn start(&mut self, count: Option<usize>) -> PyResult<Arc<ThreadPool>> {
        let pool = Arc::new(whyslide::thread_pool(count).map_err(exception)?);
        let old = self.pool.replace((std::process::id(), pool.clone()));
        // Dropping the parent's pool would wait for locks that nobody here holds.
        std::mem::forget(old.filter(|(process, _)| *process != std::process::id()));
        self.count = count;
        Ok(pool)
    }
}

fn pool() -> PyResult<Arc<ThreadPool>> {
    let threads = &mut *locked(&THREADS);
    match &threads.pool {
        Some((process, pool)) if *process == std::process::id() => Ok(pool.clone()),
        _ => threads.start(threads.count),
    }
}

#[pyfunction]
pub fn set_threads(count: Option<usize>) -> PyResult<()> {
    locked(&THREADS).start(count).map(drop)
}

#[pyfunction]
pub fn use_device(py: Python, name: &str) -> PyResult<Option<&'static str>> {
    let choice = match name {
        "auto" => DeviceChoice::Auto,
        "cpu" => DeviceChoice::Cpu,
        "gpu" => DeviceChoice::Gpu,
        _ => return Err(PyValueError::new_err(format!("the device is 'auto', 'cpu' or 'gpu', not {name:?}"))),
    };
    py.detach(|| whyslide::use_device(choice)).map_err(exception)
}

/// What a job and its caller share.
#[derive(Default)]
struct JobStatus {
    /// Its name, its steps and its status.
    stage: Mutex<(String, usize, String)>,
    done: AtomicUsize,
    is_stopped: AtomicBool,
}

enum Event<T> {
    Note(String),
    End(PyResult<T>),
}

struct Reporter<T> {
    shared: Arc<JobStatus>,
    events: Sender<Event<T>>,
}

impl<T: Send> Progress for Reporter<T> {
    fn begin(&self, stage: &str, steps: usize) {
        *locked(&self.shared.stage) = (stage.into(), steps, String::new());
        self.shared.done.store(0, Relaxed);
        self.advance(0);
    }

    fn advance(&self, steps: usize) {
        self.shared.done.fetch_add(steps, Relaxed);
        if self.shared.is_stopped.load(Relaxed) {
            whyslide::stop();
        }
    }

    fn status(&self, text: &str) {
        locked(&self.shared.stage).2 = text.into();
    }

    fn note(&self, text: &str) {
        self.events.send(Event::Note(text.into())).ok();
    }

    fn describe(&self, error: &anyhow::Error) -> String {
        describe(error)
    }
}

fn guarded<T>(job: impl FnOnce() -> Result<T>) -> PyResult<T> {
    match catch_unwind(AssertUnwindSafe(|| whyslide::until_stopped(job))) {
        Ok(result) => result.map_err(exception),
        Err(_) => Err(PyRuntimeError::new_err("whyslide crashed on this input; please report that")),
    }
}

/// `start` sets the job going; this then waits for it.
fn watch<T: Send>(start: impl FnOnce(Reporter<T>)) -> PyResult<T> {
    let (shared, (sender, events)) = (Arc::new(JobStatus::default()), channel());
    start(Reporter { shared: shared.clone(), events: sender });
    let mut display = None;
    let result = follow(&shared, &events, &mut display);
    if result.is_err() {
        shared.is_stopped.store(true, Relaxed);
        let deadline = Instant::now() + TIME_TO_STOP;
        while events.recv_timeout(deadline.saturating_duration_since(Instant::now())).is_ok() {}
    }
    if let Some(display) = display {
        Python::attach(move |py| display.into_bound(py).call_method0("close").map(drop))?;
    }
    result
}

fn follow<T>(shared: &JobStatus, events: &Receiver<Event<T>>, display: &mut Option<Py<PyAny>>) -> PyResult<T> {
    loop {
        let note = match events.recv_timeout(TICK) {
            Ok(Event::End(result)) => return result,
            Ok(Event::Note(text)) => Some(text),
            Err(RecvTimeoutError::Timeout) => None,
            Err(RecvTimeoutError::Disconnected) => unreachable!("a job always sends its end"),
        };
        let (stage, steps, status) = locked(&shared.stage).clone();
        Python::attach(|py| {
            py.check_signals()?;
            let display = match display {
                Some(display) => display,
                None => display.insert(py.import("whyslide._progress")?.call_method0("Display")?.unbind()),
            };
            match note {
                Some(text) => display.call_method1(py, "note", (text,)).map(drop),
                None => display.call_method1(py, "show", (stage, shared.done.load(Relaxed), steps, status)).map(drop),
            }
        })?;
    }
}

impl<T: Send> Reporter<T> {
    fn report_on(self, job: impl FnOnce(&dyn Progress) -> Result<T>) {
        self.events.send(Event::End(guarded(|| job(&self)))).ok();
    }
}

/// For a job of any length. Ctrl-C returns within a second, wherever the job is.
pub fn run<T: Send + 'static>(
    py: Python,
    job: impl FnOnce(&dyn Progress) -> Result<T> + Send + 'static,
) -> PyResult<T> {
    let pool = pool()?;
    py.detach(|| watch(|reporter| pool.spawn(move || reporter.report_on(job))))
}

/// For a job that borrows Python's memory, and so cannot be left running: it must report often.
pub fn run_borrowing<T: Send>(py: Python, job: impl FnOnce(&dyn Progress) -> Result<T> + Send) -> PyResult<T> {
    let pool = pool()?;
    py.detach(|| pool.in_place_scope(|scope| watch(|reporter| scope.spawn(move |_| reporter.report_on(job)))))
}

/// For a job that is over before anyone would interrupt it.
pub fn run_briefly<T: Send>(py: Python, job: impl FnOnce() -> Result<T> + Send) -> PyResult<T> {
    let pool = pool()?;
    py.detach(|| pool.install(|| guarded(job)))
}
