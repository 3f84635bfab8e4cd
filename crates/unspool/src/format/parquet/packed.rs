//! The numbers of a held row group, row by row.
//!
//! A shuffle takes single rows from far more memory than the caches hold. In columns, each value would be a miss.

use std::ops::Range;

use super::cursor::Parts;
use super::groups::RowGroup;
use super::part::{DecodedPart, Numbered};
use crate::buffer::Buffer;
use crate::column::{Column, Data, mark};
use crate::hash;
use crate::schema::DType;

/// The bytes of rows that are turned together, which stay in the first cache meanwhile.
const TILE: usize = 16 << 10;
/// One size, so that each window of a shuffle takes over the memory of the last, and one huge page.
const SEGMENT: usize = 2 << 20;

/// Calls a function with the size of a value as a constant.
macro_rules! by_size {
    ($size:expr, $function:ident $arguments:tt) => {
        match $size {
            1 => $function::<1> $arguments,
            2 => $function::<2> $arguments,
            4 => $function::<4> $arguments,
            _ => $function::<8> $arguments,
        }
    };
}

pub(super) struct Packed {
    rows: Range<usize>,
    /// Ordered by their roots.
    slots: Vec<Slot>,
    /// Equal for equal slots.
    digest: u64,
    any_missing: bool,
    width: usize,
    /// Each but the last has `segment_rows`.
    segments: Vec<Buffer>,
    segment_rows: usize,
}

/// Where a root lies in a row.
struct Slot {
    root: usize,
    dtype: DType,
    offset: usize,
    /// As a column has them.
    missing: Vec<bool>,
}

impl Packed {
    /// Takes the single numbers among these roots from their cursors, unless those have an error.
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
        let segment_rows = (SEGMENT / width.max(1)).max(1);
        let segment = |first: usize| {
            let size = segment_rows.min(rows.len() - first) * width;
            let mut bytes = Buffer::with_capacity(if 2 * size > SEGMENT { size.max(SEGMENT) } else { size });
            for tile in bytes.append::<u8>(size).chunks_mut(tile_rows(width) * width) {
                slots.iter().zip(&mut sources).for_each(|(slot, parts)| slot.fill(tile, width, parts));
            }
            bytes
        };
        let segments = (0..rows.len()).step_by(segment_rows).take_while(|_| width > 0).map(segment).collect();
        let digest = hash::seed(&slots.iter().map(|slot| slot.root as u64).collect::<Vec<_>>());
        let any_missing = slots.iter().any(|slot| !slot.missing.is_empty());
        Self { rows, slots, digest, any_missing, width, segments, segment_rows }
    }

    #[inline]
    fn row(&self, row: usize) -> &[u8] {
        let nth = row - self.rows.start;
        &self.segments[nth / self.segment_rows][nth % self.segment_rows * self.width..][..self.width]
    }

    /// The columns of these rows, ordered by their roots. None unless all have the rows, and the same roots.
    ///
    /// Their files must have equal fields.
    pub fn columns(runs: &[(&Self, Range<usize>)]) -> Vec<(usize, Column)> {
        let fits = |first: &Self, (packed, rows): &(&Self, Range<usize>)| {
            packed.digest == first.digest && packed.rows.start <= rows.start && rows.end <= packed.rows.end
        };
        let first = runs.first().map(|it| it.0).filter(|first| runs.iter().all(|run| fits(first, run)));
        let Some(&Self { ref slots, width: width @ 1.., .. }) = first else { return Vec::new() };
        // With all places known, the processor fetches many rows at once.
        let mut rows = Vec::with_capacity(runs.len());
        runs.iter().for_each(|(packed, own)| rows.extend(own.clone().map(|row| packed.row(row))));
        let mut values: Vec<_> =
            slots.iter().map(|slot| Buffer::with_capacity(rows.len() * slot.dtype.size())).collect();
        let mut tile = vec![0; tile_rows(width).min(rows.len()) * width];
        for rows in rows.chunks(tile_rows(width)) {
            tile.chunks_exact_mut(width).zip(rows).for_each(|(out, row)| out.copy_from_slice(row));
            for (slot, values) in slots.iter().zip(&mut values) {
                let size = slot.dtype.size();
                by_size!(size, unpack(&tile, width, slot.offset, values.append(rows.len() * size)));
            }
        }
        let any_missing = runs.iter().any(|(packed, _)| packed.any_missing);
        let column = |(at, (slot, values)): (usize, (&Slot, Buffer))| {
            let mut missing = Vec::new();
            for (packed, rows) in runs.iter().take_while(|_| any_missing) {
                missing.extend(rows.clone().map(|row| packed.is_missing(at, row)));
            }
            (slot.root, Column::scalars(slot.dtype, values).with_missing(missing))
        };
        slots.iter().zip(values).enumerate().map(column).collect()
    }

    fn is_missing(&self, slot: usize, row: usize) -> bool {
        self.slots[slot].missing.get(row - self.rows.start) == Some(&true)
    }

    /// Some rows of one root, if it has them.
    pub fn part(&self, root: usize, rows: Range<usize>) -> Option<DecodedPart> {
        let at = self.slots.binary_search_by_key(&root, |slot| slot.root).ok()?;
        (self.rows.start <= rows.start && rows.end <= self.rows.end).then_some(())?;
        let (Slot { dtype, offset, .. }, mut values) = (&self.slots[at], Buffer::default());
        rows.clone().for_each(|row| values.extend(&self.row(row)[*offset..][..dtype.size()]));
        let missing = rows.clone().map(|row| self.is_missing(at, row)).collect();
        let column = Column::scalars(*dtype, values).with_missing(missing);
        Some(DecodedPart { rows, fields: vec![Numbered { column, strings: None }] })
    }
}

impl Slot {
    /// Takes its value for each of these rows off `parts`, which are in reverse order.
    fn fill(&self, mut rows: &mut [u8], width: usize, parts: &mut Parts) {
        while let Some((part, own)) = parts.last_mut().filter(|_| !rows.is_empty()) {
            let (size, count) = (self.dtype.size(), own.len().min(rows.len() / width));
            let (values, out) =
                (numbers(part).map_or(&[][..], |it| it.1), rows.split_off_mut(..count * width));
            let out = out.unwrap_or_default();
            by_size!(size, pack(&values[own.start * size..], out, width, self.offset));
            own.start += count;
            parts.pop_if(|(_, own)| own.start == own.end);
        }
    }
}

fn tile_rows(width: usize) -> usize {
    (TILE / width).max(64)
}

fn numbers(part: &DecodedPart) -> Option<(DType, &[u8])> {
    match &part.fields[..] {
        [Numbered { column: Column { data: Data::Dense { dtype, shape, values }, .. }, strings: None }]
            if shape.is_empty() && dtype.size() <= 8 =>
        {
            Some((*dtype, values))
        }
        _ => None,
    }
}

fn pack<const SIZE: usize>(values: &[u8], rows: &mut [u8], width: usize, offset: usize) {
    for (row, value) in rows.chunks_exact_mut(width).zip(values.as_chunks::<SIZE>().0) {
        row[offset..][..SIZE].copy_from_slice(value);
    }
}

fn unpack<const SIZE: usize>(rows: &[u8], width: usize, offset: usize, values: &mut [u8]) {
    for (row, value) in rows.chunks_exact(width).zip(values.as_chunks_mut::<SIZE>().0) {
        value.copy_from_slice(&row[offset..][..SIZE]);
    }
}
