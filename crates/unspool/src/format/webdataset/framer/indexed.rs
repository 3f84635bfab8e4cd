//! Samples that an index has found by their bytes.

use std::sync::Arc;

use super::{BlockSamples, Sample, TarFramer};
use crate::error::Error;
use crate::io::tar::{Walker, are_usual_end};
use crate::io::{Input, Seekable};
use crate::limits::Limits;
use crate::record::{Block, Bytes, FileIndex, KEY_FIELD, Recheck};

/// Finds the members of each record in its own bytes.
pub(in crate::format::webdataset) fn lay_out(block: Block, limits: &Limits, index: &dyn FileIndex) -> Block {
    let (loaded, file, base) = match block.bytes {
        Bytes::InFile(file) => (None, file, 0),
        Bytes::Loaded(bytes) => {
            let bytes = Arc::new(bytes);
            (Some(bytes.clone()), Seekable::new(bytes.clone(), bytes.len() as u64), block.bounds[0])
        }
    };
    let mut walk = TarFramer::new(Input::starting_at(file.clone(), 0), block.file.clone(), *limits);
    let unchecked_extent = index.unchecked_extent();
    let sample = |bounds: &[u64]| {
        walk.walker = Walker::within(Input::starting_at(file.up_to(bounds[1] - base), bounds[0] - base));
        walk.numbers.clear();
        (walk.blamed_next, walk.joined_at, walk.archives) = (None, 0, 0);
        walk.archive_ends.clear();
        let outcome = walk.gather(None);
        let found = walk.found.pop_front().filter(|_| walk.found.is_empty() && outcome.is_ok());
        walk.found.clear();
        let Some(mut sample) = found else {
            let error = outcome.err().unwrap_or_else(|| Error::damaged("the sample is not where it was"));
            return Sample { error: Some(error), ..Sample::default() };
        };
        let zeros = base + walk.walker.zeros.start..base + walk.walker.zeros.end;
        let has_zeros = walk.archives > 0 || !zeros.is_empty();
        let is_in_doubt = match unchecked_extent {
            Some(extent) if extent == bounds[1] && walk.archives == 0 => {
                zeros.is_empty() || !are_usual_end(&zeros, 0)
            }
            extent => extent.is_some() && has_zeros,
        };
        if is_in_doubt {
            sample.error = index.recheck(Recheck::Whole).or(sample.error);
        }
        // What lies before the first sample belongs to no record.
        if unchecked_extent.is_some() && block.first_record == 0 && (1..=block.bounds[0]).contains(&bounds[0])
        {
            sample.error = index.recheck(Recheck::Start).or(sample.error);
        }
        // A disk can lose blocks and leave the file's time as it was, so the index still seems to hold.
        if has_zeros && (sample.start > bounds[0] - base || lacks_a_field(&sample, index)) {
            sample.error.get_or_insert(Error::damaged("zeros stand where a member of the sample was"));
        }
        sample
    };
    let layout = BlockSamples::layout(block.bounds.windows(2).map(sample).collect(), 1.0);
    drop(walk);
    let bytes = match loaded {
        None => Bytes::InFile(file),
        Some(bytes) => {
            drop(file);
            Bytes::Loaded(Arc::unwrap_or_clone(bytes))
        }
    };
    Block { bytes, layout, ..block }
}

/// Whether it lacks one that every surveyed sample had.
fn lacks_a_field(sample: &Sample, index: &dyn FileIndex) -> bool {
    let Some(survey) = index.survey() else { return false };
    let mut usual = survey.fields.iter().filter(|(_, observed)| observed.present == survey.records);
    usual.any(|((name, _), _)| name != KEY_FIELD && sample.member(name).is_none())
}
