//! Fields as the columns state them. Values are read for what only they tell: shapes, and what bytes hold.

use super::columns::{Columns, Encoding};
use super::shard;
use crate::buffer::Buffer;
use crate::codec::sniff;
use crate::error::{Partial, Result};
use crate::limits::Limits;
use crate::record::Run;
use crate::schema::{self, DType, Declaration, Dim, FieldPlace, FieldSurvey, StoredField, Survey};

pub(super) fn survey(run: &Run, limits: &Limits, scratch: &mut Buffer) -> Partial<Survey> {
    let columns =
        shard::columns(&run.block.file).and_then(|it| limits.check_fields(it.names.len()).map(|()| it));
    let columns = match columns {
        Ok(columns) => columns,
        Err(error) => return Partial { good: Survey::default(), error: Some(error) },
    };
    let (mut seen, mut shape) = (vec![FieldSurvey::default(); columns.names.len()], Vec::new());
    let read = Run::each_group(std::slice::from_ref(run), usize::MAX - 1, scratch, |group| {
        let mut values = Vec::new();
        for row in 0..group.len() {
            let outcome = columns.split(group.record(row), &mut values).map(|()| {
                for (nth, (value, observed)) in values.iter().zip(&mut seen).enumerate() {
                    // Damage is left to reading, which may not want this column.
                    let _unseen = see(columns, nth, value, observed, &mut shape, limits);
                }
            });
            if outcome.is_err() {
                return Partial { good: row, error: outcome.err() };
            }
        }
        Partial::whole(group.len())
    });
    read.map(|records| {
        let records = records as u64;
        let field = |(name, mut observed): (&String, FieldSurvey)| {
            let dtype = observed
                .stored_field
                .as_ref()
                .map(|it| if it.dtype.is_string() { DType::Bytes } else { it.dtype });
            (observed.present, observed.is_untyped) = (records, dtype.is_none());
            dtype.into_iter().for_each(|dtype| observed.see(Some(dtype), 1));
            ((name.clone(), FieldPlace::Value), observed)
        };
        let fields = columns.names.iter().zip(seen).filter(|_| records > 0).map(field).collect();
        Survey { records, structured: records, fields, ..Survey::default() }
    })
}

fn see(
    columns: &Columns,
    nth: usize,
    value: &[u8],
    observed: &mut FieldSurvey,
    shape: &mut Vec<usize>,
    limits: &Limits,
) -> Result<()> {
    let (name, encoding) = (&columns.names[nth], &columns.encodings[nth]);
    let field = |dtype, shape: &[usize]| stated(name, encoding, dtype, shape);
    if matches!(encoding, Encoding::List { of_pixels: false, .. }) {
        observed.stored_field.get_or_insert_with(|| Box::new(field(DType::Bytes, &[])));
    }
    encoding.each_item(value, shape, |item, shape| {
        let known = observed.stored_field.get_or_insert_with(|| Box::new(field(item.dtype, shape)));
        let is_known = |(dim, &size): (&Dim, &usize)| dim.fixed().is_none_or(|fixed| fixed == size);
        if !item.dtype.is_string()
            && (known.dtype != item.dtype || !known.dims.iter().zip(shape).all(is_known))
        {
            known.merge(&field(item.dtype, shape));
        }
        match encoding {
            Encoding::Bytes | Encoding::List { of_pixels: false, .. } if !item.bytes.is_empty() => {
                observed.content.count(1);
                sniff(&item.bytes, limits).into_iter().for_each(|guess| observed.content.note(guess));
            }
            // It stays text, which is exact.
            Encoding::IntegerText
                if !str::from_utf8(&item.bytes).is_ok_and(|it| it.parse::<i64>().is_ok()) =>
            {
                known.decoded_as = None;
            }
            _ => {}
        }
        Ok(())
    })
}

fn stated(name: &str, encoding: &Encoding, dtype: DType, shape: &[usize]) -> StoredField {
    let decoded = |encoding, dtype| Some(Declaration::encoded(encoding).dtype(dtype).shape([]));
    let (dtype, decoded_as) = match encoding {
        Encoding::Text => (DType::Str, None),
        Encoding::Json => (DType::Str, decoded(schema::Encoding::Json, DType::Bytes)),
        Encoding::IntegerText => (DType::Str, decoded(schema::Encoding::Integer, DType::Int64)),
        _ => (dtype, None),
    };
    let mut dims: Vec<Dim> = shape.iter().copied().map(Dim::Fixed).collect();
    let steps = usize::from(encoding.is_list() && !dtype.is_string());
    dims.extend((encoding.is_list() && dtype.is_string()).then_some(Dim::Any));
    StoredField { decoded_as, ..StoredField::new(name, dtype, steps, &dims) }
}
