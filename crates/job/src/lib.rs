//! What long jobs share: progress, stopping, threads, and errors that a setting mends.

mod progress;
mod setting;
mod stop;
mod threads;

pub use progress::{Advance, Progress, in_shares};
pub use setting::{Setting, SettingError, describe_error};
pub use stop::{Stopped, catch_panic, stop, until_stopped};
pub use threads::{bounded_map, locked, on_own_threads, thread_pool};
