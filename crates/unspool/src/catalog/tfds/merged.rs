//! One description of the fields, from the `features.json` of several folders.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Metadata;
use super::features::{Feature, Unit};
use crate::catalog::Shard;
use crate::error::{Error, Result};
use crate::schema::{
    Conventions, DType, Declaration, Dim, Encoding, Fields, MetadataFields, OR, differing_class,
    subtree_prefix,
};
use crate::text::{public_name, shape_text};

/// What the TFDS folders of a dataset agree on, and where they do not.
#[derive(Default)]
pub(crate) struct MergedFeatures {
    /// Those that have a `features.json`.
    pub folders: Vec<Arc<Metadata>>,
    /// A shard that has none, without the secrets of a URL.
    pub undescribed: Option<PathBuf>,
    pub described: MetadataFields,
    pub conventions: Conventions,
    /// Fields that each record's folder gives some sizes of: the axes that a [`Dim::Listed`] stands for.
    pub(super) shapes: BTreeMap<String, Vec<Dim>>,
    /// Why no one field holds the values of all folders.
    conflicts: BTreeMap<String, String>,
}

impl MergedFeatures {
    pub fn of_shards(shards: &[Shard]) -> Self {
        let described = |shard: &Shard| shard.metadata.clone().filter(|it| it.features.is_some());
        let mut seen = HashSet::new();
        let folders = shards.iter().filter_map(described).filter(|it| seen.insert(Arc::as_ptr(it))).collect();
        Self::new(folders, shards.iter().find(|it| described(it).is_none()).map(|it| public_name(&it.path)))
    }

    pub fn new(folders: Vec<Arc<Metadata>>, undescribed: Option<PathBuf>) -> Self {
        let mut merged = Self { undescribed, ..Self::default() };
        let all = || folders.iter().filter_map(|it| Some((it.folder.as_path(), it.features.as_ref()?)));
        for name in all().flat_map(|(_, features)| features.keys()).collect::<BTreeSet<_>>() {
            let versions: Vec<_> = all().filter_map(|(folder, it)| Some((folder, it.get(name)?))).collect();
            if let Some(Unit::BoxFormat(format)) = versions.first().and_then(|(_, it)| it.unit.as_ref()) {
                merged.conventions.tfds_boxes.insert(name.clone(), format.clone());
            }
            if let Err(cause) = merged.add(name, &versions) {
                merged.conflicts.insert(name.clone(), cause);
            }
        }
        Self { folders, ..merged }
    }

    /// Refuses the fields that folders disagree on, unless their declarations say how to read them.
    pub fn check(&self, fields: Option<&Fields>) -> Result<()> {
        let Some(fields) = fields else {
            return self.conflicts.keys().try_for_each(|name| self.check_one(name));
        };
        let is_open =
            |it: &Declaration| it.dims.is_none() && it.encoding.is_none() && it.dtype != Some(DType::Bytes);
        let mut open = fields.0.iter().filter(|(_, declaration)| is_open(declaration));
        open.try_for_each(|(name, declaration)| {
            let source = declaration.source.as_deref().unwrap_or(name);
            let Some((prefix, renamed)) = subtree_prefix(source).zip(name.strip_suffix('*')) else {
                return self.check_one(source);
            };
            let is_included = |stored: &&String| {
                let declared =
                    stored.strip_prefix(prefix).and_then(|it| fields.get(&format!("{renamed}{it}")));
                declared.is_some_and(|it| is_open(&it))
            };
            self.conflicts.keys().filter(is_included).try_for_each(|name| self.check_one(name))
        })
    }

    pub fn check_one(&self, name: &str) -> Result<()> {
        let mut names = [name].into_iter().chain(name.split(OR).map(str::trim));
        names.find_map(|name| self.conflicts.get(name)).map_or(Ok(()), |cause| {
            Err(Error::schema(cause.clone())
                .remedy("Open them apart, select the other fields, or declare its dtype and shape")
                .in_field(name))
        })
    }

