//! From the fields of the data to those of the file: declarations, and encodings.

use std::collections::{HashMap, HashSet};

use super::images;
use crate::codec;
use crate::column::json::as_messages;
use crate::column::{Column, OnMissing, SPARSE_PARTS};
use crate::error::{Error, Partial, Result};
use crate::limits::{Limits, check_dims};
use crate::record::writing::{Records, whole};
use crate::schema::{
    Conventions, DType, Declaration, Dim, Encoding, Fields, Image, Layout, StoredField, check_left_behind,
    suggestion,
};
use crate::text::nearest;

const FOR_READING: &str = "Give these declarations to open(...), and write that dataset without them";

pub(super) struct Preparation {
    pub fields: Option<Fields>,
    pub text: Vec<String>,
    pub holds_sparse: bool,
    /// Whether numbers stay numbers, whatever they were encoded in.
    pub holds_json: bool,
}

pub(super) type FieldColumn = (StoredField, Column);

impl Preparation {
    pub fn apply(&self, Records { first, len, fields, columns }: Records) -> Result<Records> {
        let given: Vec<FieldColumn> = fields.iter().cloned().zip(columns).collect();
        let chosen = match &self.fields {
            Some(declared) => choose(declared, given, first, len)?,
            None => given,
        };
        if let Some(name) = self
            .text
            .iter()
            .find(|name| !chosen.iter().any(|(it, _)| it.name == **name && it.dtype.is_string()))
        {
            let names: Vec<String> =
                chosen.into_iter().filter(|it| it.0.dtype.is_string()).map(|it| it.0.name).collect();
            return Err(Error::argument(format!("no field of bytes is named {name:?}"))
                .remedy(suggestion(name, &names)));
        }
        let mut all = Vec::new();
        let encode = |(mut field, column): FieldColumn| {
            let dropped = field.decoded_as.take_if(|_| self.holds_json && !field.dtype.is_string());
            if dropped.and_then(|it| it.encoding).is_some_and(resizes) {
                let error =
                    Error::argument("arrays that are written as JSON are not resized, cut or flipped");
                return Err(error.remedy(FOR_READING).in_field(&field.name));
            }
            check_dims(field.shape().len()).map_err(|error| error.in_field(&field.name))?;
            encoded(field, column, first)
        };
        let mut chosen = chosen.into_iter().map(encode).collect::<Result<Vec<_>>>()?;
        if let Some(declared) = &self.fields {
            images::transform(&mut chosen, declared, first)?;
            super::audio::transform(&mut chosen, declared, first)?;
        }
        for (mut field, mut column) in chosen {
            column.document = None;
            if self.text.contains(&field.name) || field.encoding() == Some(Encoding::Json) {
                field.decoded_as.take_if(|it| it.encoding != Some(Encoding::Json));
                (field.dtype, column) = (DType::Str, whole(column.cast(DType::Str), first, &field.name)?);
            }
            if field.is_sparse && !self.holds_sparse {
                let name = |ending: &str| format!("{}{ending}", field.name);
                let part = |(ending, part): (&str, Column)| {
                    (StoredField { is_feature_list: true, ..part.stored_field(&name(ending)) }, part)
                };
                all.extend(SPARSE_PARTS.into_iter().zip(column.into_sparse_parts()).map(part));
            } else {
                all.push((field, column));
            }
        }
        let (fields, columns): (Vec<StoredField>, _) = all.into_iter().unzip();
        let mut names = HashSet::new();
        if let Some(twice) = fields.iter().find(|field| !names.insert(&field.name)) {
            return Err(Error::schema("two fields have this name")
                .remedy("Rename one of them")
                .in_field(&twice.name));
        }
        Ok(Records { first, len, fields: fields.into(), columns })
    }
}

/// Whether it gives an image or a clip another size, or flips it.
fn resizes(encoding: Encoding) -> bool {
    match encoding {
        Encoding::Image(image) => image.moves(),
        Encoding::Audio(audio) => audio.seconds.is_some(),
        _ => false,
    }
}

/// Refuses a declared name that is not among `names`, unless it may be absent and does not look like a typo.
/// While `names` may grow, only one that cannot be waited for is refused.
pub(super) fn check_names(declared: Option<&Fields>, names: &[String], is_final: bool) -> Result<()> {
    let Some(declared) = declared else { return Ok(()) };
    let all: HashSet<&str> = names.iter().map(String::as_str).collect();
    // A struct has its members under its name, and a sparse field its parts.
    let has = |name: &str| {
        all.contains(name)
            || name.match_indices('/').any(|(at, _)| all.contains(&name[..at]))
            || names.iter().any(|it| it.strip_prefix(name).is_some_and(|rest| rest.starts_with('/')))
    };
    for (name, declaration) in &declared.0 {
        let source = declaration.source.as_deref().unwrap_or(name);
        let unused = names.iter().map(String::as_str).filter(|it| declared.using(it, |_| false).is_empty());
        let is_typo = || is_final && declaration.default.is_none() && !nearest(source, unused).is_empty();
        if !has(source) && !has(name) && (declaration.dtype.is_none() || is_typo()) {
            let advice = "If it can be absent, declare its dtype, shape and default";
            return Err(Error::schema(format!("the data has no field named {source:?}"))
                .remedy(format!("{} {advice}", suggestion(source, names))));
        }
    }
    Ok(())
}

