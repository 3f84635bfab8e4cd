//! Records of several datasets in set proportions.

mod schedule;
mod union;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard};

use schedule::{MixSchedule, Tree};
use union::{SOURCE, Union};

use super::resample::{check_length, proportions};
use super::{Recipe, own_form, row_size};
use crate::access::{AnySource, Change, Costs, Cutting, Found, LoadedBlock, Lookup, Order, RecordSource};
use crate::access::{Shuffle, Span};
use crate::batch::Batch;
use crate::buffer::Buffer;
use crate::error::{Error, Result};
use crate::hash;
use crate::order;
use crate::panics::lock;
use crate::scan::{OnError, SkipLog};
use crate::schema::{Field, Schema};

impl Recipe {
    /// Each source has a name for messages. Weights default to the sizes, and `length` to their sum.
    #[doc(hidden)]
    pub fn mix_named(
        sources: &[(String, Self)],
        weights: Option<&[f64]>,
        length: Option<u64>,
    ) -> Result<Self> {
        let (names, parts): (Vec<String>, Vec<&Self>) =
            sources.iter().map(|it| (it.0.clone(), &it.1)).unzip();
        let sizes: Vec<u64> = parts.iter().map(|part| part.len()).collect();
        if sizes.iter().all(|&size| size == 0) {
            return Err(Error::argument("a mix needs a source with records"));
        }
        let shares = match weights {
            Some(weights) if weights.len() != parts.len() => {
                return Err(Error::argument(format!(
                    "there are {} weights for {} sources",
                    weights.len(),
                    parts.len()
                )));
            }
            Some(weights) => proportions(weights)?.collect(),
            None => sizes.clone(),
        };
        if let Some(empty) = (0..parts.len()).find(|&nth| sizes[nth] == 0 && shares[nth] > 0) {
            return Err(Error::argument(format!("{} has a weight, but no records", names[empty])));
        }
        let len = check_length(length.unwrap_or(sizes.iter().sum()))?;
        let shared = Shared {
            tree: Tree::new(&shares),
            names,
            skips: parts.iter().map(|part| part.reader.on_error == OnError::Skip).collect(),
            len,
            fingerprint: hash::seed(&[hash::seed(&shares), len]),
        };
        let mix = Mix::new(parts.iter().map(|part| part.source().clone()).collect(), Arc::new(shared))?;
        let weights = weights.map_or(String::new(), |weights| format!("{weights:?}, "));
        Ok(Self::of(&parts, "mix", format!("{weights}length={len}"), mix))
    }
}

/// What does not depend on the fields.
struct Shared {
    tree: Tree,
    names: Vec<String>,
    /// Whether each source was opened to skip damage.
    skips: Vec<bool>,
    len: u64,
    fingerprint: u64,
}

#[derive(Clone)]
struct Mix {
    sources: Arc<[AnySource]>,
    shared: Arc<Shared>,
    union: Arc<Union>,
    /// Without a shuffle.
    first: Arc<MixSchedule>,
    costs: Costs,
}

