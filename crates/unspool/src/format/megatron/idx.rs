//! The `.idx`: `MAGIC`, a u64 version, a dtype byte, the u64 counts `s` of sequences and `d` of documents plus one,
//! `s` i32 lengths in tokens, `s` i64 starts in bytes, `d` i64 numbers of sequences, and perhaps a byte for each sequence.

use std::ops::Range;

use super::Megatron;
use crate::error::{Error, ErrorKind, Partial, Result};
use crate::io::{Pinned, Seekable, Source, with_ending};
use crate::record::RecordTable;
use crate::schema::DType::{self, Float32, Float64, Int8, Int16, Int32, Int64, UInt8, UInt16};

pub(super) const MAGIC: &[u8] = b"MMIDIDX\0\0";
pub(super) const OLD_MAGIC: &[u8] = b"TNTIDX\0\0";
pub(super) const VERSION: u64 = 1;
/// By their codes, from 1.
pub(super) const DTYPES: [DType; 8] = [UInt8, Int8, Int16, Int32, Int64, Float64, Float32, UInt16];
const HEADER: u64 = 34;
/// Sequences that are read at a time.
const STRETCH: u64 = 64 << 10;

pub(super) struct Idx {
    file: Pinned,
    pub dtype: DType,
    sequences: u64,
    /// `None` if no document was ever ended, so that each sequence is one.
    documents: Option<u64>,
    /// Where the last sequence ends.
    extent: u64,
}

fn damaged(cause: String) -> Error {
    Error::damaged(format!("its .idx {cause}"))
}

impl Idx {
    pub fn beside(data: &Source) -> Result<Self> {
        let Some(source) = data.companion(Megatron::DATA, Megatron::INDEX)? else {
            let missing = Error::new(ErrorKind::NotFound, "this index of a Megatron .bin is missing");
            let path = with_ending(&data.path, Megatron::DATA, Megatron::INDEX);
            return Err(missing.remedy("Put it beside the .bin, under the same name").in_file(&path));
        };
        let (pinned, file) = source.pin()?;
        let path = pinned.source.path.clone();
        Self::parse(pinned, &file).map_err(|error| error.in_file(&path))
    }

    fn parse(pinned: Pinned, file: &Seekable) -> Result<Self> {
        let mut head = vec![0; HEADER.min(file.size) as usize];
        file.read_at(&mut head, 0)?;
        if head.starts_with(OLD_MAGIC) {
            return Err(Error::format(
                "this is Megatron's old \"lazy\" or \"cached\" index, which is not supported",
            )
            .remedy("Preprocess the data again with --dataset-impl mmap"));
        }
        if !head.starts_with(&MAGIC[..MAGIC.len().min(head.len())]) {
            let cause = format!("this is not a Megatron index (it starts \"{}\")", head.escape_ascii());
            return Err(Error::format(cause)
                .remedy("Check that it is the right file, and that its start is not damaged"));
        }
        let (version, counts) = (file.numbers_at::<8>(9, 1)?[0], file.numbers_at::<8>(18, 2)?);
        if version != VERSION {
            return Err(Error::format(format!(
                "the index has version {version}, and only {VERSION} is supported"
            )));
        }
        let unknown = || Error::damaged(format!("{} is no code of a dtype", head[17]));
        let dtype = *DTYPES.get(usize::from(head[17]).wrapping_sub(1)).ok_or_else(unknown)?;
        let (sequences, entries) = (u128::from(counts[0]), u128::from(counts[1]));
        let size = u128::from(HEADER) + 12 * sequences + 8 * entries;
        if ![size, size + sequences].contains(&file.size.into()) {
            return Err(Error::damaged(format!(
                "the index has {} bytes, where its {sequences} sequences and {} documents take {size}",
                file.size,
                entries.saturating_sub(1),
            )));
        }
        let documents = counts[1].checked_sub(1).filter(|&documents| documents > 0);
        let end = |last: u64| -> Result<u64> {
            let length = file.numbers_at::<4>(HEADER + 4 * last, 1)?[0];
            let start = file.numbers_at::<8>(HEADER + 4 * counts[0] + 8 * last, 1)?[0];
            Ok(start.saturating_add(length * dtype.size() as u64))
        };
        let extent = counts[0].checked_sub(1).map_or(Ok(0), end)?;
        Ok(Self { file: pinned, dtype, sequences: counts[0], documents, extent })
    }

