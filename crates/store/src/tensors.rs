//! Safetensors files whose metadata holds a format, settings and a checksum.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, Result, bail, ensure};
use half::{bf16, f16, slice::HalfFloatSliceExt, vec::HalfFloatVecExt};
use safetensors::{Dtype, SafeTensors, tensor::TensorView};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::value::RawValue;

use crate::{ForeignWeights, Format, fingerprint, format::is_torch_file};

/// All metadata sits under one key. Several keys would be written in a random order, so equal files would differ.
const METADATA_KEY: &str = "whyslide";

#[derive(Serialize, Deserialize)]
struct Header {
    kind: String,
    format: u32,
    checksum: String,
    settings: Box<RawValue>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Precision {
    Half,
    Single,
}

#[derive(Clone)]
struct Entry {
    dtype: Dtype,
    shape: Vec<usize>,
    bytes: Vec<u8>,
}

/// Named arrays.
#[derive(Clone, Default)]
pub struct Tensors(BTreeMap<String, Entry>);

pub struct Decoded<Settings> {
    pub tensors: Tensors,
    pub settings: Settings,
    /// Identifies the settings and every tensor.
    pub checksum: String,
}

impl Tensors {
    pub fn put_floats(&mut self, name: &str, shape: &[usize], values: &[f32], precision: Precision) {
        assert_eq!(values.len(), shape.iter().product::<usize>(), "{name}");
        let (dtype, bytes) = match precision {
            Precision::Half => (Dtype::F16, bytemuck::cast_slice(&Vec::<f16>::from_f32_slice(values)).to_vec()),
            Precision::Single => (Dtype::F32, bytemuck::cast_slice(values).to_vec()),
        };
        self.0.insert(name.into(), Entry { dtype, shape: shape.to_vec(), bytes });
    }

    pub fn put_bytes(&mut self, name: &str, bytes: Vec<u8>) {
        self.0.insert(name.into(), Entry { dtype: Dtype::U8, shape: vec![bytes.len()], bytes });
    }

