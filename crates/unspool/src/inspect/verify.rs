//! Reading every file to its end, and listing all that is wrong.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use crate::buffer::Buffer;
use crate::catalog::{Catalog, Files, Series, Shard};
use crate::dataset::{Infer, Inference, Options, Pass, Selection, Snapshot};
use crate::decode::Query;
use crate::error::{Error, ErrorKind, Partial, Result};
use crate::format;
use crate::io;
use crate::pack::{Pack, is_pack, packs_beside};
use crate::record::{Framer, Run};
use crate::scan::{OnError, Pacing, Scan, SkipLog, Work};
use crate::text::public_name;

/// What [`Options::verify`] found.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Verification {
    /// The files that were checked. A sharded checkpoint counts as one.
    pub files: usize,
    /// How many of those are packs.
    pub packs: usize,
    /// Their stored bytes.
    pub size: u64,
    /// The good records.
    pub records: u64,
    /// In the order of the files, then the missing shards, and then the packs.
    pub errors: Vec<Error>,
    /// What is suspicious, but no error.
    pub warnings: Vec<String>,
}

impl Options {
    /// Reads datasets and packs to their ends, as `unspool verify` does, and checks every checksum and bound. With
    /// `deep` it also decodes every value.
    ///
    /// Damage ends nothing, and is listed in the result. All splits are checked unless one was chosen.
    ///
    /// ```
    /// # std::env::set_current_dir("../..").unwrap();
    /// let found = unspool::Options::new().verify(["samples/reviews.tfrecord"], false)?;
    /// assert_eq!((found.records, found.errors.len()), (200, 0));
    /// # Ok::<(), unspool::Error>(())
    /// ```
    pub fn verify(
        &self,
        sources: impl IntoIterator<Item = impl AsRef<Path>>,
        deep: bool,
    ) -> Result<Verification> {
        let sources: Vec<PathBuf> = sources.into_iter().map(|source| source.as_ref().to_owned()).collect();
        self.verify_watching(&sources, deep, &mut |_, _| {})
    }

    /// `watch` is told the stored bytes of datasets that are done, and all of them.
    #[doc(hidden)]
    pub fn verify_watching(
        &self,
        sources: &[PathBuf],
        deep: bool,
        watch: &mut dyn FnMut(u64, u64),
    ) -> Result<Verification> {
        let storage = &self.storage;
        let (mut packs, datasets): (Vec<_>, Vec<_>) =
            sources.iter().cloned().partition(|it| is_pack(it, storage));
        // An error in a checkpoint's index is reported when that is checked.
        packs.extend(packs.clone().iter().flat_map(|it| packs_beside(it, storage).unwrap_or_default()));
        let mut found = Verification::default();
        if packs.is_empty() || !datasets.is_empty() {
            let among_shards;
            (found, among_shards) = self.verify_datasets(&datasets, deep, watch)?;
            packs.extend(among_shards);
        }
        for path in &packs {
            let checked = Pack::open(path, None, storage).and_then(|pack| pack.check().map(|()| pack.size));
            let size = checked.as_ref().ok().copied().flatten();
            found.size += size.or_else(|| Some(path.metadata().ok()?.len())).unwrap_or(0);
            found.errors.extend(checked.err());
        }
        Ok(Verification { files: found.files + packs.len(), packs: packs.len(), ..found })
    }

    /// Also gives the packs that lie among the files, unchecked.
    fn verify_datasets(
        &self,
        sources: &[PathBuf],
        deep: bool,
        watch: &mut dyn FnMut(u64, u64),
    ) -> Result<(Verification, Vec<PathBuf>)> {
        let client = &self.client()?;
        let (mut catalog, mut absent) =
            Catalog::open_existing(sources, &self.clone().or_all_splits().request(client))?;
        let is_local_pack = |it: &mut Shard| !io::is_url(&it.path) && is_pack(&it.path, &self.storage);
        let packs: Vec<_> = catalog.shards.extract_if(.., is_local_pack).map(|shard| shard.path).collect();
        let files = loop {
            match self.clone().infer(if deep { Infer::All } else { self.infer }).files(
                catalog.clone(),
                std::env::current_dir()?,
                client,
            ) {
                Ok(files) => break Arc::new(files),
                Err(error) => {
                    match catalog.shards.iter().position(|it| Some(&*public_name(&it.path)) == error.path()) {
                        Some(file) => {
                            catalog.shards.remove(file);
                            absent.push(error);
                        }
                        None => return Err(error),
                    }
                }
            }
        };
        let options = self.clone().on_error(OnError::Skip).decode(deep);
        // A slice stands for the files that it touches. Which those are is unknown where one is absent.
        let is_placed = absent.is_empty() && packs.is_empty();
        let files = match is_placed.then(|| options.pick(&files)).transpose()?.flatten() {
            Some(picked) => {
                Arc::new(files.picked(BTreeSet::from_iter(picked.iter().map(|it| it.0)).iter().copied()))
            }
            None => files,
        };
        let (mut result, counts) = match options.check(&files, deep, watch) {
            Err(failure) if failure.outgrew_sample() => options.infer(Infer::All).check(&files, deep, watch),
            outcome => outcome,
        }?;
        let with_errors: HashSet<PathBuf> =
            result.errors.iter().filter_map(|it| Some(it.path()?.to_owned())).collect();
        let counted = files.sources.iter().zip(&files.catalog.shards).zip(counts);
        for ((source, shard), count) in counted.filter(|((it, _), _)| !with_errors.contains(&it.path)) {
            if let Some(listed) = shard.records.filter(|&listed| listed != count) {
                let cause = format!("it has {count} records, but dataset_info.json lists {listed}");
                result.errors.push(Error::damaged(cause).in_file(&source.path));
            }
        }
        let named =
            catalog.shards.iter().map(|it| it.path.as_path()).chain(absent.iter().filter_map(Error::path));
        let exists = |path: &Path| io::files(path, format::is_data, client).is_ok();
        let gaps = gaps(named, sources, exists);
        result.errors.extend(absent.into_iter().chain(gaps));
        Ok((Verification { warnings: catalog.warnings(&*files.format, None), ..result }, packs))
    }

