//! From one field's stored column to its values: cast or decode, shape, fill in.

use super::annotations;
use super::views::{ColumnView, Following};
use crate::codec::{self, Context, View};
use crate::column::{Column, Data, Document, OnMissing, scalar_of_json};
use crate::error::{Error, Partial, Result};
use crate::limits::Limits;
use crate::record::{FieldStorage, ValuePart, WantedField};
use crate::schema::{DType, Derived, Dim, Encoding, Field, FieldPlace, StoredField};

/// Turns the stored columns of one field into its final column.
#[derive(Clone)]
pub(crate) struct Finisher {
    pub field: Field,
    absent: OnMissing,
    absent_step: OnMissing,
    /// Stored lists of integers that it needs: those of its dimensions, then its row lengths.
    helpers: Vec<String>,
    /// Whether the headers of its arrays are read apart, as the last helper.
    apart: bool,
    /// Whether the format gives its dtype and shape.
    arrives_shaped: bool,
    /// Bytes that every record takes in a batch.
    pub row_size: usize,
    /// For the arrays that a derived field is made from, each with the number of its wants.
    parts: Vec<(Self, usize)>,
}

/// For an index into a column: its record's row, and which of that record's values it is.
type RowOf<'a> = &'a dyn Fn(usize) -> (usize, usize);

/// What the values of a batch are finished with.
#[derive(Clone, Copy)]
pub(super) struct FinishContext<'a> {
    pub limits: &'a Limits,
    /// A column for each want after the first.
    pub helpers: &'a [Column],
    pub seed_of_row: &'a dyn Fn(usize) -> u64,
    pub following: Option<Following<'a>>,
}

impl Finisher {
    pub fn new(field: Field, storage_of: &dyn Fn(&str) -> FieldStorage, limits: &Limits) -> Result<Self> {
        let storage = super::storage(&field, storage_of);
        let parts =
            field.derived.iter().flat_map(|it| it.parts.iter().chain(it.objects.as_ref().map(|it| &it.0)));
        let part = |part: &Field| {
            let part = Self::new(part.clone(), storage_of, limits)?;
            let wants = part.wants().len();
            Ok((part, wants))
        };
        let parts = parts.map(part).collect::<Result<_>>()?;
        let in_field = |error: Error| error.in_field(&field.name);
        let fixed =
            field.dims.iter().filter_map(Dim::fixed).filter(|_| field.encoding != Some(Encoding::Sparse));
        let size = fixed.fold(if field.dtype.is_string() { 8 } else { field.dtype.size() }, |size, dim| {
            size.saturating_mul(dim.max(1))
        });
        limits.check_value(size as u64).map_err(in_field)?;
        let value = match field.encoding {
            // An image has no empty form, and a clip that is missing is not one of no length.
            _ if field.is_media() && field.default.is_none() => OnMissing::Refused,
            _ => OnMissing::new(field.default.as_ref(), field.dtype, &field.dims).map_err(in_field)?,
        };
        check_default(&field, limits).map_err(in_field)?;
        let (absent, absent_step) = match value {
            OnMissing::Missing => (OnMissing::Missing, value),
            _ if field.steps > 0 => (OnMissing::Blank, value),
            _ => (value, OnMissing::Missing),
        };
        let mut helpers: Vec<String> = field.dims.iter().filter_map(Dim::source).map(str::to_owned).collect();
        helpers.extend(field.row_lengths());
        let row_size = if field.shape().contains(&None) { 8 } else { size };
        let apart =
            storage == FieldStorage::Apart && field.encoding == Some(Encoding::Npy) && field.steps == 0;
        let arrives_shaped = storage == FieldStorage::Typed
            && helpers.is_empty()
            && field.encoding.is_none_or(|it| it == Encoding::Sparse);
        Ok(Self { field, absent, absent_step, helpers, apart, arrives_shaped, row_size, parts })
    }

