//! What a file's extension says of its format.

use std::path::Path;

/// Pictures and TIFF files, which are told apart by their contents.
pub(crate) const BUILT_IN: [&str; 9] = ["jpg", "jpeg", "png", "tif", "tiff", "svs", "btf", "tf8", "qptiff"];
/// Formats that only OpenSlide reads, although some are TIFF or JPEG on the outside.
pub(crate) const OPENSLIDE: [&str; 11] =
    ["ndpi", "mrxs", "scn", "bif", "vms", "vmu", "svslide", "dcm", "dicom", "czi", "avs"];

const EXPORT: &str = "export it as SVS or tiled TIFF with the scanner's own software";
const CONVERT: &str = "convert it to OME-TIFF with QuPath, or with bioformats2raw and raw2ometiff";

/// Formats that cannot be read: their extensions, their name, and what to do with them.
const UNREADABLE: [(&[&str], &str, &str); 12] = [
    (&["kfb", "kfbf"], "a KFBIO slide", EXPORT),
    (&["sdpc", "dyqx"], "a Sqray slide", EXPORT),
    (&["mds", "mdsx"], "a Motic slide", EXPORT),
    (&["tmap"], "a UNIC slide", EXPORT),
    (&["tron", "zyp", "dmetrix", "ibl", "csp", "vmic", "rts"], "a slide in a scanner's own format", EXPORT),
    (&["isyntax", "i2syntax"], "a Philips iSyntax slide", "convert it to OME-TIFF with isyntax2raw and raw2ometiff"),
    (&["vsi"], "an Olympus VSI slide", CONVERT),
    (&["nd2", "lif", "oir", "oib", "zvi"], "an image in a microscope's own format", CONVERT),
    (&["jp2", "j2k", "jpx"], "a bare JPEG 2000 image", CONVERT),
    (&["zarr"], "a Zarr image", "convert it to OME-TIFF with raw2ometiff or QuPath"),
    (&["bmp"], "a BMP picture", "save it as PNG or TIFF"),
    (&["webp", "heic"], "a WebP or HEIC picture", "save it as PNG or TIFF"),
];

pub(crate) fn has_extension(path: &Path, among: &[&str]) -> bool {
    path.extension().is_some_and(|found| among.iter().any(|known| found.eq_ignore_ascii_case(known)))
}

/// The message for a format that is known but cannot be read.
pub(crate) fn refusal(path: &Path) -> Option<String> {
    let (_, name, advice) = UNREADABLE.iter().find(|(extensions, ..)| has_extension(path, extensions))?;
    Some(format!("it is {name}, which whyslide cannot read: {advice}"))
}

/// Formats that cannot be read count too, so that such a slide is reported instead of being passed over.
pub(crate) fn is_image(path: &Path) -> bool {
    has_extension(path, &BUILT_IN) || has_extension(path, &OPENSLIDE) || refusal(path).is_some()
}
