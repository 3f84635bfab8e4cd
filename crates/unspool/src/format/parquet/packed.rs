//! The numbers of a held row group, row by row.
//!
//! A shuffle takes single rows from far more memory than the caches hold. In columns, each value would be a miss.

use std::ops::Range;

use super::cursor::Parts;
use super::groups::RowGroup;
use super::part::{Numbered, Part};
use crate::buffer::Buffer;
use crate::column::{Column, Data, mark};
use crate::hash;
use crate::schema::DType;

/// The bytes of rows that are filled in together, which stay in the first cache meanwhile.
const TILE: usize = 16 << 10;

pub(super) struct Packed {
    rows: Range<usize>,
    /// Ordered by their roots.
    slots: Vec<Slot>,
    /// Equal for equal slots.
    digest: u64,
    any_missing: bool,
    width: usize,
    bytes: Buffer,
}

/// Where a root lies in a row.
struct Slot {
    root: usize,
    dtype: DType,
    offset: usize,
    /// As a column has them.
    missing: Vec<bool>,
}

/// Rows of any row groups with equal slots, one after another.
pub(super) struct Rows<'a> {
    runs: &'a [(&'a Packed, Range<usize>)],
    any_missing: bool,
    bytes: Buffer,
}

impl Packed {
    /// Takes the single numbers among these roots from their cursors, unless those have a fault.
    pub fn new(group: &RowGroup, roots: &[usize]) -> Self {
        let (rows, mut slots, mut sources, mut width) = (group.rows.clone(), Vec::new(), Vec::new(), 0);
        for &root in roots {
            let (cursor, mut parts) = (group.cursor(root), Parts::new());
            if cursor.find(group, rows.clone(), &mut parts).is_ok()
                && let Some(dtype) = parts.first().and_then(|(part, _)| numbers(part)).map(|it| it.0)
            {
                let mut missing = Vec::new();
                for (part, own) in parts.iter().filter(|(part, _)| part.fields[0].column.any_missing()) {
                    let absent = own.clone().filter(|&row| part.fields[0].column.is_missing(row));
                    absent.for_each(|row| mark(&mut missing, part.rows.start + row - rows.start));
                }
                slots.push(Slot { root, dtype, offset: width, missing });
                width += dtype.size();
                parts.reverse();
                sources.push(parts);
                cursor.drain();
            }
        }
        let mut bytes = Buffer::with_capacity(rows.len() * width);
        let tile = (TILE / width.max(1)).max(64) * width.max(1);
        for tile in bytes.append::<u8>(rows.len() * width).chunks_mut(tile) {
            for (slot, parts) in slots.iter().zip(&mut sources) {
                let (size, mut left) = (slot.dtype.size(), &mut *tile);
                while let Some((part, own)) = parts.last_mut().filter(|_| !left.is_empty()) {
                    let (count, values) =
                        (own.len().min(left.len() / width), numbers(part).map_or(&[][..], |it| it.1));
                    let out;
                    (out, left) = left.split_at_mut(count * width);
                    copy(size, (&values[own.start * size..], size), (&mut out[slot.offset..], width), count);
                    own.start += count;
                    parts.pop_if(|(_, own)| own.start == own.end);
                }
            }
        }
        let digest = hash::seed(&slots.iter().map(|slot| slot.root as u64).collect::<Vec<_>>());
        let any_missing = slots.iter().any(|slot| !slot.missing.is_empty());
        Self { rows, slots, digest, any_missing, width, bytes }
    }

    /// `None` unless all have these rows and the same roots. Their files must have equal fields.
    pub fn rows<'a>(runs: &'a [(&'a Self, Range<usize>)]) -> Option<Rows<'a>> {
        let first = runs.first().filter(|(first, _)| first.width > 0)?.0;
        let fits = |(packed, rows): &(&Self, Range<usize>)| {
            packed.digest == first.digest && packed.rows.start <= rows.start && rows.end <= packed.rows.end
        };
        runs.iter().all(fits).then_some(())?;
        let len: usize = runs.iter().map(|(_, rows)| rows.len()).sum();
        let mut bytes = Buffer::with_capacity(len * first.width);
        for (packed, rows) in runs {
            bytes.extend(
                &packed.bytes[(rows.start - packed.rows.start) * first.width..][..rows.len() * first.width],
            );
        }
        Some(Rows { runs, any_missing: runs.iter().any(|(packed, _)| packed.any_missing), bytes })
    }

    /// Some rows of one root, if it has them.
    pub fn part(&self, root: usize, rows: Range<usize>) -> Option<Part> {
        self.slots.binary_search_by_key(&root, |slot| slot.root).ok()?;
        let column = Self::rows(&[(self, rows.clone())])?.column(root)?;
        Some(Part { rows, fields: vec![Numbered { column, strings: None }] })
    }
}

impl Rows<'_> {
    pub fn column(&self, root: usize) -> Option<Column> {
        let first = self.runs[0].0;
        let at = first.slots.binary_search_by_key(&root, |slot| slot.root).ok()?;
        let (Slot { dtype, offset, .. }, len) = (&first.slots[at], self.bytes.len() / first.width);
        let (size, mut missing) = (dtype.size(), Vec::new());
        let mut values = Buffer::with_capacity(len * size);
        copy(size, (&self.bytes[*offset..], first.width), (values.append(len * size), size), len);
        for (packed, rows) in self.runs.iter().take_while(|_| self.any_missing) {
            let flags = &packed.slots[at].missing;
            missing.extend(rows.clone().map(|row| flags.get(row - packed.rows.start) == Some(&true)));
        }
        Some(Column::scalars(*dtype, values).with_missing(missing))
    }
}

fn numbers(part: &Part) -> Option<(DType, &[u8])> {
    match &part.fields[..] {
        [Numbered { column: Column { data: Data::Dense { dtype, shape, values }, .. }, strings: None }]
            if shape.is_empty() && dtype.size() <= 8 =>
        {
            Some((*dtype, values))
        }
        _ => None,
    }
}

/// `count` values of `size` bytes, which lie so many bytes apart on each side.
fn copy(size: usize, from: (&[u8], usize), to: (&mut [u8], usize), count: usize) {
    fn sized<const SIZE: usize>(
        (from, step): (&[u8], usize),
        (to, stride): (&mut [u8], usize),
        count: usize,
    ) {
        for nth in 0..count {
            to[nth * stride..][..SIZE].copy_from_slice(&from[nth * step..][..SIZE]);
        }
    }
    match size {
        1 => sized::<1>(from, to, count),
        2 => sized::<2>(from, to, count),
        4 => sized::<4>(from, to, count),
        _ => sized::<8>(from, to, count),
    }
}
