//! What a declaration says of audio.

use super::{Dim, Fit};

/// How an audio file is decoded, for [`Declaration::audio`](super::Declaration::audio). By default it gives the mean
/// of its channels, at the rate that all clips share.
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Audio {
    /// `None` until the dataset has shown it.
    pub(crate) rate: Option<u32>,
    /// Whether a clip of another rate is converted, and not refused.
    pub(crate) resamples: bool,
    pub(crate) channels: Option<usize>,
    pub(crate) seconds: Option<f64>,
    pub(crate) fit: Fit,
}

impl Default for Audio {
    fn default() -> Self {
        Self::AS_STORED.channels(Some(1))
    }
}

impl Audio {
    pub(crate) const AS_STORED: Self =
        Self { rate: None, resamples: false, channels: None, seconds: None, fit: Fit::Pad };

    /// Resamples to so many frames in a second.
    pub fn rate(self, rate: u32) -> Self {
        Self { rate: Some(rate), resamples: true, ..self }
    }

    /// `Some(1)` is the mean, with no dimension for it. Another number repeats a single channel, and `None` is as stored.
    pub fn channels(self, channels: Option<usize>) -> Self {
        Self { channels, ..self }
    }

    /// Gives every clip this length. Zeros follow a shorter one. [`Fit::Pad`] refuses a longer one, [`Fit::Crop`]
    /// takes its start, and [`Fit::RandomCrop`] any part.
    pub fn seconds(self, seconds: f64, fit: Fit) -> Self {
        Self { seconds: Some(seconds), fit, ..self }
    }

    /// Those of every clip, if they are fixed.
    pub(crate) fn frames(&self) -> Option<usize> {
        Some((self.seconds? * f64::from(self.rate?)).round() as usize)
    }

    pub(crate) fn dims(&self) -> Vec<Dim> {
        let channels = Some(self.channels).filter(|it| *it != Some(1));
        [self.frames()].into_iter().chain(channels).map(|it| it.map_or(Dim::Any, Dim::Fixed)).collect()
    }

    pub(crate) fn is_random(&self) -> bool {
        self.fit == Fit::RandomCrop
    }

    /// Whether it asks for more than the plain reading of a file.
    pub(crate) fn transforms(&self) -> bool {
        self.resamples || self.seconds.is_some() || self.channels > Some(1)
    }

    /// What reads a file that was written from its values.
    pub(crate) fn of_written(&self) -> Self {
        Self { rate: self.rate, channels: self.channels, ..Self::AS_STORED }
    }

    /// Why the arguments do not go together.
    pub(crate) fn problem(&self) -> Option<&'static str> {
        Some(match self.seconds {
            _ if self.rate == Some(0) => "rate must be at least 1",
            _ if self.channels == Some(0) => "channels must be at least 1, or None",
            _ if self.fit == Fit::Stretch => "fit is pad, crop or random_crop for audio",
            None if self.fit != Fit::Pad => "a crop needs seconds",
            Some(seconds) if !(seconds > 0.0 && seconds.is_finite()) || self.frames() == Some(0) => {
                "seconds must be a number that leaves at least one frame"
            }
            _ => return None,
        })
    }
}
