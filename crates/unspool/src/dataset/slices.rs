//! The files and records that a slice of a split has, and the first files of a dataset.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread;

use super::partitions::Trims;
use super::{Dataset, Inference, Options};
use crate::catalog::{Files, Slice, SliceUnit};
use crate::error::{Error, Result};
use crate::index::{Indexer, Progress, report};

/// Files whose counts are looked up between two reports.
const ROUND: usize = 128;

/// Some of a dataset's files, by number. A slice that cuts one gives its records, which may run to `u64::MAX`.
pub(crate) type Picked = Vec<(usize, Option<Range<u64>>)>;

impl Options {
    /// `None` if that is all of every file, once. It indexes those whose counts it needs and nothing lists.
    pub(crate) fn pick(&self, files: &Arc<Files>) -> Result<Option<Picked>> {
        let mut picked = Picked::new();
        for split in &files.catalog.splits {
            let own = split.files.clone();
            match split.slice {
                None => picked.extend(own.map(|file| (file, None))),
                Some(slice) => picked.extend(self.slice(files, own, slice).map_err(|it| split.blame(it))?),
            }
        }
        if picked.is_empty() && !files.sources.is_empty() {
            return Err(
                Error::argument("this slice of the split holds no records").remedy("Widen its bounds")
            );
        }
        let is_all = picked.iter().cloned().eq((0..files.sources.len()).map(|file| (file, None)));
        Ok((!is_all).then_some(picked))
    }

    /// The picked records, with the schema of all. So the slices of a split agree in theirs.
    pub(super) fn read_slices(&self, files: Arc<Files>, picked: &Picked) -> Result<Dataset> {
        let cut: BTreeSet<usize> = picked.iter().filter(|it| it.1.is_some()).map(|it| it.0).collect();
        let (indexer, mut trims) = (self.indexer(&files)?, Trims::new());
        // Together, so that the threads have a file each.
        let indexes = indexer.obtain(cut.iter().copied().collect(), &mut |_| self.goes_on())?;
        for (nth, (file, records)) in picked.iter().enumerate() {
            let Some(Range { start, end }) = records else { continue };
            let index = indexes[cut.range(..file).count()].clone();
            let records = *start.min(&index.records)..*end.min(&index.records);
            trims.insert(nth, (index, records));
        }
        let whole = self.read_schema(files)?;
        whole.with_files(whole.files.picked(picked.iter().map(|it| it.0)), trims)
    }

    fn indexer(&self, files: &Arc<Files>) -> Result<Indexer> {
        Ok(Indexer { on_error: self.on_error, ..Indexer::new(files, self.pacing_for(files)?) })
    }

    fn goes_on(&self) -> bool {
        !self.cancelled.load(Ordering::Relaxed)
    }

    fn slice(&self, files: &Arc<Files>, own: Range<usize>, slice: Slice) -> Result<Picked> {
        if slice.unit == SliceUnit::Shards {
            return Ok(slice.range(own.len() as u64)?.map(|nth| (own.start + nth as usize, None)).collect());
        }
        let (indexer, mut counts) = (self.indexer(files)?, Vec::<u64>::new());
        let total = |counts: &[u64]| counts.iter().fold(0, |sum: u64, &count| sum.saturating_add(count));
        while counts.len() < own.len() && slice.reach().is_none_or(|reach| total(&counts) < reach) {
            let (start, more) = (own.start + counts.len(), slice.reach().map(|_| counts.len().max(1)));
            let next = start..more.map_or(own.end, |more| own.end.min(start + more));
            counts.extend(count(&indexer, next, &mut |_| self.goes_on())?);
        }
        let (wanted, mut picked, mut first) = (slice.range(total(&counts))?, Picked::new(), 0);
        for (file, &count) in own.clone().zip(&counts) {
            let [start, end] = [wanted.start, wanted.end].map(|at| at.saturating_sub(first).min(count));
            if start < end
                || (count == 0 && !wanted.is_empty() && (wanted.start..=wanted.end).contains(&first))
            {
                // A file may have more than its metadata lists, and those too must be in one of the slices.
                let records = start..if end == count { u64::MAX } else { end };
                picked.push((file, (end - start < count).then_some(records)));
            }
            first = first.saturating_add(count);
        }
        picked.extend(own.skip(counts.len()).filter(|_| slice.is_open()).map(|file| (file, None)));
        Ok(picked)
    }
}

/// The records of each file. Only one that has no count in metadata, a saved index or a footer is read.
fn count(indexer: &Indexer, files: Range<usize>, watch: Progress<'_>) -> Result<Vec<u64>> {
    let known = known_counts(indexer, files.clone(), watch)?;
    let unknown = files.zip(&known).filter(|it| it.1.is_none()).map(|it| it.0).collect();
    let mut built = indexer.obtain(unknown, watch)?.into_iter().map(|index| index.records);
    Ok(known.into_iter().filter_map(|count| count.or_else(|| built.next())).collect())
}

