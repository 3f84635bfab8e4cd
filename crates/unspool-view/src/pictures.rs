//! Decoding the picture of a value, or one of its frames.

use std::borrow::Borrow;

use serde_json::{Value as Json, json};
use unspool::internal::ImageFormat;
use unspool::{Array, Column, Value};

use crate::cell::{Cell, each_leaf};
use crate::colour_map::{ColourMap, ColourMapFitter, is_dark};
use crate::declared::{Declared, is_image, is_mask};
use crate::figure::Figure;
use crate::http::{Answer, Problem};
use crate::pixels::{Picture, Pixels, channels_first};

/// A stored JPEG of up to this many bytes for each pixel of the side asked for is sent as it is.
const BYTES_FOR_SIDE: usize = 320;

enum Values<'a> {
    Stored(Array<'a>),
    Decoded(Column),
}

pub struct Frame<'a> {
    values: Values<'a>,
    item: usize,
    channels_first: bool,
    is_band: bool,
    /// Whether its values are those of a palette.
    pub are_indices: bool,
    pub is_jpeg: bool,
    /// If it shows just these pixels.
    file: Option<&'a [u8]>,
}

impl Frame<'_> {
    pub fn pixels(&self) -> Answer<Pixels<'_>> {
        let value = match &self.values {
            Values::Stored(array) => Value::Array(array.clone()),
            Values::Decoded(column) => column.value(0),
        };
        let Value::Array(array) = value else { return Err(none()) };
        let pixels = Pixels::new(array, self.channels_first);
        if self.is_band { pixels.and_then(|it| it.band(self.item)) } else { pixels }.ok_or_else(none)
    }

    /// Its size.
    pub fn facts(&self) -> Answer<Json> {
        let Pixels { width, height, bands, channels, .. } = self.pixels()?;
        let hidden = (channels < bands && !self.is_band).then_some(bands);
        Ok(json!({"width": width, "height": height, "bands": hidden}))
    }

    /// A JPEG has been decoded even where it is sent as it is, so that damage shows.
    pub fn paint(&self, colour_map: &ColourMap, side: usize) -> Answer<Picture> {
        let pixels = self.pixels()?;
        let will_do = |file: &&[u8]| {
            self.is_jpeg
                && matches!(colour_map, ColourMap::Photo(_))
                && (file.len() <= side * BYTES_FOR_SIDE || pixels.height.max(pixels.width) <= side)
        };
        match self.file.filter(will_do) {
            Some(file) => Ok(Picture { kind: "image/jpeg", bytes: file.to_vec() }),
            None => pixels.paint(colour_map, self.item, side),
        }
    }
}

fn none() -> Problem {
    Problem::absent("there is no image here")
}

impl<'a> Cell<'a> {
    /// The picture, which is item 0, or one of the frames.
    pub fn frame(&self, item: usize) -> Answer<Frame<'a>> {
        let (mut chosen, mut at, is_band) = (None, 0, self.has_frames_last());
        match &self.value {
            Value::Array(_) if is_band => chosen = Some(self.value.clone()),
            Value::Array(array) if self.figure() != Some(Figure::Picture) => {
                chosen = array.item(item).map(Value::Array)
            }
            value => each_leaf(value.clone(), &mut |leaf| {
                chosen = if at == item { Some(leaf) } else { chosen.take() };
                at += 1;
            }),
        }
        let declared = Declared::of(self.field).has_channels_first();
        let frame = |values, channels_first| Frame {
            values,
            item,
            channels_first,
            is_band,
            are_indices: false,
            is_jpeg: false,
            file: None,
        };
        let bytes = match chosen.ok_or_else(none)? {
            Value::Bytes(bytes) => bytes,
            Value::Array(array) => {
                let is_first = !is_band && channels_first(array.shape()) == Some(true);
                return Ok(frame(
                    Values::Stored(array),
                    if is_image(self.field) { declared } else { is_first },
                ));
            }
            _ => return Err(none()),
        };
        let sniffed = self.deferred.is_none().then(|| self.dataset.image_decoder(bytes)).flatten();
        let damaged = || self.record.error(self.field.name(), "the image's header is cut or damaged".into());
        let decoder = self.deferred.or(sniffed.as_ref()).ok_or_else(damaged)?;
        let coloured = Frame {
            is_jpeg: ImageFormat::of(bytes) == Some(ImageFormat::Jpeg),
            file: Some(bytes).filter(|_| !decoder.transforms() && !decoder.turns(bytes)),
            ..frame(Values::Decoded(decoder.decode(bytes, self.record)?), declared)
        };
        // The palette of a mask may be all black.
        Ok(match decoder.indices(bytes) {
            Some(indices) if is_mask(self.field) || is_black(&coloured.pixels()?) => Frame {
                are_indices: true,
                ..frame(Values::Decoded(indices.decode(bytes, self.record)?), false)
            },
            _ => coloured,
        })
    }

    /// Fitted to `count` frames, of which it decodes only as many as it needs.
    pub fn colour_map(
        &self,
        count: usize,
        mut frames: impl Iterator<Item = impl Borrow<Frame<'a>>>,
    ) -> ColourMap {
        let mut fitter = ColourMapFitter::new(self.field, count);
        frames.all(|frame| fitter.see(frame.borrow()));
        fitter.finish()
    }

    /// Fitted to all its frames. One that is damaged does not hide the others.
    pub fn whole_colour_map(&self) -> ColourMap {
        let count = if let Some(Figure::Frames(count)) = self.figure() { count } else { 1 };
        self.colour_map(count, (0..count).filter_map(|item| self.frame(item).ok()))
    }
}

/// With alpha, 255 is no brightness.
fn is_black(pixels: &Pixels<'_>) -> bool {
    is_dark(pixels) && (pixels.channels.is_multiple_of(2) || !pixels.array.bytes().contains(&255))
}
