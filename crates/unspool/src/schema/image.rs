//! What a declaration says of an image.

use super::{DType, Dim};

/// How an image is decoded, for [`Declaration::image`](super::Declaration::image). RGB by default.
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Image {
    pub(crate) channels: Channels,
    pub(crate) size: Option<[usize; 2]>,
    pub(crate) fit: Fit,
    pub(crate) crop_fraction: f64,
    pub(crate) flip: bool,
    pub(crate) interpolation: Option<Interpolation>,
    pub(crate) scale: [f64; 2],
    pub(crate) ratio: [f64; 2],
    pub(crate) view: u32,
    /// `None` leaves it to the dataset's metadata.
    pub(crate) upright: Option<bool>,
    pub(crate) exact: bool,
    pub(crate) layout: Layout,
}

/// The channels of an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Channels {
    /// Converted to grey (1), grey with alpha (2), RGB (3) or RGBA (4).
    Count(usize),
    /// Channels and depth as stored. A palette is expanded.
    AsStored,
    /// The indices of an image with a palette, as one channel.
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
    /// A random part, within [`Image::scale`] and [`Image::ratio`].
    RandomCrop,
}

/// The filter that resizes, as in Pillow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Interpolation {
    /// One stored pixel for each new one, so that no new value appears.
    Nearest,
    /// Bilinear, with antialiasing.
    Bilinear,
    /// Bicubic, with antialiasing.
    Bicubic,
}

/// The order of an image's dimensions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Layout {
    /// Height x width x channels.
    Hwc,
    /// Channels x height x width.
    Chw,
}

impl Layout {
    /// Puts a height, a width and channels in this order.
    pub(crate) fn arrange<T>(self, [height, width, channels]: [T; 3]) -> [T; 3] {
        if self == Self::Chw { [channels, height, width] } else { [height, width, channels] }
    }
}

impl Default for Image {
    fn default() -> Self {
        Self::AS_STORED.channels(Channels::Count(3))
    }
}

impl Image {
    pub(crate) const AS_STORED: Self = Self {
        channels: Channels::AsStored,
        size: None,
        fit: Fit::Stretch,
        crop_fraction: 1.0,
        flip: false,
        interpolation: None,
        scale: [0.08, 1.0],
        ratio: [3.0 / 4.0, 4.0 / 3.0],
        view: 0,
        upright: None,
        exact: true,
        layout: Layout::Hwc,
    };

    /// Chooses the channels.
    pub fn channels(self, channels: Channels) -> Self {
        Self { channels, ..self }
    }

    /// Resizes.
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

    /// Chooses the filter. By default it is bilinear, but nearest for indices, and for channels as stored
    /// unless the field has JPEGs.
    pub fn interpolation(self, interpolation: Interpolation) -> Self {
        Self { interpolation: Some(interpolation), ..self }
    }

    /// The share of the area that [`Fit::RandomCrop`] keeps: by default 0.08 to 1.
    pub fn scale(self, least: f64, most: f64) -> Self {
        Self { scale: [least, most], ..self }
    }

    /// The width over the height of what [`Fit::RandomCrop`] keeps: by default 3/4 to 4/3.
    pub fn ratio(self, least: f64, most: f64) -> Self {
        Self { ratio: [least, most], ..self }
    }

    /// The images of a record that have one view share a crop and a flip. It is 0 by default.
    pub fn view(self, view: u32) -> Self {
        Self { view, ..self }
    }

    /// Whether to apply the orientation tag. By default it is applied where the dataset's metadata implies that.
    pub fn upright(self, upright: bool) -> Self {
        Self { upright: Some(upright), ..self }
    }

    /// `false` allows decoding at a reduced scale.
    pub fn exact(self, exact: bool) -> Self {
        Self { exact, ..self }
    }

    /// Chooses the order of the dimensions.
    pub fn layout(self, layout: Layout) -> Self {
        Self { layout, ..self }
    }

    /// Whether it asks for something else than the file shows.
    pub(crate) fn transforms(&self) -> bool {
        self.moves() || !matches!(self.channels, Channels::AsStored | Channels::Count(3))
    }

    /// Whether its pixels change their places.
    pub(crate) fn moves(&self) -> bool {
        self.size.is_some() || self.flip
    }

    pub(crate) fn is_random(&self) -> bool {
        self.flip || self.fit == Fit::RandomCrop
    }

