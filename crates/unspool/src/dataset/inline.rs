//! Reading bytes in memory on the calling thread, since starting a scan would take most of a fuzzer's time.

use std::path::PathBuf;
use std::sync::Arc;

use super::infer::Inference;
use super::{Dataset, Options};
use crate::batch::Batch;
use crate::buffer::Buffer;
use crate::catalog::{Catalog, Files};
use crate::error::{Partial, Result};
use crate::format;
use crate::io::Input;
use crate::record::{Framed, OpenFile, Reader, Run};
use crate::scan::{OnError, SkipLog, retry_skipping};

/// A dataset of the options' format, with no files.
pub(crate) struct Inline(Arc<Files>);

impl Inline {
    /// Rows of nulls or of no columns take no bytes in a file. A scan streams them, but here all are held.
    const MOST_RECORDS: u64 = 1 << 20;

    pub fn new(options: &Options) -> Result<Self> {
        Ok(Self(Arc::new(options.files(Catalog::default(), PathBuf::new(), &options.client()?)?)))
    }

    /// Stops once it [has too many](Self::has_too_many) records.
    pub fn frame(&self, input: Input, on_error: OnError) -> Partial<Vec<Run>> {
        let mut runs = Vec::new();
        let frame = || {
            let (input, format) = format::detect(input, Some(&*self.0.format))?;
            let file = Arc::new(OpenFile::new(0, None, input.compression()));
            let mut framer = format.map(|format| format.framer(input, file, self.0.limits));
            if let Some(skip_log) = on_error.skip_log() {
                framer = skip_log.tolerate(0, Ok(framer))?;
            }
            while let Some(Framed { block, end }) = framer.as_mut().map(|it| it.next(Reader::Same)) {
                runs.extend(block.map(Run::whole));
                if let Some(end) = end {
                    return end;
                }
                framer.take_if(|_| Self::has_too_many(&runs));
            }
            Ok(())
        };
        let error = frame().err();
        Partial { good: runs, error }
    }

    pub fn has_too_many(runs: &[Run]) -> bool {
        runs.last().is_some_and(|run| run.records().end > Self::MOST_RECORDS)
    }

    /// With the schema of all good records.
    pub fn infer(&self, options: &Options, runs: &[Run]) -> Result<Dataset> {
        let mut sample = Inference { complete: true, is_exact: true, ..Inference::default() };
        for run in runs {
            retry_skipping(Some(&SkipLog::default()), std::slice::from_ref(run), |runs| {
                let surveyor = self.0.format.surveyor(self.0.limits);
                let Partial { good, error } = surveyor.survey(runs.first()?, &mut Buffer::default());
                let row = good.records as usize;
                sample.survey.merge(good);
                Some((row, Run::locate(runs, row, error?)))
            })?;
        }
        sample.survey.close_file();
        options.dataset(self.0.clone(), sample, false)
    }
}

impl Dataset {
    pub(crate) fn parse(&self, runs: &[Run], on_error: OnError) -> Partial<Batch> {
        self.plan.read(runs, on_error.skip_log().as_ref(), 0, &mut Buffer::default())
    }
}

impl Batch {
    pub(crate) fn export(self) -> Result<()> {
        let schema = self.joined(&[]).arrow_schema(&[])?;
        self.into_arrow(schema, &[]).map(drop)
    }
}
