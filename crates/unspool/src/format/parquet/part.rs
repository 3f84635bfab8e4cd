//! Decoded rows of one root, whose strings may still lie in their page or their dictionary.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use crate::allowance;
use crate::buffer::Buffer;
use crate::column::{Column, Data, is_text, mark, span};
use crate::error::{Error, Partial};
use crate::payload::arrow::Decoded;
use crate::schema::DType;

/// Strings up to this long are copied as one piece of that size, which takes no call.
const SHORT: usize = 32;
/// Far above the dictionary of any usual writer.
const MOST_SEEN: usize = 32 << 20;

pub(super) struct DecodedPart {
    pub rows: Range<usize>,
    pub fields: Vec<Numbered>,
}

/// A column that has, in place of each string, its `u32` number in `strings`, if those are given.
pub(super) struct Numbered {
    pub column: Column,
    pub strings: Option<Arc<Strings>>,
}

/// The first is empty, since a missing number is 0.
pub(super) struct Strings {
    pub store: Store,
    /// Whether they should be UTF-8, which is checked as they are copied.
    pub text: bool,
    /// Whether many values can name the same one.
    pub is_shared: bool,
}

pub(super) enum Store {
    /// With where each starts and ends.
    Page(Buffer, Vec<[u32; 2]>),
    Apart(Vec<Arc<[u8]>>),
}

impl Strings {
    /// Bytes that start with this string, and its length.
    #[inline]
    fn at(&self, number: u32) -> (&[u8], usize) {
        match &self.store {
            Store::Page(bytes, spans) => {
                let [start, end] = spans[number as usize];
                (&bytes[start as usize..], (end - start) as usize)
            }
            Store::Apart(all) => (&all[number as usize], all[number as usize].len()),
        }
    }
}

/// The strings that earlier parts of a chunk have, and their bytes.
#[derive(Default)]
pub(super) struct StringInterner(HashSet<Arc<[u8]>>, usize);

impl StringInterner {
    fn shared(&mut self, string: &[u8]) -> Arc<[u8]> {
        if let Some(known) = self.0.get(string) {
            return known.clone();
        }
        if self.1 > MOST_SEEN {
            *self = Self::default();
        }
        let new: Arc<[u8]> = string.into();
        self.1 += string.len() + 64;
        self.0.insert(new.clone());
        new
    }
}

impl DecodedPart {
    pub fn of(decoded: Decoded) -> Self {
        let fields = decoded.columns.into_iter().map(|column| Numbered { column, strings: None }).collect();
        Self { rows: decoded.rows, fields }
    }

    pub fn size(&self) -> usize {
        self.fields.iter().map(|field| field.column.size()).sum()
    }

    /// Keeps each string once, however many values have it.
    pub fn deduplicate(&mut self, seen: &mut StringInterner) {
        for field in &mut self.fields {
            let leaf = leaf_mut(&mut field.column);
            let (&Data::Strings { text, .. }, Ok(count)) = (&leaf.data, u32::try_from(leaf.len)) else {
                continue;
            };
            let all = [&[][..]].into_iter().chain(leaf.each_string()).map(|string| seen.shared(string));
            field.strings =
                Some(Arc::new(Strings { store: Store::Apart(all.collect()), text, is_shared: true }));
            leaf.data =
                Column::scalars(DType::UInt32, Buffer::copy_of(&(1..=count).collect::<Vec<_>>())).data;
        }
    }

    /// Frees the other rows, if those are most.
    pub fn keep(&mut self, rows: Range<usize>) {
        if 2 * rows.len() > self.rows.len() {
            return;
        }
        let within = rows.start - self.rows.start..rows.end - self.rows.start;
        let keep = |field: &Numbered| match &field.strings {
            Some(strings) if !strings.is_shared => {
                let column = join(&[(field, within.clone())]).into_result().ok()?;
                Some(Numbered { column, strings: None })
            }
            strings => {
                let column = field.column.joined([(&field.column, within.clone())].into_iter());
                Some(Numbered { column, strings: strings.clone() })
            }
        };
        if let Some(fields) = self.fields.iter().map(keep).collect() {
            *self = Self { rows, fields };
        }
    }
}

impl Numbered {
    /// Adds values of a column with no lists.
    pub fn extend(&mut self, other: &Self, rows: Range<usize>) -> Option<()> {
        if self.strings.as_ref().map(Arc::as_ptr) == other.strings.as_ref().map(Arc::as_ptr) {
            self.column.append(&other.column, rows);
            return Some(());
        }
        let joined = allowance::unaccounted(|| join(&[(self, 0..self.column.len()), (other, rows)]));
        *self = Self { column: joined.into_result().ok()?, strings: None };
        Some(())
    }