    /// With the records that were found in each file.
    fn check(
        &self,
        files: &Arc<Files>,
        deep: bool,
        watch: &mut dyn FnMut(u64, u64),
    ) -> Result<(Verification, Vec<u64>)> {
        let dataset = (deep || !files.format.frames_check_all()).then(|| self.read_schema(files.clone()));
        let (plan, pacing) = match dataset {
            Some(Ok(dataset)) => {
                let mut query = dataset.plan.query.clone();
                // Text states no dtype, so a number that the usual one would round is no error in the file.
                query.fields.iter_mut().for_each(|field| field.guessed_dtype &= !files.format.is_text());
                (dataset.asking(query)?.plan, dataset.paced(dataset.pacing))
            }
            // With no file to blame, it is the fields that were asked for. Other errors come up again below.
            Some(Err(error)) if error.path().is_none() => return Err(error),
            _ => (
                Arc::new(Inference::default().plan(Query::default(), files)?),
                Pacing { growth: 0.0, ..self.pacing_for(files)? },
            ),
        };
        let (mut selection, skip_log) =
            (Selection::all(files).checked_against(Snapshot::as_listed(files)), SkipLog::of_any_kind());
        selection.skip_log = Some(skip_log.clone());
        let sizes = crate::access::prefix_sums(files.sources.iter().map(|source| source.size.unwrap_or(0)));
        let mut result = Verification {
            files: files.sources.len(),
            size: sizes[sizes.len() - 1],
            ..Verification::default()
        };
        let mut scan = Scan::start(
            Checking(Pass { files: files.clone(), selection, plan, salt: 0 }),
            result.files,
            pacing,
        );
        let (mut counts, mut good, mut done) = (vec![0; result.files], vec![0; result.files], 0);
        loop {
            watch(done, result.size);
            let found = match scan.poll(Instant::now() + Duration::from_millis(100)) {
                Poll::Pending => continue,
                Poll::Ready(None) => break,
                Poll::Ready(Some(checked)) => checked?,
            };
            for Checked { file, records, good: sound, stored_end } in found {
                counts[file] += records;
                good[file] += sound;
                done = sizes[file] + stored_end;
            }
        }
        let is_trusted = |file: &usize| !skip_log.of_file(*file).iter().any(Error::taints_file);
        result.records = (0..result.files).filter(is_trusted).map(|file| good[file]).sum();
        Ok((Verification { errors: skip_log.list(), ..result }, counts))
    }
}

struct Checking(Pass);

/// Some records of one file.
struct Checked {
    file: usize,
    records: u64,
    good: u64,
    stored_end: u64,
}

impl Work for Checking {
    type Feed = Box<dyn Framer>;
    type Output = Vec<Checked>;

    fn open(&self, part: usize) -> Result<Option<Box<dyn Framer>>> {
        self.0.open(part)
    }

    fn run(&self, runs: &[Run], scratch: &mut Buffer) -> Partial<Self::Output> {
        let mut found = Vec::new();
        for runs in runs.chunk_by(|a, b| a.block.file.index == b.block.file.index) {
            let (Partial { good, error }, last) = (self.0.run(runs, scratch), &runs[runs.len() - 1]);
            found.push(Checked {
                file: last.block.file.index,
                records: runs.iter().map(|run| run.len() as u64).sum(),
                good: good.len() as u64,
                stored_end: last.stored_end(),
            });
            if error.is_some() {
                return Partial { good: found, error };
            }
        }
        Partial::whole(found)
    }

    fn decodes(&self) -> bool {
        true
    }

    fn confirm(&self, file: usize) -> Result<()> {
        self.0.confirm(file)
    }

    fn size(found: &Self::Output) -> usize {
        size_of_val(&found[..])
    }
}

/// An error for each run of shards that the names of the others promise, and that are not there.
fn gaps<'a>(
    named: impl Iterator<Item = &'a Path>,
    typed: &[PathBuf],
    exists: impl Fn(&Path) -> bool,
) -> Vec<Error> {
    let mut errors = Vec::new();
    for series in Series::incomplete(named) {
        // Whoever names one shard asks about that one.
        if series.numbers.len() == 1 && typed.iter().any(|path| path == series.first) {
            continue;
        }
        let (absent, count) = (series.missing(&exists), series.count());
        for run in absent.chunk_by(|a, b| a + 1 == *b) {
            let others = if run.len() > 1 {
                format!(", and so are the {} after it", run.len() - 1)
            } else {
                String::new()
            };
            let error = Error::new(ErrorKind::NotFound, format!("this shard of {count} is missing{others}"));
            errors.push(error.in_file(&series.shard(run[0])));
        }
    }
    errors
}
