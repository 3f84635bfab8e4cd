//! What a declaration says of coordinates that follow an image.

use std::sync::Arc;

use super::{Declaration, Field};

/// The order of the four stored numbers of a box.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum BoxOrder {
    /// Left, top, right, bottom.
    Xyxy,
    /// Top, left, bottom, right.
    Yxyx,
    /// Left, top, width, height.
    Xywh,
    /// Top, left, height, width.
    Yxhw,
}

impl BoxOrder {
    pub(crate) const NAMES: [(&str, Self); 4] =
        [("xyxy", Self::Xyxy), ("yxyx", Self::Yxyx), ("xywh", Self::Xywh), ("yxhw", Self::Yxhw)];

    /// Left, top, right and bottom.
    #[doc(hidden)]
    pub fn edges(self, [a, b, c, d]: [f64; 4]) -> [f64; 4] {
        match self {
            Self::Xyxy => [a, b, c, d],
            Self::Yxyx => [b, a, d, c],
            Self::Xywh => [a, b, a + c, b + d],
            Self::Yxhw => [b, a, b + d, a + c],
        }
    }
}

/// How boxes are read, for [`Declaration::boxes`]. By default they stay in the stored coordinates.
#[derive(Clone, Debug, Default, PartialEq)]
#[must_use]
pub struct Boxes {
    pub(crate) like: Option<String>,
    pub(crate) order: Option<BoxOrder>,
    pub(crate) relative: Option<bool>,
    pub(crate) along: Vec<String>,
}

impl Boxes {
    /// In the pixels of the image with this output name, and clipped to it.
    pub fn like(image: impl Into<String>) -> Self {
        Self { like: Some(image.into()), ..Self::default() }
    }

    /// The stored order, where no convention or metadata gives it.
    pub fn order(self, order: BoxOrder) -> Self {
        Self { order: Some(order), ..self }
    }

    /// Whether fractions of the image are stored, where no convention or metadata says.
    pub fn relative(self, relative: bool) -> Self {
        Self { relative: Some(relative), ..self }
    }

    /// Drops each box that leaves the picture, together with its rows of these output fields.
    pub fn along(self, fields: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { along: fields.into_iter().map(Into::into).collect(), ..self }
    }
}

/// How keypoints are read, for [`Declaration::keypoints`]. By default they stay in the stored coordinates.
#[derive(Clone, Debug, Default, PartialEq)]
#[must_use]
pub struct Keypoints {
    pub(crate) like: Option<String>,
    pub(crate) relative: Option<bool>,
    pub(crate) swap: Option<Vec<[usize; 2]>>,
}

impl Keypoints {
    /// In the pixels of the image with this output name.
    pub fn like(image: impl Into<String>) -> Self {
        Self { like: Some(image.into()), ..Self::default() }
    }

    /// Whether fractions of the image are stored, where no convention says.
    pub fn relative(self, relative: bool) -> Self {
        Self { relative: Some(relative), ..self }
    }

    /// The left and right points of an object, which change places in a flip. An image that flips needs it.
    pub fn swap(self, pairs: impl IntoIterator<Item = [usize; 2]>) -> Self {
        Self { swap: Some(pairs.into_iter().collect()), ..self }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Annotation {
    Boxes(Boxes),
    Keypoints(Keypoints),
    /// Of the image with this output name.
    Geometry(Option<String>),
}

impl Annotation {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Boxes(_) => "boxes",
            Self::Keypoints(_) => "keypoints",
            Self::Geometry(_) => "geometry",
        }
    }

    pub fn like(&self) -> Option<&str> {
        match self {
            Self::Boxes(Boxes { like, .. })
            | Self::Keypoints(Keypoints { like, .. })
            | Self::Geometry(like) => like.as_deref(),
        }
    }

    pub fn along(&self) -> &[String] {
        match self {
            Self::Boxes(boxes) => &boxes.along,
            _ => &[],
        }
    }
}

/// How a field comes from other values than its own stored ones: an image from an array, or an annotation.
#[derive(Clone, Debug, Default)]
pub(crate) struct Derived {
    /// `None` for an image.
    pub annotation: Option<Annotation>,
    /// What the user said of the stored array.
    pub stored_as: Option<Arc<Declaration>>,
    /// The arrays that it is made from: one for all, or one for each column.
    pub parts: Vec<Field>,
    /// Whether the one array of keypoints has y before x.
    pub is_y_first: bool,
    /// For keypoints in one list: an array with this many numbers for each object.
    pub objects: Option<(Field, usize)>,
}