    /// What to ask of the format: the field itself, then its helpers.
    pub fn wants(&self) -> Vec<WantedField> {
        let field = &self.field;
        if field.derived.is_some() {
            return self.parts.iter().flat_map(|(part, _)| part.wants()).collect();
        }
        let is_single = match field.encoding {
            Some(encoding) => !matches!(encoding, Encoding::Raw(_)),
            None => field.dims.is_empty(),
        };
        let sparse = field.encoding == Some(Encoding::Sparse);
        let width = match field.shape()[..] {
            [None, ref step @ ..] if !step.is_empty() => step.iter().copied().product(),
            _ => None,
        };
        let own = WantedField {
            sparse,
            width,
            finished: self.arrives_shaped.then(|| StoredField::of_field(field)),
            label: field.name.clone(),
            name: field.source.clone(),
            origin: field.origin.clone(),
            place: field.place,
            dtype: if field.encoding.is_some() && !sparse { DType::Bytes } else { field.dtype },
            part: match field.encoding {
                _ if self.apart => ValuePart::Elements,
                None if field.dtype == DType::Bytes => ValuePart::Stored,
                Some(Encoding::Duration) => ValuePart::Duration,
                _ => ValuePart::Content,
            },
            scalar: self.apart
                || is_single
                    && field.steps == usize::from(field.place == FieldPlace::Steps)
                    // As a list, so that an empty one can be absent.
                    && !(field.encoding.is_some() && (field.guessed_shape || field.default.is_some())),
            guessed: field.guessed_dtype,
            guessed_shape: field.guessed_shape,
        };
        let helper = |name: &String| WantedField {
            label: field.name.clone(),
            name: name.clone(),
            origin: None,
            place: FieldPlace::Value,
            dtype: DType::Int64,
            scalar: false,
            part: ValuePart::Stored,
            guessed: false,
            guessed_shape: false,
            sparse: false,
            width: None,
            finished: None,
        };
        let header = self.apart.then(|| WantedField { part: ValuePart::Header, ..own.clone() });
        [own].into_iter().chain(self.helpers.iter().map(helper)).chain(header).collect()
    }

    /// `stored` has a column of `len` rows for each want.
    pub(super) fn finish(
        &self,
        mut stored: Vec<Column>,
        len: usize,
        ctx: FinishContext<'_>,
    ) -> Partial<Column> {
        let Some(derived) = &self.field.derived else {
            let own = stored.remove(0);
            return self.finish_own(own, FinishContext { helpers: &stored, ..ctx });
        };
        let mut parts = Partial::whole((len, Vec::new()));
        for (part, wants) in &self.parts {
            parts = parts.then(|(len, mut parts): (usize, Vec<Column>)| {
                let mut stored: Vec<Column> = stored.drain(..*wants).collect();
                stored.iter_mut().for_each(|column| column.truncate(len));
                part.finish(stored, len, FinishContext { following: None, ..ctx }).map(|column| {
                    let len = column.len();
                    parts.iter_mut().for_each(|earlier| earlier.truncate(len));
                    parts.push(column);
                    (len, parts)
                })
            });
        }
        parts.then(|(len, parts)| self.derive(derived, len, &parts, ctx))
    }

    /// From finished parts, or from undecoded values.
    pub(super) fn finish_parts(
        &self,
        mut parts: Vec<Column>,
        len: usize,
        ctx: FinishContext<'_>,
    ) -> Partial<Column> {
        match &self.field.derived {
            Some(derived) => self.derive(derived, len, &parts, ctx),
            None => self.finish_own(parts.remove(0), ctx),
        }
    }

    fn derive(
        &self,
        derived: &Derived,
        len: usize,
        parts: &[Column],
        ctx: FinishContext<'_>,
    ) -> Partial<Column> {
        let field = &self.field;
        let finished = match (&derived.annotation, field.image()) {
            (Some(annotation), _) => {
                annotations::finish(field, derived, annotation, (len, parts), ctx.following)
            }
            (_, Some(options)) => {
                let (arrays, nesting) = parts[0].unnested(field.steps);
                let images = self.in_context(&|index| nesting.row_of(index), ctx, |context| {
                    codec::images_of_arrays(&arrays, field, options, context)
                });
                nesting.around(images.then(|images| self.absent_step.apply(images)))
            }
            _ => unreachable!("only annotations and images are derived"),
        };
        // Geometry is missing where its image is.
        if self.parts.is_empty() { finished } else { finished.then(|column| self.absent.apply(column)) }
    }

    fn in_context<T>(
        &self,
        row_of: RowOf<'_>,
        ctx: FinishContext<'_>,
        decode: impl FnOnce(Context<'_>) -> T,
    ) -> T {
        let view = ctx.following.map(|following| ColumnView { following, row_of });
        decode(Context {
            limits: ctx.limits,
            sizes: &|dim, index| self.size(dim, row_of(index), ctx.helpers),
            seed: &|index| (ctx.seed_of_row)(row_of(index).0),
            view: view.as_ref().map(|view| view as &dyn View),
        })
    }

    fn finish_own(&self, stored: Column, ctx: FinishContext<'_>) -> Partial<Column> {
        let field = &self.field;
        let top: RowOf<'_> = &|row| (row, 0);
        let value = |column, row_of: RowOf<'_>| self.value(column, row_of, ctx);
        let step =
            |column, row_of: RowOf<'_>| value(column, row_of).then(|steps| self.absent_step.apply(steps));
        // Steps that lie in one list: each is a value to decode, or a stretch of numbers.
        let flat_steps = |list: Column, row_of: RowOf<'_>| match field.encoding {
            Some(_) => within(list, row_of, step),
            None => self
                .cast(list)
                .then(|flat| flat.reshape(&[&[Dim::Any], &field.dims[..]].concat(), &|_, _| Ok(0))),
        };
        let shaped = match (field.place, field.steps) {
            _ if field.encoding == Some(Encoding::Sparse) => self.sparse(stored),
            (_, 0) if self.arrives_shaped => Partial::whole(stored),
            (_, steps) if self.arrives_shaped => {
                stored.within(steps, &mut |steps| self.absent_step.apply(steps))
            }
            (_, 0) => value(stored, top),
            (FieldPlace::Steps, 1) => within(stored, top, step),
            (FieldPlace::Steps, _) => within(stored, top, flat_steps),
            (_, steps) => {
                let lengths = &ctx.helpers[ctx.helpers.len() + 1 - steps..];
                lengths.iter().rev().fold(flat_steps(stored, top), |inner, lengths| {
                    inner.then(|inner| inner.regroup(lengths))
                })
            }
        };
        shaped.then(|column| self.absent.apply(column))
    }

