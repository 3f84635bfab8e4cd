//! The pass that finds episodes among records that are steps.

use std::sync::Arc;

use crate::access::{AnySource, Flags};
use crate::batch::Batch;
use crate::error::Result;
use crate::index::Progress;
use crate::pass_cache::Numbers;
use crate::recipe::Recipe;
use crate::recipe::keys::keys;
use crate::recipe::selected::Selected;

// The kept columns.
const LENGTHS: usize = 0;
const FLAGS: usize = 1;

impl Recipe {
    /// The good records, and the length of each run of them that has one key and no gap.
    pub(super) fn runs(&self, by: &[String], watch: Progress<'_>) -> Result<(AnySource, Arc<Numbers>)> {
        let kept = self.reader.cached_pass(
            "runs",
            &self.key_fields(by)?,
            FLAGS + 1,
            watch,
            |writer, reader, watch| {
                let source = reader.source.clone();
                let digest = move |positions: &[u64], batch: Batch| {
                    let gap = |position: u64| position > 0 && source.is_after_gap(position);
                    Ok(positions.iter().zip(keys(&batch)).map(|(&it, key)| (it, key.hash, gap(it))).collect())
                };
                let (mut words, mut expected, mut length) = (Flags::clear(self.len()), None, 0);
                let is_whole = reader.pass(watch, digest, |(position, key, is_after_gap)| {
                    if length > 0 && (is_after_gap || expected != Some((position, key))) {
                        writer.push(LENGTHS, std::mem::take(&mut length))?;
                    }
                    (expected, length) = (Some((position + 1, key)), length + 1);
                    Flags::set(&mut words, position);
                    Ok(())
                })?;
                if length > 0 {
                    writer.push(LENGTHS, length)?;
                }
                writer.extend(FLAGS, &words).map(|()| is_whole)
            },
        )?;
        let lengths = kept.columns[LENGTHS].clone();
        if lengths.total() == self.len() {
            return Ok((self.source().clone(), lengths));
        }
        Ok((Arc::new(Selected::new(self.source(), Flags::new(kept.columns[FLAGS].all()?))), lengths))
    }
}
