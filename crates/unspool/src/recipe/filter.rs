//! A filter on what another recipe gives. One on files alone needs no index, and is the dataset's own.

use super::Recipe;
use crate::access::Flags;
use crate::batch::Batch;
use crate::decode::{Condition, Filter};
use crate::error::Result;
use crate::hash;
use crate::index::Progress;

impl Recipe {
    /// The records that pass.
    #[doc(hidden)]
    pub fn filter_watching(&self, filter: &Filter, watch: Progress<'_>) -> Result<Self> {
        self.check_not_drawn("filter")?;
        let conditions = filter.resolve(&|name| self.source().compared(name))?;
        let fields: Vec<_> = conditions.iter().flat_map(|it| it.fields.clone()).collect();
        let what = format!("filter {}", Condition::describe(&conditions));
        let kept = self.in_stored_order().reader.cached_pass(
            &what,
            &fields,
            1,
            watch,
            |writer, reader, watch| {
                let digest = move |positions: &[u64], batch: Batch| {
                    let (mut met, mut columns) = (vec![0; batch.len], &batch.columns[..]);
                    for condition in &conditions {
                        let own = columns.split_off(..condition.fields.len()).unwrap_or_default();
                        condition.matches(own, batch.len).for_each(|row| met[row] += 1);
                    }
                    Ok(positions
                        .iter()
                        .zip(met)
                        .filter(|it| it.1 == conditions.len())
                        .map(|it| *it.0)
                        .collect())
                };
                let mut words = Flags::clear(self.len());
                let is_whole = reader.pass(watch, digest, |position| {
                    Flags::set(&mut words, position);
                    Ok(())
                })?;
                writer.extend(0, &words).map(|()| is_whole)
            },
        )?;
        let flags = Flags::new(kept.columns[0].all()?);
        let mut names: Vec<&str> = fields.iter().map(|field| field.name()).collect();
        names.dedup();
        let arguments = format!(
            "{}: {} records, {:04x}",
            names.join(", "),
            flags.count(),
            hash::seed(&flags.words) as u16
        );
        Ok(self.flagged("filter", arguments, flags))
    }
}
