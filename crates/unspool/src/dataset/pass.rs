//! The work of reading records in stored order.

use std::sync::Arc;

use super::Selection;
use crate::batch::Batch;
use crate::buffer::Buffer;
use crate::catalog::Files;
use crate::decode::Plan;
use crate::error::{Partial, Result};
use crate::record::{Framer, Run};
use crate::scan::Work;

pub(crate) struct Pass {
    pub files: Arc<Files>,
    pub selection: Selection,
    pub plan: Arc<Plan>,
    /// For random choices.
    pub salt: u64,
}

impl Work for Pass {
    type Feed = Box<dyn Framer>;
    type Output = Batch;

    fn open(&self, part: usize) -> Result<Option<Box<dyn Framer>>> {
        let mut framer = self.selection.open(&self.files, part)?;
        framer.iter_mut().for_each(|framer| framer.expect(&self.plan.wanted));
        Ok(framer)
    }

    fn run(&self, runs: &[Run], scratch: &mut Buffer) -> Partial<Batch> {
        self.plan.read(runs, self.selection.skip_log.as_ref(), self.salt, scratch)
    }

    fn decodes(&self) -> bool {
        true
    }

    fn confirm(&self, file: usize) -> Result<()> {
        self.selection.confirm(file)
    }

    fn size(batch: &Batch) -> usize {
        batch.size()
    }
}
