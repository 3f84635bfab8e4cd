//! Members grouped into samples.
//!
//! Of a plain file all headers are read first, since any later member may belong to the first
//! sample, and the data is left for whoever wants it. A stream is taken as it comes.

mod damage;
mod ends;
mod indexed;

use std::collections::{HashSet, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use smallvec::SmallVec;

use self::ends::{ArchiveEnd, key_number};
pub(super) use self::indexed::lay_out;
use super::fetching::{Fetching, Wanted};
use super::members::{Member, field_name, name_as_text, split};
use super::sample::{BlockSamples, Sample};
use crate::buffer::Buffer;
use crate::error::{Error, Result};
use crate::io::tar::{Entry, Walker};
use crate::io::{Input, Seekable};
use crate::limits::Limits;
use crate::record::{BLOCK_SIZE, Block, Bytes, Framed, Framer, KEY_FIELD, OpenFile, Reader, Run};

/// A block that is left in its file keeps it open, so smaller files are loaded.
const LEFT_FROM: u64 = 1 << 20;
const LEFT_BLOCK_SIZE: u64 = 2 << 20;
/// The bytes that cost as much to read as a sample costs by itself.
const SAMPLE_WORK: u64 = 4 << 10;
/// What a block counts as however little is read of it, so that few files are open at a time.
const LEAST_WORK: u64 = 8 << 20;

struct MemberName {
    name: Arc<str>,
    members: usize,
    /// The first sample of the archive that brought it.
    since: usize,
}

pub(super) struct TarFramer {
    walker: Walker,
    file: Arc<OpenFile>,
    limits: Limits,
    /// By extension, so that members share the names.
    fields: HashMap<Vec<u8>, MemberName>,
    /// The number of each key's sample.
    numbers: HashMap<SmallVec<[u8; 16]>, usize>,
    last_key: Vec<u8>,
    /// The first sample after the last end mark.
    joined_at: usize,
    /// The archives that have ended, and those ends that are still to be checked.
    archives: usize,
    archive_ends: Vec<ArchiveEnd>,
    /// The number in the first key of this archive, and where that sample starts.
    first: Option<(u64, u64)>,
    is_scattered: bool,
    /// The first damage that the walk went past, and whether the file ends in damage.
    damage: Option<Error>,
    ends_in_gap: bool,
    found: VecDeque<Sample>,
    delivered: usize,
    /// In a stream: the first member of the next block, whose data is still to be read.
    pending: Option<Entry>,
    /// Damage that the next sample may have lost members to.
    blamed_next: Option<Error>,
    /// Keys and fields that only a damaged header has named.
    unverified_names: HashSet<(Vec<u8>, Arc<str>)>,
    /// Where the last good sample ends, and how the file does.
    end: Option<(u64, Result<()>)>,
    wanted: Wanted,
    /// The fields of a preview, which ends the walk with the first block.
    previewed: Option<HashSet<String>>,
    fetching: Option<Fetching>,
}

impl TarFramer {
    pub fn new(input: Input, file: Arc<OpenFile>, limits: Limits) -> Self {
        let (fields, numbers, found) = Default::default();
        Self {
            walker: Walker::new(input),
            file,
            limits,
            fields,
            numbers,
            last_key: Vec::new(),
            joined_at: 0,
            archives: 0,
            archive_ends: Vec::new(),
            first: None,
            is_scattered: false,
            damage: None,
            ends_in_gap: false,
            found,
            delivered: 0,
            pending: None,
            blamed_next: None,
            unverified_names: HashSet::new(),
            end: None,
            wanted: None,
            previewed: None,
            fetching: None,
        }
    }

    /// The samples so far.
    fn count(&self) -> usize {
        self.delivered + self.found.len()
    }

    /// Walks on to the end, or in a stream until `loaded` is a block's worth. Says whether it ended.
    fn gather(&mut self, mut loaded: Option<&mut Buffer>) -> Result<bool> {
        loop {
            let entry = self.pending.take().map_or_else(|| self.walker.next(), |entry| Ok(Some(entry)));
            if let Some(gap) = self.walker.gap.take() {
                self.blame(&gap, entry.as_ref().ok().and_then(Option::as_ref));
            }
            let Some(entry) = entry? else { return Ok(true) };
            let zeros = std::mem::take(&mut self.walker.zeros);
            if !zeros.is_empty() {
                self.end_archive(zeros);
            }
            let Some((key, extension)) = split(&entry.name) else { continue };
            let data = match (&entry.link, &loaded) {
                (None, None) => Some(entry.data..entry.data + entry.size),
                (None, Some(bytes)) => Some(bytes.len() as u64..bytes.len() as u64 + entry.size),
                (Some(target), None) if self.file.compression.is_none() => self.earlier(target),
                _ => None,
            };
            let next = self.count();
            let number = self.number(key, extension).unwrap_or(next);
            // A record with no members only stands for what damage has left of a name.
            let mut later = self.found.range((number + 1).clamp(self.delivered, next) - self.delivered..);
            let is_apart = later.any(|sample| !sample.members.is_empty());
            if number == next {
                let most = match &mut self.fetching {
                    Some(fetching) => fetching.may_deliver(&self.found).then_some(LEFT_BLOCK_SIZE),
                    None if loaded.is_some() => Some(BLOCK_SIZE as u64),
                    None => self.previewed.as_ref().map(|_| LEFT_BLOCK_SIZE),
                };
                if self.found.front().zip(most).is_some_and(|(first, most)| entry.start - first.start >= most)
                    && !self.awaits_samples()
                {
                    self.pending = Some(entry);
                    return Ok(false);
                }
                self.start_sample(key, entry.start);
            } else if number < self.delivered || (loaded.is_some() && is_apart) {
                let cause = format!(
                    "the members of the sample {:?} lie apart, and this stream cannot go back to join them",
                    String::from_utf8_lossy(key)
                );
                return Err(Error::format(cause).mark_earlier_incomplete().remedy(
                    "Make the archive with `tar --sort=name`, or read it from an uncompressed local file",
                ));
            }
            self.is_scattered |= is_apart;
            let field = self.field(extension)?;
            let Some(data) = data else {
                self.found[number - self.delivered].error.get_or_insert(damage::unreachable_link(&entry));
                continue;
            };
            if let Some(fetching) = &mut self.fetching {
                let (member, behind) =
                    (Member { field: field.clone(), data: data.clone() }, next.saturating_sub(number + 1));
                fetching.note(&entry.name, &member, entry.data, behind, self.found[0].start);
            }
            let sample = &mut self.found[number - self.delivered];
            if sample.cleared_by.take_if(|lost| *lost == field).is_some() {
                sample.error = None;
            }
            if let Some(error) = self.blamed_next.take() {
                sample.cleared_by = None;
                sample.error.get_or_insert(error);
            }
            if sample.member(&field).is_some() {
                let twice = || {
                    Error::corrupt(format!(
                        "the member {:?} occurs twice in its sample",
                        String::from_utf8_lossy(&entry.name)
                    ))
                };
                sample
                    .error
                    .get_or_insert_with(|| twice().remedy("Make the archive with one file of each name"));
            }
            if *field == *KEY_FIELD {
                let cause = format!("the member {:?} would hide its sample's key", name_as_text(&entry.name));
                sample.error.get_or_insert(Error::corrupt(cause).remedy("Give it another extension"));
            }
            sample.size += data.end - data.start;
            sample.has_hard_link |= entry.link.is_some();
            if let Some(bytes) = &mut loaded {
                self.limits.check_record(sample.size)?;
                self.walker.read_data(entry.size, bytes)?;
            }
            let finished = self.walker.finish_member();
            if entry.data + entry.size <= self.walker.offset {
                sample.members.push(Member { field, data });
            }
            finished?;
            sample.error = sample.error.take().or(self.limits.check_record(sample.size).err());
        }
    }

    /// The number of the sample that a member belongs to, if that has begun.
    fn number(&mut self, key: &[u8], extension: &[u8]) -> Option<usize> {
        let number = *self.numbers.get(key)?;
        if self.was_misnamed(key, extension, number) {
            return None;
        }
        // Joined archives may each count their keys from 0, or each bring other fields.
        if number < self.joined_at
            && let Some(field) = self.fields.get(extension).filter(|field| field.since < self.joined_at)
        {
            let is_last = number + 1 == self.count();
            if !is_last || self.found.back().is_none_or(|sample| sample.member(&field.name).is_some()) {
                self.numbers.retain(|_, number| *number >= self.joined_at);
                return None;
            }
        }
        Some(number)
    }

    fn start_sample(&mut self, key: &[u8], start: u64) {
        if self.count() == self.joined_at {
            self.first = key_number(key).map(|number| (number, start));
        }
        self.numbers.insert(SmallVec::from_slice(key), self.count());
        key.clone_into(&mut self.last_key);
        let members = SmallVec::with_capacity(self.found.back().map_or(0, |last| last.members.len()));
        self.found.push_back(Sample { key: name_as_text(key), members, start, ..Sample::default() });
    }

    fn earlier(&self, name: &[u8]) -> Option<Range<u64>> {
        if let Some(fetching) = &self.fetching {
            return fetching.earlier.get(name).cloned();
        }
        let (key, extension) = split(name)?;
        Some(self.found[*self.numbers.get(key)?].member(&self.fields.get(extension)?.name)?.data.clone())
    }

    /// Counts a member.
    fn field(&mut self, extension: &[u8]) -> Result<Arc<str>> {
        if let Some(field) = self.fields.get_mut(extension) {
            field.members += 1;
            return Ok(field.name.clone());
        }
        self.limits.check_fields(self.fields.len() + 1)?;
        let name = field_name(extension);
        self.fields
            .insert(extension.to_vec(), MemberName { name: name.clone(), members: 1, since: self.joined_at });
        Ok(name)
    }

    fn advance(&mut self, loaded: Option<&mut Buffer>) {
        let end = match self.gather(loaded) {
            Ok(ended) => ended.then(|| (self.walker.offset, self.check_file_end())),
            Err(error) => {
                self.check_archive_ends();
                let (offset, error) = self.abort(error);
                Some((offset, Err(error)))
            }
        };
        self.check_archive_ends();
        if let Some(error) = self.damage.clone() {
            self.fail_incomplete_samples(error.cause());
        }
        let record = self.count() as u64;
        self.end = end.map(|(offset, end)| (offset, end.map_err(|it| self.file.locate(it, record, offset))));
    }

    /// How many of the found samples make the next block, their bytes, and at most how many of those will be read.
    fn block_of(&mut self, file: Seekable) -> Result<(usize, Bytes, u64)> {
        if file.size < LEFT_FROM && self.fetching.is_none() {
            let mut bytes = Buffer::default();
            file.read_at(bytes.append(file.size as usize), 0)
                .map_err(|error| error.in_file(&self.file.path))?;
            return Ok((self.found.len(), Bytes::Loaded(bytes), u64::MAX));
        }
        if let Some(wanted) = self.wanted.as_ref().filter(|_| self.fetching.is_none()) {
            let (mut count, mut work) = (0, 0);
            while let Some(sample) = self.found.get(count).filter(|_| work < LEFT_BLOCK_SIZE) {
                let read = sample.members.iter().filter(|member| wanted.contains(&*member.field));
                work += SAMPLE_WORK + read.map(|member| member.size() as u64).sum::<u64>();
                count += 1;
            }
            return Ok((count, Bytes::InFile(file), work.max(LEAST_WORK)));
        }
        let first = self.found.front().map_or(0, |sample| sample.start);
        let count = self.found.partition_point(|sample| sample.start - first < LEFT_BLOCK_SIZE);
        let end =
            self.found.get(count).map(|next| next.start).or(self.pending.as_ref().map(|next| next.start));
        let own = self
            .fetching
            .as_ref()
            .map(|it| it.hand_over(self.found.range(..count), end.unwrap_or(file.size)));
        Ok((count, Bytes::InFile(own.unwrap_or(file)), u64::MAX))
    }
}

impl Framer for TarFramer {
    fn next(&mut self, _: Reader) -> Framed {
        let (count, bytes, work) = match self.walker.input.seekable().cloned() {
            Some(file) => {
                self.fetching = self.fetching.take().or_else(|| Fetching::of(&file, self.wanted.clone()));
                if self.end.is_none() && self.found.is_empty() {
                    self.advance(None);
                }
                if self.end.is_some() {
                    self.numbers = HashMap::default();
                }
                match self.block_of(file) {
                    Ok(block) => block,
                    Err(error) => return Framed { block: None, end: Some(Err(error)) },
                }
            }
            None => {
                let mut bytes = Buffer::default();
                self.advance(Some(&mut bytes));
                (self.found.len(), Bytes::Loaded(bytes), u64::MAX)
            }
        };
        let mut samples: Vec<Sample> = self.found.drain(..count).collect();
        if let Some(fields) = &self.previewed {
            samples.iter_mut().for_each(|it| it.members.retain(|member| fields.contains(&*member.field)));
        }
        let next =
            self.found.front().map(|sample| sample.start).or(self.pending.as_ref().map(|entry| entry.start));
        let bounds: Vec<u64> = samples
            .iter()
            .map(|sample| sample.start)
            .chain(next.or(self.end.as_ref().map(|end| end.0)))
            .collect();
        let (first_record, density) = (self.delivered as u64, self.walker.input.density());
        self.delivered += count;
        let block = (count > 0).then(|| Block {
            file: self.file.clone(),
            first_record,
            layout: BlockSamples::layout(
                samples,
                (work as f64 / (bounds[count] - bounds[0]) as f64).min(1.0),
            ),
            bounds,
            bytes,
            density,
        });
        Framed { block, end: self.end.take_if(|_| next.is_none()).map(|end| end.1) }
    }

    fn is_slow(&self) -> bool {
        self.file.compression.is_some()
    }

    fn expect(&mut self, fields: &Arc<HashSet<String>>) {
        self.wanted = Some(Arc::new(fields.iter().map(|name| name.to_lowercase()).collect()));
    }

    fn preview(&mut self, fields: &HashSet<String>) {
        self.previewed = Some(fields.iter().map(|name| name.to_lowercase()).collect());
    }

    /// Their headers cost little, however large they are.
    fn least_surveyed(&self) -> u64 {
        self.walker.input.seekable().map_or(1, |file| if file.remote().is_some() { 8 } else { 64 })
    }
}

/// Whether no member is scattered, or shares the data of another sample's.
pub(super) fn lie_within_bounds(run: &Run) -> bool {
    let mut samples = Sample::of_run(run).iter().zip(run.bounds().windows(2));
    run.block.file.compression.is_some()
        || samples.all(|(sample, bounds)| {
            let is_within = |it: &Member| bounds[0] <= it.data.start && it.data.end <= bounds[1];
            !sample.has_hard_link && sample.members.iter().all(is_within)
        })
}
