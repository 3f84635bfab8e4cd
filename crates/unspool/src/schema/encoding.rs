//! What stored bytes can mean.

use super::{Audio, Image};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Encoding {
    Raw(Raw),
    /// Raw bytes in a zlib stream.
    Zlib(Raw),
    Image(Image),
    Audio(Audio),
    /// The seconds of an audio file.
    Duration,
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
    pub const ALL: [Self; 12] = [
        Self::Raw(Raw::PLAIN),
        Self::Zlib(Raw::PLAIN),
        Self::Image(Image::AS_STORED),
        Self::Audio(Audio::AS_STORED),
        Self::Duration,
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
            Self::Audio(_) => "audio",
            Self::Duration => "duration",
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

    pub fn as_image(&self) -> Option<&Image> {
        match self {
            Self::Image(image) => Some(image),
            _ => None,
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