    pub fn contains(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    pub fn shape(&self, name: &str) -> Result<&[usize]> {
        Ok(&self.entry(name)?.shape)
    }

    /// Gives a tensor another shape of the same size.
    pub fn reshape(&mut self, name: &str, shape: &[usize]) -> Result<()> {
        let had = self.shape(name)?;
        ensure!(had.iter().product::<usize>() == shape.iter().product::<usize>(), "tensor {name} has shape {had:?}");
        self.0.entry(name.into()).and_modify(|entry| entry.shape = shape.into());
        Ok(())
    }

    /// Renames every tensor, and drops those for which `rename` gives `None`.
    pub fn renamed(self, rename: impl Fn(&str) -> Option<String>) -> Self {
        Self(self.0.into_iter().filter_map(|(name, entry)| Some((rename(&name)?, entry))).collect())
    }

    /// Adds a tensor of any type from its little-endian bytes.
    pub fn put_raw(&mut self, name: &str, dtype: Dtype, shape: &[usize], bytes: Vec<u8>) {
        self.0.insert(name.into(), Entry { dtype, shape: shape.into(), bytes });
    }

    fn entry(&self, name: &str) -> Result<&Entry> {
        self.0.get(name).with_context(|| format!("tensor {name} is missing"))
    }

    /// The values of a tensor, which must have this shape and be finite.
    pub fn floats(&self, name: &str, shape: &[usize]) -> Result<Vec<f32>> {
        let entry = self.entry(name)?;
        ensure!(entry.shape == shape, "tensor {name} has shape {:?}, not {shape:?}", entry.shape);
        let values: Vec<f32> = match entry.dtype {
            Dtype::F16 => bytemuck::pod_collect_to_vec::<u8, f16>(&entry.bytes).to_f32_vec(),
            Dtype::F32 => bytemuck::pod_collect_to_vec(&entry.bytes),
            Dtype::BF16 => bytemuck::pod_collect_to_vec::<u8, bf16>(&entry.bytes).to_f32_vec(),
            Dtype::F64 => {
                bytemuck::pod_collect_to_vec(&entry.bytes).into_iter().map(|value: f64| value as f32).collect()
            }
            other => bail!("tensor {name} holds {other:?}, not floating-point numbers"),
        };
        ensure!(values.iter().fold(true, |all, value| all & value.is_finite()), "tensor {name} holds NaN or infinity");
        Ok(values)
    }

    pub fn bytes(&self, name: &str) -> Result<&[u8]> {
        Ok(&self.entry(name)?.bytes)
    }

    /// Reads any safetensors file.
    pub fn parse(file: &[u8]) -> Result<Self> {
        let parsed = SafeTensors::deserialize(file).context("it is damaged, cut short or not a safetensors file")?;
        let entry =
            |view: TensorView| Entry { dtype: view.dtype(), shape: view.shape().into(), bytes: view.data().into() };
        Ok(Self(parsed.iter().map(|(name, view)| (name.into(), entry(view))).collect()))
    }

    fn checksum(&self, settings: &RawValue) -> String {
        let tensors = self.0.iter().flat_map(|(name, entry)| [name.as_bytes(), &entry.bytes]);
        fingerprint(std::iter::once(settings.get().as_bytes()).chain(tensors))
    }

    pub fn encode(&self, format: Format, settings: &impl Serialize) -> Result<Vec<u8>> {
        let settings = serde_json::value::to_raw_value(settings)?;
        let header =
            Header { kind: format.kind.into(), format: format.version, checksum: self.checksum(&settings), settings };
        let views = (self.0.iter())
            .map(|(name, entry)| Ok((name, TensorView::new(entry.dtype, entry.shape.clone(), &entry.bytes)?)))
            .collect::<Result<Vec<_>>>()?;
        Ok(safetensors::serialize(
            views,
            Some(HashMap::from([(METADATA_KEY.into(), serde_json::to_string(&header)?)])),
        )?)
    }

    /// Reads a file of this format, and checks its checksum. A PyTorch state dict fails with [`ForeignWeights`].
    pub fn decode<Settings: DeserializeOwned>(file: &[u8], format: Format) -> Result<Decoded<Settings>> {
        let foreign = ForeignWeights { expected: format.kind };
        ensure!(!is_torch_file(file), foreign);
        let tensors = Self::parse(file)?;
        let (_, metadata) = SafeTensors::read_metadata(file)?;
        let header = (metadata.metadata().as_ref().and_then(|entries| entries.get(METADATA_KEY))).ok_or(foreign)?;
        let header: Header = serde_json::from_str(header).context("its header is damaged")?;
        ensure!(header.kind == format.kind, "it is a {}, not a {}", header.kind, format.kind);
        ensure!(
            header.format <= format.version,
            "it has format {}, and this whyslide reads up to {}: use a newer whyslide",
            header.format,
            format.version
        );
        ensure!(tensors.checksum(&header.settings) == header.checksum, "it is damaged: its checksum does not match");
        let settings = serde_json::from_str(header.settings.get()).context("its settings cannot be read")?;
        Ok(Decoded { tensors, settings, checksum: header.checksum })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FORMAT: Format = Format { kind: "model", version: 1 };

    fn sample(format: Format) -> Vec<u8> {
        let mut tensors = Tensors::default();
        tensors.put_floats("half", &[2], &[0.5, -2.], Precision::Half);
        tensors.put_floats("bad", &[1], &[f32::NAN], Precision::Single);
        tensors.encode(format, &vec![0.25]).unwrap()
    }

    fn failure(file: &[u8]) -> String {
        Tensors::decode::<Vec<f64>>(file, FORMAT).err().expect("an error").to_string()
    }

    #[test]
    fn values_and_settings_come_back() {
        let Decoded { tensors, settings, .. } = Tensors::decode::<Vec<f64>>(&sample(FORMAT), FORMAT).unwrap();
        assert_eq!((tensors.floats("half", &[2]).unwrap(), settings), (vec![0.5, -2.], vec![0.25]));
        assert!(tensors.floats("half", &[1, 2]).unwrap_err().to_string().contains("shape [2], not [1, 2]"));
        assert!(tensors.floats("bad", &[1]).unwrap_err().to_string().contains("NaN"));
    }

    #[test]
    fn pytorch_weights_are_not_called_damaged() {
        let is_foreign = |file: &[u8]| Tensors::decode::<()>(file, FORMAT).err().unwrap().is::<ForeignWeights>();
        let view = TensorView::new(Dtype::F32, vec![1], &[0; 4]).unwrap();
        assert!(is_foreign(&safetensors::serialize([("conv1.weight", view)], None).unwrap()));
        // These are the first bytes that `torch.save` writes, today and before PyTorch 1.6.
        assert!(is_foreign(&[b"PK\x03\x04", &[0; 26][..], b"weights/data.pkl"].concat()));
        assert!(is_foreign(b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19"));

        assert!(!is_foreign(&[b"PK\x03\x04", &[0; 26][..], b"features.npy"].concat()));
        // A header of 640 bytes gives a safetensors file the first two bytes of a pickle.
        assert!(failure(b"\x80\x02\0\0\0\0\0\0{}").contains("cut short"));
    }

    #[test]
    fn damage_is_named() {
        let mut file = sample(FORMAT);
        for len in 0..file.len() {
            assert!(failure(&file[..len]).contains("cut short"));
        }
        *file.last_mut().unwrap() ^= 1;
        assert!(failure(&file).contains("checksum"));
        assert!(failure(&sample(Format { version: 2, ..FORMAT })).contains("newer whyslide"));
        assert_eq!(failure(&sample(Format { kind: "library", version: 1 })), "it is a library, not a model");
    }
}
