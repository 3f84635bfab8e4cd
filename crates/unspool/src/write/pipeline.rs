//! Records are cut into pieces, which threads encode and the caller's thread writes in order.
//!
//! Where a piece ends depends on the records alone, not on how they arrived or on the threads. So
//! the same input gives the same bytes.

use std::collections::VecDeque;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex};

use super::prepare::Preparation;
use super::shards::{Destination, Encoded, Shards};
use super::{POLL_INTERVAL, Watch, WriteOptions, Written, check_interrupt};
use crate::buffer::Recycling;
use crate::dataset::{checked_threads, cores};
use crate::error::{Error, ErrorKind, Result};
use crate::panics::lock;
use crate::record::writing::{Encode, Records, Uniformity, Writable};
use crate::schema::StoredField;

/// A shard ends between pieces, so it is up to this part smaller than it may be.
const PIECES_IN_A_SHARD: u64 = 16;
/// Bytes of values that are being encoded, for each thread.
const MEMORY_PER_THREAD: usize = 32 << 20;

type Job = Box<dyn FnOnce() + Send>;
type Parts = Vec<(Arc<Records>, Range<usize>)>;

pub(super) struct Pipeline {
    /// The records that were pushed.
    pub taken: u64,
    pub shards: Shards,
    preparation: Arc<Preparation>,
    piece_size: usize,
    /// The rows of the next piece, and their weight.
    waiting: Parts,
    weight: usize,
    /// For records that were pushed with these fields.
    encoder: Option<(Arc<[StoredField]>, Encode)>,
    /// The weight and the outcome of each piece that has not been written.
    in_flight: VecDeque<(usize, Receiver<Result<Encoded>>)>,
    jobs: Sender<Job>,
    queue: Arc<Mutex<Receiver<Job>>>,
    threads: usize,
    started: usize,
    process: u32,
    _recycling: Recycling,
}

impl Pipeline {
    pub fn new(destination: Destination, options: &WriteOptions, sources: Vec<PathBuf>) -> Result<Self> {
        let (format, path) = (destination.format, destination.target.path.clone());
        let threads = checked_threads(options.threads.unwrap_or_else(cores))?;
        let (jobs, queue) = mpsc::channel();
        let holds_sparse = matches!(format.uniformity, Uniformity::Schema | Uniformity::Streams);
        Ok(Self {
            taken: 0,
            piece_size: (destination.shard_size / PIECES_IN_A_SHARD).min(format.piece_size as u64) as usize,
            shards: Shards::new(destination, options, sources).map_err(|error| error.or_in_file(&path))?,
            preparation: Arc::new(Preparation {
                fields: options.fields.clone(),
                text: options.text.clone(),
                holds_sparse,
                holds_json: format.format.holds_json(),
            }),
            waiting: Parts::new(),
            weight: 0,
            encoder: None,
            in_flight: VecDeque::new(),
            jobs,
            queue: Arc::new(Mutex::new(queue)),
            threads,
            started: 0,
            process: std::process::id(),
            _recycling: Recycling::start(),
        })
    }

