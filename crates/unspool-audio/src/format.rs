//! Telling the formats apart, and the tags that any of them may be wrapped in.

use std::fmt::Display;

use crate::{AudioError, array, mp3};

pub(crate) const ID3V1_SIZE: usize = 128;

/// A kind of audio file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs)]
pub enum AudioFormat {
    Wav,
    Flac,
    Mp3,
    Vorbis,
    Opus,
}

impl AudioFormat {
    const ALL: [Self; 5] = [Self::Wav, Self::Flac, Self::Mp3, Self::Vorbis, Self::Opus];

    /// By the first bytes of a file.
    pub fn of(bytes: &[u8]) -> Option<Self> {
        let content = after_tags(bytes);
        let has = |at: usize, text: &[u8]| content.get(at..).is_some_and(|it| it.starts_with(text));
        match &array(content, 0)? {
            b"RIFF" | b"RF64" => has(8, b"WAVE").then_some(Self::Wav),
            b"fLaC" => Some(Self::Flac),
            b"OggS" => {
                let packet = 27 + usize::from(*content.get(26)?);
                let vorbis = has(packet, b"\x01vorbis").then_some(Self::Vorbis);
                vorbis.or(has(packet, b"OpusHead").then_some(Self::Opus))
            }
            _ => mp3::recognise(content).then_some(Self::Mp3),
        }
    }

    /// The endings that such files have, in lower case. The usual one is first.
    pub fn extensions(self) -> &'static [&'static str] {
        match self {
            Self::Wav => &["wav", "wave"],
            Self::Flac => &["flac"],
            Self::Mp3 => &["mp3"],
            Self::Vorbis => &["ogg", "oga"],
            Self::Opus => &["opus", "ogg", "oga"],
        }
    }

    /// The first whose files have this ending.
    pub fn of_extension(extension: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|it| it.extensions().contains(&extension))
    }

    /// As people write it.
    pub fn name(self) -> &'static str {
        ["WAV", "FLAC", "MP3", "Vorbis", "Opus"][self as usize]
    }

    pub(crate) fn damaged(self, cause: impl Display) -> AudioError {
        AudioError::Damaged(format!("the {} file is damaged: {cause}", self.name()))
    }

    pub(crate) fn cut(self, cause: impl Display) -> AudioError {
        AudioError::Damaged(format!("the {} file is truncated: {cause}", self.name()))
    }

    pub(crate) fn unsupported(self, what: impl Display) -> AudioError {
        AudioError::Unsupported(format!("the {} file has {what}, which cannot be decoded", self.name()))
    }
}

/// For bytes that are of none of the formats.
pub(crate) fn unknown(bytes: &[u8]) -> AudioError {
    let kind = match after_tags(bytes) {
        [_, _, _, _, b'f', b't', b'y', b'p', ..] => "MP4 or M4A",
        [0xff, 0xf0 | 0xf1 | 0xf8 | 0xf9, ..] => "AAC",
        [0xff, 0xe4 | 0xe5 | 0xf4..=0xf7 | 0xfc..=0xfe, ..] => "MP1 or MP2",
        [0xff, 0xe2 | 0xe3 | 0xf2 | 0xf3 | 0xfa | 0xfb, ..0x10, ..] => "MP3 with a free bit rate",
        [0x1a, 0x45, 0xdf, 0xa3, ..] => "WebM or Matroska",
        [b'F', b'O', b'R', b'M', ..] => "AIFF",
        [b'N', b'I', b'S', b'T', b'_', ..] => "NIST SPHERE",
        [b'R', b'I', b'F', b'X', ..] => "big-endian WAV",
        content @ [b'O', b'g', b'g', b'S', ..] if content.len() > 36 => "Ogg with neither Vorbis nor Opus",
        _ => {
            return AudioError::Damaged(
                "it is not a whole WAV, FLAC, MP3, Ogg Vorbis or Ogg Opus file".into(),
            );
        }
    };
    AudioError::Unsupported(format!(
        "the file is {kind}, and only WAV, FLAC, MP3, Ogg Vorbis and Ogg Opus are decoded"
    ))
}

/// What follows the ID3 and APE tags that `bytes` start with. A tag that is cut stays.
pub(crate) fn after_tags(mut bytes: &[u8]) -> &[u8] {
    while let Some(rest) = tag_size(bytes).and_then(|size| bytes.get(size..)) {
        bytes = rest;
    }
    bytes
}

fn tag_size(bytes: &[u8]) -> Option<usize> {
    match *bytes {
        [b'I', b'D', b'3', 2..=4, _, flags, ..] => {
            let size = array::<4>(bytes, 6)?.iter().fold(0, |size, &it| size << 7 | usize::from(it & 0x7f));
            let end = size + if flags & 0x10 == 0 { 10 } else { 20 };
            // Some taggers do not count their padding.
            Some(end + bytes.get(end..)?.iter().take_while(|&&it| it == 0).count())
        }
        [b'T', b'A', b'G', ..] => Some(ID3V1_SIZE),
        _ if bytes.starts_with(b"APETAGEX") => {
            (u32::from_le_bytes(array(bytes, 12)?) as usize).checked_add(32)
        }
        _ => None,
    }
}
