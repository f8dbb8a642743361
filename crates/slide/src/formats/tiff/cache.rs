//! The cache of decoded chunks, which all of a file's scenes and levels share.

use std::sync::Arc;

use image::RgbImage;
use quick_cache::{DefaultHashBuilder, OptionsBuilder, Weighter, sync::DefaultLifecycle};

use super::{chunks::Place, file::Page};

/// This holds the chunks under one of the detector's tiles, so that its crops need no second decoding.
const BYTES_PER_THREAD: u64 = 40 << 20;
/// Strips span the image, so the cache must hold all those under one of the detector's tiles.
const STRIP_ROWS: u64 = 2800;
/// What an entry costs beyond its pixels, so that missing tiles are bounded too.
const OVERHEAD: u64 = 512;
/// The share of the cache that is kept for chunks used more than once. It is small because a slide is read in one
/// sweep, in which the newest chunks are the ones that are needed again.
const HOT_SHARE: f64 = 0.1;

/// A raster's id, and a place in it.
type Key = (u64, Place);
pub(super) type TileCache = quick_cache::sync::Cache<Key, Arc<RgbImage>, Bytes>;

#[derive(Clone)]
pub(super) struct Bytes {
    max: u64,
}

impl Weighter<Key, Arc<RgbImage>> for Bytes {
    fn weight(&self, _: &Key, pixels: &Arc<RgbImage>) -> u64 {
        (OVERHEAD + pixels.len() as u64).min(self.max)
    }
}

pub(super) fn for_page(page: &Page) -> TileCache {
    let strips = if page.is_tiled { 0 } else { (u64::from(page.size.0) * 3 * STRIP_ROWS).min(2 << 30) };
    let capacity = BYTES_PER_THREAD * rayon::current_num_threads() as u64 + strips;
    // The cache turns away an entry that outweighs the hot share, and a large strip would then be decoded for every
    // crop. Such a strip counts as just under that share.
    let weighter = Bytes { max: (capacity as f64 * HOT_SHARE) as u64 - 1 };
    let mut options = OptionsBuilder::new();
    options.shards(1).weight_capacity(capacity).estimated_items_capacity(1024).hot_allocation(HOT_SHARE);
    let options = options.build().expect("the options are valid");
    TileCache::with_options(options, weighter, DefaultHashBuilder::default(), DefaultLifecycle::default())
}
