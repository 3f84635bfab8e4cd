//! Taking values out of their steps, and putting what is made of them back into the same.

use super::{Column, Value, mark};
use crate::buffer::Buffer;
use crate::error::{Error, Partial, Result};
use crate::schema::DType;

/// The lists around some values, from the outside in: the offsets of each level, and which lists are missing.
pub(crate) struct Nesting(Vec<(Vec<i64>, Vec<bool>)>);

impl Column {
    /// The values that lie `depth` steps deep, which may be the first dimensions of arrays.
    pub(crate) fn unnested(&self, depth: usize) -> (Vec<Value<'_>>, Nesting) {
        let (mut values, mut levels) =
            ((0..self.len).map(|row| self.value(row)).collect::<Vec<_>>(), Vec::new());
        for _ in 0..depth {
            let (mut offsets, mut missing) = (vec![0], Vec::new());
            for (nth, value) in std::mem::take(&mut values).into_iter().enumerate() {
                match value {
                    Value::List(items) => values.extend(items),
                    Value::Array(array) => {
                        values.extend((0..).map_while(|at| array.item(at)).map(Value::Array))
                    }
                    _ => mark(&mut missing, nth),
                }
                offsets.push(values.len() as i64);
            }
            levels.push((offsets, missing));
        }
        (values, Nesting(levels))
    }
}

impl Nesting {
    /// The row of the value at this index, and which of that row's values it is.
    pub fn row_of(&self, index: usize) -> (usize, usize) {
        let outer = |index: usize, (offsets, _): &(Vec<i64>, _)| {
            offsets[1..].partition_point(|&end| end as usize <= index)
        };
        let row = self.0.iter().rev().fold(index, outer);
        (row, index - self.0.iter().fold(row, |first, (offsets, _)| offsets[first] as usize))
    }

    /// Lists of `items`, as far as those fill whole rows.
    pub fn around(&self, items: Partial<Column>) -> Partial<Column> {
        items.map(|items| {
            self.0.iter().rev().fold(items, |items, (offsets, missing)| {
                let whole_rows = offsets[1..].partition_point(|&end| end as usize <= items.len);
                let mut lists = Column::list(offsets.clone(), items).with_missing(missing.clone());
                lists.truncate(whole_rows);
                lists
            })
        })
    }
}

impl Value<'_> {
    /// Appends the elements of an array, or of lists that make one, and gives its shape and, unless there are
    /// no elements, its dtype.
    pub(crate) fn gather_array(&self, out: &mut Buffer) -> Result<(Vec<usize>, Option<DType>)> {
        let uneven = || Error::schema("its lists differ in length or have gaps, so they make no array");
        match self {
            Value::Array(array) => {
                out.try_reserve(array.bytes().len())?.extend(array.bytes());
                Ok((array.shape().to_vec(), Some(array.dtype())))
            }
            Value::List(items) => {
                let mut inner = None;
                for item in items.clone() {
                    let found = item.gather_array(out)?;
                    if *inner.get_or_insert_with(|| found.clone()) != found {
                        return Err(uneven());
                    }
                }
                let (shape, dtype) = inner.unwrap_or_default();
                Ok(([vec![items.len()], shape].concat(), dtype))
            }
            _ => Err(uneven()),
        }
    }
}
