//! Walking the chunks of a file. Their data is checked and decoded later, by those who parse it.

use std::sync::Arc;

use super::chunk::check_size;
use super::footer::{self, Footer, is_damage};
use super::layout::{self, BLOCK, HEADER, Header, START, after};
use super::records::{GroupedChunks, push_bounds};
use crate::buffer::Buffer;
use crate::error::{Error, Result};
use crate::io::{Input, Seekable};
use crate::limits::Limits;
use crate::record::{BLOCK_SIZE, Block, Bytes, Framed, Framer, GROUP_SIZE, OpenFile, Reader, RecordLayout};

/// Where the chunks of data end.
#[derive(Clone, Copy, PartialEq)]
enum End {
    Footer(u64),
    /// The postscript is lost, so each chunk could be the footer.
    Unknown,
    /// A reader with an index stops before the footer, so the postscript is not read.
    Indexed,
}

pub(super) struct ArrayRecordFramer {
    input: Option<Input>,
    file: Arc<OpenFile>,
    limits: Limits,
    /// The record to start at, and its bound.
    cut: Option<(u64, u64)>,
    is_brief: bool,
    walk: Option<Walk>,
}

struct Walk {
    data: Seekable,
    end: End,
    /// See [`Header::stretch`].
    stretch: Option<u64>,
    /// Whether only a few blocks are wanted, so that nothing is worth fetching ahead.
    is_brief: bool,
    record: u64,
    offset: u64,
    /// The bytes at `offset`, if they were read with the block before.
    carry: Vec<u8>,
    /// The record and the offset to go on with after an error.
    resume: Option<(u64, u64)>,
    /// Once a chunk was damaged: the offset and the first record of each, and of the end.
    listed: Option<Vec<(u64, u64)>>,
}

impl ArrayRecordFramer {
    pub fn new(input: Input, file: Arc<OpenFile>, limits: Limits) -> Self {
        Self { input: Some(input), file, limits, cut: None, is_brief: false, walk: None }
    }

    fn open(&mut self, input: Input) -> Result<()> {
        let is_signed = input.head().starts_with(layout::signature());
        let data = input.into_seekable()?;
        let stretch = footer::stretch(&data)?;
        let end = match self.cut {
            Some(_) => End::Indexed,
            None => footer::locate(&data)?.map_or(End::Unknown, End::Footer),
        };
        let (record, bound) = self.cut.unwrap_or_default();
        let (offset, size) = ((bound / stretch.unwrap_or(1)).max(START), data.size);
        let (is_brief, resume) = (self.is_brief, (size >= START).then_some((record, offset)));
        self.walk = Some(Walk {
            data,
            end,
            stretch,
            is_brief,
            record,
            offset,
            carry: Vec::new(),
            resume,
            listed: None,
        });
        match is_signed || end == End::Indexed {
            true => Ok(()),
            false if size < START => Err(footer::absent(size)),
            false => Err(Error::damaged("the signature at the start of the file is damaged")),
        }
    }
}

impl Walk {
    fn limit(&self) -> u64 {
        if let End::Footer(offset) = self.end { offset } else { self.data.size }
    }

    /// Makes `bytes`, which start at `self.offset`, reach `end`.
    fn read_to(&self, bytes: &mut Buffer, end: u64) -> Result<()> {
        let (start, before) = (self.offset + bytes.len() as u64, bytes.len());
        if end <= start {
            return Ok(());
        }
        let room = bytes.try_reserve((end - start) as usize)?.append((end - start) as usize);
        let read =
            if self.is_brief { self.data.read_at(room, start) } else { self.data.read_all_on(room, start) };
        read.inspect_err(|_| bytes.truncate(before))
    }

    fn overrun(&self) -> Error {
        match self.end {
            End::Footer(_) => footer::misplaced(),
            _ => Error::damaged(format!(
                "the file is truncated: it ends at byte {}, within a chunk",
                self.data.size
            )),
        }
    }

    /// Reads the chunk at `at`, which follows those in `bytes`.
    fn chunk(&mut self, bytes: &mut Buffer, at: u64, record: u64, limits: &Limits) -> Result<Header> {
        if after(at, HEADER) > self.limit() {
            return Err(self.overrun());
        }
        self.read_to(bytes, after(at, HEADER))?;
        let start = (at - self.offset) as usize;
        let header =
            Header::read(&bytes[start..], at).map_err(|error| self.find_resume_point(error, at, record))?;
        if header.end() > self.limit() {
            return Err(self.overrun());
        }
        if let Err(error) = check_size(&header, limits) {
            self.resume = Some((record + header.records, header.end()));
            return Err(if header.records > 1 {
                error.with_lost_records(record..record + header.records)
            } else {
                error
            });
        }
        // With the next header, which spares a read for each large chunk.
        if header.end() > self.offset + bytes.len() as u64 {
            self.read_to(bytes, after(header.end(), HEADER).min(self.limit()))?;
        }
        if self.end == End::Unknown && header.records > 0 && footer::is_ending(&header, &bytes[start..]) {
            return Err(footer::absent(self.data.size));
        }
        Ok(header)
    }

