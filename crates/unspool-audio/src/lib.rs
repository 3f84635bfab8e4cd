//! Audio files as samples: WAV, FLAC, MP3, Ogg Vorbis and Ogg Opus. It serves unspool alone, and may change in any release.
//!
//! This crate finds the packets, also where a library decodes them. Their own readers are made for playback, and skip
//! damage or stop early without a word. Here a [`Clip`] has its exact length before anything is decoded, or is an error.

#![cfg_attr(not(feature = "decoders"), allow(dead_code, unused_imports))]

mod bits;
mod flac;
mod format;
#[cfg(feature = "decoders")]
#[doc(hidden)]
pub mod kernels;
mod mp3;
mod ogg;
mod opus;
mod packets;
mod planes;
#[cfg(feature = "decoders")]
mod reader;
#[cfg(feature = "decoders")]
mod resample;
mod vorbis;
mod wav;

pub use format::AudioFormat;
#[cfg(feature = "decoders")]
pub use reader::{Reader, Request};
#[cfg(feature = "decoders")]
pub use resample::resampled_len;
pub use wav::encode as encode_wav;

/// Why a clip gives no samples.
#[derive(Clone, Debug)]
pub enum AudioError {
    /// The file is cut or damaged.
    Damaged(String),
    /// It may be sound, but is nothing that can be decoded here.
    Unsupported(String),
    /// The system has too little memory.
    OutOfMemory,
}

type Result<T> = std::result::Result<T, AudioError>;

/// What a clip decodes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    /// Frames in a second, which is never 0.
    pub rate: u32,
    /// Samples in a frame, which is never 0.
    pub channels: usize,
    /// Without the encoder's delay and padding.
    pub frames: u64,
}

impl Header {
    /// That of a file which states its length apart from its samples, so that it is only a claim.
    pub fn claimed(bytes: &[u8]) -> Option<Self> {
        flac::claimed(format::after_tags(bytes))
    }

    /// From the first bytes of a file of which `unread` more follow, if they tell what [`read`](Self::read) would.
    pub fn of_start(start: &[u8], unread: usize) -> Option<Self> {
        match AudioFormat::of(start)? {
            AudioFormat::Wav => wav::read(format::after_tags(start), unread).ok().map(|it| it.0),
            _ => Self::claimed(start),
        }
    }

    /// With the least work that tells, and no decoding.
    pub fn read(bytes: &[u8]) -> Result<Self> {
        Self::of_start(bytes, 0).map_or_else(|| Ok(Clip::open(bytes)?.header), Ok)
    }

    /// The duration.
    pub fn seconds(&self) -> f64 {
        self.frames as f64 / f64::from(self.rate)
    }
}

/// A file that is whole, and whose checksums hold.
pub struct Clip<'a> {
    header: Header,
    body: Body<'a>,
}

enum Body<'a> {
    Pcm(wav::Pcm<'a>),
    Packets(packets::Packets<'a>),
}

impl<'a> Clip<'a> {
    /// Tells the format by content, and finds all packets.
    pub fn open(bytes: &'a [u8]) -> Result<Self> {
        let content = format::after_tags(bytes);
        match AudioFormat::of(bytes).ok_or_else(|| format::unknown(bytes))? {
            AudioFormat::Wav => wav::open(content),
            AudioFormat::Flac => flac::open(content),
            AudioFormat::Mp3 => mp3::open(content),
            AudioFormat::Vorbis => vorbis::open(content),
            AudioFormat::Opus => opus::open(content),
        }
    }

    /// Its rate, channels and length.
    pub fn header(&self) -> Header {
        self.header
    }
}

/// The `N` bytes from `at`, if there are so many.
fn array<const N: usize>(bytes: &[u8], at: usize) -> Option<[u8; N]> {
    bytes.get(at..)?.first_chunk().copied()
}
