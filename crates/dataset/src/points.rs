//! Datasets of marked cells: joins annotation files to their images.

use std::{
    collections::{BTreeMap, HashMap},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use whyslide_job::{Setting, SettingError};
use whyslide_slide::{Point, inspect};
use whyslide_store::entries;

use crate::{
    Listed, Mark, MarkOptions, MarkedImage,
    annotations::{Frame, ImageShapes, has_shapes, is_document, read_shapes},
    kinds::{KINDS, read_kinds},
    listing::{images_in, read_listing, source_name},
    names::short_names,
    table::{Table, is_table},
};

const LISTING: &str = "images.csv";
const POINTS: &str = "points.csv";
/// Where images are looked for, from the annotation file's folder, in this order.
const IMAGE_FOLDERS: [&str; 7] = [".", "images", "Images", "../images", "../Images", "../JPEGImages", ".."];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct MarkedImages {
    pub images: Vec<MarkedImage>,
    /// Images that nobody labelled. They are left out, since they may well hold mitoses.
    pub unlabelled: Vec<String>,
}

/// Whether this is a table or an annotation file, or a folder with `images.csv`.
pub fn is_marked_dataset(path: &Path) -> bool {
    path.join(LISTING).exists() || is_table(path) || is_document(path)
}

/// `dataset` is a folder with `images.csv` and `points.csv`, a folder of annotation files, or one such file.
pub fn read_marked_images(dataset: &Path, options: &MarkOptions) -> Result<MarkedImages> {
    ensure!(dataset.exists(), "{} does not exist", dataset.display());
    let folder = if dataset.is_dir() { dataset } else { dataset.parent().unwrap_or(dataset) };
    let listing = folder
        .join(LISTING)
        .exists()
        .then(|| read_listing(&Table::read(&folder.join(LISTING), &["image"])?, options.scale))
        .transpose()?;
    let files =
        if dataset.is_dir() || dataset.ends_with(LISTING) { annotation_files(folder)? } else { vec![dataset.into()] };
    ensure!(
        !files.is_empty(),
        "{} is not a dataset: it has no {POINTS}, and no GeoJSON, COCO, ASAP, VOC or CSV annotations",
        dataset.display()
    );

    // In this format, to list an image is to say that it was labelled, even if it has no mark.
    let is_native = listing.is_some() && files[0].ends_with(POINTS);
    let mut shelf = Shelf {
        is_closed: listing.is_some(),
        source: source_name(folder)?,
        options,
        entries: Vec::new(),
        by_path: HashMap::new(),
        by_name: HashMap::new(),
        spoken: HashMap::new(),
    };
    match listing {
        Some(listing) => listing.into_iter().for_each(|listed| shelf.add(listed, is_native)),
        None => shelf.stock(files[0].parent().unwrap_or(folder))?,
    }
    let mut unlabelled = Vec::new();
    for file in &files {
        for sheet in read_shapes(file, &|shape| Ok(options.label(shape)?.is_some()))? {
            match sheet.shapes {
                Some(_) => shelf.mark(file, sheet)?,
                None => unlabelled.push(sheet.image),
            }
        }
    }
    let mut images = Vec::new();
    for (listed, marks) in shelf.entries {
        match marks {
            Some(marks) => images.push(MarkedImage { listed, marks: marks.into_values().collect() }),
            None if dataset.is_dir() && !unlabelled.contains(&listed.name) => unlabelled.push(listed.name),
            None => {}
        }
    }
    ensure!(!images.is_empty(), "{} marks no image", dataset.display());
    if is_native && folder.join(KINDS).exists() {
        let mitoses = images.iter().map(|image| (image.path.clone(), image.mitoses().count())).collect();
        let mut kinds = read_kinds(&Table::read(&folder.join(KINDS), &["image", "atypical"])?, &mitoses)?;
        for image in &mut images {
            image.listed.kind = kinds.remove(&image.path);
        }
    }
    Ok(MarkedImages { images, unlabelled })
}

fn annotation_files(folder: &Path) -> Result<Vec<PathBuf>> {
    if folder.join(POINTS).exists() {
        return Ok(vec![folder.join(POINTS)]);
    }
    for place in
        [".", "annotations", "Annotations"].map(|name| folder.join(name)).into_iter().filter(|place| place.is_dir())
    {
        let all = entries(&place)?.into_iter().filter(|path| {
            !path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".") || name == LISTING)
        });
        // A table without coordinates holds splits or notes.
        let found: Vec<PathBuf> = all.filter(|path| is_document(path) || is_table(path) && has_shapes(path)).collect();
        if !found.is_empty() {
            return Ok(found.iter().map(|path| path.components().collect()).collect());
        }
    }
    Ok(Vec::new())
}

/// Keyed by place, so that a repeated row is one mark, and the order of rows changes nothing.
type Marks = BTreeMap<(u64, u64), Mark>;

