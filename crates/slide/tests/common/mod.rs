//! Writes small tiled TIFFs, byte by byte, so that the tests depend on no TIFF library.

use whyslide_slide::RgbImage;

pub struct Page<'a> {
    pub pixels: &'a RgbImage,
    pub tile: u32,
    pub description: &'a str,
    /// The numbers of the tiles to leave out.
    pub missing: &'a [usize],
}

pub fn tiled_tiff(pages: &[Page]) -> Vec<u8> {
    tiled_tiff_with(pages, 3, 1)
}

/// With one sample, only the red channel is written, as grey. `orientation` is the value of that tag.
pub fn tiled_tiff_with(pages: &[Page], samples: u16, orientation: u16) -> Vec<u8> {
    let mut file = b"II*\0\0\0\0\0".to_vec();
    // Where the offset of the next directory goes.
    let mut link = 4;
    for &Page { pixels, tile, description, missing } in pages {
        let across = pixels.width().div_ceil(tile);
        let mut offsets = Vec::new();
        let mut lengths = Vec::new();
        for index in 0..across * pixels.height().div_ceil(tile) {
            let start = file.len() as u32;
            for at in (0..tile * tile).filter(|_| !missing.contains(&(index as usize))) {
                file.extend(
                    &pixels
                        .get_pixel_checked(index % across * tile + at % tile, index / across * tile + at / tile)
                        .map_or([0; 3], |pixel| pixel.0)[..samples.into()],
                );
            }
            offsets.push(start);
            lengths.push(file.len() as u32 - start);
        }
        let longs = |values: &[u32]| {
            (4u16, values.len(), values.iter().flat_map(|value| value.to_le_bytes()).collect::<Vec<u8>>())
        };
        let shorts = |values: &[u16]| (3, values.len(), values.iter().flat_map(|value| value.to_le_bytes()).collect());
        let text = (2, description.len() + 1, [description.as_bytes(), b"\0"].concat());
        let fields = [
            (256u16, longs(&[pixels.width()])),
            (257, longs(&[pixels.height()])),
            (258, shorts(&[8; 3][..samples.into()])),
            (259, shorts(&[1])),
            (262, shorts(&[samples.min(2)])),
            (270, text),
            (274, shorts(&[orientation])),
            (277, shorts(&[samples])),
            (322, longs(&[tile])),
            (323, longs(&[tile])),
            (324, longs(&offsets)),
            (325, longs(&lengths)),
        ];
        let mut directory = (fields.len() as u16).to_le_bytes().to_vec();
        for (tag, (kind, count, mut value)) in fields {
            if value.len() > 4 {
                let at = file.len() as u32;
                file.append(&mut value);
                value.extend(at.to_le_bytes());
            }
            value.resize(4, 0);
            directory
                .extend([&tag.to_le_bytes()[..], &kind.to_le_bytes(), &(count as u32).to_le_bytes(), &value].concat());
        }
        let at = file.len() as u32;
        file[link..link + 4].copy_from_slice(&at.to_le_bytes());
        file.extend(directory);
        link = file.len();
        file.extend([0; 4]);
    }
    file
}