/// Reads from one epoch of one source.
type ReadFrom<'a> = &'a mut dyn FnMut(usize, u64, &[Lookup<'_>], Option<&SkipLog>) -> Result<Found>;

impl Mix {
    fn new(sources: Vec<AnySource>, shared: Arc<Shared>) -> Result<Self> {
        let union = Arc::new(Union::new(&sources, &shared.names)?);
        let mut costs = Costs {
            extent: 0,
            mean_size: 1,
            row_size: row_size(&union.schema),
            sources: 0,
            ..sources[0].costs()
        };
        for (nth, own) in sources.iter().map(|source| source.costs()).enumerate() {
            costs.extent += own.extent;
            costs.mean_size += shared.tree.share(nth, own.mean_size);
            costs.growth = costs.growth.max(own.growth);
            costs.prefers_blocks |= own.prefers_blocks;
            costs.is_cached &= own.is_cached;
            costs.rereads |= own.rereads;
            costs.is_remote |= own.is_remote;
            costs.sources += own.sources;
        }
        let first = Arc::new(shared.tree.epoch(shared.len, 0, 1, 0));
        Ok(Self { sources: sources.into(), shared, union, first, costs })
    }

    fn changed(&self, change: Change<'_>) -> Result<AnySource> {
        Ok(Arc::new(Self::new(self.sources.iter().map(change).collect::<Result<_>>()?, self.shared.clone())?))
    }

    fn with_each(&self, of: fn(&dyn RecordSource) -> u64) -> u64 {
        self.sources.iter().fold(self.shared.fingerprint, |all, source| hash::seed(&[all, of(&**source)]))
    }

    fn read_by(
        &self,
        schedule: &MixSchedule,
        lookups: &[Lookup<'_>],
        skip_log: Option<&SkipLog>,
        read: ReadFrom<'_>,
    ) -> Result<Found> {
        let mut wanted: Vec<Vec<(u64, Lookup<'_>)>> = vec![Vec::new(); self.sources.len()];
        let place = |lookup: &Lookup<'_>| {
            let (source, position) = schedule.at(lookup.position);
            let (epoch, position) =
                (position / self.sources[source].len(), position % self.sources[source].len());
            let salt = hash::seed(&[lookup.salt, source as u64, epoch]);
            wanted[source].push((epoch, Lookup::new(position, salt)));
            source
        };
        let sources: Vec<usize> = lookups.iter().map(place).collect();
        let of_source = |(source, wanted): (usize, Vec<(u64, Lookup<'_>)>)| {
            // From 1, or the sources of a first source that is a mix would get the numbers of these.
            let skip_log = skip_log.filter(|_| self.shared.skips[source]).map(|it| it.of_source(source + 1));
            let (mut parts, mut is_good) = (Vec::new(), Vec::new());
            for together in wanted.chunk_by(|one, next| one.0 == next.0) {
                let lookups: Vec<_> = together.iter().map(|it| it.1).collect();
                let found = read(source, together[0].0, &lookups, skip_log.as_ref())?;
                parts.push(found.batch);
                is_good.extend(found.is_good);
            }
            Ok((!parts.is_empty()).then(|| Found { batch: Batch::concatenated(parts), is_good }))
        };
        self.union.interleave(&sources, wanted.into_iter().enumerate().map(of_source).collect::<Result<_>>()?)
    }
}

impl RecordSource for Mix {
    fn len(&self) -> u64 {
        self.shared.len
    }

    fn schema(&self) -> &Arc<Schema> {
        &self.union.schema
    }

    fn fingerprint(&self) -> u64 {
        self.with_each(|source| source.fingerprint())
    }

    fn version(&self) -> u64 {
        self.with_each(|source| source.version())
    }

    fn costs(&self) -> Costs {
        self.costs
    }

    /// Those of its sources, which only tell how well lanes will mix.
    fn blocks(&self, cutting: Cutting) -> Result<Vec<Span>> {
        Ok(self.sources.iter().map(|source| source.blocks(cutting)).collect::<Result<Vec<_>>>()?.concat())
    }

    fn prefetch(&self, _: Range<u64>) {}

    fn load(&self, _: Range<u64>) -> LoadedBlock {
        unreachable!("its order loads the blocks of its sources")
    }

    fn read(
        &self,
        lookups: &[Lookup<'_>],
        skip_log: Option<&SkipLog>,
        scratch: &mut Buffer,
    ) -> Result<Found> {
        self.read_by(&self.first, lookups, skip_log, &mut |source, _, lookups, skip_log| {
            self.sources[source].read(lookups, skip_log, scratch)
        })
    }

    fn select(&self, fields: &[Field]) -> Result<AnySource> {
        self.changed(&mut |source| {
            let own =
                fields.iter().filter(|it| it.name != SOURCE && source.schema().field(&it.name).is_some());
            source.select(&own.map(|field| own_form(source, field)).collect::<Result<Vec<_>>>()?)
        })
    }

    fn replacement(&self, damaged: u64, candidate: u64) -> Option<u64> {
        self.first.replacement(damaged, candidate)
    }

    fn draw(&self, shuffle: Shuffle) -> Result<Option<Arc<dyn Order>>> {
        let key = if shuffle.is_random() { shuffle.key() } else { 0 };
        let schedule = self.shared.tree.epoch(self.shared.len, shuffle.epoch, shuffle.lanes(), key);
        let epoch = MixedEpoch { mix: self.clone(), shuffle, schedule, orders: Mutex::default() };
        Ok(Some(Arc::new(epoch)))
    }

    fn with_sources(&self, change: Change<'_>) -> Result<Option<AnySource>> {
        self.changed(change).map(Some)
    }
}

/// By the number of a source, and its own epoch.
type Orders = BTreeMap<(usize, u64), Arc<dyn Order>>;

struct MixedEpoch {
    mix: Mix,
    shuffle: Shuffle,
    schedule: MixSchedule,
    orders: Mutex<Orders>,
}

impl MixedEpoch {
    fn orders(&self) -> MutexGuard<'_, Orders> {
        lock(&self.orders)
    }

    fn order(&self, source: usize, epoch: u64) -> Result<Arc<dyn Order>> {
        // Held while one is made, since all threads come for it at once.
        let mut orders = self.orders();
        if let Some(order) = orders.get(&(source, epoch)) {
            return Ok(order.clone());
        }
        let own = Shuffle::new(self.shuffle.mode, hash::seed(&[self.shuffle.seed, source as u64]), epoch);
        let window = self.mix.shared.tree.share(source, self.shuffle.window);
        let order = order::of(&self.mix.sources[source], Shuffle { window, ..own })?;
        orders.insert((source, epoch), order.clone());
        Ok(order)
    }
}

impl Order for MixedEpoch {
    fn read(
        &self,
        lookups: &[Lookup<'_>],
        skip_log: Option<&SkipLog>,
        scratch: &mut Buffer,
    ) -> Result<Found> {
        self.mix.read_by(&self.schedule, lookups, skip_log, &mut |source, epoch, lookups, skip_log| {
            self.order(source, epoch)?.read(lookups, skip_log, scratch)
        })
    }

    fn release(&self, before: u64) {
        self.orders().retain(|&(source, epoch), order| {
            let len = self.mix.sources[source].len();
            let passed = self.schedule.passed(source, before).saturating_sub(epoch * len);
            if passed < len {
                order.release(passed);
            }
            passed < len
        });
    }

    fn replacement(&self, damaged: u64, candidate: u64) -> Option<u64> {
        self.schedule.replacement(damaged, candidate)
    }
}
