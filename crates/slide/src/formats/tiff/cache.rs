use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use anyhow::{Result, anyhow};
use image::RgbImage;
use lru::LruCache;

/// A level, and a column and row of its chunks.
type Key = (usize, (u32, u32));
type Slot = Arc<OnceLock<Result<Arc<RgbImage>, String>>>;
/// Each with the bytes counted for it.
type Entries = LruCache<Key, (Slot, usize)>;

/// What an entry costs beyond its pixels, so that missing tiles are bounded too.
const OVERHEAD: usize = 512;

/// The chunks decoded most recently. Two threads that want one chunk decode it once.
pub(super) struct Cache {
    most_bytes: usize,
    /// With the sum of their bytes.
    state: Mutex<(Entries, usize)>,
}

impl Cache {
    pub fn new(most_bytes: usize) -> Self {
        Self { most_bytes, state: Mutex::new((LruCache::unbounded(), 0)) }
    }

    pub fn get(&self, key: Key, decode: impl FnOnce() -> Result<RgbImage>) -> Result<Arc<RgbImage>> {
        let state = || self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let slot = state().0.get_or_insert(key, Default::default).0.clone();
        let decoded = slot.get_or_init(|| {
            let decoded = decode().map(Arc::new).map_err(|error| format!("{error:#}"));
            let (entries, total) = &mut *state();
            if let Some((_, bytes)) = entries.get_mut(&key).filter(|(_, bytes)| *bytes == 0) {
                *bytes = OVERHEAD + decoded.as_ref().map_or(0, |pixels| pixels.len());
                *total += *bytes;
            }
            // A chunk larger than the whole allowance stays, or it would be decoded for every crop.
            while *total > self.most_bytes && entries.len() > 1 {
                *total -= entries.pop_lru().map_or(0, |(_, (_, bytes))| bytes);
            }
            decoded
        });
        decoded.clone().map_err(|error| anyhow!(error))
    }
}
