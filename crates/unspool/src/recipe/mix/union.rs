//! The fields of all sources as one schema, and their batches as one batch.

use std::sync::Arc;

use crate::access::{AnySource, Found};
use crate::batch::Batch;
use crate::buffer::Buffer;
use crate::column::{Column, Document, json};
use crate::error::{Error, Result};
use crate::schema::Encoding::{Json, MessagePack};
use crate::schema::{DType, Dim, Encoding, Field, Schema, StoredField, differing_class};

pub(super) const SOURCE: &str = "__source__";

pub(super) struct Union {
    /// It ends with [`SOURCE`].
    pub schema: Arc<Schema>,
    fields: Vec<United>,
}

struct United {
    stored: StoredField,
    /// For each source that has it: its column, and whether that must be converted.
    columns: Vec<Option<(usize, bool)>>,
    /// One missing row.
    missing: Column,
}

impl Union {
    pub fn new(sources: &[AnySource], names: &[String]) -> Result<Self> {
        let mut fields: Vec<(Field, usize)> = Vec::new();
        for (nth, source) in sources.iter().enumerate() {
            for field in source.schema().fields.iter().filter(|field| field.name != SOURCE) {
                let Some((known, first)) = fields.iter_mut().find(|known| known.0.name == field.name) else {
                    fields.push((field.clone(), nth));
                    continue;
                };
                let conflict = |earlier: usize, [one, other]: [String; 2]| {
                    let cause = format!("{} has {one} where {} has {other}", names[earlier], names[nth]);
                    Error::schema(cause)
                        .remedy("Declare them alike, or under two names")
                        .in_field(&field.name)
                };
                let rate_of = |at: usize| Some((at, sources[at].schema().field(&field.name)?.rate()?));
                if let Some(((earlier, one), other)) = (0..nth).find_map(rate_of).zip(field.rate())
                    && one != other
                {
                    return Err(conflict(earlier, [one, other].map(|rate| format!("the rate {rate}"))));
                }
                widen(known, field).map_err(|both| conflict(*first, both))?;
            }
        }
        let empty = |source: &AnySource| Ok(source.read(&[], None, &mut Buffer::default())?.batch);
        let empty = sources.iter().map(empty).collect::<Result<Vec<_>>>()?;
        let united = |(field, first): &(Field, usize)| {
            let stored = StoredField::of_field(field);
            let documents = || empty[*first..].iter().filter_map(|it| it.column(&field.name)?.document);
            let document = documents().find(|it| *it == Document::MessagePack).or_else(|| documents().next());
            let missing = Column { document, ..Column::absent(1, &stored) };
            let column = |batch: &Batch| {
                let at = batch.schema.fields.iter().position(|own| own.name == field.name)?;
                Some((at, batch.columns[at].stored_field("") != missing.stored_field("")))
            };
            United { columns: empty.iter().map(column).collect(), stored, missing }
        };
        let united = fields.iter().map(united).collect();
        let all = fields.into_iter().map(|it| it.0).chain([Field::plain(SOURCE, DType::Int32, &[])]);
        Ok(Self { schema: Arc::new(Schema { fields: all.collect() }), fields: united })
    }

    /// `sources` says which serves each lookup. `found` has what each of those gave.
    pub fn interleave(&self, sources: &[usize], mut found: Vec<Option<Found>>) -> Result<Found> {
        let (mut next, mut rows, mut is_good) = (vec![(0, 0); found.len()], Vec::new(), Vec::new());
        for &source in sources {
            let (lookup, row) = next[source];
            let has = found[source].as_ref().is_some_and(|it| it.is_good[lookup]);
            rows.extend(has.then_some((source, row)));
            is_good.push(has);
            next[source] = (lookup + 1, row + usize::from(has));
        }
        let column = |field: &United| {
            let own = |(found, column): (&mut Option<Found>, &Option<(usize, bool)>)| {
                let (found, (at, converts)) = found.as_mut().zip(*column)?;
                let column = std::mem::replace(&mut found.batch.columns[at], field.missing.clone());
                if column.document == Some(Document::Json)
                    && field.missing.document == Some(Document::MessagePack)
                {
                    return Some(json::as_messages(&column).into_result());
                }
                Some(if converts { column.convert(&field.stored, true).into_result() } else { Ok(column) })
            };
            let own = found.iter_mut().zip(&field.columns).map(own).map(Option::transpose);
            let own = own.collect::<Result<Vec<_>>>().map_err(|error| error.in_field(&field.stored.name))?;
            let part = |&(source, row): &(usize, usize)| {
                own[source].as_ref().map_or((&field.missing, 0..1), |column| (column, row..row + 1))
            };
            Ok(field.missing.joined(rows.iter().map(part)))
        };
        let mut columns = self.fields.iter().map(column).collect::<Result<Vec<_>>>()?;
        let numbers: Vec<i32> = rows.iter().map(|row| row.0 as i32).collect();
        columns.push(Column::scalars(DType::Int32, Buffer::copy_of(&numbers)));
        Ok(Found { batch: Batch::new(&self.schema, rows.len(), columns), is_good })
    }
}

/// Makes `known` hold the values of `other` too, or says what each has that the other cannot be.
fn widen(known: &mut Field, other: &Field) -> Result<(), [String; 2]> {
    let both = |text: fn(&Field) -> String| Err([text(known), text(other)]);
    let kind = |it: &Field| it.encoding.filter(|it| it.is_document() || *it == Encoding::Sparse);
    let kinds = [kind(known), kind(other)];
    // Such as one parent in JSON Lines and in Parquet.
    let are_documents =
        [Json, MessagePack].iter().all(|it| kinds.contains(&Some(*it))) && known.steps + other.steps == 0;
    if kinds[0] != kinds[1] && !are_documents {
        return both(|it| it.encoding().map_or_else(|| it.dtype.to_string(), str::to_owned));
    }
    let (shape, theirs) = (known.shape(), other.shape());
    let differ =
        |(one, other): (&Option<usize>, &Option<usize>)| one.zip(*other).is_some_and(|(a, b)| a != b);
    if shape.len() != theirs.len() || shape.iter().zip(&theirs).any(differ) {
        return both(|it| format!("the shape {}", it.shape_text()));
    }
    // The dtype of pixels says what range they have.
    let is_image = known.image().or(other.image()).is_some();
    let dtype = match known.dtype.common(other.dtype) {
        _ if known.dtype == other.dtype => known.dtype,
        Some(common) if common.is_string() || common.complex_part().is_some() => common,
        Some(_) if !is_image => known.dtype.holding(other.dtype),
        _ => return both(|it| it.dtype.to_string()),
    };
    if let Some(classes) = differing_class(known.class_names(), other.class_names()) {
        return Err([classes.0, classes.1].map(|name| format!("the class {name:?}")));
    }
    let longer = |(own, theirs): (Vec<String>, &[String])| {
        if theirs.len() > own.len() { theirs.to_vec() } else { own }
    };
    known.class_names = known.class_names.take().zip(other.class_names()).map(longer);
    known.steps = known.steps.max(other.steps);
    let dim = |(own, theirs): (&Option<usize>, &Option<usize>)| own.and(*theirs).map_or(Dim::Any, Dim::Fixed);
    known.dims = shape.iter().zip(&theirs).skip(known.steps).map(dim).collect();
    known.dtype = dtype;
    known.encoding = if are_documents { Some(MessagePack) } else { known.encoding };
    Ok(())
}
