//! A list of integers in each record, as documents of one sequence.

use std::any::Any;
use std::sync::Arc;

use super::Megatron;
use super::idx::{DTYPES, MAGIC, VERSION};
use crate::column::Column;
use crate::error::{Error, Result};
use crate::limits::check_size;
use crate::record::writing::{Encode, Piece, Records, Uniformity, Writable, Writing, mismatch, notes, whole};
use crate::schema::DType;
use crate::text::quoted;

pub(in crate::format) static WRITABLE: Writable = Writable {
    format: &Megatron,
    extensions: &["idx"],
    compressions: &[],
    uniformity: Uniformity::InnerDims,
    piece_size: 1 << 20,
    value_cost: 20,
    start: || Box::new(MegatronWriting { dtype: DType::Int32, lengths: Vec::new() }),
};

/// Numbers of the index that are encoded at a time.
const STRETCH: usize = 64 << 10;

struct MegatronWriting {
    dtype: DType,
    /// Of those in the current file.
    lengths: Vec<u32>,
}

impl Writing for MegatronWriting {
    fn encoder(&mut self, sample: &Records) -> Result<Encode> {
        match &sample.fields[..] {
            [] if sample.len == 0 => {}
            [field] if field.rank() == 1 && (field.dtype.is_integer() || DTYPES.contains(&field.dtype)) => {
                self.dtype = match field.dtype {
                    DType::UInt32 => DType::Int32,
                    DType::UInt64 => DType::Int64,
                    dtype => dtype,
                };
            }
            [field] => {
                let cause = "Megatron holds a list of numbers in each record".to_owned();
                return Err(mismatch(field, cause, "tensor(dtype=\"int32\", shape=(None,))"));
            }
            fields => {
                let names = quoted(fields.iter().take(12).map(|it| &it.name[..]));
                return Err(Error::schema(format!("Megatron holds one field, and the data has [{names}]"))
                    .remedy("Select the one with the tokens in fields= (--fields)"));
            }
        }
        let dtype = self.dtype;
        Ok(Arc::new(move |records| piece(records, dtype)))
    }

    fn admit(&mut self, piece: Box<dyn Any + Send>) -> Result<Vec<u8>> {
        self.lengths.extend(notes::<Vec<u32>>(piece));
        Ok(Vec::new())
    }

    fn paired_endings(&self) -> Option<[&'static str; 2]> {
        Some([Megatron::DATA, Megatron::INDEX])
    }

    fn write_companion(&mut self, append: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let (lengths, size) = (std::mem::take(&mut self.lengths), self.dtype.size() as u64);
        let (count, code) =
            (lengths.len() as u64, DTYPES.iter().take_while(|it| **it != self.dtype).count() as u8 + 1);
        append(
            &[MAGIC, &VERSION.to_le_bytes(), &[code], &count.to_le_bytes(), &(count + 1).to_le_bytes()]
                .concat(),
        )?;
        for lengths in lengths.chunks(STRETCH) {
            append(&lengths.iter().flat_map(|length| length.to_le_bytes()).collect::<Vec<u8>>())?;
        }
        let starts = lengths
            .iter()
            .scan(0, |end, &length| Some(std::mem::replace(end, *end + size * u64::from(length))));
        let mut numbers = starts.chain(0..=count).peekable();
        while numbers.peek().is_some() {
            append(&numbers.by_ref().take(STRETCH).flat_map(u64::to_le_bytes).collect::<Vec<u8>>())?;
        }
        Ok(())
    }
}

fn piece(Records { first, len, fields, mut columns }: Records, dtype: DType) -> Result<Piece> {
    if len == 0 {
        return Ok(Piece { notes: Box::new(Vec::<u32>::new()), ..Piece::of(Vec::new()) });
    }
    let (Some(mut column), [field]) = (columns.pop(), &fields[..]) else {
        return Err(Error::schema("Megatron holds one field").in_record(first));
    };
    column.truncate(len);
    let check = |column: &Column, row| match column.is_missing(row) {
        true => Err(Error::schema("the value is missing, which Megatron cannot show")
            .remedy("Filter such records out")),
        false if field.rank() != 1 || field.dtype.is_string() => {
            Err(Error::schema("it is no list of numbers"))
        }
        false => check_size(column.first_dimension(row) as u64, i32::MAX as u64, "tokens in a document"),
    };
    let column = column.checked(check).then(Column::flattened).then(|flat| {
        let mut cast = flat.cast_exactly(dtype);
        cast.error = cast.error.map(|error| error.remedy("Declare it with dtype=\"int64\""));
        cast
    });
    let column = whole(column, first, &field.name)?;
    let lengths: Vec<u32> = (0..len).map(|row| column.first_dimension(row) as u32).collect();
    let bytes =
        column.leaf().values().map_or(Vec::new(), |values| values[..column.value_bytes(0..len)].to_vec());
    Ok(Piece { notes: Box::new(lengths), ..Piece::of(bytes) })
}