    /// The filter for a picture that is, or is not, a JPEG.
    pub(crate) fn filter(&self, is_photo: bool) -> Interpolation {
        let has_colours = is_photo || matches!(self.channels, Channels::Count(_));
        self.interpolation.unwrap_or(if has_colours {
            Interpolation::Bilinear
        } else {
            Interpolation::Nearest
        })
    }

    /// Whether its levels become 0 to 1. A stored dtype beside the float one asks for a plain conversion.
    pub(crate) fn is_scaled(&self, dtype: DType, stored_dtype: Option<DType>) -> bool {
        matches!(self.channels, Channels::Count(_)) && dtype.is_float() && stored_dtype.is_none()
    }

    pub(crate) fn dims(&self, stored_channels: Dim) -> Vec<Dim> {
        let [height, width] = self.size.map_or([Dim::Any, Dim::Any], |size| size.map(Dim::Fixed));
        let channels = match self.channels {
            Channels::Count(count) => Dim::Fixed(count),
            Channels::AsStored => stored_channels,
            Channels::Indices => Dim::Fixed(1),
        };
        self.layout.arrange([height, width, channels]).to_vec()
    }

    /// Why these options do not go together.
    pub(crate) fn problem(&self) -> Option<&'static str> {
        let is_range = |[least, most]: [f64; 2]| least > 0.0 && least <= most && most.is_finite();
        let usual = Self::AS_STORED;
        Some(match *self {
            Self { channels: Channels::Count(0 | 5..), .. } => "an image has 1 to 4 channels",
            Self { size: Some(size), .. } if size.iter().any(|side| !(1..=1 << 20).contains(side)) => {
                "each side of an image has 1 to 1,048,576 pixels"
            }
            Self { channels: Channels::Indices, .. } if self.filter(false) != Interpolation::Nearest => {
                "palette indices cannot be mixed, so they take interpolation=\"nearest\""
            }
            Self { size: None, fit, .. } if fit != Fit::Stretch => "a fit needs a size",
            Self { crop_fraction, .. } if !(crop_fraction > 0.0 && crop_fraction <= 1.0) => {
                "crop_fraction is above 0 and at most 1"
            }
            Self { crop_fraction, fit, .. } if crop_fraction < 1.0 && fit != Fit::Crop => {
                "crop_fraction goes with fit=\"crop\""
            }
            Self { scale, .. } if !is_range(scale) || scale[0] > 1.0 => {
                "scale is the least and the most of the area, with the least above 0 and at most 1"
            }
            Self { ratio, .. } if !is_range(ratio) => {
                "ratio is the least and the most of width over height, both above 0"
            }
            Self { scale, ratio, fit, .. }
                if fit != Fit::RandomCrop && (scale, ratio) != (usual.scale, usual.ratio) =>
            {
                "scale and ratio go with fit=\"random_crop\""
            }
            _ => return None,
        })
    }
}

/// `(x - mean) / std`. Each has one number, or one for each channel.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Normalization {
    pub mean: Vec<f64>,
    pub std: Vec<f64>,
}

impl Default for Normalization {
    fn default() -> Self {
        Self { mean: vec![0.0], std: vec![1.0] }
    }
}

impl Normalization {
    /// The mean and the standard deviation of a channel.
    pub fn of(&self, channel: usize) -> [f64; 2] {
        [&self.mean, &self.std].map(|numbers| numbers[channel.min(numbers.len() - 1)])
    }

    /// Why it does not suit an image of this dtype, and of these channels if they are known.
    pub fn problem(&self, dtype: DType, channels: Option<usize>) -> Option<String> {
        let all = || self.mean.iter().chain(&self.std);
        let unfit = |count: &usize| *count != 1 && (*count == 0 || channels.is_some_and(|it| it != *count));
        if !dtype.is_float() {
            Some(format!("mean and std need a float dtype, not {dtype}"))
        } else if !all().all(|number| number.is_finite()) || self.std.contains(&0.0) {
            Some("mean and std are finite, and std is not 0".to_owned())
        } else {
            let count = [self.mean.len(), self.std.len()].into_iter().find(unfit)?;
            let channels = channels.map_or(String::new(), |it| format!(", which are {it}"));
            Some(format!(
                "mean and std have one number or one for each of the channels{channels}, not {count}"
            ))
        }
    }
}
