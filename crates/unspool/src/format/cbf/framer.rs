//! Finding the sequences of chunks. A chunk has all sequences of one stream, then of the next.

use std::ops::Range;
use std::sync::Arc;

use super::header::{Header, Stream};
use super::words;
use crate::buffer::Buffer;
use crate::error::{Error, Result};
use crate::io::{Input, Seekable};
use crate::limits::Limits;
use crate::record::{
    BLOCK_SIZE, Block, Bytes, Framed, Framer, OpenFile, Reader, RecordDetails, RecordLayout,
};

/// From this mean size of a part on, a system call for each is cheaper than a copy of the whole chunk.
const HOP_FROM: u64 = 16 << 10;
/// A chunk that is left in its file keeps it open, so small files and temporary copies are read through.
const HOP_FILE_SIZE: u64 = 8 << 20;

/// One stream of one sequence.
#[derive(Clone, Copy, Default)]
pub(super) struct StreamSlice {
    /// In the file.
    start: u64,
    samples: u32,
    /// Only if it is sparse.
    entries: u32,
}

impl StreamSlice {
    pub fn samples(&self) -> usize {
        self.samples as usize
    }

    pub fn values(&self, stream: &Stream) -> usize {
        if stream.sparse { self.entries as usize } else { self.samples() * stream.dim }
    }

    /// What follows its counts.
    #[inline]
    pub fn content(&self, stream: &Stream) -> Range<u64> {
        let start = self.start + counts_size(stream);
        let indexes = if stream.sparse { 4 * (self.entries as usize + self.samples()) } else { 0 };
        let size = self.values(stream).saturating_mul(stream.dtype.size()) + indexes;
        start..start.saturating_add(size as u64)
    }
}

fn counts_size(stream: &Stream) -> u64 {
    if stream.sparse { 8 } else { 4 }
}

/// Where the sequences of a block lie.
pub(super) struct Sequences {
    pub header: Arc<Header>,
    /// Of the block, in the file.
    base: u64,
    parts: Vec<StreamSlice>,
}

impl Sequences {
    #[inline]
    pub fn part(&self, row: usize, stream: usize) -> StreamSlice {
        self.parts[row * self.header.streams.len() + stream]
    }

    pub(super) fn chunk_of(&self, record: u64) -> usize {
        self.header.chunks.partition_point(|chunk| chunk.first_record <= record) - 1
    }
}

impl RecordDetails for Sequences {
    /// That of its first stream.
    fn offset(&self, row: usize) -> Option<u64> {
        Some(self.parts.get(row * self.header.streams.len()).map_or(self.base, |part| part.start))
    }
}

pub(super) struct CbfFramer {
    input: Option<Input>,
    opened: Option<(Seekable, Arc<Header>)>,
    file: Arc<OpenFile>,
    limits: Limits,
    next: usize,
    can_hop: bool,
}

impl CbfFramer {
    pub fn new(input: Input, file: Arc<OpenFile>, limits: Limits) -> Self {
        let can_hop =
            input.seekable().is_some_and(|data| data.remote().is_none() && data.size >= HOP_FILE_SIZE);
        Self { input: Some(input), opened: None, file, limits, next: 0, can_hop }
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
        let (range, count) =
            (base..chunks[chunks.len() - 1].bytes.end, chunks.iter().map(|it| it.sequences).sum::<usize>());
        let bytes = match self.take(data, range, count * header.streams.len()) {
            Ok(bytes) => bytes,
            Err(error) => {
                return Framed {
                    block: None,
                    end: Some(Err(self.file.locate(error, first.first_record, base))),
                };
            }
        };
        let mut sequences = Sequences { header: header.clone(), base, parts: Vec::new() };
        // A sequence is not one range, so its bounds only add up sizes.
        let (file, bounds, first_record) = (self.file.clone(), vec![base], first.first_record);
        let mut block =
            Block { file, first_record, bounds, bytes, density: 1.0, layout: RecordLayout::Plain };
        let mut end = base;
        let outcome = chunks.iter().try_for_each(|_| {
            let sizes = self.walk(&block, &mut sequences)?;
            block.bounds.extend(sizes.into_iter().map(|size| {
                end += size;
                end
            }));
            self.next += 1;
            Ok(())
        });
        let block = (block.bounds.len() > 1)
            .then(|| Block { layout: RecordLayout::Detailed(Arc::new(sequences)), ..block });
        Framed { block, end: (outcome.is_err() || self.next == header.chunks.len()).then_some(outcome) }
    }

