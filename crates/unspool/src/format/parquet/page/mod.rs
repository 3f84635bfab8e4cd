//! Pages of the common layouts, decoded straight into columns: flat or in one list, plain or by a dictionary.
//!
//! Unlike the `parquet` crate's reader, this decodes the pages of one column side by side, copies a string only
//! once, and leaves a dictionary's strings where they are. It gives `None` for whatever it does not know or finds
//! damaged. The crate then reads those rows, or says what is wrong with them.

mod header;
mod hybrid;
mod levels;
mod reader;
pub(crate) mod snappy;
mod values;

use std::sync::{Arc, Mutex, OnceLock};

use arrow_schema::DataType;
use parquet::basic::{Repetition, Type};
use parquet::schema::types::SchemaDescriptor;

use self::header::{Encoding, Header, Kind};
use self::levels::{Levels, Lists, Nesting};
pub(super) use self::reader::{PageReader, PageStart, mean_entry};
use self::values::{Stored, Values};
use super::part::{DecodedPart, Numbered};
use crate::buffer::Buffer;
use crate::column::{Column, Data};
use crate::error::Result;
use crate::io::Seekable;
use crate::panics::{contained, lock};
use crate::payload::arrow::Root;
use crate::schema::DType;

/// How a root's one column is stored, and what it becomes.
#[derive(Clone)]
pub(super) struct Layout {
    stored: Stored,
    dtype: DType,
    nesting: Nesting,
    /// That of lists of a fixed size.
    shape: Option<Arc<[usize]>>,
}

impl Layout {
    /// `None` unless `empty`, which is what Arrow's array of the root becomes, can be made here.
    pub fn of(root: &Root, empty: &Column, schema: &SchemaDescriptor, leaf: usize) -> Option<Self> {
        use DataType as T;
        let column = schema.column(leaf);
        let (item, shape) = match (root.arrow.data_type(), &empty.data) {
            (T::List(item) | T::LargeList(item), Data::List { .. }) => (Some(item), None),
            (T::FixedSizeList(item, size), Data::Dense { shape, .. })
                if shape.iter().product::<usize>() == *size as usize =>
            {
                (Some(item), Some(shape[..].into()))
            }
            _ => (None, None),
        };
        let arrow = match item.unwrap_or(&root.arrow).data_type() {
            T::Dictionary(_, values) => values,
            other => other,
        };
        let number = |size, kept| Stored::Numbers { size, kept };
        let stored = match (column.physical_type(), arrow) {
            (Type::BOOLEAN, T::Boolean) => Stored::Bits,
            (Type::INT32, T::Int8 | T::UInt8) => number(4, 1),
            (Type::INT32, T::Int16 | T::UInt16) => number(4, 2),
            (Type::INT32, T::Int32 | T::UInt32 | T::Date32 | T::Time32(_)) | (Type::FLOAT, T::Float32) => {
                number(4, 4)
            }
            (Type::INT64, T::Int64 | T::UInt64 | T::Time64(_) | T::Timestamp(..) | T::Duration(_))
            | (Type::DOUBLE, T::Float64) => number(8, 8),
            (Type::BYTE_ARRAY, T::Utf8 | T::LargeUtf8 | T::Utf8View) => Stored::Strings { text: true },
            (Type::BYTE_ARRAY, T::Binary | T::LargeBinary | T::BinaryView) => Stored::Strings { text: false },
            _ => return None,
        };
        let dtype = empty.dtype();
        let is_alike = match (stored, &empty.leaf().data) {
            (Stored::Bits, _) => dtype == DType::Bool,
            (Stored::Numbers { kept, .. }, Data::Dense { .. }) => dtype.size() == kept,
            (Stored::Strings { text }, Data::Strings { text: theirs, .. }) => text == *theirs,
            _ => false,
        };
        let is_optional = schema.get_column_root(leaf).get_basic_info().repetition() == Repetition::OPTIONAL;
        let nesting = Nesting {
            present: column.max_def_level().try_into().ok()?,
            empty: item.map(|_| u8::from(is_optional)),
        };
        let levels = nesting.empty.map_or(0..=1, |empty| empty + 1..=empty + 2);
        let is_known = is_alike
            && column.max_rep_level() == i16::from(item.is_some())
            && levels.contains(&nesting.present)
            && (shape.is_some() || empty.shape().len() == usize::from(item.is_some()));
        is_known.then_some(Self { stored, dtype, nesting, shape })
    }

    /// Their dtype, if its rows are single numbers.
    pub fn single_numbers(&self) -> Option<DType> {
        (self.nesting.empty.is_none() && !matches!(self.stored, Stored::Strings { .. })).then_some(self.dtype)
    }
}

#[derive(Clone, Copy)]
enum Codec {
    None,
    Snappy,
    Zstd,
}

/// A page that has been found, and that any thread can decode.
pub(super) struct StoredPage {
    /// Where its header starts.
    pub offset: u64,
    header: Header,
    layout: Layout,
    codec: Codec,
    body: Body,
    dictionary: Option<Arc<Dictionary>>,
}

enum Body {
    Loaded(Buffer),
    InFile(Seekable),
}