    pub fn format(&self) -> &'static Writable {
        self.shards.destination.format
    }

    pub fn last_fields(&self) -> Option<Arc<[StoredField]>> {
        self.waiting.first().map(|(records, _)| records.fields.clone())
    }

    pub fn locate(&self, error: Error) -> Error {
        error.or_in_file(&self.shards.destination.target.path)
    }

    /// Records with other fields than the last must have another `Arc` of them.
    pub fn push(&mut self, records: Records, watch: Watch<'_>) -> Result<()> {
        self.cut(Arc::new(records), watch).map_err(|error| self.locate(error))
    }

    /// Something must have been pushed, if only the fields.
    pub fn finish(mut self, watch: Watch<'_>) -> Result<Written> {
        let mut finish = || {
            self.submit(watch)?;
            while self.write_oldest(watch)? {}
            let records = self.taken;
            self.shards.publish(&mut || check_interrupt(watch, records, Vec::new()))
        };
        finish().map_err(|error| self.locate(error))
    }

    fn cut(&mut self, records: Arc<Records>, watch: Watch<'_>) -> Result<()> {
        if self.process != std::process::id() {
            return Err(Error::argument("this writer was made before a fork")
                .remedy("Give each process a writer and a name of its own"));
        }
        if records.len == 0 && self.taken == 0 {
            self.waiting = vec![(records, 0..0)];
            return Ok(());
        }
        self.waiting.retain(|(_, rows)| !rows.is_empty());
        if self.waiting.first().is_some_and(|(other, _)| !Arc::ptr_eq(&other.fields, &records.fields)) {
            self.submit(watch)?;
        }
        let (cost, per_shard) =
            (self.format().value_cost * records.columns.len().max(1), self.shards.destination.shard_records);
        let weight = |rows: Range<usize>| {
            rows.len() * cost + records.columns.iter().map(|it| it.value_bytes(rows.clone())).sum::<usize>()
        };
        let mut start = 0;
        while start < records.len {
            let to_boundary = per_shard - self.taken % per_shard;
            // The most rows that fit lie in `fitting..=most`.
            let (mut fitting, mut most) = (
                usize::from(self.waiting.is_empty()),
                to_boundary.min((records.len - start) as u64) as usize,
            );
            while fitting < most {
                let middle = (fitting + most).div_ceil(2);
                if self.weight + weight(start..start + middle) <= self.piece_size {
                    fitting = middle
                } else {
                    most = middle - 1
                }
            }
            let rows = start..start + fitting;
            (start, self.taken, self.weight) =
                (rows.end, self.taken + fitting as u64, self.weight + weight(rows.clone()));
            self.waiting.push((records.clone(), rows));
            if start < records.len || fitting as u64 == to_boundary || self.weight >= self.piece_size {
                self.submit(watch)?;
            }
        }
        Ok(())
    }

    /// Makes a piece of the rows that wait.
    fn submit(&mut self, watch: Watch<'_>) -> Result<()> {
        let (parts, weight) = (std::mem::take(&mut self.waiting), std::mem::take(&mut self.weight));
        let Some(fields) = parts.first().map(|(records, _)| records.fields.clone()) else { return Ok(()) };
        let is_crowded = |in_flight: &VecDeque<(usize, _)>, threads: usize| {
            in_flight.len() > 2 * threads
                || in_flight.iter().map(|it| it.0).sum::<usize>() + weight > threads * MEMORY_PER_THREAD
        };
        while is_crowded(&self.in_flight, self.threads) && self.write_oldest(watch)? {}
        check_interrupt(watch, self.taken, Vec::new())?;

        let preparation = self.preparation.clone();
        let mut prepared: Box<dyn FnOnce() -> Result<Records> + Send> =
            Box::new(move || preparation.apply(join(parts)));
        let encode = match self.encoder.clone().filter(|(known, _)| Arc::ptr_eq(known, &fields)) {
            Some((_, encode)) => encode,
            None => {
                let sample = prepared()?;
                let encode = self.shards.writing.encoder(&sample)?;
                prepared = Box::new(|| Ok(sample));
                self.encoder.insert((fields, encode)).1.clone()
            }
        };
        let compression = self.shards.destination.compression;
        let work = move || {
            let records = prepared()?;
            let (len, mut piece, mut compressed) =
                (records.len, encode(records)?, compression.map(|start| start()));
            if let Some(part) = &mut compressed {
                piece.bytes = part.compress(&piece.bytes)?;
            }
            Ok(Encoded { len, piece, compressed })
        };
        let (done, outcome) = mpsc::channel();
        self.in_flight.push_back((weight, outcome));
        let _the_queue_lives_as_long = self.jobs.send(Box::new(move || drop(done.send(work()))));
        if self.started < self.threads.min(self.in_flight.len()) {
            let queue = self.queue.clone();
            let next = move || lock(&queue).recv().ok();
            std::thread::Builder::new()
                .name("unspool".into())
                .spawn(|| std::iter::from_fn(next).for_each(|job| job()))?;
            self.started += 1;
        }
        Ok(())
    }

    /// Writes the oldest piece, if there is one.
    fn write_oldest(&mut self, watch: Watch<'_>) -> Result<bool> {
        let Some((_, outcome)) = self.in_flight.pop_front() else { return Ok(false) };
        loop {
            match outcome.recv_timeout(POLL_INTERVAL) {
                Ok(encoded) => return self.shards.put(encoded?).map(|()| true),
                Err(RecvTimeoutError::Timeout) => check_interrupt(watch, self.taken, Vec::new())?,
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(Error::new(ErrorKind::Io, "unspool failed to encode this, which is a bug")
                        .remedy("Please report it"));
                }
            }
        }
    }
}

fn join(parts: Parts) -> Records {
    let (head, rows) = &parts[0];
    let column = |at: usize| {
        head.columns[at].joined(parts.iter().map(move |(records, rows)| (&records.columns[at], rows.clone())))
    };
    Records {
        first: head.first + rows.start as u64,
        len: parts.iter().map(|(_, rows)| rows.len()).sum(),
        fields: head.fields.clone(),
        columns: (0..head.columns.len()).map(column).collect(),
    }
}

#[cfg(test)]
mod tests;
