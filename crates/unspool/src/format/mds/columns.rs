//! The columns that a shard describes, and where they lie in a record: a u32 size for each that varies, then all values.

use std::collections::HashMap;

use serde::Deserialize;

use crate::error::{Error, Result};
use crate::hash;
use crate::schema::DType;

/// How a value is stored.
#[derive(Clone, PartialEq)]
pub(super) enum Encoding {
    /// Image files among them, which are told by their content.
    Bytes,
    /// Pickles, and what an encoding that we do not know has made.
    Opaque,
    Text,
    Json,
    /// As Python prints it.
    IntegerText,
    FloatText,
    /// What the encoding does not state of these, each value does.
    Array {
        dtype: Option<DType>,
        shape: Option<Vec<usize>>,
    },
    Pixels,
    /// A u32 count, a u32 size for each item, and the items. Some have four bytes before those.
    List {
        skipped: usize,
        of_pixels: bool,
    },
}

impl Encoding {
    fn parse(name: &str) -> Self {
        let number = |name: &str| name.parse().ok().filter(|it: &DType| it.is_integer() || it.is_float());
        let array = || {
            let mut parts = name.split(':');
            if parts.next()? != "ndarray" {
                return Some(Self::Array { dtype: Some(number(name)?), shape: Some(Vec::new()) });
            }
            let dims = |dims: &str| dims.split(',').map(|dim| dim.trim().parse().ok()).collect();
            let dtype = parts.next().map_or(Some(None), |name| number(name).map(Some))?;
            Some(Self::Array {
                dtype,
                shape: parts.next().map_or(Some(None), |it| Option::map(dims(it), Some))?,
            })
        };
        match name {
            "bytes" | "jpeg" | "png" => Self::Bytes,
            "str" | "str_decimal" => Self::Text,
            "json" => Self::Json,
            "str_int" => Self::IntegerText,
            "str_float" => Self::FloatText,
            "int" => Self::parse("int64"),
            "pil" => Self::Pixels,
            "list[jpeg]" | "list[png]" => Self::List { skipped: 4, of_pixels: false },
            "list[pil]" => Self::List { skipped: 4, of_pixels: true },
            "jpeg_array" | "jpegarray" => Self::List { skipped: 0, of_pixels: false },
            _ => array().unwrap_or(Self::Opaque),
        }
    }
}

pub(super) struct Columns {
    pub names: Vec<String>,
    pub encodings: Vec<Encoding>,
    pub numbers: HashMap<String, usize>,
    /// Equal for shards with equal columns.
    pub digest: u128,
    sizes: Vec<Option<u32>>,
    varying: usize,
}

#[derive(Debug, Deserialize)]
struct Described {
    column_names: Vec<String>,
    column_encodings: Vec<String>,
    column_sizes: Vec<Option<u32>>,
}

impl Columns {
    pub fn parse(json: &[u8]) -> Result<Self> {
        let damaged =
            |cause: &str| Error::damaged(format!("the description of its columns is damaged: {cause}"));
        let described: Described =
            serde_json::from_slice(json).map_err(|error| damaged(&error.to_string()))?;
        let digest = hash::wide(format!("{described:?}").as_bytes());
        let Described { column_names: names, column_encodings, column_sizes } = described;
        let numbers: HashMap<String, usize> = names.iter().cloned().zip(0..).collect();
        if [numbers.len(), column_encodings.len(), column_sizes.len()] != [names.len(); 3] {
            return Err(damaged("its lists do not match"));
        }
        let sizes: Vec<Option<u32>> =
            column_sizes.into_iter().map(|size| size.filter(|&it| it > 0)).collect();
        let (varying, encodings) = (sizes.iter().filter(|it| it.is_none()).count(), column_encodings.iter());
        Ok(Self {
            names,
            encodings: encodings.map(|it| Encoding::parse(it)).collect(),
            numbers,
            digest,
            sizes,
            varying,
        })
    }

    /// Replaces `values` by those of a record.
    #[inline]
    pub fn split<'a>(&self, record: &'a [u8], values: &mut Vec<&'a [u8]>) -> Result<()> {
        values.clear();
        let mut split = || {
            let (sizes, mut rest) = record.split_at_checked(4 * self.varying)?;
            let mut sizes = sizes.as_chunks().0.iter().map(|&size| u32::from_le_bytes(size));
            for size in &self.sizes {
                values.push(rest.split_off(..size.or_else(|| sizes.next())? as usize)?);
            }
            rest.is_empty().then_some(())
        };
        split().ok_or_else(|| {
            Error::damaged(format!(
                "the sizes of its values do not add up to the record's {} bytes",
                record.len()
            ))
        })
    }
}