/// Is decoded when the first page needs it.
struct Dictionary {
    page: Mutex<Option<StoredPage>>,
    values: OnceLock<Result<Option<Values>>>,
}

impl Dictionary {
    fn values(&self) -> Result<Option<&Values>> {
        let decode = || {
            let Some(page) = lock(&self.page).take() else {
                return Ok(None);
            };
            let (stored, count) = (page.layout.stored, page.header.values);
            Ok(page.content()?.and_then(|bytes| stored.plain(bytes, 0, count, count, true)))
        };
        self.values.get_or_init(decode).as_ref().map(Option::as_ref).map_err(Clone::clone)
    }
}

impl StoredPage {
    /// Where the next page starts.
    pub fn end(&self) -> u64 {
        self.offset + (self.header.len + self.header.stored_size) as u64
    }

    /// With nulls and empty lists.
    pub fn values(&self) -> usize {
        self.header.values
    }

    /// Unless it has lists, which can go on in the next page.
    pub fn rows(&self) -> Option<usize> {
        self.layout.nesting.empty.is_none().then_some(self.header.values)
    }

    /// Those that start in it, if its header tells and it starts with one.
    pub fn stated_rows(&self) -> Option<usize> {
        self.rows().or(if let Kind::V2 { rows, .. } = self.header.kind { rows } else { None })
    }

    /// An error is one of reading the file.
    pub fn decode(mut self) -> Result<Option<Page>> {
        let (header, layout, rows, end) = (self.header, self.layout.clone(), self.rows(), self.end());
        let dictionary = self.dictionary.take().filter(|_| header.encoding == Encoding::Dictionary);
        let decode = || {
            let dictionary = dictionary.as_ref().map(|it| it.values()).transpose()?.flatten();
            let page =
                self.content()?.and_then(|bytes| Page::decode(bytes, &header, layout, dictionary, end));
            Ok(page.filter(|page| rows.is_none_or(|rows| rows == page.rows() && page.starts_row())))
        };
        // Other threads wait for this page, so it must have an outcome.
        contained(decode).unwrap_or(Ok(None))
    }

    /// Adds its rows to a column of single numbers. After `None`, that column is of no use.
    pub fn append_to(mut self, column: &mut Column, scratch: &mut Scratch) -> Option<()> {
        let (header, Layout { stored, nesting, .. }) = (self.header, self.layout.clone());
        (self.rows()? == header.values).then_some(())?;
        let dictionary = self.dictionary.take();
        let append = || {
            let dictionary = match header.encoding {
                Encoding::Plain => None,
                _ => Some(dictionary.as_ref()?.values().ok()??),
            };
            let bytes = self.content_in(scratch)?;
            let (levels, start) = levels(bytes, &header, nesting)?;
            let Data::Dense { values, .. } = &mut column.data else { return None };
            stored.append(&bytes[start..], dictionary, levels.present, values)?;
            stored.spread(values, &levels);
            if !levels.missing.is_empty() {
                column.missing.resize(column.len, false);
                column.missing.extend(levels.missing);
            }
            column.len += levels.items;
            Some(())
        };
        contained(append)?
    }

    /// Checked and decompressed.
    fn content(mut self) -> Result<Option<Buffer>> {
        let (mut stored, mut page) = (Buffer::default(), Buffer::default());
        Ok(match self.read(&mut stored)? {
            Some((_, Codec::None)) => Some(stored),
            Some((levels, codec)) => self.decompress(&stored, levels, codec, &mut page).map(|()| page),
            None => None,
        })
    }

    /// As [`content`](Self::content), in buffers that are used again.
    fn content_in(mut self, Scratch { stored, page }: &mut Scratch) -> Option<&[u8]> {
        match self.read(stored).ok()?? {
            (_, Codec::None) => Some(stored),
            (0, Codec::Snappy) if let Some(joined) = snappy::join_literals(stored, self.header.size) => {
                Some(&stored[joined])
            }
            (levels, codec) => self.decompress(stored, levels, codec, page).map(|()| &page[..]),
        }
    }

    /// Gives the bytes at its start that are not compressed, and the codec of the rest.
    fn read(&mut self, stored: &mut Buffer) -> Result<Option<(usize, Codec)>> {
        let Header { len, stored_size, size, checksum, kind, .. } = self.header;
        match &mut self.body {
            Body::Loaded(bytes) => std::mem::swap(stored, bytes),
            Body::InFile(file) => {
                stored.truncate(0);
                file.read_at(stored.try_reserve(stored_size)?.append(stored_size), self.offset + len as u64)?;
            }
        }
        let (levels, codec) = match kind {
            Kind::V2 { is_compressed: false, .. } => (0, Codec::None),
            Kind::V2 { repetition_bytes, definition_bytes, .. } => {
                (repetition_bytes + definition_bytes, self.codec)
            }
            _ => (0, self.codec),
        };
        let is_sound = checksum.is_none_or(|it| it == crc32fast::hash(stored))
            && (stored_size == size || !matches!(codec, Codec::None));
        Ok(is_sound.then_some((levels, codec)))
    }