    /// These rows of a column of text, with every string empty.
    pub fn blank(&self, rows: Range<usize>) -> Column {
        let mut column = self.column.joined([(&self.column, rows)].into_iter());
        let leaf = leaf_mut(&mut column);
        leaf.data = Column::strings(true, Buffer::default(), vec![0; leaf.len + 1]).data;
        column
    }

    fn value_bytes(&self, mut rows: Range<usize>) -> usize {
        let Some(strings) = &self.strings else { return self.column.value_bytes(rows) };
        let mut column = &self.column;
        while let Data::List { offsets, items } = &column.data {
            (rows, column) = (span(offsets, rows), items);
        }
        numbers(column)[rows].iter().map(|&number| strings.at(number).1).sum()
    }
}

/// Rows of one field as a column. There must be some parts.
pub(super) fn join(parts: &[(&Numbered, Range<usize>)]) -> Partial<Column> {
    let Some((first, strings)) = parts.iter().find_map(|(it, _)| Some((&it.column, it.strings.as_ref()?)))
    else {
        let columns = parts.iter().map(|(it, rows)| (&it.column, rows.clone()));
        return Partial::whole(parts[0].0.column.joined(columns));
    };
    let (mut size, mut shared) = (0, 0);
    for (field, rows) in parts {
        let bytes = field.value_bytes(rows.clone());
        size += bytes;
        shared += field.strings.as_ref().filter(|it| it.is_shared).map_or(0, |_| bytes);
    }
    // The footer need not say what a dictionary's strings come to, so the scan learns it here.
    let mut values = Buffer::default();
    let error = allowance::take(shared).and_then(|()| values.try_reserve(size + SHORT).map(drop)).err();
    let mut out = first.joined(std::iter::empty());
    *leaf_mut(&mut out) = Column::strings(strings.text, values, vec![0]);
    if error.is_some() {
        return Partial { good: out, error };
    }
    for (field, rows) in parts {
        match &field.strings {
            Some(strings) => append(&mut out, &field.column, rows.clone(), strings),
            None => out.append(&field.column, rows.clone()),
        }
    }
    if !strings.text
        || matches!(&out.leaf().data, Data::Strings { values, offsets, .. } if is_text(values, offsets))
    {
        return Partial::whole(out);
    }
    let check = |strings: &Column, row| match &strings.data {
        Data::Strings { values, offsets, .. }
            if str::from_utf8(&values[span(offsets, row..row + 1)]).is_ok() =>
        {
            Ok(())
        }
        _ => Err(Error::damaged("a string is not UTF-8")),
    };
    let depth = out.shape().len();
    out.within(depth, &mut |strings| strings.checked(check))
}

fn append(out: &mut Column, column: &Column, rows: Range<usize>, strings: &Strings) {
    if !column.missing.is_empty() {
        let missing = (out.len..).zip(rows.clone()).filter(|(_, row)| column.is_missing(*row));
        missing.for_each(|(row, _)| mark(&mut out.missing, row));
    }
    out.len += rows.len();
    match (&mut out.data, &column.data) {
        (Data::List { offsets, items }, Data::List { offsets: ends, items: theirs }) => {
            let shift = offsets[offsets.len() - 1] - ends[rows.start];
            offsets.extend(ends[rows.start + 1..=rows.end].iter().map(|end| end + shift));
            append(items, theirs, span(ends, rows), strings);
        }
        (Data::Strings { values, offsets, .. }, _) => {
            let (first, mut filled) = (values.len(), 0);
            let room = values.spare::<u8>(values.capacity() - first);
            offsets.extend(numbers(column)[rows].iter().map(|&number| {
                let (bytes, len) = strings.at(number);
                match (bytes.first_chunk::<SHORT>(), room[filled..].first_chunk_mut()) {
                    (Some(string), Some(out)) if len <= SHORT => *out = *string,
                    _ => room[filled..][..len].copy_from_slice(&bytes[..len]),
                }
                filled += len;
                (first + filled) as i64
            }));
            values.advance::<u8>(filled);
        }
        _ => unreachable!("a field has one layout"),
    }
}

fn numbers(leaf: &Column) -> &[u32] {
    leaf.elements().unwrap_or_default()
}

fn leaf_mut(mut column: &mut Column) -> &mut Column {
    while matches!(column.data, Data::List { .. }) {
        let Data::List { items, .. } = &mut column.data else { unreachable!("it was just matched") };
        column = items;
    }
    column
}
