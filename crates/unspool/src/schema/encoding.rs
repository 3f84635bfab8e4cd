//! What stored bytes can mean.

use super::Dim;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Encoding {
    Raw(Raw),
    /// Raw bytes in a zlib stream.
    Zlib(Raw),
    Image(Image),
    TensorProto,
    Npy,
    Npz,
    /// In decimal digits.
    Integer,
    Json,
    MessagePack,
    /// Not bytes: indices and values for each step, as the container stores them.
    Sparse,
    /// Only ever guessed: it becomes the dtype `str`.
    Text,
}

impl Encoding {
    /// Each with its options at their defaults.
    pub const ALL: [Self; 10] = [
        Self::Raw(Raw::PLAIN),
        Self::Zlib(Raw::PLAIN),
        Self::Image(Image::AS_STORED),
        Self::TensorProto,
        Self::Npy,
        Self::Npz,
        Self::Integer,
        Self::Json,
        Self::MessagePack,
        Self::Sparse,
    ];

    pub fn name(&self) -> &'static str {
        match self {
            Self::Raw(_) => "raw",
            Self::Zlib(_) => "zlib",
            Self::Image(_) => "image",
            Self::TensorProto => "tensor_proto",
            Self::Npy => "npy",
            Self::Npz => "npz",
            Self::Integer => "integer",
            Self::Json => "json",
            Self::MessagePack => "msgpack",
            Self::Sparse => "sparse",
            Self::Text => "text",
        }
    }

    /// Whether a value is a structure and no tensor. It stays bytes until someone looks at it.
    pub fn is_document(&self) -> bool {
        matches!(self, Self::Npz | Self::Json | Self::MessagePack)
    }

    /// Whether each value carries its own dtype and shape.
    pub fn describes_itself(&self) -> bool {
        !matches!(self, Self::Raw(_) | Self::Zlib(_) | Self::Sparse)
    }
}

/// Elements back to back, in row-major order.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Raw {
    pub big_endian: bool,
    /// Stored as the upper halves of float32, a type that NumPy lacks.
    pub bfloat16: bool,
    /// Each stored value is padded with zeros or cut to this many bytes.
    pub fixed_length: Option<usize>,
}

impl Raw {
    pub const PLAIN: Self = Self { big_endian: false, bfloat16: false, fixed_length: None };
}

/// How an image is decoded, for [`Declaration::image`](super::Declaration::image). RGB by default.
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Image {
    pub(crate) channels: Channels,
    pub(crate) size: Option<[usize; 2]>,
    pub(crate) fit: Fit,
    pub(crate) crop_fraction: f64,
    pub(crate) flip: bool,
}

/// The last dimension of an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Channels {
    /// Converted to grey (1), grey with alpha (2), RGB (3) or RGBA (4).
    Count(usize),
    /// Channels and depth as stored. A palette is expanded.
    AsStored,
    /// The indices of a PNG with a palette, as one channel.
    Indices,
}

/// How an image comes to another size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fit {
    /// All of it, in the new proportions.
    Stretch,
    /// All of it, centred between zeros.
    Pad,
    /// Its centre.
    Crop,
    /// A random part of 8% to 100% of its area, with proportions from 3:4 to 4:3.
    RandomCrop,
}

impl Default for Image {
    fn default() -> Self {
        Self::AS_STORED.channels(Channels::Count(3))
    }
}

impl Image {
    pub(crate) const AS_STORED: Self =
        Self { channels: Channels::AsStored, size: None, fit: Fit::Stretch, crop_fraction: 1.0, flip: false };

    /// Chooses the channels.
    pub fn channels(self, channels: Channels) -> Self {
        Self { channels, ..self }
    }

    /// Resizes, with antialiasing.
    pub fn size(self, height: usize, width: usize, fit: Fit) -> Self {
        Self { size: Some([height, width]), fit, ..self }
    }

    /// The part of each side that [`Fit::Crop`] keeps, beyond what the proportions cut.
    pub fn crop_fraction(self, crop_fraction: f64) -> Self {
        Self { crop_fraction, ..self }
    }

    /// Mirrors the images of half of the records, at random.
    pub fn flip(self, flip: bool) -> Self {
        Self { flip, ..self }
    }

    /// Whether it asks for something else than what is stored.
    pub(crate) fn transforms(&self) -> bool {
        self.size.is_some() || self.flip || !matches!(self.channels, Channels::AsStored | Channels::Count(3))
    }

    pub(crate) fn dims(&self, stored_channels: Dim) -> Vec<Dim> {
        let [height, width] = self.size.map_or([Dim::Any, Dim::Any], |size| size.map(Dim::Fixed));
        let channels = match self.channels {
            Channels::Count(count) => Dim::Fixed(count),
            Channels::AsStored => stored_channels,
            Channels::Indices => Dim::Fixed(1),
        };
        vec![height, width, channels]
    }

    /// Why these options do not go together.
    pub(crate) fn flaw(&self) -> Option<&'static str> {
        Some(match *self {
            Self { channels: Channels::Count(0 | 5..), .. } => "an image has 1 to 4 channels",
            Self { size: Some(size), .. } if size.iter().any(|side| !(1..=1 << 20).contains(side)) => {
                "each side of an image has 1 to 1,048,576 pixels"
            }
            Self { size: Some(_), channels: Channels::Indices, .. } => "palette indices cannot be resized",
            Self { size: None, fit, .. } if fit != Fit::Stretch => "a fit needs a size",
            Self { crop_fraction, .. } if !(crop_fraction > 0.0 && crop_fraction <= 1.0) => {
                "crop_fraction is above 0 and at most 1"
            }
            Self { crop_fraction, fit, .. } if crop_fraction < 1.0 && fit != Fit::Crop => {
                "crop_fraction goes with fit=\"crop\""
            }
            _ => return None,
        })
    }
}