    fn decompress(&self, stored: &[u8], levels: usize, codec: Codec, page: &mut Buffer) -> Option<()> {
        let (levels, compressed) = stored.split_at_checked(levels)?;
        let count = self.header.size.checked_sub(levels.len())?;
        page.truncate(0);
        page.try_reserve(self.header.size).ok()?.extend(levels);
        let (out, has_strings) = (page.append(count), matches!(self.layout.stored, Stored::Strings { .. }));
        match codec {
            _ if count == 0 => Some(()),
            Codec::Snappy => snappy::decompress(compressed, out, has_strings),
            _ => (zstd::bulk::decompress_to_buffer(compressed, out).ok()? == count).then_some(()),
        }
    }
}

/// What one page after another passes through, so that it stays in the cache.
#[derive(Default)]
pub(super) struct Scratch {
    stored: Buffer,
    page: Buffer,
}

/// A decoded page. Its first and its last list may be only parts of rows.
pub(super) struct Page {
    /// Where the next page starts.
    pub end: u64,
    items: Numbered,
    lists: Option<Lists>,
    shape: Option<Arc<[usize]>>,
}

impl Page {
    fn decode(
        bytes: Buffer,
        header: &Header,
        layout: Layout,
        dictionary: Option<&Values>,
        end: u64,
    ) -> Option<Self> {
        let Layout { stored, dtype, nesting, shape } = layout;
        let (levels, start) = levels(&bytes, header, nesting)?;
        let Values { mut numbers, strings } = match header.encoding {
            Encoding::Plain => stored.plain(bytes, start, levels.present, levels.items, false)?,
            Encoding::Dictionary => {
                stored.looked_up(&bytes[start..], dictionary?, levels.present, levels.items)?
            }
            Encoding::Other => return None,
        };
        stored.spread(&mut numbers, &levels);
        let dtype = if strings.is_some() { DType::UInt32 } else { dtype };
        let items =
            Numbered { column: Column::scalars(dtype, numbers).with_missing(levels.missing), strings };
        Some(Self { end, items, lists: levels.lists, shape })
    }

    /// Those that start in it.
    pub fn rows(&self) -> usize {
        self.lists.as_ref().map_or(self.items.column.len(), |lists| lists.offsets.len() - 1)
    }

    /// Whether its first item does not end a row of the page before.
    pub fn starts_row(&self) -> bool {
        self.lists.as_ref().is_none_or(|lists| lists.offsets[0] == 0)
    }

    /// Takes over the items that end its last row.
    pub fn finish_from(&mut self, next: &mut Self) -> Option<()> {
        let (Lists { offsets, .. }, later) = (self.lists.as_mut()?, &mut next.lists.as_mut()?.offsets);
        let (count, [.., start, end]) = (later[0] as usize, &mut offsets[..]) else { return None };
        (start < end).then_some(())?;
        *end += count as i64;
        later.iter_mut().for_each(|offset| *offset -= count as i64);
        self.items.extend(&next.items, 0..count)?;
        next.items.column =
            next.items.column.joined([(&next.items.column, count..next.items.column.len())].into_iter());
        Some(())
    }

    /// Once its rows are whole. They count from `first`.
    pub fn into_part(self, first: usize) -> Option<DecodedPart> {
        let (len, Numbered { column, strings }) = (self.rows(), self.items);
        let column = match (self.lists, self.shape) {
            (None, _) => column,
            (Some(lists), None) => Column::list(lists.offsets, column).with_missing(lists.missing),
            (Some(lists), Some(shape)) => {
                let size = shape.iter().product::<usize>() as i64;
                let is_full =
                    !column.any_missing() && lists.offsets.windows(2).all(|it| it[1] - it[0] == size);
                let (Data::Dense { dtype, values, .. }, true) = (column.data, is_full && size > 0) else {
                    return None;
                };
                Column::of(len, Data::Dense { dtype, shape: shape.to_vec(), values })
            }
        };
        Some(DecodedPart { rows: first..first + len, fields: vec![Numbered { column, strings }] })
    }
}

/// The levels of a page, and where its values start.
fn levels(bytes: &[u8], header: &Header, nesting: Nesting) -> Option<(Levels, usize)> {
    let mut rest = bytes;
    let (repetitions, definitions) = match header.kind {
        Kind::V1 { has_rle_repetitions, has_rle_definitions } => (
            if nesting.empty.is_some() { counted(&mut rest).filter(|_| has_rle_repetitions)? } else { &[] },
            if nesting.present > 0 { counted(&mut rest).filter(|_| has_rle_definitions)? } else { &[] },
        ),
        Kind::V2 { repetition_bytes, definition_bytes, .. } => {
            (rest.split_off(..repetition_bytes)?, rest.split_off(..definition_bytes)?)
        }
        Kind::Dictionary => return None,
    };
    Some((Levels::decode(nesting, repetitions, definitions, header.values)?, bytes.len() - rest.len()))
}

/// Bytes that follow their length.
fn counted<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let len = u32::from_le_bytes(rest.split_off(..4)?.try_into().ok()?);
    rest.split_off(..len as usize)
}
