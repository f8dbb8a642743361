//! JSON as a stream, since an export of every cell on a slide can be larger than memory.

use std::{
    fs::File,
    io::{self, BufReader, Read},
    path::Path,
};

use anyhow::{Context, Result};
use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::de::DeserializeSeed;

/// The text that a bare `NaN` is read as.
pub(super) const NAN: &str = "~";

/// The outer error is of a file that cannot be opened, and the inner one of what it holds.
pub(super) fn read<S, T>(path: &Path, seed: S) -> Result<serde_json::Result<T>>
where
    S: for<'de> DeserializeSeed<'de, Value = T>,
{
    let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
    let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file);
    let strict = Strict { text, state: State::Outside };
    let mut json = serde_json::Deserializer::from_reader(BufReader::with_capacity(1 << 16, strict));
    Ok(seed.deserialize(&mut json).and_then(|value| json.end().map(|()| value)))
}

/// QuPath and Python write `NaN` and `Infinity` for a measurement without a value, which JSON does not allow. This
/// overwrites them with JSON that can be skipped, and that is still refused as a coordinate.
struct Strict<R> {
    text: R,
    state: State,
}

#[derive(Clone, Copy)]
enum State {
    Outside,
    InString,
    AfterBackslash,
    /// With the bytes that are yet to be written.
    Overwriting(&'static [u8]),
}

impl<R: Read> Read for Strict<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.text.read(buffer)?;
        for byte in &mut buffer[..length] {
            self.state = match (self.state, *byte) {
                (State::Outside, b'N') => State::Overwriting(b"\"~\""),
                (State::Outside, b'I') => State::Overwriting(b"1e999999"),
                (State::Outside, b'"') | (State::AfterBackslash, _) => State::InString,
                (State::InString, b'"') => State::Outside,
                (State::InString, b'\\') => State::AfterBackslash,
                (state, _) => state,
            };
            if let State::Overwriting([next, rest @ ..]) = self.state {
                *byte = *next;
                self.state = if rest.is_empty() { State::Outside } else { State::Overwriting(rest) };
            }
        }
        Ok(length)
    }
}
