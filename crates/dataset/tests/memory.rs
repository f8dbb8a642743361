//! Memory must not grow with the shapes that are ignored. This is the only test here, since it counts the allocations
//! of the whole process.

#![allow(unsafe_code)]

use std::{
    alloc::{GlobalAlloc, Layout, System},
    fs,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use serde_json::json;
use whyslide_dataset::*;
use whyslide_slide::{Point, RgbImage};

static IN_USE: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);

struct Counting;

// SAFETY: every call is passed on unchanged to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        PEAK.fetch_max(IN_USE.fetch_add(layout.size(), Relaxed) + layout.size(), Relaxed);
        // SAFETY: the caller has met the same conditions.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        IN_USE.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the caller has met the same conditions.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// The most bytes in use while an export with this many other shapes is read, as a region and as marks.
fn peak_with(others: usize, object_type: &str) -> usize {
    let square = |class: &str, object_type: &str, from: i32, to: i32| {
        let ring = [[from, from], [to, from], [to, to], [from, to], [from, from]];
        let properties = json!({ "objectType": object_type, "classification": { "name": class } });
        json!({ "geometry": { "type": "Polygon", "coordinates": [ring] }, "properties": properties }).to_string()
    };
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.geojson");
    let mut features = vec![square("Immune", object_type, 60, 70); others];
    features.extend([square("Tumor", "annotation", 0, 50), square("Mitosis", "annotation", 5, 9)]);
    fs::write(&path, format!(r#"{{"features":[{}],"type":"FeatureCollection"}}"#, features.join(","))).unwrap();
    RgbImage::new(80, 80).save(folder.path().join("a.png")).unwrap();

    let before = IN_USE.load(Relaxed);
    PEAK.store(before, Relaxed);
    let classes = RegionClasses { include: vec!["Tumor".into()], exclude: Vec::new() };
    assert_eq!(read_region(&path, &classes, Point { x: 0., y: 0. }).unwrap().region.area(), 2500.);
    let options = MarkOptions { ignored: vec!["Immune".into(), "Tumor".into()], ..MarkOptions::default() };
    assert_eq!(read_marked_images(&path, &options).unwrap().images[0].marks.len(), 1);
    PEAK.load(Relaxed) - before
}

#[test]
fn ignored_shapes_take_no_memory() {
    for object_type in ["cell", "detection", "annotation"] {
        let [few, many] = [10, 10_000].map(|others| peak_with(others, object_type));
        assert!(many < few + 10_000, "{object_type}: {few} bytes, then {many}");
    }
}