/// The images at hand, each with its marks once a sheet has spoken of it.
struct Shelf<'a> {
    /// Whether `images.csv` has named all images.
    is_closed: bool,
    source: String,
    options: &'a MarkOptions,
    entries: Vec<(Listed, Option<Marks>)>,
    by_path: HashMap<PathBuf, usize>,
    by_name: HashMap<String, Vec<usize>>,
    /// For each image that a sheet has spoken of: that sheet's file, and the folder that it put the image in.
    spoken: HashMap<usize, (PathBuf, PathBuf)>,
}

fn stem(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into()
}

fn tidy(path: &Path) -> PathBuf {
    Path::new(".").join(path).components().collect()
}

impl Shelf<'_> {
    fn add(&mut self, listed: Listed, is_marked: bool) {
        self.by_path.insert(tidy(&listed.path), self.entries.len());
        for name in short_names(&listed.path) {
            self.by_name.entry(name.to_string_lossy().into()).or_default().push(self.entries.len());
        }
        self.entries.push((listed, is_marked.then(Marks::new)));
    }

    /// Without a listing, each image is a case of its own.
    fn add_file(&mut self, path: PathBuf) {
        let name = path.file_name().unwrap_or_default().to_string_lossy().into();
        self.add(
            Listed {
                case: stem(&path),
                path,
                name,
                source: self.source.clone(),
                split: None,
                scale: self.options.scale,
                exhaustive: true,
                kind: None,
            },
            false,
        );
    }

    /// Takes in the first nearby folder that has images.
    fn stock(&mut self, near: &Path) -> Result<()> {
        let places = self
            .options
            .images
            .clone()
            .map_or_else(|| IMAGE_FOLDERS.map(|name| near.join(name)).into(), |folder| vec![folder]);
        for place in places.iter().filter(|place| place.is_dir() || self.options.images.is_some()) {
            images_in(place)?.into_iter().for_each(|path| self.add_file(path));
            if !self.entries.is_empty() {
                break;
            }
        }
        Ok(())
    }

    fn find(&mut self, file: &Path, name: &str) -> Result<usize> {
        let name = PathBuf::from(name.replace('\\', "/"));
        let beside = tidy(&file.parent().unwrap_or(file).join(&name));
        if !self.is_closed && self.options.images.is_none() && beside.is_file() && !self.by_path.contains_key(&beside) {
            self.add_file(beside.clone());
        }
        if let Some(&index) = self.by_path.get(&beside) {
            return Ok(index);
        }
        // With a listing, a path that differs is another image, however alike the file names.
        ensure!(!self.is_closed || name.components().count() == 1, "{LISTING} does not list {}", name.display());
        // The name may lack its extension, or have that of the file before it was converted.
        let whole = name.file_name().unwrap_or_default().to_string_lossy();
        let alike = short_names(&name).into_iter().find_map(|name| self.by_name.get(&*name.to_string_lossy()));
        let alike = alike.map_or(&[][..], Vec::as_slice);
        let exact: Vec<usize> =
            alike.iter().copied().filter(|&index| self.entries[index].0.path.ends_with(&*whole)).collect();
        match (&exact[..], alike) {
            (&[index], _) | (_, &[index]) => Ok(index),
            (_, []) if self.is_closed => bail!("{LISTING} does not list {}", name.display()),
            (_, []) => bail!(SettingError::new(
                format!("the image {} is not beside it or in a folder named images: say where it is", name.display()),
                [Setting::Images]
            )),
            _ => bail!("{} could be any of {} images", name.display(), alike.len()),
        }
    }

    fn mark(&mut self, file: &Path, sheet: ImageShapes) -> Result<()> {
        let shapes = sheet.shapes.unwrap_or_default();
        let index = self
            .find(file, &sheet.image)
            .with_context(|| shapes.first().map_or(file.display().to_string(), |shape| shape.place.clone()))?;
        let (listed, marks) = &mut self.entries[index];
        let folder = tidy(Path::new(&sheet.image.replace('\\', "/")).parent().unwrap_or(Path::new("")));
        let (first_file, first_folder) = self.spoken.entry(index).or_insert((file.into(), folder.clone()));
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
        let mut offset = Point { x: 0., y: 0. };
        if sheet.frame != Frame::Level0 || sheet.size.is_some() {
            let info = inspect(&listed.path, listed.scale).with_context(|| listed.path.display().to_string())?;
            let (width, height) = sheet.size.unwrap_or((info.width, info.height));
            ensure!(
                (width, height) == (info.width, info.height),
                "{} was made for {width} × {height} px, but {} is {} × {}",
                file.display(),
                listed.name,
                info.width,
                info.height
            );
            offset = sheet.frame.origin(info.offset).with_context(|| file.display().to_string())?;
        }
        listed.split = listed.split.or(sheet.split);
        let marks = marks.get_or_insert_default();
        for shape in shapes {
            let Some(label) = self.options.label(&shape)? else { continue };
            let at = Point { x: shape.centre.x + offset.x, y: shape.centre.y + offset.y };
            let known = marks.entry((at.y.to_bits(), at.x.to_bits())).or_insert(Mark { at, label, size: shape.size });
            ensure!(known.label == label, "{}: this place is already marked with the other label", shape.place);
        }
        Ok(())
    }
}