    fn value(&self, stored: Column, row_of: RowOf<'_>, ctx: FinishContext<'_>) -> Partial<Column> {
        let field = &self.field;
        let sizes = |dim: &Dim, index| self.size(dim, row_of(index), ctx.helpers);
        match &field.encoding {
            Some(encoding) => self.in_context(row_of, ctx, |context| {
                if let Some(headers) = ctx.helpers.last().filter(|_| self.apart) {
                    return codec::npy::decode_apart(headers, stored, field, context);
                }
                let single = if matches!(encoding, Encoding::Raw(_)) {
                    stored.without_gaps()
                } else {
                    stored.at_most_one()
                };
                if field.is_undecoded {
                    return single;
                }
                single.then(|stored| codec::decode(encoding, field, stored, context))
            }),
            None if field.dims.is_empty() => self.cast(stored),
            None => self.cast(stored).then(|flat| flat.reshape(&field.dims, &sizes)),
        }
    }

    fn sparse(&self, stored: Column) -> Partial<Column> {
        if matches!(&stored.data, Data::List { items, .. } if matches!(items.data, Data::Sparse { .. })) {
            return self.cast(stored);
        }
        let (dtype, dim, (values, indices)) =
            (self.field.dtype, self.field.dims[0].fixed(), Default::default());
        let none = Column::of(0, Data::Sparse { dtype, dim, values, indices, offsets: vec![0] });
        let blank = Column::list(vec![0; stored.len + 1], none).with_missing(stored.missing);
        blank.checked(
            |it, row| if it.is_missing(row) { Ok(()) } else { Err(Error::schema("it is not stored sparse")) },
        )
    }

    fn cast(&self, mut stored: Column) -> Partial<Column> {
        if self.field.stored_dtype == Some(DType::UInt64) {
            stored.take_as_unsigned();
        }
        stored.cast(self.field.dtype)
    }

    fn size(&self, dim: &Dim, (row, nth): (usize, usize), helpers: &[Column]) -> Result<usize> {
        let name = dim.source().unwrap_or_default();
        let size = || {
            let column = &helpers[self.helpers.iter().position(|helper| helper == name)?];
            let sizes = &column.elements::<i64>()?[crate::column::row_span(column.offsets()?, row)];
            match (dim, sizes) {
                (Dim::Listed { axis, rank, .. }, _) => {
                    sizes.get(nth.checked_mul(*rank)?.checked_add(*axis)?).copied()
                }
                (_, &[size]) => Some(size),
                _ => None,
            }
        };
        let size = size().and_then(|size| size.try_into().ok());
        size.ok_or_else(|| {
            Error::schema(format!(
                "{name:?}, which gives one of its dimensions, is missing or is not one size"
            ))
        })
    }
}

/// The default of a document is given as stored, and filled in after the stored ones are checked.
fn check_default(field: &Field, limits: &Limits) -> Result<()> {
    let document = match field.encoding {
        Some(Encoding::Json) => Document::Json,
        Some(Encoding::MessagePack) => Document::MessagePack,
        Some(Encoding::Npz) => Document::Npz,
        _ => return Ok(()),
    };
    let stored = field.default.as_ref().and_then(|it| scalar_of_json(it, DType::Bytes));
    let Some(error) = stored.and_then(|it| codec::check_documents(it, document, limits).into_result().err())
    else {
        return Ok(());
    };
    Err(Error::argument(format!("the default cannot be decoded: {}", error.cause()))
        .remedy("Give it as it would be stored; default=None keeps the value missing"))
}

/// Finishes the items of a list.
fn within(
    list: Column,
    row_of: RowOf<'_>,
    finish: impl FnOnce(Column, RowOf<'_>) -> Partial<Column>,
) -> Partial<Column> {
    list.map_items(|items, offsets| {
        finish(items, &|item| {
            let index = offsets[1..].partition_point(|&end| end as usize <= item);
            (row_of(index).0, item - offsets[index] as usize)
        })
    })
}
