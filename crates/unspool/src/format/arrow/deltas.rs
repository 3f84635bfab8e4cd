//! A file has one dictionary for each column, which a record batch may only extend. Each piece comes with its own.

use std::collections::HashMap;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, RecordBatch, UInt64Array, make_array, new_empty_array};
use arrow_buffer::Buffer;
use arrow_data::ArrayData;
use arrow_schema::{ArrowError, DataType};
use arrow_select::concat::concat;
use arrow_select::take::take;

use crate::column::pack;

type Result<T> = std::result::Result<T, ArrowError>;

/// The dictionaries of one file so far, in the order of a walk through its schema.
#[derive(Default)]
pub(super) struct FileDictionaries(Vec<Dictionary>);

struct Dictionary {
    values: ArrayRef,
    keys: HashMap<Vec<u8>, usize>,
}

impl FileDictionaries {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// The same rows, with keys into the file's dictionaries.
    pub fn unify(&mut self, batch: RecordBatch) -> Result<RecordBatch> {
        let mut nth = 0;
        let columns = batch.columns().iter().map(|it| self.array(it.to_data(), &mut nth).map(make_array));
        let columns = columns.collect::<Result<_>>()?;
        if nth == 0 { Ok(batch) } else { RecordBatch::try_new(batch.schema(), columns) }
    }

    fn array(&mut self, array: ArrayData, nth: &mut usize) -> Result<ArrayData> {
        let before = *nth;
        let DataType::Dictionary(keys, values) = array.data_type() else {
            let children =
                array.child_data().iter().map(|it| self.array(it.clone(), nth)).collect::<Result<_>>()?;
            return if *nth == before {
                Ok(array)
            } else {
                array.into_builder().child_data(children).build()
            };
        };
        *nth += 1;
        if before == self.0.len() {
            self.0.push(Dictionary { values: new_empty_array(values), keys: HashMap::new() });
        }
        let own = make_array(array.clone());
        let (own, known) = (own.as_any_dictionary(), &mut self.0[before]);
        let renumbered = take(&known.extend(own.values(), keys)?, own.keys(), None)?;
        let builder = renumbered.to_data().into_builder().data_type(array.data_type().clone());
        builder.child_data(vec![known.values.to_data()]).build()
    }
}

impl Dictionary {
    /// Gives the key of each value.
    fn extend(&mut self, values: &ArrayRef, key_type: &DataType) -> Result<ArrayRef> {
        let packed = pack(values).map_err(|error| ArrowError::ExternalError(error.into()))?;
        let (width, mut keys, mut new) =
            (key_type.primitive_width().unwrap_or(8), Vec::<u8>::new(), Vec::new());
        for (nth, value) in packed.each_string().enumerate() {
            let next = self.keys.len();
            let key = *self.keys.entry(value.to_vec()).or_insert(next) as u64;
            new.extend((key == next as u64).then_some(nth as u64));
            if u128::from(key) >> (8 * width - usize::from(key_type.is_signed_integer())) > 0 {
                return Err(ArrowError::InvalidArgumentError(format!(
                    "a column has more values in one file than a dictionary with {key_type} indices holds"
                )));
            }
            keys.extend(&key.to_le_bytes()[..width]);
        }
        if !new.is_empty() {
            self.values = concat(&[&self.values, &take(values, &UInt64Array::from(new), None)?])?;
        }
        let keys =
            ArrayData::builder(key_type.clone()).len(values.len()).add_buffer(Buffer::from_slice_ref(keys));
        keys.build().map(make_array)
    }
}
