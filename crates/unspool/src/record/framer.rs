//! Finding the records of a file.

use std::collections::HashSet;
use std::sync::Arc;

use super::Block;
use crate::error::Result;

/// Finds the records of one file, in order. One thread at a time does this.
pub(crate) trait Framer: Send {
    fn next(&mut self, reader: Reader) -> Framed;

    /// Whether finding records is slow enough to be worth doing for later files meanwhile.
    fn is_slow(&self) -> bool;

    /// The fewest records of this file that inference looks at, however large they are.
    fn least_surveyed(&self) -> u64 {
        1
    }

    /// Before the first block: the stored fields that will be read. Otherwise all are surveyed.
    fn expect(&mut self, _fields: &Arc<HashSet<String>>) {}

    /// Says that only the first block will be read, for these fields. Its records may then be incomplete.
    fn preview(&mut self, _fields: &HashSet<String>) {}

    /// Before the first block: skips as many records before this one as it can.
    fn skip_to(&mut self, _record: u64) {}

    /// With [`skip_to`](Self::skip_to): the index's last cut at or before that record, as a record and its bound.
    fn follows_cut(&mut self, _record: u64, _bound: u64) {}

    /// The scan leaves out the records before this one, where a block has some.
    fn first_wanted(&self) -> u64 {
        0
    }

    /// A hint that the records from this one on are unlikely to be parsed.
    fn will_stop_at(&mut self, _record: u64) {}

    /// Before the first block: says that records after a damaged one will be parsed too.
    fn will_skip_damage(&mut self) {}

    /// After an error, moves on to the next good record. Says whether there can be one.
    fn recover(&mut self) -> bool {
        false
    }
}

/// Which thread will read the records that a framer finds.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reader {
    Same,
    /// Another thread, so the records are best left in the file for it.
    Other,
}

#[derive(Default)]
pub(crate) struct Framed {
    pub block: Option<Block>,
    /// How the file ended, if it did after this block.
    pub end: Option<Result<()>>,
}

/// Changes what another framer finds. All hints go on to that one.
pub(crate) trait FramerAdapter: Send + Sized + 'static {
    fn next(&mut self, inner: &mut dyn Framer, reader: Reader) -> Framed;

    fn recover(&mut self, inner: &mut dyn Framer) -> bool {
        inner.recover()
    }

    fn first_wanted(&self, inner: &dyn Framer) -> u64 {
        inner.first_wanted()
    }

    fn around(self, inner: Box<dyn Framer>) -> Box<dyn Framer> {
        Box::new(Adapted { adapter: self, inner })
    }
}

struct Adapted<A> {
    adapter: A,
    inner: Box<dyn Framer>,
}

#[deny(clippy::missing_trait_methods)]
impl<A: FramerAdapter> Framer for Adapted<A> {
    fn next(&mut self, reader: Reader) -> Framed {
        self.adapter.next(&mut *self.inner, reader)
    }

    fn is_slow(&self) -> bool {
        self.inner.is_slow()
    }

    fn least_surveyed(&self) -> u64 {
        self.inner.least_surveyed()
    }

    fn expect(&mut self, fields: &Arc<HashSet<String>>) {
        self.inner.expect(fields);
    }

    fn preview(&mut self, fields: &HashSet<String>) {
        self.inner.preview(fields);
    }

    fn skip_to(&mut self, record: u64) {
        self.inner.skip_to(record);
    }

    fn follows_cut(&mut self, record: u64, bound: u64) {
        self.inner.follows_cut(record, bound);
    }

    fn first_wanted(&self) -> u64 {
        self.adapter.first_wanted(&*self.inner)
    }

    fn will_stop_at(&mut self, record: u64) {
        self.inner.will_stop_at(record);
    }

    fn will_skip_damage(&mut self) {
        self.inner.will_skip_damage();
    }

    fn recover(&mut self) -> bool {
        self.adapter.recover(&mut *self.inner)
    }
}