/// Refuses what only a reader can do, and coordinates that a changed image would leave behind.
fn check_geometry(declared: &Fields) -> Result<()> {
    let images: Vec<_> =
        declared.0.iter().filter_map(|(name, it)| Some((&name[..], it.as_image()?))).collect();
    declared.0.iter().try_for_each(|(name, it)| {
        let is_model_input = |image: &Image| {
            image.layout == Layout::Chw
                || it.dtype.is_some_and(|dtype| image.is_scaled(dtype, it.stored_dtype))
        };
        if it.annotation.is_some() || it.normalization.is_some() || it.as_image().is_some_and(is_model_input)
        {
            let cause = "boxes, keypoints, geometry, planes and scaled floats are made while reading";
            return Err(Error::argument(cause).remedy(FOR_READING).in_field(name));
        }
        let (source, may_be_pixels) =
            (it.source.as_deref().unwrap_or(name), it.dtype != Some(DType::Float32));
        check_left_behind(&Conventions::default(), source, may_be_pixels, &images).map_err(|error| {
            let remedy =
                "Read them with boxes(...) or keypoints(...) beside that image, and write that dataset";
            Error::schema(error.cause()).remedy(remedy).in_field(name)
        })
    })
}

fn choose(declared: &Fields, given: Vec<FieldColumn>, first: u64, len: usize) -> Result<Vec<FieldColumn>> {
    check_geometry(declared)?;
    let by_name: HashMap<&str, &FieldColumn> =
        given.iter().map(|found| (found.0.name.as_str(), found)).collect();
    let one = |(name, declaration): &(String, Declaration)| {
        let source = declaration.source.as_deref().unwrap_or(name);
        // A missing value of a fixed shape takes its full size, so no data bounds it.
        let sizes = declaration.dims.iter().flatten().filter_map(Dim::fixed);
        Limits::default()
            .check_value(sizes.fold(1, |count: u64, size| count.saturating_mul(size as u64)))
            .map_err(|error| error.at_fixed_limit().in_field(name))?;
        let part = |at: usize| Some(by_name.get(format!("{source}{}", SPARSE_PARTS[at]).as_str())?.1.clone());
        let (own, column) = match by_name.get(source).or(by_name.get(name.as_str())) {
            Some(&found) => found.clone(),
            None if declaration.encoding == Some(Encoding::Sparse)
                && let Some((indices, values)) = part(0).zip(part(1)) =>
            {
                let column = whole(Column::of_sparse_parts(indices, values, None), first, name)?;
                (column.stored_field(name), column)
            }
            None if let Some(dtype) = declaration.dtype => {
                let own = StoredField::new(
                    name,
                    dtype,
                    declaration.steps,
                    declaration.dims.as_deref().unwrap_or_default(),
                );
                (own.clone(), Column::absent(len, &own))
            }
            None => {
                let names: Vec<String> = given.iter().map(|found| found.0.name.clone()).collect();
                return Err(Error::schema(format!("the data has no field named {source:?}"))
                    .remedy(suggestion(source, &names)));
            }
        };
        let own = StoredField { name: name.clone(), is_member: own.is_member && own.name == *name, ..own };
        declare(own, column, declaration, first).map_err(|error| error.in_field(name))
    };
    declared.0.iter().map(one).collect()
}

