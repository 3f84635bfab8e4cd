//! Filling rows with pieces of documents.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use crate::access::{Found, Lookup};
use crate::batch::Batch;
use crate::buffer::Buffer;
use crate::column::{Column, Data, row_span};
use crate::error::Result;
use crate::index::Stamp;
use crate::schema::{DType, Schema};

/// A document of more rows than this is kept for its other rows.
const LONG: u64 = 4;
const MOST_KEPT: usize = 64;

/// Consecutive tokens of one document.
pub(super) struct DocumentPiece<'a> {
    pub document: Lookup<'a>,
    /// Of the whole document, with its separator.
    pub total: u64,
    pub start: u64,
    pub len: u64,
}

pub(super) struct Packed {
    pub dtype: DType,
    /// Of one token.
    pub shape: Vec<usize>,
    /// The bytes of one token each.
    pub pad: Vec<u8>,
    pub separator: Option<Vec<u8>>,
}

pub(super) struct Packer {
    /// The packed fields, `__segment__` and `__position__`.
    pub schema: Arc<Schema>,
    pub fields: Vec<Packed>,
    pub length: u64,
}

/// Long documents by position, so that the work on one does not grow with the square of its length.
/// Never waited for, since after a `fork` the lock may belong to a thread that does not exist.
#[derive(Default)]
pub(super) struct LongDocuments(Mutex<VecDeque<(u64, Arc<Batch>)>>);

impl LongDocuments {
    fn get(&self, position: u64) -> Option<Arc<Batch>> {
        Some(self.0.try_lock().ok()?.iter().find(|it| it.0 == position)?.1.clone())
    }

    fn keep(&self, position: u64, batch: &Batch, row: usize) {
        if let Ok(mut all) = self.0.try_lock() {
            all.push_front((position, Arc::new(batch.joined(&[(batch, row..row + 1)]))));
            all.truncate(MOST_KEPT);
        }
    }

    pub fn retain(&self, is_needed: impl Fn(u64) -> bool) {
        self.0.try_lock().iter_mut().for_each(|all| all.retain(|it| is_needed(it.0)));
    }
}

/// The count of a document's tokens, and their bytes.
fn tokens(column: &Column, row: usize, size: usize) -> (u64, &[u8]) {
    let count = column.first_dimension(row);
    let first = column.offsets().map_or(row * count, |offsets| row_span(offsets, row).start);
    (count as u64, column.leaf().values().map_or(&[], |values| &values[first * size..][..count * size]))
}

impl Packer {
    /// Row `n` has the pieces from `ends[n - 1]` to `ends[n]`. Those of a damaged document are padding.
    pub fn rows(
        &self,
        pieces: &[DocumentPiece<'_>],
        ends: &[usize],
        long: &LongDocuments,
        read: impl FnOnce(&[Lookup<'_>]) -> Result<Found>,
    ) -> Result<Found> {
        let is_long = |piece: &DocumentPiece<'_>| piece.total > LONG * self.length;
        let kept: Vec<_> =
            pieces.iter().map(|it| is_long(it).then(|| long.get(it.document.position))?).collect();
        let mut unread: Vec<usize> = (0..pieces.len()).filter(|&nth| kept[nth].is_none()).collect();
        unread.sort_unstable_by_key(|&nth| pieces[nth].document.position);
        let documents =
            || unread.chunk_by(|&one, &next| pieces[one].document.position == pieces[next].document.position);
        let found = read(&documents().map(|same| pieces[same[0]].document).collect::<Vec<_>>())?;
        let mut places: Vec<Option<(&Batch, usize)>> =
            kept.iter().map(|it| Some((&**it.as_ref()?, 0))).collect();
        for (row, (same, _)) in documents().zip(&found.is_good).filter(|it| *it.1).enumerate() {
            same.iter().for_each(|&nth| places[nth] = Some((&found.batch, row)));
            if is_long(&pieces[same[0]]) {
                long.keep(pieces[same[0]].document.position, &found.batch, row);
            }
        }
        let rows =
            || (0..ends.len()).map(|row| row.checked_sub(1).map_or(0, |before| ends[before])..ends[row]);
        let (count, length) = (ends.len(), self.length as usize);
        let dense = |dtype, inner: &[usize], values| {
            Column::of(count, Data::Dense { dtype, shape: [&[length], inner].concat(), values })
        };
        let mut columns = Vec::new();
        for (nth, field) in self.fields.iter().enumerate() {
            let size = field.pad.len();
            let mut values = Buffer::with_capacity(count * length * size);
            for (row, own) in rows().enumerate() {
                for (piece, place) in pieces[own.clone()].iter().zip(&places[own]) {
                    match place {
                        Some((batch, row)) => {
                            field.copy(tokens(&batch.columns[nth], *row, size), piece, &mut values)?
                        }
                        None => field.pad_to(values.len() + piece.len as usize * size, &mut values),
                    }
                }
                field.pad_to((row + 1) * length * size, &mut values);
            }
            columns.push(dense(field.dtype, &field.shape, values));
        }
        let [mut segments, mut positions] = [(); 2].map(|()| Buffer::with_capacity(count * length * 4));
        for (row, own) in rows().enumerate() {
            let mut segment = 0i32;
            for (piece, place) in pieces[own.clone()].iter().zip(&places[own]) {
                let is_good = i32::from(place.is_some());
                segment += is_good;
                segments.append(piece.len as usize).fill(segment * is_good);
                let numbers = positions.append(piece.len as usize).iter_mut().enumerate();
                numbers.for_each(|(at, slot)| *slot = at as i32 & -is_good);
            }
            for values in [&mut segments, &mut positions] {
                values.push_zeros((row + 1) * length * 4 - values.len());
            }
        }
        columns.extend([segments, positions].map(|values| dense(DType::Int32, &[], values)));
        Ok(Found { batch: Batch::new(&self.schema, count, columns), is_good: vec![true; count] })
    }
}

impl Packed {
    fn copy(&self, (count, bytes): (u64, &[u8]), piece: &DocumentPiece<'_>, out: &mut Buffer) -> Result<()> {
        if count + u64::from(self.separator.is_some()) != piece.total {
            return Err(Stamp::changed());
        }
        let (size, end) = (self.pad.len(), piece.start + piece.len);
        out.extend(&bytes[piece.start as usize * size..end.min(count) as usize * size]);
        self.separator.iter().filter(|_| end > count).for_each(|separator| out.extend(separator));
        Ok(())
    }

    fn pad_to(&self, end: usize, out: &mut Buffer) {
        let room = out.append::<u8>(end - out.len());
        room.chunks_exact_mut(self.pad.len().max(1)).for_each(|token| token.copy_from_slice(&self.pad));
    }
}