    /// Finds where to go on after a damaged header. Only the footer knows how many records that costs.
    #[cold]
    fn find_resume_point(&mut self, error: Error, at: u64, record: u64) -> Error {
        let data = &self.data;
        let listed = self.listed.get_or_insert_with(|| {
            let list = |footer: Footer| {
                let mut records = 0;
                let ends = footer.entries().map(|entry| {
                    let (entry, end) = entry.ok()?;
                    records += entry.records;
                    Some([(entry.offset, records - entry.records), (end, records)])
                });
                let mut all = ends.collect::<Option<Vec<_>>>()?.into_flattened();
                all.dedup();
                Some(all)
            };
            let footer = footer::locate(data).ok().flatten().and_then(|at| Footer::read(data, at).ok());
            footer.and_then(list).unwrap_or_default()
        });
        let by_block = |block: u64| {
            let mut header = [0; HEADER as usize];
            data.read_at(&mut header, block).ok()?;
            layout::next_chunk(&header, block).filter(|&next| next <= data.size)
        };
        let blocks = ((at + 1).next_multiple_of(BLOCK)..data.size).step_by(BLOCK as usize);
        self.resume = match listed.get(listed.partition_point(|chunk| chunk.0 <= at)) {
            Some(&(offset, next)) => Some((next.max(record), offset)),
            None => blocks.filter_map(by_block).next().map(|offset| (record + 1, offset)),
        };
        match self.resume {
            Some((next, _)) if next > record + 1 => error.with_lost_records(record..next),
            _ => error,
        }
    }

    /// How a file ends whose chunks have all been read.
    fn finish(&self) -> Result<()> {
        match self.end {
            End::Footer(offset) if Footer::read(&self.data, offset)?.records != self.record => {
                Err(footer::misplaced())
            }
            End::Unknown => Err(footer::absent(self.data.size)),
            _ => Ok(()),
        }
    }

    fn next(&mut self, file: &Arc<OpenFile>, limits: &Limits) -> Framed {
        let (stretch, first_record, limit) = (self.stretch.unwrap_or(1), self.record, self.limit());
        let goal = limit.min(self.offset + BLOCK_SIZE as u64 / stretch);
        let mut bytes = Buffer::with_capacity(GROUP_SIZE / stretch as usize);
        bytes.extend(&self.carry);
        self.resume = None;
        let (mut headers, mut at, mut record) = (Vec::<Header>::new(), self.offset, first_record);
        let mut error = self.read_to(&mut bytes, goal).err();
        while error.is_none() && at < goal {
            match self.chunk(&mut bytes, at, record, limits) {
                Ok(header) if header.records > 0 => {
                    (at, record) = (header.end(), record + header.records);
                    headers.push(header);
                }
                // Padding counts towards the record before it. With none, the next block starts after it.
                Ok(header) => {
                    at = header.end();
                    if headers.is_empty() {
                        break;
                    }
                }
                Err(failure) => error = Some(failure),
            }
        }
        let used = (at - self.offset) as usize;
        self.carry.clear();
        self.carry.extend(bytes.get(used..).unwrap_or_default());
        bytes.truncate(used);
        (self.record, self.offset) = (record, at);
        let end = error.map(Err).or_else(|| (at >= limit).then(|| self.finish()));
        let end = end.map(|end| end.map_err(|error| file.locate(error, record, at)));
        if headers.is_empty() {
            return Framed { block: None, end };
        }
        let (mut bounds, ends) = (Vec::new(), headers.iter().skip(1).map(|next| next.offset).chain([at]));
        for (header, end) in headers.iter().zip(ends) {
            push_bounds(&mut bounds, header.offset..end, header.records, stretch);
        }
        let (bytes, layout) = match self.stretch.is_none() && headers.len() + 1 == bounds.len() {
            true => (bytes, RecordLayout::Plain),
            false => {
                (Buffer::default(), RecordLayout::Detailed(Arc::new(GroupedChunks::new(bytes, headers))))
            }
        };
        let (file, bytes, density) = (file.clone(), Bytes::Loaded(bytes), 1.0 / stretch as f64);
        Framed { block: Some(Block { file, first_record, bounds, bytes, density, layout }), end }
    }
}

impl Framer for ArrayRecordFramer {
    fn next(&mut self, _: Reader) -> Framed {
        if let Some(Err(error)) = self.input.take().map(|input| self.open(input)) {
            let error = if is_damage(&error) {
                self.file.locate(error, 0, 0)
            } else {
                error.in_file(&self.file.path)
            };
            return Framed { block: None, end: Some(Err(error)) };
        }
        match &mut self.walk {
            Some(walk) => walk.next(&self.file, &self.limits),
            None => Framed { block: None, end: Some(Ok(())) },
        }
    }

    fn follows_cut(&mut self, record: u64, bound: u64) {
        self.cut = Some((record, bound));
    }

    fn will_stop_at(&mut self, _: u64) {
        self.is_brief = self.cut.is_some();
    }

    fn recover(&mut self) -> bool {
        let Some(walk) = &mut self.walk else { return false };
        let Some((record, offset)) = walk.resume.take() else { return false };
        (walk.record, walk.offset) = (record, offset.min(walk.limit()));
        walk.carry.clear();
        true
    }

    fn is_slow(&self) -> bool {
        false
    }
}
