//! What to fetch of a remote archive, and when its samples can be delivered.
//!
//! Each header that is read by itself costs a round trip. So an archive is streamed whole, unless
//! large members that nobody wants make up a good part of it. And its samples are delivered as they
//! come, unless its start shows that their members lie apart.

use std::collections::{HashMap, HashSet, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use super::members::Member;
use super::sample::Sample;
use crate::io::{Seekable, View};

/// A smaller member is fetched sooner than it is stepped over.
const SKIPPED_FROM: u64 = 256 << 10;
/// Of a member that is only surveyed.
const SURVEYED: u64 = 4 << 10;
/// A smaller archive is walked to its end first.
const STREAMED_FROM: u64 = 4 << 20;
/// Samples of one member that are taken to show that all are such.
const ALIKE: usize = 16;
/// What is kept behind the walk while no sample can be delivered.
const KEPT: u64 = 8 << 20;

/// The fields that will be read; `None` for the starts of all.
pub(super) type Wanted = Option<Arc<HashSet<String>>>;

pub(super) struct Fetching {
    file: Seekable,
    wanted: Wanted,
    skipped: u64,
    samples: usize,
    /// `None` until it is known.
    is_sorted: Option<bool>,
    /// The data of every member, for hard links into samples that have been delivered.
    pub earlier: HashMap<Vec<u8>, Range<u64>>,
}

impl Fetching {
    pub fn of(file: &Seekable, wanted: Wanted) -> Option<Self> {
        file.remote()?;
        let is_sorted = (file.size < STREAMED_FROM).then_some(false);
        Some(Self { file: file.clone(), wanted, skipped: 0, samples: 0, is_sorted, earlier: HashMap::new() })
    }

    fn view(&self) -> &View {
        let Some(view) = self.file.remote() else { unreachable!("the file is remote") };
        view
    }

    fn needed(&self, member: &Member) -> Range<u64> {
        let Range { start, end } = member.data;
        match &self.wanted {
            Some(wanted) if wanted.contains(&*member.field) => start..end,
            Some(_) => start..start,
            None => start..end.min(start + SURVEYED),
        }
    }

    /// After the header of each member, which ends at `offset`. `behind` counts the samples after its own.
    pub fn note(&mut self, name: &[u8], member: &Member, offset: u64, behind: usize, block_start: u64) {
        self.earlier.insert(name.to_vec(), member.data.clone());
        if behind > 0 {
            self.is_sorted.get_or_insert(false);
        }
        let (needed, end) = (self.needed(member), member.data.end.max(offset));
        if member.data.end - needed.end >= SKIPPED_FROM {
            self.skipped += member.data.end - needed.end;
        }
        let is_near = self.is_sorted == Some(true) || offset - block_start < KEPT;
        if !is_near {
            self.view().release(offset);
        }
        let streams = self.samples > 1 && self.skipped < end / 8;
        if streams {
            self.view().read_ahead(offset, self.file.size);
        }
        if is_near {
            self.view().hold(needed);
        }
    }

    /// Before a sample starts: whether those that were found are surely whole.
    pub fn may_deliver(&mut self, found: &VecDeque<Sample>) -> bool {
        self.samples += 1;
        if self.is_sorted.is_none() && self.samples <= ALIKE + 1 {
            let field = |sample: &Sample| sample.members.first().map(|member| member.field.clone());
            let has_pairs = found.iter().filter(|sample| sample.members.len() > 1).count()
                >= found.len().div_ceil(2).max(2);
            let is_alike =
                found.len() == ALIKE && found.iter().all(|sample| field(sample) == field(&found[0]));
            self.is_sorted = (has_pairs || is_alike).then_some(true);
        }
        self.is_sorted == Some(true)
    }

    /// The file for a block of samples, with what they need of it. The next block starts at `end`.
    pub fn hand_over<'a>(&self, samples: impl Iterator<Item = &'a Sample>, end: u64) -> Seekable {
        let file = self.view().hand_over(end);
        for (view, member) in
            samples.flat_map(|sample| &sample.members).filter_map(|it| Some((file.remote()?, it)))
        {
            view.hold(self.needed(member));
        }
        file
    }
}
