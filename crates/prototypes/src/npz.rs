//! Reads candidates from a NumPy archive with `features` (n × d), `scores` (n) and optionally `ids` (n).

use std::{
    fs::File,
    io::{BufReader, Read},
    path::Path,
};

use anyhow::{Context, Result, bail, ensure};
use npyz::{DType, NpyFile, Order, TypeChar, half::f16, npz::NpzArchive};

use crate::{Candidates, Id};

/// This allows for a million candidates with a thousand features each.
const MOST_VALUES: u64 = 1 << 30;

type Archive = NpzArchive<BufReader<File>>;

pub fn read_npz(path: &Path) -> Result<Candidates> {
    read(path).with_context(|| path.display().to_string())
}

fn read(path: &Path) -> Result<Candidates> {
    let file = BufReader::new(File::open(path).context("cannot read the file")?);
    let archive = &mut Archive::new(file).context("it is damaged or not an .npz file (write it with numpy.savez)")?;
    let (shape, features) = floats(archive, "features")?;
    let &[count @ (1..), length @ (1..)] = &shape[..] else {
        bail!("features has shape {shape:?}, but must be n × d, with a row per candidate")
    };
    let (shape, scores) = floats(archive, "scores")?;
    ensure!(shape == [count] || shape == [count, 1], "scores has shape {shape:?}, but features has {count} rows");
    Candidates::of_rows(&features, length, &scores, ids(archive).context("cannot read ids")?)
}

fn kind(array: &NpyFile<impl Read>) -> Result<(TypeChar, u64)> {
    let size = array.shape().iter().try_fold(1u64, |size, &side| size.checked_mul(side));
    ensure!(
        size.is_some_and(|size| size <= MOST_VALUES),
        "its shape {:?} is past the limit of {MOST_VALUES} values",
        array.shape()
    );
    let DType::Plain(kind) = array.dtype() else { bail!("it holds records, not plain values") };
    Ok((kind.type_char(), kind.size_field()))
}

fn converted<T: npyz::Deserialize, U>(array: NpyFile<impl Read>, convert: impl Fn(T) -> U) -> Result<Vec<U>> {
    array.data()?.map(|value| Ok(convert(value.context("it is cut short")?))).collect()
}

fn integers(array: NpyFile<impl Read>) -> Result<Vec<i64>> {
    match kind(&array)? {
        (TypeChar::Int, 1) => converted::<i8, _>(array, i64::from),
        (TypeChar::Int, 2) => converted::<i16, _>(array, i64::from),
        (TypeChar::Int, 4) => converted::<i32, _>(array, i64::from),
        (TypeChar::Int, 8) => converted::<i64, _>(array, i64::from),
        (TypeChar::Uint, 1) => converted::<u8, _>(array, i64::from),
        (TypeChar::Uint, 2) => converted::<u16, _>(array, i64::from),
        (TypeChar::Uint, 4) => converted::<u32, _>(array, i64::from),
        (TypeChar::Uint, 8) => Ok(converted::<u64, _>(array, i64::try_from)?.into_iter().collect::<Result<_, _>>()?),
        _ => bail!("its type {} does not suit; convert it with .astype()", array.dtype().descr()),
    }
}

/// An array's shape, and its values row by row.
fn floats(archive: &mut Archive, name: &str) -> Result<(Vec<usize>, Vec<f32>)> {
    let names = archive.array_names().collect::<Vec<_>>().join(", ");
    let context = || format!("cannot read {name}");
    let array = archive
        .by_name(name)
        .with_context(context)?
        .with_context(|| format!("it has no array named {name}, only: {names}"))?;
    let shape = array.shape().iter().map(|&side| side as usize).collect::<Vec<_>>();
    let order = array.order();
    let values = kind(&array).and_then(|kind| match kind {
        (TypeChar::Float, 2) => converted(array, f16::to_f32),
        (TypeChar::Float, 4) => converted(array, |value: f32| value),
        (TypeChar::Float, 8) => converted(array, |value: f64| value as f32),
        _ => Ok(integers(array)?.into_iter().map(|value| value as f32).collect()),
    });
    let mut values = values.with_context(context)?;
    if let (&[rows, columns], Order::Fortran) = (&shape[..], order) {
        values = (0..values.len()).map(|index| values[index % columns * rows + index / columns]).collect();
    }
    Ok((shape, values))
}

fn ids(archive: &mut Archive) -> Result<Option<Vec<Id>>> {
    let Some(array) = archive.by_name("ids")? else { return Ok(None) };
    Ok(Some(match kind(&array)?.0 {
        TypeChar::UnicodeStr | TypeChar::ByteStr => converted(array, Id::Text)?,
        TypeChar::Int | TypeChar::Uint => integers(array)?.into_iter().map(Id::Number).collect(),
        _ => bail!("they must be integers or text; convert them with .astype(str)"),
    }))
}