fn known_counts(indexer: &Indexer, files: Range<usize>, watch: Progress<'_>) -> Result<Vec<Option<u64>>> {
    let listed = |file: usize| indexer.files.sources[file].records;
    if files.clone().all(|file| listed(file).is_some()) {
        return Ok(files.map(listed).collect());
    }
    let known = |&file: &usize| {
        let saved = || indexer.find(file).map(|index| index.records);
        listed(file).or_else(saved).or_else(|| indexer.files.stated_count(file))
    };
    let (threads, mut counts) = (indexer.pacing.threads + indexer.pacing.waiting_threads, Vec::new());
    for round in files.collect::<Vec<_>>().chunks(ROUND) {
        report(watch, 0)?;
        // Each remote file costs a round trip or two.
        thread::scope(|scope| {
            let shares = round.chunks(round.len().div_ceil(threads));
            let running: Vec<_> = shares
                .map(|share| scope.spawn(move || share.iter().map(known).collect::<Vec<_>>()))
                .collect();
            for thread in running {
                counts.extend(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            }
        });
    }
    Ok(counts)
}

impl Dataset {
    /// The records of its files that belong to it, before any filter. `guess` is asked about a file that does not say.
    pub(crate) fn listed_count(&self, guess: impl Fn(usize) -> Option<u64>) -> Result<Option<u64>> {
        let known = known_counts(&self.indexer(), 0..self.files.sources.len(), &mut |_| true)?;
        let own = |(file, count): (usize, Option<u64>)| {
            let trim = self.trims.as_ref().and_then(|trims| trims.get(&file));
            trim.map(|(_, records)| records.end - records.start).or(count).or_else(|| guess(file))
        };
        Ok(known.into_iter().enumerate().map(own).try_fold(0, |sum: u64, it| sum.checked_add(it?)))
    }

    /// Its first 1, 2, 4 or more files: the fewest with this many records after the filter, or else all.
    ///
    /// Only those are indexed. It has the schema of the whole, widened to hold them, and reports what it skips there.
    #[doc(hidden)]
    pub fn head(&self, records: u64, watch: Progress<'_>) -> Result<Self> {
        let whole = self.refreshed()?;
        let doubling = std::iter::successors(Some(1), |count| Some(2 * count));
        for count in doubling.take_while(|&count| count < self.files.sources.len()) {
            let head = Self { skipped: self.skipped.clone(), ..whole.part((0, 0), (count, 0), None)? };
            let head = head.widened(watch)?;
            if head.indexed_watching(watch)?.len() >= records {
                return Ok(head);
            }
        }
        Ok(self.clone())
    }

    /// With what the indexes of its files show added to a sample.
    fn widened(self, watch: Progress<'_>) -> Result<Self> {
        if self.sample.complete || self.is_first_block_only {
            return Ok(self);
        }
        let indexes = self.indexer().obtain((0..self.files.sources.len()).collect(), watch)?;
        let Some(own) = Inference::of_indexes(&indexes, &self.files) else { return Ok(self) };
        let mut sample = Inference { is_exact: true, ..(*self.sample).clone() };
        sample.survey.merge(own.survey);
        Ok(Self { trims: self.trims.clone(), ..self.with_sample(sample)? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::schema::Fields;

    #[test]
    fn head_indexes_only_the_files_that_it_needs() {
        let folder = tempfile::tempdir().unwrap();
        let copy = |nth| {
            let path = folder.path().join(format!("{nth}.tfrecord"));
            std::fs::copy("../../samples/reviews.tfrecord", &path).unwrap();
            path
        };
        let (paths, cache): (Vec<_>, _) = ((0..10).map(copy).collect(), folder.path().join("cache"));
        let options = Options::new().cache_dir(&cache);
        let dataset = options.fields(Fields::new().select("tokens")).open_all(&paths).unwrap();
        let each = dataset.count().unwrap() / 10;
        let head = |dataset: &Dataset, records| dataset.head(records, &mut |_| true).unwrap();
        let indexed = || (0..10).filter(|&file| dataset.indexer().find(file).is_some()).count();

        assert_eq!((head(&dataset, each).files().len(), indexed()), (1, 1));
        let four = head(&dataset, 2 * each + 1);
        assert_eq!((four.files().len(), indexed()), (4, 4));
        assert_eq!(four.indexed().unwrap().len(), 4 * each);
        assert_eq!(four.schema().to_json(), dataset.schema().to_json());

        let best = dataset.filter("rating", [5]).unwrap();
        let kept = best.count().unwrap() / 10;
        assert!(0 < kept && kept < each);
        assert_eq!(head(&best, kept + 1).count().unwrap(), 2 * kept);
        assert_eq!(head(&best, u64::MAX).count().unwrap(), 10 * kept);
        assert!(dataset.head(1, &mut |_| false).is_err());
    }
}
