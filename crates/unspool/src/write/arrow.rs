//! The columns of an Arrow stream as the fields to write.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, RecordBatch};
use arrow_schema::Schema;

use super::WriteOptions;
use crate::buffer::Buffer;
use crate::column::{Column, categories, import, pack};
use crate::error::{Error, Partial, Result};
use crate::payload::arrow::Fields;
use crate::record::writing::{Writable, whole};
use crate::schema::arrow_types::{ArrowColumn, is_ordered_text, members};
use crate::schema::{DType, Declaration, Encoding, StoredField};

pub(super) struct ArrowImport {
    pub fields: Arc<[StoredField]>,
    roots: Vec<Root>,
}

/// A column of the stream, and what is taken from it.
struct Root {
    index: usize,
    /// Whether that is its members together, and else what becomes of each.
    is_whole: bool,
    members: Vec<Member>,
}

#[derive(Clone, Copy, PartialEq)]
enum Member {
    AsImported,
    /// Decimals without a fraction, where they do not stay decimals.
    Integers,
    /// It has the name of the whole.
    LeftOut,
}

impl ArrowImport {
    /// The `first` batch shows the categories of ordered dictionaries.
    pub fn new(
        schema: &Arc<Schema>,
        first: Option<&RecordBatch>,
        target: &Writable,
        options: &WriteOptions,
    ) -> Result<Self> {
        let (stored, empty) = (Fields::of(schema)?, RecordBatch::new_empty(schema.clone()));
        let asked = options.fields.as_ref();
        let is_asked = |name: &str| asked.is_some_and(|it| !it.using(name, |_| true).is_empty());
        let (mut fields, mut roots, mut is_unchanged) = (Vec::new(), Vec::new(), asked.is_none());
        for (index, arrow) in schema.fields().iter().enumerate().filter(|(_, it)| uses(options, it.name())) {
            let (root, name) = (&stored.roots[index], arrow.name());
            let imported: Vec<StoredField> =
                import(arrow, empty.column(index))?.into_iter().map(|it| it.0).collect();
            let is_changed = imported.iter().any(|it| options.changes(&it.name)) || options.changes(name);
            let (has_own_name, has_asked_member) = (
                imported.iter().any(|it| it.name == *name),
                imported.iter().any(|it| it.name != *name && is_asked(&it.name)),
            );
            let is_kept = target.holds_arrow() && root.is_nested() && !is_changed;
            let is_whole = match asked {
                None => is_kept,
                Some(_) if has_own_name => is_kept && !has_asked_member,
                Some(_) => members(arrow).is_some() && is_asked(name),
            };
            is_unchanged &= !is_changed;
            if is_whole {
                let packed = StoredField::new(name, DType::Bytes, 0, &[]);
                fields.push(match is_kept {
                    true => StoredField { arrow: Some(Arc::new(stored.column(index))), ..packed },
                    false => StoredField {
                        decoded_as: Some(Declaration::encoded(Encoding::MessagePack)),
                        ..packed
                    },
                });
            }
            let mut taken = Vec::new();
            for (own, stated) in
                imported.into_iter().zip(&root.fields).filter(|_| !is_whole || has_asked_member)
            {
                let kept =
                    stored.leaf(&own.name).filter(|_| target.holds_arrow() && !options.changes(&own.name));
                let dictionary = first
                    .filter(|_| is_ordered_text(arrow))
                    .and_then(|it| it.column(index).as_any_dictionary_opt());
                let categories = dictionary.and_then(|it| categories(it.values())).unwrap_or_default();
                let kept = kept.map(|it| ArrowColumn { categories: categories.into(), ..it });
                let uses = asked.map(|it| it.using(&own.name, |_| true)).unwrap_or_default();
                let is_text = options.text.contains(&own.name)
                    || uses.iter().any(|it| it.dtype.is_some_and(DType::is_string));
                let member = match stated.encoding() {
                    _ if is_whole && own.name == *name => Member::LeftOut,
                    Some(Encoding::Integer) if own.decoded_as.is_none() && kept.is_none() && !is_text => {
                        Member::Integers
                    }
                    _ => Member::AsImported,
                };
                let dtype = if member == Member::Integers { DType::Int64 } else { own.dtype };
                let (class_names, arrow) = (stated.class_names.clone(), kept.map(Arc::new));
                fields.extend((member != Member::LeftOut).then_some(StoredField {
                    dtype,
                    class_names,
                    arrow,
                    ..own
                }));
                taken.push(member);
            }
            roots.push(Root { index, is_whole, members: taken });
        }
        if let Some(kept) = fields.iter_mut().find_map(|it| it.arrow.as_mut()).filter(|_| is_unchanged) {
            *kept = Arc::new(ArrowColumn { metadata: Some(schema.metadata().clone()), ..(**kept).clone() });
        }
        Ok(Self { fields: fields.into(), roots })
    }

    /// `first` is the number of its first record.
    pub fn columns(&self, batch: &RecordBatch, first: u64) -> Result<Vec<Column>> {
        let mut columns = Vec::new();
        for Root { index, is_whole, members } in &self.roots {
            let (arrow, array): (_, &dyn Array) = (batch.schema_ref().field(*index), batch.column(*index));
            if *is_whole {
                columns.push(pack(array).map_err(|error| error.in_field(arrow.name()))?);
            }
            let imported = if members.is_empty() { Vec::new() } else { import(arrow, array)? };
            for ((field, column), member) in imported.into_iter().zip(members) {
                match member {
                    Member::AsImported => columns.push(column),
                    Member::Integers => columns.push(integers(column, &field, first)?),
                    Member::LeftOut => {}
                }
            }
        }
        Ok(columns)
    }
}

/// Whether any field comes from the column of this name.
fn uses(options: &WriteOptions, root: &str) -> bool {
    let is_within =
        |name: &str| name.strip_prefix(root).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
    let uses =
        |(name, it): &(String, Declaration)| is_within(name) || it.source.as_deref().is_some_and(is_within);
    options.fields.as_ref().is_none_or(|fields| fields.0.iter().any(uses))
}

fn integers(digits: Column, field: &StoredField, first: u64) -> Result<Column> {
    let too_large = |text: &str| {
        Error::schema(format!("int64 cannot hold the decimal {text}")).remedy("Declare it with dtype=\"str\"")
    };
    let numbers = digits.within(field.rank(), &mut |digits| {
        let mut numbers = Buffer::default();
        let outcome = digits.each_string().map(String::from_utf8_lossy).try_for_each(|text| {
            numbers.push::<i64>(if text.is_empty() {
                0
            } else {
                text.parse().map_err(|_| too_large(&text))?
            });
            Ok(())
        });
        let good = Column::scalars(DType::Int64, numbers).with_missing(digits.missing);
        Partial { good, error: outcome.err() }
    });
    whole(numbers.then(|numbers| numbers.conform(field.steps, &field.dims)), first, &field.name)
}
