//! Locks, writes and stamps, on real files.

use std::{
    fs::{self, File},
    path::Path,
    time::{Duration, UNIX_EPOCH},
};

use whyslide_store::*;

const FORMAT: Format = Format { kind: "model", version: 1 };

fn set_modified(path: &Path, seconds: u64) {
    File::options().write(true).open(path).unwrap().set_modified(UNIX_EPOCH + Duration::from_secs(seconds)).unwrap();
}

fn make_read_only(path: &Path) {
    let mut permissions = path.metadata().unwrap().permissions();
    permissions.set_readonly(true);
    fs::set_permissions(path, permissions).unwrap();
}

#[test]
fn a_lock_excludes_others_until_it_is_dropped() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("new/lock");
    let held = lock(&path).unwrap();
    assert!(try_lock(&path).unwrap().is_none());
    drop(held);

    fs::write(&path, "kept").unwrap();
    drop(lock(&path).unwrap());
    make_read_only(&path);
    let held = try_lock(&path).unwrap().expect("the lock is free");
    assert!(try_lock(&path).unwrap().is_none());
    drop(held);
    assert_eq!(fs::read(&path).unwrap(), b"kept");
}

#[test]
fn threads_that_take_a_lock_lose_no_update() {
    let folder = tempfile::tempdir().unwrap();
    let counter = folder.path().join("counter");
    fs::write(&counter, "0").unwrap();
    let increment = || {
        let _held = lock(&folder.path().join("lock")).unwrap();
        let count: u32 = fs::read_to_string(&counter).unwrap().parse().unwrap();
        std::thread::yield_now();
        fs::write(&counter, (count + 1).to_string()).unwrap();
    };
    std::thread::scope(|scope| {
        for _ in 0..20 {
            scope.spawn(increment);
        }
    });
    assert_eq!(fs::read_to_string(&counter).unwrap(), "20");
}

#[test]
fn equal_contents_are_not_written_again() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a");
    assert_eq!(modification_stamp(&path), "");
    write_if_changed(&path, "one").unwrap();
    set_modified(&path, 7);
    write_if_changed(&path, "one").unwrap();
    assert_eq!(modification_stamp(&path), "3 7000000000");
    write_if_changed(&path, "two").unwrap();
    assert_eq!(fs::read(&path).unwrap(), b"two");
}

#[test]
fn only_a_large_files_fingerprint_is_sampled() {
    const SHA256_OF_ABC: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a");
    fs::write(&path, "abc").unwrap();
    assert_eq!((file_fingerprint(&path).unwrap().as_str(), is_sampled(&path)), (SHA256_OF_ABC, false));

    File::create(&path).unwrap().set_len(70_000_000).unwrap();
    set_modified(&path, 7);
    assert_eq!((modification_stamp(&path).as_str(), is_sampled(&path)), ("70000000 7000000000", true));
}

#[test]
fn a_destination_is_checked_without_leaving_anything() {
    let folder = tempfile::tempdir().unwrap();
    let failure = |name: &str| format!("{:#}", FORMAT.check_destination(&folder.path().join(name)).unwrap_err());
    FORMAT.check_destination(&folder.path().join("new/deeper/model")).unwrap();
    assert!(entries(folder.path()).unwrap().is_empty());

    let model = folder.path().join("model");
    write_whole(&model, Tensors::default().encode(FORMAT, &()).unwrap()).unwrap();
    FORMAT.check_destination(&model).unwrap();
    assert!(failure("model/under/a/file").starts_with("cannot write"));
    assert!(failure(&"long".repeat(100)).starts_with("cannot write"));
    assert!(failure("new/").contains("is a folder"));
    make_read_only(&model);
    assert!(failure("model").ends_with("it is read-only"));
    assert_eq!(entries(folder.path()).unwrap(), [model]);

    #[cfg(unix)]
    {
        std::os::unix::fs::symlink("unmounted", folder.path().join("share")).unwrap();
        assert!(failure("share/model").starts_with("cannot write"));
    }
}
