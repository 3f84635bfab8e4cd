//! The keys of boxes, keypoints and geometry.

use serde_json::{Map, Value, json};

use super::{member, name_of, named};
use crate::error::{Error, Result};
use crate::schema::{Annotation, BoxOrder, Boxes, Keypoints};

pub(super) const KEYS: &str = "like, order, relative, along, swap";

/// With nothing said yet, if `encoding` names one.
pub(super) fn of_name(encoding: &Value) -> Option<Annotation> {
    let all = [Annotation::Boxes(Boxes::default()), Annotation::Keypoints(Keypoints::default())];
    all.into_iter().chain([Annotation::Geometry(None)]).find(|it| encoding == it.name())
}

pub(super) fn members(annotation: &Annotation) -> Map<String, Value> {
    let mut all = match annotation {
        Annotation::Boxes(Boxes { order, relative, along, .. }) => json!({
            "order": order.map(|it| name_of(&BoxOrder::NAMES, it)),
            "relative": relative,
            "along": Some(along).filter(|it| !it.is_empty()),
        }),
        Annotation::Keypoints(Keypoints { relative, swap, .. }) => {
            json!({"relative": relative, "swap": swap})
        }
        Annotation::Geometry(_) => json!({}),
    };
    (all["encoding"], all["like"]) = (annotation.name().into(), annotation.like().into());
    all.as_object()
        .into_iter()
        .flatten()
        .filter(|it| !it.1.is_null())
        .map(|(k, v)| (k.clone(), v.clone()))
        .collect()
}

/// Takes in one of [`KEYS`].
pub(super) fn read(key: &str, value: &Value, annotation: Option<&mut Annotation>) -> Result<()> {
    use Annotation as A;
    match (key, annotation) {
        (
            "like",
            Some(A::Boxes(Boxes { like, .. }) | A::Keypoints(Keypoints { like, .. }) | A::Geometry(like)),
        ) => *like = member(key, value, "the output name of an image")?,
        ("relative", Some(A::Boxes(Boxes { relative, .. }) | A::Keypoints(Keypoints { relative, .. }))) => {
            *relative = member(key, value, "true or false")?;
        }
        ("order", Some(A::Boxes(boxes))) => boxes.order = Some(named(&BoxOrder::NAMES, key, value)?),
        ("along", Some(A::Boxes(boxes))) => boxes.along = member(key, value, "a list of output names")?,
        ("swap", Some(A::Keypoints(points))) => points.swap = member(key, value, "pairs of numbers from 0")?,
        (_, Some(annotation)) => {
            return Err(Error::argument(format!("{key:?} does not go with {}", annotation.name())));
        }
        (_, None) => return Err(Error::argument(format!("{KEYS} belong to boxes, keypoints and geometry"))),
    }
    Ok(())
}
