//! OpenSlide's C library, which is loaded when it is first needed.
#![allow(unsafe_code)]

use std::{
    ffi::{CStr, CString, OsString, c_char, c_void},
    path::Path,
    ptr::NonNull,
    str::FromStr,
    sync::LazyLock,
};

use anyhow::{Context, Result, anyhow, bail};
use libloading::Library;

/// Version 4 comes before version 3. macOS does not search Homebrew's folders, which differ between Apple silicon
/// and Intel.
const NAMES: [&str; 7] = [
    "libopenslide.so.1",
    "libopenslide.1.dylib",
    "/opt/homebrew/lib/libopenslide.1.dylib",
    "/usr/local/lib/libopenslide.1.dylib",
    "libopenslide-1.dll",
    "libopenslide.so.0",
    "libopenslide-0.dll",
];
pub(super) const HOW_TO_GET: &str = "Get OpenSlide 4.0.1 or newer from your package manager or \
    https://openslide.org/download/, or with `pip install openslide-bin`, and if it is not on the library path, \
    set WHYSLIDE_OPENSLIDE to the library's file";

/// The functions that are used, with the signatures of `openslide.h`.
pub(super) struct Api {
    open: unsafe extern "C" fn(*const c_char) -> *mut c_void,
    close: unsafe extern "C" fn(*mut c_void),
    error: unsafe extern "C" fn(*mut c_void) -> *const c_char,
    property: unsafe extern "C" fn(*mut c_void, *const c_char) -> *const c_char,
    read_region: unsafe extern "C" fn(*mut c_void, *mut u32, i64, i64, i32, i64, i64),
    pub version: String,
    _library: Library,
}

static API: LazyLock<Result<Api, String>> = LazyLock::new(|| {
    let mut attempts = candidates().into_iter().map(load);
    let first = attempts.next().expect("there is a name");
    first.or_else(|cause| attempts.find_map(Result::ok).ok_or(format!("{:#}", anyhow!(cause))))
});

fn candidates() -> Vec<OsString> {
    if let Some(named) = std::env::var_os("WHYSLIDE_OPENSLIDE") {
        return vec![named];
    }
    // A release archive has its own copy beside the program.
    let program = std::env::current_exe().and_then(std::fs::canonicalize).into_iter();
    let beside = program.flat_map(|path| NAMES.map(|name| path.with_file_name(name))).filter(|path| path.exists());
    beside.map(OsString::from).chain(NAMES.map(OsString::from)).collect()
}

fn load(name: OsString) -> Result<Api, libloading::Error> {
    // SAFETY: the library is OpenSlide, whose symbols have these signatures, and `Api` keeps it loaded.
    unsafe {
        let library = Library::new(&name)?;
        let version: unsafe extern "C" fn() -> *const c_char = *library.get(c"openslide_get_version")?;
        Ok(Api {
            open: *library.get(c"openslide_open")?,
            close: *library.get(c"openslide_close")?,
            error: *library.get(c"openslide_get_error")?,
            property: *library.get(c"openslide_get_property_value")?,
            read_region: *library.get(c"openslide_read_region")?,
            version: text(version()).unwrap_or_default(),
            _library: library,
        })
    }
}

pub(super) fn api() -> Result<&'static Api> {
    API.as_ref()
        .map_err(|cause| anyhow!("this format needs OpenSlide, which could not be loaded ({cause}). {HOW_TO_GET}"))
}

/// # Safety
/// `pointer` is null or a C string.
unsafe fn text(pointer: *const c_char) -> Option<String> {
    // SAFETY: the caller promises a C string.
    (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into())
}

/// An open slide. After its first error, every call on it fails.
pub(super) struct Handle {
    api: &'static Api,
    slide: NonNull<c_void>,
}

// SAFETY: OpenSlide documents every function but `openslide_close` as safe to call from several threads at once.
unsafe impl Send for Handle {}
// SAFETY: as above.
unsafe impl Sync for Handle {}

impl Drop for Handle {
    fn drop(&mut self) {
        // SAFETY: the slide is open, and nothing else can be using it.
        unsafe { (self.api.close)(self.slide.as_ptr()) }
    }
}

impl Handle {
    pub fn open(path: &Path) -> Result<Self> {
        let api = api()?;
        let name = CString::new(path.as_os_str().as_encoded_bytes())?;
        // SAFETY: the name is a C string.
        let slide = NonNull::new(unsafe { (api.open)(name.as_ptr()) }).with_context(|| {
            format!("OpenSlide {} does not know this file: it is damaged, or lacks its companion files", api.version)
        })?;
        let handle = Self { api, slide };
        handle.check().map(|()| handle)
    }

    fn check(&self) -> Result<()> {
        // SAFETY: the slide is open, and the result is null or a C string.
        let Some(error) = (unsafe { text((self.api.error)(self.slide.as_ptr())) }) else { return Ok(()) };
        if error.contains("JPEG XR") {
            bail!(
                "it is compressed with JPEG XR, which OpenSlide cannot read: save it from ZEN uncompressed or with \
                 zstd, or convert it to OME-TIFF with QuPath"
            );
        }
        bail!("OpenSlide cannot read it: {error}")
    }

    /// One of the standard properties, whose names start with `openslide.`.
    pub fn property<T: FromStr>(&self, name: &str) -> Option<T> {
        let name = CString::new(format!("openslide.{name}")).ok()?;
        // SAFETY: the slide is open, the name is a C string, and the result is null or a C string.
        unsafe { text((self.api.property)(self.slide.as_ptr(), name.as_ptr())) }?.parse().ok()
    }

    /// Premultiplied ARGB. The corner is in pixels of level 0, and the size in pixels of `level`.
    pub fn read_region(&self, level: usize, [x, y]: [i64; 2], (width, height): (u32, u32)) -> Result<Vec<u32>> {
        let mut words = vec![0; width as usize * height as usize];
        let slide = self.slide.as_ptr();
        // SAFETY: the slide is open, and the buffer has a word for each pixel asked for.
        unsafe { (self.api.read_region)(slide, words.as_mut_ptr(), x, y, level as i32, width.into(), height.into()) };
        self.check().map(|()| words)
    }
}