    fn add(&mut self, name: &str, versions: &[(&Path, &Feature)]) -> Result<(), String> {
        let Some((&(first_folder, first), later)) = versions.split_first() else { return Ok(()) };
        let (place, mut merged) = (public_name(first_folder), first.declaration.clone());
        for &(folder, feature) in later {
            let conflict = |here: String, there: String| {
                format!(
                    "the features.json in {place:?} has {here}, and that in {:?} has {there}",
                    public_name(folder)
                )
            };
            if let Some((here, there)) =
                first.unit.as_ref().zip(feature.unit.as_ref()).filter(|(a, b)| a != b)
            {
                return Err(conflict(here.to_string(), there.to_string()));
            }
            merged = match (merged, &feature.declaration) {
                (None, None) => None,
                (Some(known), Some(other)) => {
                    if let Some((here, there)) =
                        differing_class(known.class_names.as_deref(), other.class_names.as_deref())
                    {
                        return Err(conflict(
                            format!("the class {here:?}"),
                            format!("{there:?} in its place"),
                        ));
                    }
                    Some(widened(known, other).ok_or_else(|| conflict(show(first), show(feature)))?)
                }
                _ => return Err(conflict(show(first), show(feature))),
            };
        }
        let Some(mut merged) = merged else { return Ok(()) };
        if let Some(shard) = self.undescribed.as_ref().filter(|_| is_unchecked(&merged)) {
            return Err(format!(
                "the features.json in {place:?} has {}, and {shard:?} has no features.json to say the same",
                show(first)
            ));
        }
        let own = || versions.iter().filter_map(|(_, feature)| feature.declaration.as_ref());
        let describes_itself = merged.encoding.is_some_and(|it| it.describes_itself());
        if !describes_itself && open_dims(&merged) > 1 && own().any(|it| it.dims != merged.dims) {
            let own_shapes: Vec<Vec<Dim>> = own().map(Declaration::record_shape).collect();
            let dims = by_folder(&merged, &own_shapes).ok_or_else(|| {
                let shapes: BTreeSet<String> = own_shapes.iter().map(shape_text).collect();
                format!(
                    "the folders' features.json give it the shapes {}",
                    Vec::from_iter(shapes).join(" and ")
                )
            })?;
            self.shapes.insert(name.to_owned(), dims);
            merged = Declaration { steps: 0, dims: Some(merged.record_shape()), ..merged };
        }
        self.described.insert(name.to_owned(), merged);
        Ok(())
    }
}

/// The sizes that one count of stored values must give. Encoded steps are stored one by one.
fn open_dims(declaration: &Declaration) -> usize {
    let steps = if declaration.encoding.is_none() { declaration.steps.min(1) } else { 0 };
    steps + declaration.dims.iter().flatten().filter(|dim| **dim == Dim::Any).count()
}

/// Whether values of another shape or dtype would be read under it with no error.
fn is_unchecked(declaration: &Declaration) -> bool {
    let is_raw = matches!(declaration.encoding, Some(Encoding::Raw(_) | Encoding::Zlib(_)));
    is_raw
        || declaration.stored_dtype.is_some()
        || (declaration.encoding.is_none() && declaration.record_shape().len() > 1)
}

/// What reads the values of both, if they are stored alike.
fn widened(known: Declaration, other: &Declaration) -> Option<Declaration> {
    let layout = |it: &Declaration| (it.source.clone(), it.steps, it.encoding, it.stored_dtype);
    let (dims, other_dims) = (known.dims.as_ref()?, other.dims.as_ref()?);
    let is_alike = layout(&known) == layout(other)
        && dims.len() == other_dims.len()
        && (known.encoding.is_none() || known.dtype == other.dtype);
    let dtype = known.dtype?.common(other.dtype?).filter(|_| is_alike)?;
    let dim = |(dim, other): (&Dim, &Dim)| match dim.source().or(other.source()) {
        _ if dim == other => Some(dim.clone()),
        Some(_) => None,
        None => Some(Dim::Any),
    };
    let dims = dims.iter().zip(other_dims).map(dim).collect::<Option<Vec<_>>>()?;
    let class_names =
        [&known, other].map(|it| &it.class_names).into_iter().flatten().max_by_key(|it| it.len());
    Some(Declaration { dtype: Some(dtype), dims: Some(dims), class_names: class_names.cloned(), ..known })
}

/// The merged shape, with a [`Dim::Listed`] for each size that every folder fixes in its own way.
fn by_folder(merged: &Declaration, own: &[Vec<Dim>]) -> Option<Vec<Dim>> {
    let (shape, source) = (merged.record_shape(), merged.source.clone()?);
    let dim = |(axis, dim): (usize, &Dim)| match dim {
        Dim::Any if own.iter().all(|shape| shape[axis] != Dim::Any) => {
            Dim::Listed { source: source.clone(), axis, rank: shape.len() }
        }
        _ => dim.clone(),
    };
    let dims: Vec<Dim> = shape.iter().enumerate().map(dim).collect();
    let is_plain = merged.encoding.is_none() && merged.stored_dtype.is_none() && !merged.dtype?.is_string();
    let is_one_list = shape.iter().all(|dim| dim.source().is_none());
    (is_plain && is_one_list && dims.iter().filter(|dim| **dim == Dim::Any).count() <= 1).then_some(dims)
}

fn show(feature: &Feature) -> String {
    let Some((it, dtype)) = feature.declaration.as_ref().and_then(|it| Some((it, it.dtype?))) else {
        return "a feature that is left to inference".to_owned();
    };
    let sizes = it.record_shape().into_iter().map(|dim| dim.fixed().map_or(Dim::Any, Dim::Fixed));
    let encoding = it.encoding.map(|it| format!(" as {}", it.name())).unwrap_or_default();
    let steps = if it.steps > 0 { " in steps" } else { "" };
    format!("{dtype} {}{steps}{encoding}", shape_text(sizes))
}
