//! Finds the image that an annotation file means, and gathers the marks of each image.

use std::{
    collections::{BTreeMap, HashMap},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use whyslide_job::{Setting, SettingError};
use whyslide_slide::{Point, inspect};

use crate::{
    Listed, Mark, MarkOptions,
    annotations::{Frame, ImageShapes},
    listing::images_in,
    names::{NameIndex, as_on_disk, extension, prefer_exact, short_names},
};

pub(crate) const LISTING: &str = "images.csv";
/// Where images are looked for, from the annotation file's folder, in this order.
const IMAGE_FOLDERS: [&str; 7] = [".", "images", "Images", "../images", "../Images", "../JPEGImages", ".."];

/// Keyed by place, so that a repeated row is one mark, and the order of rows changes nothing.
type Marks = BTreeMap<(u64, u64), Mark>;

struct Entry {
    listed: Listed,
    /// `None` until something says that the image was labelled.
    marks: Option<Marks>,
    /// The file that marked it, and the folder that this file gave for it.
    marked_by: Option<(PathBuf, PathBuf)>,
}

/// The images of a dataset, with the marks that have been read so far.
pub(crate) struct ImageSet<'a> {
    options: &'a MarkOptions,
    /// The name of the dataset, or `None` if `images.csv` has listed every image already.
    open_source: Option<String>,
    entries: Vec<Entry>,
    by_path: HashMap<PathBuf, usize>,
    by_name: NameIndex,
}

/// The same path, spelt in one way.
fn tidy(path: &Path) -> PathBuf {
    Path::new(".").join(path).components().collect()
}

impl<'a> ImageSet<'a> {
    fn empty(options: &'a MarkOptions, open_source: Option<String>) -> Self {
        Self { options, open_source, entries: Vec::new(), by_path: HashMap::new(), by_name: NameIndex::default() }
    }

    /// The images of `images.csv`, and no others. `are_labelled` says that one without marks has no mitosis.
    pub fn listed(listing: Vec<Listed>, are_labelled: bool, options: &'a MarkOptions) -> Self {
        let mut set = Self::empty(options, None);
        for listed in listing {
            set.add(listed, are_labelled.then(Marks::new));
        }
        set
    }

    /// The images in the folder that the user named, or else in the first one near `folder` that has any.
    pub fn near(folder: &Path, source: String, options: &'a MarkOptions) -> Result<Self> {
        let places = match &options.images {
            Some(named) => vec![named.clone()],
            None => IMAGE_FOLDERS.iter().map(|name| folder.join(name)).filter(|place| place.is_dir()).collect(),
        };
        let mut set = Self::empty(options, Some(source));
        for place in places {
            for path in images_in(&place)? {
                set.add_file(path);
            }
            if !set.entries.is_empty() {
                break;
            }
        }
        Ok(set)
    }

    /// Each image with its marks, or with `None` if nobody labelled it.
    pub fn into_images(self) -> impl Iterator<Item = (Listed, Option<Vec<Mark>>)> {
        self.entries.into_iter().map(|entry| (entry.listed, entry.marks.map(|marks| marks.into_values().collect())))
    }

    fn add(&mut self, listed: Listed, marks: Option<Marks>) {
        let path = tidy(&listed.path);
        self.by_name.add_image(&path);
        self.by_path.insert(path, self.entries.len());
        self.entries.push(Entry { listed, marks, marked_by: None });
    }

    /// Without a listing, each image is a case of its own.
    fn add_file(&mut self, path: PathBuf) {
        let listed = Listed {
            name: path.file_name().unwrap_or_default().to_string_lossy().into(),
            case: path.file_stem().unwrap_or_default().to_string_lossy().into(),
            path,
            source: self.open_source.clone().unwrap_or_default(),
            split: None,
            scale: self.options.scale,
            exhaustive: true,
            kind: None,
        };
        self.add(listed, None);
    }

    fn find(&mut self, file: &Path, name: &Path) -> Result<usize> {
        let is_listed = self.open_source.is_none();
        let beside = as_on_disk(tidy(&file.parent().unwrap_or(file).join(name)));
        if !is_listed && self.options.images.is_none() && beside.is_file() && !self.by_path.contains_key(&beside) {
            self.add_file(beside.clone());
        }
        if let Some(&index) = self.by_path.get(&beside) {
            return Ok(index);
        }
        // With a listing, a path that differs is another image, however alike the file names.
        ensure!(!is_listed || name.components().count() == 1, "{LISTING} does not list {}", name.display());
        // The name may have the extension of the file before it was converted. The 2 of "slide.2" is no extension.
        let has_extension = extension(name).starts_with(char::is_alphabetic);
        let forms = short_names(name).into_iter().take(if has_extension { usize::MAX } else { 1 });
        let mut matches = forms.map(|form| prefer_exact(self.by_name.get(form).iter().collect(), form));
        match &matches.find(|images| !images.is_empty()).unwrap_or_default()[..] {
            &[image] => Ok(self.by_path[image]),
            [] if is_listed => bail!("{LISTING} does not list {}", name.display()),
            [] => bail!(SettingError::new(
                format!("the image {} is not beside it or in a folder named images: say where it is", name.display()),
                [Setting::Images]
            )),
            several => bail!("{} could be any of {} images", name.display(), several.len()),
        }
    }

    /// Adds what `file` says of one image.
    pub fn mark(&mut self, file: &Path, found: ImageShapes) -> Result<()> {
        let name = PathBuf::from(found.image.replace('\\', "/"));
        let shapes = found.shapes.as_deref().unwrap_or_default();
        let place = || shapes.first().map_or(file.display().to_string(), |shape| shape.place.clone());
        let index = self.find(file, &name).with_context(place)?;
        let Entry { listed, marks, marked_by } = &mut self.entries[index];
        let folder = tidy(name.parent().unwrap_or(Path::new("")));
        let (first_file, first_folder) = marked_by.get_or_insert((file.into(), folder.clone()));
        ensure!(
            first_file == file,
            "{} and {} both mark {}: keep one",
            first_file.display(),
            file.display(),
            listed.name
        );
        ensure!(
            *first_folder == folder,
            "{} names images in two folders that would both be {}",
            file.display(),
            listed.path.display()
        );
        let origin = origin_in(listed, file, &found)?;
        listed.split = listed.split.or(found.split);
        let marks = marks.get_or_insert_default();
        for shape in shapes {
            let Some(label) = self.options.label(shape)? else { continue };
            let at = Point { x: shape.centre.x + origin.x, y: shape.centre.y + origin.y };
            let known = marks.entry((at.y.to_bits(), at.x.to_bits())).or_insert(Mark { at, label, size: shape.size });
            ensure!(known.label == label, "{}: this place is already marked with the other label", shape.place);
        }
        Ok(())
    }
}

/// Where the file's coordinates start in the image. Fails if the file was made for an image of another size.
fn origin_in(image: &Listed, file: &Path, found: &ImageShapes) -> Result<Point> {
    // Opening thousands of images takes time, so it is done only where the answer depends on it.
    if found.frame == Frame::Level0 && found.size.is_none() {
        return Ok(Point { x: 0., y: 0. });
    }
    let info = inspect(&image.path, image.scale).with_context(|| image.path.display().to_string())?;
    if let Some((width, height)) = found.size {
        ensure!(
            (width, height) == (info.width, info.height),
            "{} was made for {width} × {height} px, but {} is {} × {}",
            file.display(),
            image.name,
            info.width,
            info.height
        );
    }
    found.frame.origin(info.offset).with_context(|| file.display().to_string())
}