fn declare(
    mut own: StoredField,
    mut column: Column,
    declaration: &Declaration,
    first: u64,
) -> Result<FieldColumn> {
    let is_sparse = declaration.encoding == Some(Encoding::Sparse);
    let of_strings = declaration.dtype.is_some_and(DType::is_string);
    let mut encoding = declaration.encoding.filter(|it| !is_sparse && (it.is_document() || !of_strings));
    // Seconds that were read from a file are plain numbers by now.
    encoding.take_if(|it| *it == Encoding::Duration && !own.dtype.is_string());
    if let (Some(Encoding::Image(image)), Some(Encoding::Image(stated))) = (&mut encoding, own.encoding()) {
        image.upright = image.upright.or(stated.upright);
    }
    let is_message = encoding == Some(Encoding::MessagePack);
    let is_stored =
        encoding.is_some() && own.dtype.is_string() && !(is_message && own.rank() > declaration.steps);
    match own.encoding().zip(encoding).filter(|_| is_stored) {
        Some((Encoding::Json, Encoding::MessagePack)) => {
            let depth = column.shape().len();
            column = whole(column.within(depth, &mut |texts| as_messages(&texts)), first, &own.name)?;
            (own.dtype, own.is_member) = (DType::Bytes, false);
        }
        Some((stored, wanted)) if stored.name() != wanted.name() && wanted != Encoding::Duration => {
            let cause = format!("it holds {}, which cannot be stored as {}", stored.name(), wanted.name());
            return Err(Error::schema(cause).remedy("Leave the encoding out, or write the decoded values"));
        }
        _ => {}
    }
    // Of stored bytes, and of what a file keeps the shape of, the declaration tells only what comes out.
    let is_as_given =
        is_stored || is_message || matches!(encoding, Some(Encoding::Image(_) | Encoding::Audio(_)));
    let (dtype, dims) =
        if is_as_given { (None, None) } else { (declaration.dtype, declaration.dims.as_deref()) };
    let (steps, dims) = match dims {
        Some([Dim::Any, step @ ..])
            if declaration.steps == 0 && own.steps == 1 && step.len() == own.dims.len() =>
        {
            (1, step.to_vec())
        }
        Some(dims) => (declaration.steps, dims.to_vec()),
        None => {
            let steps = if is_message { declaration.steps } else { declaration.steps.max(own.steps) };
            (steps, own.shape().into_iter().skip(steps).collect())
        }
    };
    let layout = StoredField::new(&own.name, dtype.unwrap_or(own.dtype), steps, &dims);
    let is_same = (layout.dtype, layout.rank()) == (own.dtype, own.rank());
    let decoded_as = encoding.map(|encoding| {
        let shown = match &own.decoded_as {
            // Nothing else tells a reader that these bytes are arrays.
            Some(known) if is_stored && encoding == Encoding::Npy && known.steps == steps => known.clone(),
            _ if is_stored || is_message => Declaration::encoded(encoding),
            _ => layout.declaration(),
        };
        let (dtype, dims) = (declaration.dtype.or(shown.dtype), declaration.dims.clone().or(shown.dims));
        Declaration {
            source: None,
            default: None,
            stored_as: None,
            encoding: Some(encoding),
            steps,
            dtype,
            dims,
            ..declaration.clone()
        }
    });
    let field = StoredField {
        is_feature_list: steps > 0 && (declaration.steps > 0 || own.is_feature_list),
        is_sparse: is_sparse || (own.is_sparse && layout.shape() == own.shape()),
        class_names: declaration.class_names.clone().or(own.class_names),
        decoded_as: decoded_as.or(own.decoded_as.filter(|_| is_same)),
        time_type: own.time_type.filter(|_| is_same),
        arrow: own.arrow.filter(|_| declaration.is_bare()),
        is_member: own.is_member && is_same,
        is_from_other_format: own.is_from_other_format,
        ..layout
    };
    if field.is_sparse && (steps, field.dims.len()) != (1, 1) {
        return Err(Error::argument("a sparse field has the shape (None, dim)"));
    }
    let default =
        declaration.default.as_ref().map(|it| if is_as_given { &serde_json::Value::Null } else { it });
    let absent = if field.is_sparse && default.is_none() {
        OnMissing::Blank
    } else {
        OnMissing::new(default, field.dtype, &field.dims)?
    };
    let shaped =
        if is_message && steps == 0 { Partial::whole(column) } else { column.convert(&field, false) };
    let filled = shaped.then(|column| column.within(steps, &mut |values| absent.apply(values)));
    let filled = filled.then(|it| {
        if steps > 0 && !matches!(absent, OnMissing::Missing) {
            OnMissing::Blank.apply(it)
        } else {
            Partial::whole(it)
        }
    });
    let column = whole(filled, first, &field.name)?;
    Ok((field, column))
}

/// Makes bytes of a field that has an encoding.
fn encoded(mut field: StoredField, mut column: Column, first: u64) -> Result<FieldColumn> {
    let Some((encoding, decoded_as)) = field.encoding().zip(field.decoded_as.as_mut()) else {
        return Ok((field, column));
    };
    let name = &field.name;
    if !field.dtype.is_string() || (encoding == Encoding::MessagePack && !field.dims.is_empty()) {
        if !encoding.describes_itself()
            && decoded_as.dims.iter().flatten().filter(|dim| **dim == Dim::Any).count() > 1
        {
            let error = Error::argument("raw bytes keep no shape, so only one dimension can be None");
            return Err(error
                .remedy("Name the fields that give the others, or use encoding=\"tensor_proto\"")
                .in_field(name));
        }
        // Pixels that are still to be resized lose nothing on the way.
        let kind = if encoding.as_image().is_some_and(Image::transforms) { "" } else { name };
        column = whole(
            column.within(field.steps, &mut |values| codec::encode(&encoding, kind, &values)),
            first,
            name,
        )?;
        (field.dtype, field.dims) = (DType::Bytes, Vec::new());
        decoded_as.stored_dtype = None;
        // An image of two dimensions comes back with three.
        decoded_as.dims.take_if(|dims| matches!(encoding, Encoding::Image(_)) && dims.len() != 3);
    }
    Ok((field, column))
}
