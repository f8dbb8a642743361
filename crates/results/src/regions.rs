//! A finished region map: `regions.json`, and its patches read back from `regions.csv` and `shapes.safetensors`.

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use whyslide_predictions::{Recipe, RegionMap};
use whyslide_slide::{Point, Scale};
use whyslide_store::{Decoded, Format, Precision, Tensors};

use crate::{
    folder::{ImageFolder, Job, names::SHAPES},
    image::ImageInfo,
    json::read_versioned,
};

const FORMAT: Format = Format { kind: "file of shape functions", version: 1 };
/// The largest slide has no more, in patches of the smallest size.
const MOST_PATCHES: f64 = (1u64 << 28) as f64;
/// Shape functions shown behind a patch's own, for comparison.
const OTHERS: usize = 40;

/// `regions.json`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RegionRecord {
    pub format: u32,
    #[serde(flatten)]
    pub image: ImageInfo<Option<Scale>>,
    /// The model's hash.
    pub model: String,
    /// The version of whyslide that mapped. 0.3.0 did not record it.
    pub version: Option<String>,
    pub method: String,
    pub settings: Recipe,
    /// The negative and the positive class.
    pub classes: [String; 2],
    /// One of the classes; `None` for an image far larger than those the model was trained on.
    pub verdict: Option<String>,
    /// A patch's width and height in full-resolution pixels.
    pub patch_size: [f64; 2],
    /// How many patches count. In a far larger image, only those on tissue do.
    pub patches: usize,
    pub warning: Option<String>,
    pub positive_patches: usize,
    /// The marked share of the area of the patches that count.
    pub positive_share: f64,
    pub positive_mm2: Option<f64>,
}

impl RegionRecord {
    pub const FORMAT: u32 = crate::json::FORMAT;

    pub fn open(folder: &ImageFolder) -> Result<Self> {
        read_versioned(&folder.job_file(Job::Regions, "json"))
    }
}

#[derive(Serialize, Deserialize)]
struct Header {
    /// So that a file left by another run is not taken for this one's.
    record: RegionRecord,
    /// The patches that have a shape function, in order.
    patches: Vec<usize>,
}

/// The contents of `shapes.safetensors`.
pub fn shapes_file(record: &RegionRecord, map: &RegionMap) -> Result<Vec<u8>> {
    let mut tensors = Tensors::default();
    let values: Vec<f32> = map.shapes.values().flatten().copied().collect();
    tensors.put_floats("shapes", &[map.shapes.len(), record.settings.sweep.steps], &values, Precision::Single);
    tensors.encode(FORMAT, &Header { record: record.clone(), patches: map.shapes.keys().copied().collect() })
}

#[derive(Debug, Serialize)]
pub struct Patch {
    /// Counts row by row.
    pub index: usize,
    /// Its top left.
    pub at: Point,
    pub score: f32,
    pub marked: bool,
    /// The values of t.
    pub levels: Vec<f32>,
    /// `None` where the results did not keep it.
    pub shape: Option<Vec<f32>>,
    pub others: Vec<Vec<f32>>,
}

pub struct RegionLayer {
    pub record: RegionRecord,
    /// A patch's width and height, without the rounding of the record's, which would add up across a slide.
    pub step: [f64; 2],
    pub map: RegionMap,
}

impl RegionLayer {
    /// `None` if the image was never mapped.
    pub fn open(folder: &ImageFolder) -> Result<Option<Self>> {
        if !folder.has_result(Job::Regions) {
            return Ok(None);
        }
        let record = RegionRecord::open(folder)?;
        let path = folder.job_file(Job::Regions, "csv");
        let mut step = record.patch_size;
        let rows = csv::Reader::from_path(&path).and_then(|mut table| table.deserialize().collect());
        let rows: Vec<([f64; 2], f32, u8)> = rows.with_context(|| format!("cannot use {}", path.display()))?;
        for (axis, step) in step.iter_mut().enumerate() {
            let last = rows.iter().map(|row| row.0[axis]).fold(0., f64::max);
            if last >= *step {
                *step = last / (last / *step).round();
            }
        }
        // The last patch of a row may be a sliver, but less than a hundredth of one is rounding.
        let count = |length: u32, step: f64| (f64::from(length) / step - 0.01).ceil().max(1.);
        let place = |corner: [f64; 2]| [0, 1].map(|axis| (corner[axis] / step[axis]).round());
        let [columns, lines] = rows.iter().map(|row| place(row.0)).fold(
            [count(record.image.width, step[0]), count(record.image.height, step[1])],
            |[columns, lines], [column, line]| [columns.max(column + 1.), lines.max(line + 1.)],
        );
        ensure!(columns * lines <= MOST_PATCHES, "{} is damaged: it has too many patches", path.display());
        let (columns, length) = (columns as usize, (columns * lines) as usize);
        let mut map =
            RegionMap { columns, scores: vec![f32::NAN; length], marked: vec![false; length], ..RegionMap::default() };
        for (corner, score, positive) in rows {
            let [column, line] = place(corner).map(|count| count as usize);
            (map.scores[line * columns + column], map.marked[line * columns + column]) = (score, positive == 1);
        }
        if folder.file(SHAPES).exists() {
            let Decoded { tensors, settings: Header { record: own, patches }, .. } =
                Tensors::decode(&whyslide_store::read(&folder.file(SHAPES))?, FORMAT).context(SHAPES)?;
            if own == record {
                let steps = record.settings.sweep.steps;
                let values = tensors.floats("shapes", &[patches.len(), steps])?;
                map.shapes = patches.into_iter().zip(values.chunks(steps).map(Vec::from)).collect();
            }
        }
        Ok(Some(Self { record, step, map }))
    }

    /// The patch under a place, if it was scored.
    pub fn patch(&self, at: Point) -> Option<Patch> {
        let map = &self.map;
        let [column, line] = [at.x / self.step[0], at.y / self.step[1]].map(f64::floor);
        let is_inside = (0.0..map.columns as f64).contains(&column) && line >= 0.;
        let index = is_inside.then_some((line * map.columns as f64 + column) as usize)?;
        Some(Patch {
            index,
            at: Point { x: column * self.step[0], y: line * self.step[1] },
            score: *map.scores.get(index).filter(|score| !score.is_nan())?,
            marked: map.marked[index],
            levels: self.record.settings.sweep.levels(),
            shape: map.shapes.get(&index).cloned(),
            others: map.shapes.values().step_by(map.shapes.len() / OTHERS + 1).cloned().collect(),
        })
    }
}
