//! Members grouped into samples.
//!
//! Of a plain file all headers are read first, since any later member may belong to the first
//! sample, and the data is left for whoever wants it. A stream is taken as it comes.

use std::collections::{HashMap, HashSet, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use super::fetching::{Fetching, Wanted};
use super::members::{Member, split};
use crate::buffer::Buffer;
use crate::error::{Error, Result};
use crate::format::block::{BLOCK_SIZE, Bytes};
use crate::format::{Block, Framed, Framer, Layout, Opened, Reader, Run};
use crate::limits::Limits;
use crate::source::tar::{Entry, Gap, Walker};
use crate::source::{Input, Seekable};

/// A block that is left in its file keeps it open, so smaller files are loaded.
const LEFT_FROM: u64 = 1 << 20;
const LEFT_BLOCK_SIZE: u64 = 2 << 20;

#[derive(Default)]
pub(crate) struct Sample {
    pub key: String,
    pub(super) members: Vec<Member>,
    /// What is wrong with this sample alone.
    pub(in crate::format) fault: Option<Error>,
    start: u64,
    size: u64,
    /// Whether a member is a hard link, whose header can lie anywhere.
    is_linked_out: bool,
}

impl Sample {
    pub(super) fn member(&self, field: &str) -> Option<&Member> {
        self.members.iter().find(|member| *member.field == *field)
    }
}

pub(super) struct Samples {
    walker: Walker,
    file: Arc<Opened>,
    limits: Limits,
    /// Field names by extension, so that members share them.
    fields: HashMap<Vec<u8>, Arc<str>>,
    /// The number of each key's sample.
    numbers: HashMap<Vec<u8>, usize>,
    found: VecDeque<Sample>,
    delivered: usize,
    /// In a stream: the first member of the next block, whose data is still to be read.
    pending: Option<Entry>,
    /// Damage that the next sample may have lost members to.
    blamed_next: Option<Error>,
    /// Where the last good sample ends, and how the file does.
    end: Option<(u64, Result<()>)>,
    wanted: Wanted,
    fetching: Option<Fetching>,
}

impl Samples {
    pub fn new(input: Input, file: Arc<Opened>, limits: Limits) -> Self {
        let (fields, numbers, found) = Default::default();
        Self {
            walker: Walker::new(input),
            file,
            limits,
            fields,
            numbers,
            found,
            delivered: 0,
            pending: None,
            blamed_next: None,
            end: None,
            wanted: None,
            fetching: None,
        }
    }

    /// Walks on to the end, or in a stream until `loaded` is a block's worth. Says whether it ended.
    fn gather(&mut self, mut loaded: Option<&mut Buffer>) -> Result<bool> {
        loop {
            let entry = self.pending.take().map_or_else(|| self.walker.next(), |entry| Ok(Some(entry)));
            if let Some(gap) = self.walker.gap.take() {
                self.blame(gap, entry.as_ref().ok().and_then(Option::as_ref));
            }
            let Some(entry) = entry? else { return Ok(true) };
            let Some((key, extension)) = split(&entry.name) else { continue };
            let data = match (&entry.link, &loaded) {
                (None, None) => entry.data..entry.data + entry.size,
                (None, Some(bytes)) => bytes.len() as u64..bytes.len() as u64 + entry.size,
                (Some(target), None)
                    if self.file.compression.is_none()
                        && let Some(data) = self.earlier(target) =>
                {
                    data
                }
                _ => continue,
            };
            let next = self.delivered + self.found.len();
            let number = self.numbers.get(key).copied().unwrap_or(next);
            if number == next {
                let most = match &mut self.fetching {
                    Some(fetching) => fetching.may_hand_on(&self.found).then_some(LEFT_BLOCK_SIZE),
                    None => loaded.is_some().then_some(BLOCK_SIZE as u64),
                };
                if self.found.front().zip(most).is_some_and(|(first, most)| entry.start - first.start >= most)
                {
                    self.pending = Some(entry);
                    return Ok(false);
                }
                self.start_sample(key, entry.start);
            } else if number < self.delivered || (loaded.is_some() && number + 1 != next) {
                let cause = format!(
                    "the members of the sample {:?} lie apart, and this stream cannot go back to join them",
                    String::from_utf8_lossy(key)
                );
                return Err(Error::format(cause).remedy(
                    "Make the archive with `tar --sort=name`, or read it from an uncompressed local file",
                ));
            }
            let field = self.field(extension)?;
            if let Some(fetching) = &mut self.fetching {
                let (member, behind) =
                    (Member { field: field.clone(), data: data.clone() }, next.saturating_sub(number + 1));
                fetching.note(&entry.name, &member, entry.data, behind, self.found[0].start);
            }
            let sample = &mut self.found[number - self.delivered];
            sample.fault = sample.fault.take().or(self.blamed_next.take());
            if sample.member(&field).is_some() {
                let twice = || {
                    Error::corrupt(format!(
                        "the member {:?} occurs twice in its sample",
                        String::from_utf8_lossy(&entry.name)
                    ))
                };
                sample
                    .fault
                    .get_or_insert_with(|| twice().remedy("Make the archive with one file of each name"));
            }
            sample.size += data.end - data.start;
            sample.is_linked_out |= entry.link.is_some();
            sample.members.push(Member { field, data });
            if let Some(bytes) = &mut loaded {
                self.limits.check_record(sample.size)?;
                self.walker.read_data(entry.size, bytes)?;
            }
            self.walker.finish_member()?;
            sample.fault = sample.fault.take().or(self.limits.check_record(sample.size).err());
        }
    }

    fn start_sample(&mut self, key: &[u8], start: u64) {
        self.numbers.insert(key.to_vec(), self.delivered + self.found.len());
        let key = String::from_utf8_lossy(key).into_owned();
        self.found.push_back(Sample { key, start, ..Sample::default() });
    }

    /// Gives the fault to the sample that lost a member, or to both neighbours if that is unknown.
    fn blame(&mut self, gap: Gap, next: Option<&Entry>) {
        let before = self.found.back().map(|sample| sample.key.clone().into_bytes());
        let after = next.and_then(|entry| split(&entry.name)).map(|(key, _)| key.to_vec());
        let (name, mut neighbours) = (gap.name(), [&before, &after].into_iter().flatten());
        let owner = match next {
            _ if !gap.is_local => None,
            // Without its extension, a long name is cut.
            Some(entry) if gap.is_extension() => after.clone().filter(|_| entry.name.len() < 99),
            _ => neighbours
                .find(|key| gap.is_mended_by(&[key, &b"."[..]].concat()))
                .cloned()
                .or(split(&name).map(|(key, _)| key.to_vec())),
        };
        if owner.is_none() {
            self.blamed_next = Some(gap.fault.clone());
        }
        let key = owner.or(before.clone()).unwrap_or(name);
        if self.numbers.get(&key).is_none_or(|&number| number < self.delivered) {
            self.start_sample(&key, gap.start);
        }
        self.found[self.numbers[&key] - self.delivered].fault.get_or_insert(gap.fault);
    }

    fn earlier(&self, name: &[u8]) -> Option<Range<u64>> {
        if let Some(fetching) = &self.fetching {
            return fetching.earlier.get(name).cloned();
        }
        let (key, extension) = split(name)?;
        Some(self.found[*self.numbers.get(key)?].member(self.fields.get(extension)?)?.data.clone())
    }

    fn field(&mut self, extension: &[u8]) -> Result<Arc<str>> {
        if let Some(field) = self.fields.get(extension) {
            return Ok(field.clone());
        }
        self.limits.check_fields(self.fields.len() + 1)?;
        let field: Arc<str> = String::from_utf8_lossy(extension).to_lowercase().into();
        self.fields.insert(extension.to_vec(), field.clone());
        Ok(field)
    }

    fn advance(&mut self, loaded: Option<&mut Buffer>) {
        self.end = match self.gather(loaded) {
            Ok(ended) => ended.then_some((self.walker.offset, Ok(()))),
            Err(fault) => {
                // Only the header after it shows that a sample is whole.
                let (offset, earlier) =
                    self.found.pop_back().map_or((0, None), |sample| (sample.start, sample.fault));
                let fault = earlier.filter(|it| it.kind() == fault.kind()).unwrap_or(fault);
                Some((
                    offset,
                    Err(self.file.locate(fault, (self.delivered + self.found.len()) as u64, offset)),
                ))
            }
        };
    }

    /// How many of the found samples make the next block, and their bytes.
    fn block_of(&mut self, file: Seekable) -> Result<(usize, Bytes)> {
        if file.size < LEFT_FROM && self.fetching.is_none() {
            let mut bytes = Buffer::default();
            file.read_at(bytes.append(file.size as usize), 0)
                .map_err(|fault| fault.in_file(&self.file.path))?;
            return Ok((self.found.len(), Bytes::Loaded(bytes)));
        }
        let first = self.found.front().map_or(0, |sample| sample.start);
        let count = self.found.partition_point(|sample| sample.start - first < LEFT_BLOCK_SIZE);
        let end =
            self.found.get(count).map(|next| next.start).or(self.pending.as_ref().map(|next| next.start));
        let own = self
            .fetching
            .as_ref()
            .map(|it| it.hand_over(self.found.range(..count), end.unwrap_or(file.size)));
        Ok((count, Bytes::InFile(own.unwrap_or(file))))
    }
}

impl Framer for Samples {
    fn next(&mut self, _: Reader) -> Framed {
        let (count, bytes) = match self.walker.input.seekable().cloned() {
            Some(file) => {
                self.fetching = self.fetching.take().or_else(|| Fetching::of(&file, self.wanted.clone()));
                if self.end.is_none() && self.found.is_empty() {
                    self.advance(None);
                }
                if self.end.is_some() {
                    self.numbers = HashMap::new();
                }
                match self.block_of(file) {
                    Ok(block) => block,
                    Err(fault) => return Framed { block: None, end: Some(Err(fault)) },
                }
            }
            None => {
                let mut bytes = Buffer::default();
                self.advance(Some(&mut bytes));
                (self.found.len(), Bytes::Loaded(bytes))
            }
        };
        let samples: Vec<Sample> = self.found.drain(..count).collect();
        let next =
            self.found.front().map(|sample| sample.start).or(self.pending.as_ref().map(|entry| entry.start));
        let bounds = samples
            .iter()
            .map(|sample| sample.start)
            .chain(next.or(self.end.as_ref().map(|end| end.0)))
            .collect();
        let (first_record, density) = (self.delivered as u64, self.walker.input.density());
        self.delivered += count;
        let block = (count > 0).then(|| Block {
            file: self.file.clone(),
            first_record,
            bounds,
            bytes,
            density,
            layout: Layout::Samples(samples),
        });
        Framed { block, end: self.end.take_if(|_| next.is_none()).map(|end| end.1) }
    }

    fn is_slow(&self) -> bool {
        self.file.compression.is_some()
    }

    fn expect(&mut self, fields: &Arc<HashSet<String>>) {
        self.wanted = Some(Arc::new(fields.iter().map(|name| name.to_lowercase()).collect()));
    }

    /// Their headers cost little, however large they are.
    fn least_surveyed(&self) -> u64 {
        self.walker.input.seekable().map_or(1, |file| if file.remote().is_some() { 8 } else { 64 })
    }
}

/// Whether no member is scattered, or shares the data of another sample's.
pub(super) fn lie_within_bounds(run: &Run) -> bool {
    let mut samples = run.block.samples()[run.rows.clone()].iter().zip(run.bounds().windows(2));
    run.block.file.compression.is_some()
        || samples.all(|(sample, bounds)| {
            let is_within = |it: &Member| bounds[0] <= it.data.start && it.data.end <= bounds[1];
            !sample.is_linked_out && sample.members.iter().all(is_within)
        })
}

/// Finds the members of each record in its own bytes.
pub(super) fn lay_out(block: Block, limits: &Limits) -> Block {
    let (loaded, file, base) = match block.bytes {
        Bytes::InFile(file) => (None, file, 0),
        Bytes::Loaded(bytes) => {
            let bytes = Arc::new(bytes);
            (Some(bytes.clone()), Seekable::new(bytes.clone(), bytes.len() as u64), block.bounds[0])
        }
    };
    let mut walk = Samples::new(Input::starting_at(file.clone(), 0), block.file.clone(), *limits);
    let sample = |bounds: &[u64]| {
        walk.walker = Walker::new(Input::starting_at(file.up_to(bounds[1] - base), bounds[0] - base));
        walk.numbers.clear();
        walk.blamed_next = None;
        let outcome = walk.gather(None);
        let found = walk.found.pop_front().filter(|_| walk.found.is_empty() && outcome.is_ok());
        walk.found.clear();
        found.unwrap_or_else(|| {
            let fault = outcome.err().unwrap_or_else(|| Error::damaged("the sample is not where it was"));
            Sample { fault: Some(fault), ..Sample::default() }
        })
    };
    let layout = Layout::Samples(block.bounds.windows(2).map(sample).collect());
    drop(walk);
    let bytes = match loaded {
        None => Bytes::InFile(file),
        Some(bytes) => {
            drop(file);
            Bytes::Loaded(Arc::unwrap_or_clone(bytes))
        }
    };
    Block { bytes, layout, ..block }
}
