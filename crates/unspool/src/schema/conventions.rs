//! The stored names under which the usual conventions keep boxes and keypoints.

use std::collections::BTreeMap;

use super::{BoxOrder, RAGGED_VALUES};

/// The names of the four lists that make boxes, after their prefix.
pub const SIDES: [&str; 4] = ["xmin", "ymin", "xmax", "ymax"];
/// What the list that says whether keypoints are visible is called, after their prefix.
pub const VISIBILITY: [&str; 2] = ["v", "visibility"];

/// What the four stored numbers of a box are.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct BoxFormat {
    /// Their order.
    pub order: BoxOrder,
    /// Whether they are fractions of the image, and not pixels.
    pub relative: bool,
}

impl BoxFormat {
    /// As TFDS names it, such as `REL_YXYX`.
    pub fn of_tfds(name: &str) -> Option<Self> {
        let (order, relative) = name.strip_prefix("REL_").map_or((name, false), |order| (order, true));
        let (_, order) = BoxOrder::NAMES.iter().find(|(known, _)| known.eq_ignore_ascii_case(order))?;
        Some(Self { order: *order, relative })
    }
}

/// What a stored field holds, by its name.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Coordinates<'a> {
    /// One of the [`SIDES`] of boxes. They are fractions under `object/`, as in the Object Detection API.
    Side {
        /// What the four names start with.
        prefix: &'a str,
        /// Whether they are known to be fractions.
        is_relative: bool,
    },
    /// Four numbers for each box. A mere name does not tell TFDS's format from COCO's.
    Boxes(Option<BoxFormat>),
    /// The `x` or `y` of keypoints after this prefix, as fractions.
    Axis(&'a str),
    /// A point of Android in the Wild: y and x as fractions, or -1.
    Touch,
}

/// The conventions, with what a dataset's metadata adds to them.
#[derive(Clone, Debug, Default)]
pub struct Conventions {
    /// The box features of TFDS, each with the name of its format.
    pub(crate) tfds_boxes: BTreeMap<String, String>,
}

impl Conventions {
    /// What TFDS metadata calls the format of these boxes.
    pub fn tfds_format(&self, name: &str) -> Option<&str> {
        self.tfds_boxes.get(name.strip_suffix(RAGGED_VALUES).unwrap_or(name)).map(String::as_str)
    }

    /// Whether TFDS metadata has boxes directly under this name.
    pub fn has_boxes_under(&self, parent: &str) -> bool {
        self.tfds_boxes.keys().any(|name| name.rsplit_once('/').is_some_and(|(own, _)| own == parent))
    }

    /// `None` for a field that holds no coordinates.
    pub fn of<'a>(&self, name: &'a str) -> Option<Coordinates<'a>> {
        let (prefix, last) = name.split_at(name.rfind('/').map_or(0, |at| at + 1));
        let is_under = |folder: &str| prefix.ends_with(folder);
        Some(match last {
            _ if let Some(format) = self.tfds_format(name) => Coordinates::Boxes(BoxFormat::of_tfds(format)),
            "bbox" => Coordinates::Boxes(None),
            _ if SIDES.contains(&last) && is_under("bbox/") => {
                Coordinates::Side { prefix, is_relative: is_under("object/bbox/") }
            }
            "x" | "y" if is_under("object/parts/") || is_under("object/keypoint/") => {
                Coordinates::Axis(prefix)
            }
            _ if last.ends_with("ui_annotations_positions") => {
                Coordinates::Boxes(Some(BoxFormat { order: BoxOrder::Yxhw, relative: true }))
            }
            "yx_touch" | "yx_lift" if is_under("results/") => Coordinates::Touch,
            _ => return None,
        })
    }
}

impl Coordinates<'_> {
    /// `None` if the convention does not say.
    pub(crate) fn is_relative(self) -> Option<bool> {
        match self {
            Self::Side { is_relative, .. } => is_relative.then_some(true),
            Self::Boxes(format) => format.map(|it| it.relative),
            Self::Axis(_) | Self::Touch => Some(true),
        }
    }

    /// The Python declaration that reads the stored field `name` with the image `like`.
    pub(crate) fn declaration_text(self, name: &str, like: &str) -> String {
        let (function, source, needed) = match self {
            Self::Side { prefix, is_relative: true } => ("boxes", prefix, ", along=[...]"),
            Self::Side { prefix, .. } => ("boxes", prefix, ", relative=..., along=[...]"),
            Self::Boxes(Some(_)) => ("boxes", name, ", along=[...]"),
            Self::Boxes(None) => ("boxes", name, ", order=..., relative=..., along=[...]"),
            Self::Axis(prefix) => ("keypoints", prefix, ""),
            Self::Touch => ("keypoints", name, ""),
        };
        let source = source.strip_suffix(RAGGED_VALUES).unwrap_or(source).trim_end_matches('/');
        format!("{function}({source:?}, like={like:?}{needed})")
    }
}
