//! TIFF's general-purpose compressions.
//!
//! The `tiff` crate stops as soon as it has enough bytes, so it never reaches the checksum or end code that would
//! show damage. These functions read each stream to its end.

use std::io::Read;

use anyhow::{Context, Result, bail, ensure};
use flate2::{Decompress, FlushDecompress, Status};
use ruzstd::decoding::StreamingDecoder;
use weezl::{BitOrder, LzwStatus};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Compression {
    None,
    Lzw,
    Deflate,
    PackBits,
    Zstd,
}

impl Compression {
    pub fn from_tiff(code: u32) -> Option<Self> {
        Some(match code {
            1 => Self::None,
            5 => Self::Lzw,
            8 | 32946 => Self::Deflate,
            32773 => Self::PackBits,
            34926 | 50000 => Self::Zstd,
            _ => return None,
        })
    }

    /// Gives `needed` bytes. A chunk at the bottom of an image may be stored at its `padded` length instead.
    pub fn decompress(self, data: Vec<u8>, needed: usize, padded: usize) -> Result<Vec<u8>> {
        let mut bytes = match self {
            Self::None => data,
            Self::Lzw => lzw(&data, padded).context("LZW")?,
            Self::Deflate => deflate(&data, padded).context("Deflate")?,
            Self::PackBits => packbits(&data, padded).context("PackBits")?,
            Self::Zstd => zstd(&data, padded).context("zstd")?,
        };
        // Without a checksum, a wrong length is often the only sign of damage.
        let may_be_longer = matches!(self, Self::None | Self::Deflate);
        ensure!(
            bytes.len() == needed || bytes.len() == padded || may_be_longer && bytes.len() > needed,
            "a tile or strip holds {} bytes instead of {needed}",
            bytes.len()
        );
        bytes.truncate(needed);
        Ok(bytes)
    }
}

const NO_END: &str = "the data does not end where it should";

fn deflate(data: &[u8], max_length: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(max_length + 1);
    // The end of the stream is reported only once its Adler-32 checksum has matched.
    let status = Decompress::new(true).decompress_vec(data, &mut bytes, FlushDecompress::Finish)?;
    ensure!(status == Status::StreamEnd, NO_END);
    Ok(bytes)
}

fn lzw(mut data: &[u8], max_length: usize) -> Result<Vec<u8>> {
    let mut decoder = weezl::decode::Decoder::with_tiff_size_switch(BitOrder::Msb, 8);
    let mut bytes = vec![0; max_length + 1];
    let mut length = 0;
    while !decoder.has_ended() {
        let step = decoder.decode_bytes(data, &mut bytes[length..]);
        data = &data[step.consumed_in..];
        length += step.consumed_out;
        ensure!(!matches!(step.status?, LzwStatus::NoProgress) && length <= max_length, NO_END);
    }
    bytes.truncate(length);
    Ok(bytes)
}

fn packbits(mut data: &[u8], max_length: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(max_length);
    while bytes.len() <= max_length {
        data = match *data {
            // Some writers pad to an even length.
            [] | [0] => return Ok(bytes),
            [128, ref rest @ ..] => rest,
            [count @ ..128, ref rest @ ..] => {
                let (literal, rest) = rest.split_at_checked(usize::from(count) + 1).context(NO_END)?;
                bytes.extend_from_slice(literal);
                rest
            }
            [count, value, ref rest @ ..] => {
                bytes.resize(bytes.len() + 257 - usize::from(count), value);
                rest
            }
            [_] => break,
        };
    }
    bail!(NO_END)
}

fn zstd(data: &[u8], max_length: usize) -> Result<Vec<u8>> {
    let mut decoder = StreamingDecoder::new(data)?;
    let mut bytes = Vec::with_capacity(max_length + 1);
    decoder.by_ref().take(max_length as u64 + 1).read_to_end(&mut bytes)?;
    let frame = decoder.into_frame_decoder();
    ensure!(frame.is_finished(), NO_END);
    // The checksum is optional, and libtiff writes none.
    let stated = frame.get_checksum_from_data();
    ensure!(stated.is_none() || stated == frame.get_calculated_checksum(), "the checksum does not match");
    Ok(bytes)
}