    /// Large parts are left for the threads that parse them, and are not copied at all if unwanted.
    fn take(&self, data: &Seekable, range: Range<u64>, parts: usize) -> Result<Bytes> {
        let size = range.end - range.start;
        self.limits.check_record(size)?;
        if self.can_hop && size / HOP_FROM >= parts as u64 {
            data.will_need(range.start, size);
            return Ok(Bytes::InFile(data.clone()));
        }
        let mut bytes = Buffer::default();
        data.read_all_on(bytes.append(size as usize), range.start)?;
        Ok(Bytes::Loaded(bytes))
    }

    /// Notes the parts of the next chunk, and gives the size of each sequence.
    fn walk(&self, block: &Block, found: &mut Sequences) -> Result<Vec<u64>> {
        let (streams, chunk) = (&found.header.streams, &found.header.chunks[self.next]);
        let (Range { start, end }, scratch) = (chunk.bytes.clone(), &mut Buffer::default());
        let locate =
            |sequence: usize, at, error| self.file.locate(error, chunk.first_record + sequence as u64, at);
        let damaged = |sequence, at, cause: String| {
            locate(
                sequence,
                at,
                Error::damaged(format!("chunk {}, of {} sequences: {cause}", self.next, chunk.sequences)),
            )
        };
        if (chunk.sequences * (1 + streams.len()) * 4) as u64 > end - start {
            return Err(damaged(0, start, format!("its {} bytes cannot hold that many", end - start)));
        }
        let mut at = start + 4 * chunk.sequences as u64;
        let lengths = block.load(start..at, scratch).map_err(|error| locate(0, start, error))?;
        let lengths: Vec<u64> = words(lengths).map(u64::from).collect();
        let sum: u64 = lengths.iter().sum();
        if sum != chunk.samples {
            return Err(damaged(
                0,
                start,
                format!("the table counts {} samples, but the lengths add up to {sum}", chunk.samples),
            ));
        }
        let (before, mut sizes) = (found.parts.len(), vec![4; chunk.sequences]);
        found.parts.resize(before + chunk.sequences * streams.len(), StreamSlice::default());
        for (index, stream) in streams.iter().enumerate() {
            for (sequence, size) in sizes.iter_mut().enumerate() {
                let counts = block.load(at..end.min(at + counts_size(stream)), scratch);
                let mut counts = words(counts.map_err(|error| locate(sequence, at, error))?);
                let part = StreamSlice {
                    start: at,
                    samples: counts.next().unwrap_or(0),
                    entries: counts.next().unwrap_or(0),
                };
                let next = part.content(stream).end;
                if next > end {
                    let cause =
                        format!("the counts of stream {:?} run past the end of the chunk", stream.name);
                    return Err(damaged(sequence, at, cause).in_field(&stream.name));
                }
                found.parts[before + sequence * streams.len() + index] = part;
                (*size, at) = (*size + next - at, next);
            }
        }
        // Unused bytes are allowed, but a count that is too small leaves some too.
        let samples = |sequence: usize| {
            found.parts[before + sequence * streams.len()..][..streams.len()]
                .iter()
                .map(|it| u64::from(it.samples))
        };
        let is_odd = |&sequence: &usize| {
            samples(sequence).all(|it| it != lengths[sequence])
                && samples(sequence).sum::<u64>() != lengths[sequence]
        };
        match (0..chunk.sequences).take_while(|_| at < end).find(is_odd) {
            Some(sequence) => {
                let cause = format!(
                    "{} bytes are left over, and the counts of this sequence disagree with its length",
                    end - at
                );
                Err(damaged(sequence, start, cause))
            }
            None => Ok(sizes),
        }
    }
}

impl Framer for CbfFramer {
    fn next(&mut self, _: Reader) -> Framed {
        match self.open() {
            Ok((data, header)) => self.read(&data, header),
            Err(error) => Framed { block: None, end: Some(Err(error.in_file(&self.file.path))) },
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