    /// The number of each document's first sequence, and of the one after the last.
    fn firsts(&self, file: &Seekable, records: Range<u64>) -> Result<Partial<Vec<u64>>> {
        let Some(documents) = self.documents else {
            return Ok(Partial::whole((records.start..=records.end).collect()));
        };
        // A wrong number shows only beside its neighbours.
        let (from, to) = (records.start.saturating_sub(1), documents.min(records.end + 1));
        let mut all = file.numbers_at::<8>(HEADER + 12 * self.sequences + 8 * from, to - from + 1)?;
        let is_wrong = |&at: &usize| {
            let entry = from + at as u64;
            all[at] > all.get(at + 1).map_or(self.sequences, |&next| next.min(self.sequences))
                || (at > 0 && all[at] < all[at - 1])
                || (entry == 0 && all[at] != 0)
                || (entry == documents && all[at] != self.sequences)
        };
        let own = (records.start - from) as usize..(records.end - from) as usize + 1;
        let wrong = own.clone().find(is_wrong);
        let error =
            wrong.map(|at| damaged(format!("has documents out of order at entry {}", from + at as u64)));
        all.truncate(wrong.unwrap_or(own.end));
        all.drain(..own.start);
        Ok(Partial { good: all, error })
    }

    /// Adds where each of these sequences starts. Every one between them must end where the next starts.
    fn add_starts(&self, file: &Seekable, mut firsts: &[u64], bounds: &mut Vec<u64>) -> Result<()> {
        let (Some(&first), Some(&last)) = (firsts.first(), firsts.last()) else { return Ok(()) };
        // The sequence before vouches for the first start.
        let (mut from, mut end) = (first.saturating_sub(1), (first == 0).then_some(0));
        let mut reach = |sequence: u64, start: u64| {
            while let Some(later) = firsts.strip_prefix(&[sequence]) {
                bounds.push(start);
                firsts = later;
            }
        };
        while from < self.sequences.min(last + 1) {
            let count = (self.sequences.min(last + 1) - from).min(STRETCH);
            let lengths = file.numbers_at::<4>(HEADER + 4 * from, count)?;
            let starts = file.numbers_at::<8>(HEADER + 4 * self.sequences + 8 * from, count)?;
            for (sequence, (length, start)) in (from..).zip(lengths.into_iter().zip(starts)) {
                if let Some(end) = end.filter(|&end| end != start) {
                    return Err(damaged(format!(
                        "starts sequence {sequence} at byte {start}, where {end} is expected"
                    )));
                }
                reach(sequence, start);
                end = Some(start.saturating_add(length * self.dtype.size() as u64));
            }
            from += count;
        }
        reach(self.sequences, end.unwrap_or(0));
        Ok(())
    }
}

impl RecordTable for Idx {
    fn records(&self) -> u64 {
        self.documents.unwrap_or(self.sequences)
    }

    fn extent(&self) -> u64 {
        self.extent
    }

    fn bounds(&self, records: Range<u64>) -> Partial<Vec<u64>> {
        let mut bounds = Vec::new();
        let outcome = self.file.open().and_then(|file| {
            let firsts = self.firsts(&file, records)?;
            self.add_starts(&file, &firsts.good, &mut bounds)?;
            firsts.into_result()
        });
        Partial { good: bounds, error: outcome.err() }
    }

    fn version(&self) -> &str {
        &self.file.version
    }
}
