//! Plays the threads and the consumer in a random order.

use super::*;
use crate::record::Reader;

const MEMORY: usize = 100_000;

/// Each record's number and stored size.
struct Records(Vec<(usize, usize)>);

impl RowRange for Records {
    fn len(&self) -> usize {
        self.0.len()
    }

    fn work_of(&self, count: usize) -> usize {
        self.0[..count].iter().map(|record| record.1).sum()
    }

    fn loaded_size(&self) -> usize {
        self.work()
    }

    fn split_front(&mut self, count: usize) -> Self {
        Self(self.0.drain(..count).collect())
    }
}

struct File {
    blocks: VecDeque<Records>,
    is_damaged: bool,
}

impl Feed for File {
    type RowRange = Records;

    fn next(&mut self, _: Reader) -> (Option<Records>, Option<Result<()>>) {
        let block = self.blocks.pop_front();
        let end = if self.is_damaged { Err(Error::corrupt("damaged")) } else { Ok(()) };
        (block, self.blocks.is_empty().then_some(end))
    }

    fn is_slow(&self) -> bool {
        self.blocks.len().is_multiple_of(2)
    }
}

struct Play {
    schedule: Schedule<File, Vec<usize>>,
    files: Vec<Option<File>>,
    /// What each record takes once it is decoded.
    decoded: Vec<usize>,
    /// The records before the first damage, and whether there is any.
    expected: (usize, bool),
}

impl Play {
    fn new(random: &mut fastrand::Rng, largest: usize) -> Self {
        let (mut files, mut decoded, mut damaged_at) = (Vec::new(), Vec::new(), None);
        for _ in 0..random.usize(0..8) {
            let mut blocks = VecDeque::new();
            for _ in 0..random.usize(0..12) {
                let most = *random.choice(&[2, 50, 50, 500, largest]).unwrap();
                let first = decoded.len();
                decoded.extend((0..random.usize(1..30)).map(|_| random.usize(0..most)));
                blocks.push_back(Records(
                    (first..decoded.len()).map(|it| (it, random.usize(1..100))).collect(),
                ));
            }
            let is_damaged = random.usize(0..10) == 0;
            damaged_at = damaged_at.or(is_damaged.then_some(decoded.len()));
            files.push(Some(File { blocks, is_damaged }));
        }
        let pacing = Pacing {
            threads: random.usize(1..6),
            waiting_threads: 0,
            memory: MEMORY,
            largest_record: usize::MAX,
            batch_size: random.bool().then(|| random.usize(1..100)),
            piece_size: random.usize(1..5000),
            row_size: 0,
            growth: *random.choice(&[0.0, 1.0, 64.0]).unwrap(),
        };
        let expected = (damaged_at.unwrap_or(decoded.len()), damaged_at.is_some());
        Self { schedule: Schedule::new(files.len(), pacing), files, decoded, expected }
    }

    fn size(&self, rows: &[Records]) -> usize {
        rows.iter().flat_map(|it| &it.0).map(|record| self.decoded[record.0]).sum()
    }

    fn add(&self, done: &mut Done<Vec<usize>>, rows: &[Records]) {
        done.rows += rows.iter().map(RowRange::len).sum::<usize>();
        done.stored += rows.iter().map(RowRange::work).sum::<usize>();
        done.size += self.size(rows);
        done.outputs.push(rows.iter().flat_map(|it| &it.0).map(|record| record.0).collect());
    }

    fn perform(&mut self, job: Job<File>) {
        let mut done = Done::default();
        let (file, feed, sweeps) = match job {
            Job::Frame { file, feed } => (file, feed, false),
            Job::Sweep { file, feed } => (file, feed, true),
            Job::Piece { start, parts, cost } => {
                let mut parts = parts.into_iter();
                while let Some(rows) = parts.next() {
                    let batch_size = self.schedule.pacing.batch_size.unwrap_or(usize::MAX);
                    let numbers = || rows.iter().flat_map(|it| &it.0).map(|record| record.0 / batch_size);
                    assert_eq!(numbers().min(), numbers().max(), "a part lies within one batch");
                    let (size, total) = (self.size(&rows), done.size + self.size(&rows));
                    if total > cost && !self.schedule.extend(start, total) {
                        return self.schedule.defer(
                            start,
                            done,
                            [rows].into_iter().chain(parts).collect(),
                            size,
                        );
                    }
                    self.add(&mut done, &rows);
                }
                return self.schedule.finished(start, done);
            }
        };
        let mut feed = feed.or_else(|| self.files[file].take()).unwrap();
        let (rows, end) = feed.next(Reader::Other);
        let item = rows.map(|rows| {
            if !sweeps || self.size(std::slice::from_ref(&rows)) > self.schedule.large() {
                return Item::Found(rows);
            }
            self.add(&mut done, &[rows]);
            Item::Swept(done)
        });
        self.schedule.framed(file, end.is_none().then_some(feed), item, end);
    }

    /// Gives the most bytes that were held at once.
    fn run(mut self, random: &mut fastrand::Rng) -> usize {
        let (mut running, mut delivered, mut most) = (Vec::new(), Vec::new(), 0);
        let error = loop {
            let has_job = running.len() < self.schedule.pacing.threads && self.schedule.has_job();
            assert!(has_job || !running.is_empty() || self.schedule.can_deliver(), "it is stuck");
            match random.usize(0..7) {
                0..3 if has_job => running.push(self.schedule.take_job().unwrap()),
                3..6 if !running.is_empty() => {
                    self.perform(running.swap_remove(random.usize(0..running.len())))
                }
                6 => match self.schedule.deliver() {
                    Poll::Ready(Some(Done { outputs, error: None, .. })) => {
                        delivered.extend(outputs.concat())
                    }
                    Poll::Ready(end) => break end.is_some(),
                    Poll::Pending => {}
                },
                _ => {}
            }
            // The cost of a piece that is not done is only a guess.
            let unfinished = self.schedule.pieces.iter().filter(|piece| piece.done.is_none());
            most = most.max(self.schedule.held - unfinished.map(|it| it.held - it.loaded).sum::<usize>());
        };
        assert!(delivered.into_iter().eq(0..self.expected.0));
        assert_eq!((error, self.schedule.held), (self.expected.1, 0));
        most
    }
}

#[test]
fn records_come_once_and_in_order_up_to_the_first_error() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..300 {
        Play::new(&mut random, 3 * MEMORY).run(&mut random);
    }
}

#[test]
fn memory_holds_when_records_grow() {
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..300 {
        let most = Play::new(&mut random, MEMORY / 10).run(&mut random);
        // The oldest piece always proceeds, and a sweep's size is known only afterwards.
        assert!(most <= 2 * MEMORY, "{most}");
    }
}
