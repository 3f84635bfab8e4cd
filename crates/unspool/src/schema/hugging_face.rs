//! The features that Hugging Face's `datasets` keeps in the metadata of an Arrow schema.

use std::collections::HashSet;

use arrow_schema::{DataType, Field, Schema};
use serde_json::{Map, Value as Json, json};

use super::arrow_types::{ArrowColumn, innermost, locate};
use super::{Channels, Declaration, Image};

pub(crate) const KEY: &str = "huggingface";

/// An object with a feature for each column, or null.
pub(crate) fn features(schema: &Schema) -> Json {
    let about: Option<Json> = schema.metadata().get(KEY).and_then(|it| serde_json::from_str(it).ok());
    about.and_then(|mut it| it.pointer_mut("/info/features").map(Json::take)).unwrap_or_default()
}

/// What lies at `path`, which is empty or starts with a slash, within any lists.
pub(crate) fn leaf<'a>(feature: &'a Json, path: &str) -> &'a Json {
    let items = feature.get(0).or_else(|| feature.get("feature").filter(|_| feature["_type"].is_string()));
    match (items, path.strip_prefix('/')) {
        (Some(items), _) => leaf(items, path),
        (None, None) => feature,
        (None, Some(path)) => {
            let (name, rest) = path.split_at(path.find('/').unwrap_or(path.len()));
            feature.get(path).map_or_else(|| leaf(&feature[name], rest), |whole| leaf(whole, ""))
        }
    }
}

pub(crate) fn class_names(leaf: &Json) -> Option<Vec<String>> {
    serde_json::from_value(leaf.get("names")?.clone()).ok()
}

/// How an `Image` in `steps` lists is decoded. Without a `mode`, the files decide about the channels.
pub(crate) fn image(leaf: &Json, steps: usize) -> Option<Declaration> {
    let channels = ["L", "LA", "RGB", "RGBA"].iter().position(|mode| leaf["mode"] == *mode);
    let image = Image::AS_STORED.channels(channels.map_or(Channels::AsStored, |at| Channels::Count(at + 1)));
    // Hugging Face applies the orientation tag, so labels were made for the upright picture.
    let declaration = Declaration::image(image.upright(true));
    (leaf["_type"] == "Image").then(|| Declaration { steps: channels.map_or(0, |_| steps), ..declaration })
}

/// The rate that an `Audio` is resampled to, if the field is read from one that has it.
pub(crate) fn sampling_rate(schema: &Schema, field: &super::Field) -> Option<u32> {
    let features = features(schema);
    let rate = |name: &str| {
        let root = locate(schema.fields(), name)?.0.name();
        let leaf = Some(leaf(&features[root], &name[root.len()..])).filter(|it| it["_type"] == "Audio")?;
        leaf["sampling_rate"].as_u64()?.try_into().ok().filter(|&rate| rate > 0)
    };
    let mut alternatives = field.origin.iter().flat_map(|it| &it.alternatives);
    rate(&field.source).or_else(|| alternatives.find_map(|it| rate(&it.stored)))
}

/// For a column whose lists hold image files.
pub(crate) fn images(field: &Field) -> Json {
    in_lists(field, json!({"_type": "Image"}))
}

/// `datasets` knows labels only as int64, and only with names that differ.
pub(crate) fn with_labels(column: ArrowColumn, names: Option<&[String]>) -> ArrowColumn {
    let is_new = |names: &&[String]| {
        *innermost(&column.field).0.data_type() == DataType::Int64
            && column.feature.as_ref().and_then(|it| class_names(leaf(it, ""))).as_deref() != Some(names)
            && names.iter().collect::<HashSet<_>>().len() == names.len()
    };
    let feature = |names| in_lists(&column.field, json!({"names": names, "_type": "ClassLabel"}));
    ArrowColumn {
        feature: names.filter(is_new).map(feature).or_else(|| column.feature.clone()),
        ..column.clone()
    }
}

fn in_lists(field: &Field, leaf: Json) -> Json {
    match field.data_type() {
        DataType::List(item) => json!({"feature": in_lists(item, leaf), "_type": "List"}),
        DataType::LargeList(item) => json!({"feature": in_lists(item, leaf), "_type": "LargeList"}),
        DataType::FixedSizeList(item, length) => {
            json!({"feature": in_lists(item, leaf), "length": length, "_type": "List"})
        }
        _ => leaf,
    }
}

/// The schema of these columns, with their features.
pub(crate) fn schema(columns: Vec<ArrowColumn>) -> Schema {
    let mut metadata = columns.iter().find_map(|it| it.metadata.clone()).unwrap_or_default();
    let feature = |it: &ArrowColumn| Some((it.field.name().clone(), it.feature.clone()?));
    let features: Map<String, Json> = columns.iter().filter_map(feature).collect();
    let old = metadata.remove(KEY);
    if !features.is_empty() {
        // Nothing else is kept: by an old fingerprint, `datasets` would find cached results of other rows.
        let about = json!({"info": {"features": features}});
        let same = old.filter(|text| serde_json::from_str::<Json>(text).is_ok_and(|old| old == about));
        metadata.insert(KEY, same.unwrap_or_else(|| about.to_string()));
    }
    Schema::new_with_metadata(columns.into_iter().map(|it| it.field).collect::<Vec<_>>(), metadata)
}
