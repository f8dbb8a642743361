//! One resolution of one image, whose chunks are decoded to RGB.

use std::cmp::Reverse;

use anyhow::{Context, Result, ensure};
use image::RgbImage;

use super::{
    chunks::{Chunks, Place},
    file::{Page, TiffFile, photometric},
};
use crate::{
    codecs::Samples,
    source::{DAMAGED, on_glass},
};

/// What a pixel's first samples mean.
enum Colours {
    Rgb,
    /// One sample, which is an index into these 256 colours. Grey images are read in this way too.
    Indexed(Vec<[u8; 3]>),
}

pub(super) struct Raster {
    /// Tells this raster from the file's others.
    pub id: u64,
    /// One page, or one each for red, green and blue.
    pages: Vec<Chunks>,
    colours: Colours,
    /// If the sample after the colours is an opacity: whether the colours are premultiplied by it.
    alpha: Option<bool>,
}

impl Raster {
    /// `None` for a kind of page that can only be decoded whole, such as CMYK, one bit or floating point.
    pub fn open(file: &mut TiffFile, pages: &[&Page], first: &Page) -> Result<Option<Self>> {
        let chunks = pages.iter().map(|page| Chunks::open(file, page, first)).collect::<Result<Vec<_>>>()?;
        if !chunks.iter().all(Chunks::is_decodable) || pages.iter().any(|page| !page.is_unsigned || page.predictor > 2)
        {
            return Ok(None);
        }
        ensure!(
            chunks.iter().all(|own| (own.size, own.chunk) == (chunks[0].size, chunks[0].chunk)),
            "its red, green and blue planes differ in size or tiling"
        );
        let page = pages[0];
        let colours = if pages.len() == 3 { Some(Colours::Rgb) } else { Colours::of(page, &chunks[0]) };
        let Some(colours) = colours else { return Ok(None) };
        let samples = page.samples as usize;
        ensure!(samples <= colours.samples() + 1, "it holds {samples} channels, so it is not an RGB image of H&E");
        let alpha = (samples > colours.samples() && page.extra_sample > 0).then_some(page.extra_sample == 1);
        Ok(Some(Self { id: page.offset, pages: chunks, colours, alpha }))
    }

    /// The size and tiling, which all of the raster's pages share.
    pub fn layout(&self) -> &Chunks {
        &self.pages[0]
    }

    pub fn is_missing(&self, place: Place) -> bool {
        self.pages.iter().all(|page| page.stored_bytes(place) == 0)
    }

    /// The chunks that take the most bytes, and so probably show tissue.
    pub fn busiest(&self, count: usize) -> Vec<Place> {
        let mut places: Vec<Place> = self.layout().places().filter(|&place| !self.is_missing(place)).collect();
        places.sort_by_key(|&place| Reverse(self.layout().stored_bytes(place)));
        places.truncate(count);
        places
    }

    /// The pixels from the chunk's top left corner on. There may be padding past the image's edge.
    pub fn decode(&self, place: Place) -> Result<RgbImage> {
        let planes = self.pages.iter().flat_map(|page| (0..page.planes).map(move |plane| page.decode(place, plane)));
        let mut planes = planes.collect::<Result<Vec<Samples>>>()?;
        if let (Colours::Rgb, [Samples { channels: 3, .. }]) = (&self.colours, &planes[..]) {
            return planes.remove(0).into_rgb();
        }

        let channels: Vec<(&Samples, usize)> =
            planes.iter().flat_map(|plane| (0..plane.channels).map(move |channel| (plane, channel))).collect();
        let count = self.colours.samples();
        ensure!(channels.len() >= count + usize::from(self.alpha.is_some()), "{DAMAGED}: a tile lacks a channel");
        let (width, height) = self.layout().size_at(place);
        let mut pixels = vec![[0; 3]; width as usize * height as usize];
        for (y, row) in pixels.chunks_exact_mut(width as usize).enumerate() {
            let samples = |index: usize| {
                let (plane, channel) = channels[index];
                plane.values[y * plane.size.0 as usize * plane.channels + channel..].iter().step_by(plane.channels)
            };
            match &self.colours {
                Colours::Rgb => {
                    for index in 0..3 {
                        row.iter_mut().zip(samples(index)).for_each(|(pixel, &value)| pixel[index] = value);
                    }
                }
                Colours::Indexed(table) => {
                    row.iter_mut().zip(samples(0)).for_each(|(pixel, &index)| *pixel = table[usize::from(index)]);
                }
            }
            if let Some(is_premultiplied) = self.alpha {
                for (pixel, &alpha) in row.iter_mut().zip(samples(count)) {
                    *pixel = on_glass(*pixel, alpha, is_premultiplied);
                }
            }
        }
        RgbImage::from_raw(width, height, pixels.into_flattened()).context(DAMAGED)
    }
}

impl Colours {
    fn of(page: &Page, chunks: &Chunks) -> Option<Self> {
        let table = |colour: &dyn Fn(usize) -> [u8; 3]| Some(Self::Indexed((0..256).map(colour).collect()));
        let palette = chunks.tables.palette.as_ref().filter(|palette| palette.len() == 3 * 256);
        match (page.photometric, palette) {
            (photometric::RGB, _) if page.samples >= 3 => Some(Self::Rgb),
            (photometric::YCBCR | photometric::BLACK_IS_ZERO, _) if chunks.converts_colours() => Some(Self::Rgb),
            (photometric::PALETTE | photometric::BLACK_IS_ZERO, Some(palette)) => {
                table(&|index| [0, 1, 2].map(|channel| (palette[channel * 256 + index] >> 8) as u8))
            }
            (photometric::BLACK_IS_ZERO, _) => table(&|index| [index as u8; 3]),
            (photometric::YCBCR, _) if page.samples == 1 => table(&|index| [index as u8; 3]),
            (photometric::WHITE_IS_ZERO, _) => table(&|index| [255 - index as u8; 3]),
            _ => None,
        }
    }

    fn samples(&self) -> usize {
        match self {
            Self::Rgb => 3,
            Self::Indexed(_) => 1,
        }
    }
}
