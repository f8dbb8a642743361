//! Scanners' own formats, through OpenSlide's C library, which is loaded when first needed.
#![allow(unsafe_code)]

use std::{
    ffi::{CStr, CString, OsString, c_char, c_void},
    path::Path,
    sync::LazyLock,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use libloading::Library;

use super::{Excerpt, Level, Reader, Source, on_glass};
use crate::{Point, Scale};

const NAMES: [&str; 6] = [
    "libopenslide.so.1",
    "libopenslide.1.dylib",
    "/opt/homebrew/lib/libopenslide.1.dylib",
    "libopenslide-1.dll",
    "libopenslide.so.0",
    "libopenslide-0.dll",
];
const ADVICE: &str = "Get OpenSlide 4 from your package manager or https://openslide.org/download/, \
    or with `pip install openslide-bin`, and if it is not on the library path, \
    set WHYSLIDE_OPENSLIDE to the library's file";

type Handle = *mut c_void;

/// The functions used, with the signatures of `openslide.h`.
struct Api {
    open: unsafe extern "C" fn(*const c_char) -> Handle,
    close: unsafe extern "C" fn(Handle),
    error: unsafe extern "C" fn(Handle) -> *const c_char,
    property: unsafe extern "C" fn(Handle, *const c_char) -> *const c_char,
    read_region: unsafe extern "C" fn(Handle, *mut u32, i64, i64, i32, i64, i64),
    _library: Library,
}

static API: LazyLock<Result<Api, String>> = LazyLock::new(|| {
    // A release archive has its own copy beside the program.
    let program = std::env::current_exe().and_then(std::fs::canonicalize).into_iter();
    let beside = program.flat_map(|path| NAMES.map(|name| path.with_file_name(name))).filter(|path| path.exists());
    let usual = || beside.map(OsString::from).chain(NAMES.map(OsString::from)).collect();
    let names = std::env::var_os("WHYSLIDE_OPENSLIDE").map_or_else(usual, |name| vec![name]);
    let mut attempts = names.iter().map(load);
    let first = attempts.next().expect("there is a name");
    first.or_else(|cause| attempts.find_map(Result::ok).ok_or(format!("{:#}", anyhow!(cause))))
});

fn load(name: &OsString) -> Result<Api, libloading::Error> {
    // SAFETY: the library is OpenSlide, whose symbols have these signatures; `Api` keeps it loaded.
    unsafe {
        let library = Library::new(name)?;
        Ok(Api {
            open: *library.get(c"openslide_open")?,
            close: *library.get(c"openslide_close")?,
            error: *library.get(c"openslide_get_error")?,
            property: *library.get(c"openslide_get_property_value")?,
            read_region: *library.get(c"openslide_read_region")?,
            _library: library,
        })
    }
}

struct OpenSlide {
    api: &'static Api,
    /// Never null, and open until this is dropped.
    handle: Handle,
    levels: Vec<Level>,
}

// SAFETY: OpenSlide documents every function but `openslide_close` as safe to call from several threads at once.
unsafe impl Send for OpenSlide {}
// SAFETY: as above.
unsafe impl Sync for OpenSlide {}

impl Drop for OpenSlide {
    fn drop(&mut self) {
        // SAFETY: the handle is open, and nothing else can be using it.
        unsafe { (self.api.close)(self.handle) }
    }
}

/// # Safety
/// `pointer` is null or a C string.
unsafe fn text(pointer: *const c_char) -> Option<String> {
    // SAFETY: as the caller promises.
    (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into())
}

impl OpenSlide {
    fn check(&self) -> Result<()> {
        // SAFETY: the handle is open, and the result is null or a C string.
        unsafe { text((self.api.error)(self.handle)) }
            .map_or(Ok(()), |error| bail!("OpenSlide cannot read it: {error}"))
    }

    fn property<T: std::str::FromStr>(&self, name: &str) -> Option<T> {
        let name = CString::new(format!("openslide.{name}")).ok()?;
        // SAFETY: the handle is open, the name is a C string, and the result is null or a C string.
        unsafe { text((self.api.property)(self.handle, name.as_ptr())) }?.parse().ok()
    }

    fn level(&self, index: usize) -> Option<Level> {
        let name = |part: &str| format!("level[{index}].{part}");
        Some(Level {
            width: self.property(&name("width"))?,
            height: self.property(&name("height"))?,
            downsample: [self.property(&name("downsample"))?; 2],
        })
    }
}

pub(super) fn open(path: &Path) -> Result<Source> {
    let api = API
        .as_ref()
        .map_err(|cause| anyhow!("this format needs OpenSlide, which could not be loaded ({cause}). {ADVICE}"))?;
    let name = CString::new(path.as_os_str().as_encoded_bytes())?;
    // SAFETY: the name is a C string.
    let handle = unsafe { (api.open)(name.as_ptr()) };
    ensure!(
        !handle.is_null(),
        "OpenSlide does not know this file: it is damaged, lacks its companion files, or (for DICOM) needs OpenSlide 4"
    );
    let mut slide = OpenSlide { api, handle, levels: Vec::new() };
    slide.check()?;
    slide.levels = (0..).map_while(|index| slide.level(index)).collect();
    slide.levels.first().context("OpenSlide finds no pixels in it")?;

    let scale = slide.property("mpp-x").zip(slide.property("mpp-y")).map(|(x, y)| (Scale { x, y }, "OpenSlide's mpp"));
    let offset = Point { x: slide.property("bounds-x").unwrap_or(0.), y: slide.property("bounds-y").unwrap_or(0.) };
    let format = format!("{}, through OpenSlide", slide.property::<String>("vendor").unwrap_or_default());
    Ok(Source { offset, ..Source::new(&format, slide.levels.clone(), scale, slide) })
}

impl Reader for OpenSlide {
    fn read(&self, level: usize, excerpt: &mut Excerpt) -> Result<()> {
        // OpenSlide would shift a corner outside the slide by part of a pixel.
        let (left, top, Level { width, height, downsample }) =
            (excerpt.left.max(0), excerpt.top.max(0), self.levels[level]);
        let width = (excerpt.left + i64::from(excerpt.width)).min(width.into()) - left;
        let height = (excerpt.top + i64::from(excerpt.height)).min(height.into()) - top;
        if width <= 0 || height <= 0 {
            return Ok(());
        }
        let mut words = vec![0u32; (width * height) as usize];
        let [x, y] = [left, top].map(|at| (at as f64 * downsample[0]).round() as i64);
        // SAFETY: the handle is open, and the buffer has a word for each pixel asked for.
        unsafe { (self.api.read_region)(self.handle, words.as_mut_ptr(), x, y, level as i32, width, height) };
        self.check()?;
        let pixels: Vec<[u8; 3]> = words
            .iter()
            .map(|word| word.to_be_bytes())
            .map(|[alpha, colour @ ..]| on_glass(colour, alpha, true))
            .collect();
        excerpt.copy(pixels.as_flattened(), width as usize, (left, top), (width as u32, height as u32));
        Ok(())
    }
}
