//! Many records that share a schema, over many files.

mod batch;
mod batches;
mod files;
mod infer;
mod options;
mod plan;
mod scan;
mod summary;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use batch::{Batch, Record};
pub use batches::{ArrowBatches, Batches, Records};
pub use options::{Infer, Options};
pub use summary::Summary;

use crate::error::Result;
use crate::schema::Schema;
use batches::Reading;
use files::Files;
use infer::{Sample, Selection};
use plan::Plan;
use scan::Pacing;

/// Large enough that Arrow consumers spend their time on values, not on batches.
const ARROW_PIECE_SIZE: usize = 8 << 20;

/// An open dataset. It holds no file open, and can be read any number of times, also at once.
#[derive(Clone)]
pub struct Dataset {
    files: Arc<Files>,
    passed_over: Arc<[PathBuf]>,
    plan: Arc<Plan>,
    pacing: Pacing,
    /// `None` where the declarations made one needless.
    sample: Option<Arc<Sample>>,
    warnings: Vec<String>,
}

impl Dataset {
    /// The fields of every record.
    pub fn schema(&self) -> &Schema {
        &self.plan.schema
    }

    /// The files, in reading order.
    pub fn files(&self) -> impl ExactSizeIterator<Item = &Path> {
        self.files.sources.iter().map(|source| source.path.as_path())
    }

    /// The name of the container format.
    pub fn format(&self) -> &str {
        self.files.format.name()
    }

    /// Doubts from opening that the user should hear of, such as a declared name that no record had.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Reads the records one by one.
    pub fn records(&self) -> Records {
        Records { batches: self.chunks(), next: None }
    }

    /// Reads batches of `size` records. They run on across files, so only the last is shorter.
    ///
    /// # Panics
    ///
    /// If `size` is 0.
    pub fn batches(&self, size: usize) -> Batches {
        assert!(size > 0, "a batch has at least one record");
        self.read(
            self.plan.clone(),
            Selection::all(&self.files),
            Pacing { batch_size: Some(size), ..self.pacing },
        )
    }

    /// Reads Arrow record batches.
    pub fn arrow(&self) -> Result<ArrowBatches> {
        let pacing = Pacing { piece_size: ARROW_PIECE_SIZE, ..self.pacing };
        ArrowBatches::new(self.read(self.plan.clone(), Selection::all(&self.files), pacing))
    }

    /// Counts the records, checking every checksum but parsing nothing.
    pub fn count(&self) -> Result<u64> {
        self.counting()?.map(|batch| Ok(batch?.len() as u64)).sum()
    }

    /// Batches of whatever size the scan makes.
    #[doc(hidden)]
    pub fn chunks(&self) -> Batches {
        self.read(self.plan.clone(), Selection::all(&self.files), self.pacing)
    }

    /// Batches with no columns.
    #[doc(hidden)]
    pub fn counting(&self) -> Result<Batches> {
        let plan = Plan::new(Schema::default(), &self.files, &Sample::default(), false)?;
        Ok(self.read(Arc::new(plan), Selection::all(&self.files), self.pacing))
    }

    /// Where another process would find the files; `None` if one is a pipe.
    #[doc(hidden)]
    pub fn locations(&self) -> Option<Vec<&Path>> {
        self.files.sources.iter().map(|source| source.location()).collect()
    }

    fn read(&self, plan: Arc<Plan>, selection: Selection, pacing: Pacing) -> Batches {
        let pacing = Pacing { row_size: plan.row_size, ..pacing };
        Batches::new(Reading { files: self.files.clone(), selection, plan }, pacing)
    }
}

impl fmt::Debug for Dataset {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut out = out.debug_struct("Dataset");
        out.field("format", &self.format())
            .field("files", &self.files().len())
            .field("schema", self.schema())
            .finish()
    }
}
