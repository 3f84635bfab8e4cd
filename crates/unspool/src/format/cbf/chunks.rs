//! Finding the sequences of chunks. A chunk has all sequences of one stream, then of the next.

use std::sync::Arc;

use super::count;
use super::header::{Header, Stream};
use crate::buffer::Buffer;
use crate::error::{Error, Result};
use crate::format::block::{BLOCK_SIZE, Bytes};
use crate::format::{Block, Framed, Framer, Layout, Opened, Reader};
use crate::limits::Limits;
use crate::source::{Input, Seekable};

/// Where the parts of each sequence lie in the bytes of a block.
pub(crate) struct Sequences {
    pub(super) header: Arc<Header>,
    /// Of the bytes, in the file.
    base: u64,
    /// For each sequence, the start of each stream.
    starts: Vec<usize>,
}

impl Sequences {
    #[inline]
    pub(super) fn start(&self, row: usize, stream: usize) -> usize {
        self.starts[row * self.header.streams.len() + stream]
    }

    /// Where its first stream lies in the file.
    pub fn offset(&self, row: usize) -> u64 {
        self.base + self.starts.get(row * self.header.streams.len()).map_or(0, |&start| start as u64)
    }

    pub(super) fn chunk_of(&self, record: u64) -> usize {
        self.header.chunks.partition_point(|chunk| chunk.first_record <= record) - 1
    }
}

pub(super) struct Chunks {
    input: Option<Input>,
    opened: Option<(Seekable, Arc<Header>)>,
    file: Arc<Opened>,
    limits: Limits,
    next: usize,
}

impl Chunks {
    pub fn new(input: Input, file: Arc<Opened>, limits: Limits) -> Self {
        Self { input: Some(input), opened: None, file, limits, next: 0 }
    }

    fn open(&mut self) -> Result<(Seekable, Arc<Header>)> {
        if let Some(input) = self.input.take() {
            let data = input.into_seekable()?;
            self.opened = Some((data.clone(), Arc::new(Header::read(&data, &self.limits)?)));
        }
        self.opened.clone().ok_or_else(|| Error::damaged("the header cannot be read"))
    }

    /// One chunk, or several tiny ones.
    fn read(&mut self, data: &Seekable, header: Arc<Header>) -> Framed {
        let left = &header.chunks[self.next..];
        let Some(first) = left.first() else { return Framed { block: None, end: Some(Ok(())) } };
        let base = first.bytes.start;
        let chunks =
            &left[..left.partition_point(|chunk| chunk.bytes.end - base <= BLOCK_SIZE as u64).max(1)];
        let (mut bytes, size) = (Buffer::default(), chunks[chunks.len() - 1].bytes.end - base);
        let mut sequences = Sequences { header: header.clone(), base, starts: Vec::new() };
        // A sequence is not one range, so these only add up sizes.
        let mut bounds = vec![base];
        let loaded =
            self.limits.check_record(size).and_then(|()| data.read_all_on(bytes.append(size as usize), base));
        let outcome =
            loaded.map_err(|fault| self.file.locate(fault, first.first_record, base)).and_then(|()| {
                chunks.iter().try_for_each(|_| {
                    bounds.extend(self.walk(&bytes, &mut sequences)?.into_iter().scan(
                        bounds[bounds.len() - 1],
                        |end, size| {
                            *end += size;
                            Some(*end)
                        },
                    ));
                    self.next += 1;
                    Ok(())
                })
            });
        let block = (bounds.len() > 1).then(|| Block {
            file: self.file.clone(),
            first_record: first.first_record,
            bounds,
            bytes: Bytes::Loaded(bytes),
            density: 1.0,
            layout: Layout::Sequences(sequences),
        });
        Framed { block, end: (outcome.is_err() || self.next == header.chunks.len()).then_some(outcome) }
    }

    /// Notes the starts in the next chunk, and gives the size of each sequence.
    fn walk(&self, bytes: &[u8], found: &mut Sequences) -> Result<Vec<u64>> {
        let (streams, chunk) = (&found.header.streams, &found.header.chunks[self.next]);
        let end = (chunk.bytes.end - found.base) as usize;
        let mut rest = &bytes[(chunk.bytes.start - found.base) as usize..end];
        let fault = |sequence: usize, at: usize, cause: String| {
            let error =
                Error::damaged(format!("chunk {}, of {} sequences: {cause}", self.next, chunk.sequences));
            self.file.locate(error, chunk.first_record + sequence as u64, found.base + at as u64)
        };
        let start = end - rest.len();
        if chunk.sequences * (1 + streams.len()) * 4 > rest.len() {
            return Err(fault(0, start, format!("its {} bytes cannot hold that many", rest.len())));
        }
        let lengths: Vec<u64> = (0..chunk.sequences).filter_map(|_| Some(count(&mut rest)? as u64)).collect();
        let sum: u64 = lengths.iter().sum();
        if sum != chunk.samples {
            return Err(fault(
                0,
                start,
                format!("the table counts {} samples, but the lengths add up to {sum}", chunk.samples),
            ));
        }
        let (before, mut sizes) = (found.starts.len(), vec![4; chunk.sequences]);
        found.starts.resize(before + chunk.sequences * streams.len(), 0);
        for (index, stream) in streams.iter().enumerate() {
            for (sequence, total) in sizes.iter_mut().enumerate() {
                let at = end - rest.len();
                let size = size_of(stream, rest).filter(|&size| size <= rest.len()).ok_or_else(|| {
                    let cause =
                        format!("the counts of stream {:?} run past the end of the chunk", stream.name);
                    fault(sequence, at, cause).in_field(&stream.name)
                })?;
                found.starts[before + sequence * streams.len() + index] = at;
                (*total, rest) = (*total + size as u64, &rest[size..]);
            }
        }
        // Unused bytes are allowed, but a count that is too small leaves some too.
        let samples = |sequence: usize| {
            let starts = &found.starts[before + sequence * streams.len()..][..streams.len()];
            starts.iter().filter_map(|&start| Some(count(&mut &bytes[start..])? as u64))
        };
        let is_odd = |&sequence: &usize| {
            samples(sequence).all(|it| it != lengths[sequence])
                && samples(sequence).sum::<u64>() != lengths[sequence]
        };
        match (0..chunk.sequences).take_while(|_| !rest.is_empty()).find(is_odd) {
            Some(sequence) => {
                let cause = format!(
                    "{} bytes are left over, and the counts of this sequence disagree with its length",
                    rest.len()
                );
                Err(fault(sequence, start, cause))
            }
            None => Ok(sizes),
        }
    }
}

/// The size of the sequence that `bytes` start with.
#[inline]
fn size_of(stream: &Stream, mut bytes: &[u8]) -> Option<usize> {
    let (samples, element) = (count(&mut bytes)?, stream.dtype.size());
    if stream.sparse {
        Some(8 + count(&mut bytes)? * (element + 4) + 4 * samples)
    } else {
        samples.checked_mul(stream.dim * element)?.checked_add(4)
    }
}

impl Framer for Chunks {
    fn next(&mut self, _: Reader) -> Framed {
        match self.open() {
            Ok((data, header)) => self.read(&data, header),
            Err(fault) => Framed { block: None, end: Some(Err(fault.in_file(&self.file.path))) },
        }
    }

    fn skip_to(&mut self, record: u64) {
        if let Ok((_, header)) = self.open() {
            self.next = header.chunks.partition_point(|chunk| chunk.first_record <= record).saturating_sub(1);
        }
    }

    fn recover(&mut self) -> bool {
        self.next += 1;
        self.opened.is_some()
    }

    fn is_slow(&self) -> bool {
        false
    }
}
