//! FieldSurveying the records that a schema is inferred from.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Poll;
use std::time::{Duration, Instant};

use super::Selection;
use super::clips::ClipSurveys;
use crate::buffer::Buffer;
use crate::catalog::Files;
use crate::decode::{Plan, Query};
use crate::error::{Error, ErrorKind, Partial, Result};
use crate::index::Index;
use crate::io::{Compression, Reading};
use crate::record::{Framer, OpenFile, Reader, Run};
use crate::scan::{Pacing, Scan, Work, retry_skipping};
use crate::schema::{DocumentSurveys, FieldPlace, Fields, Survey};

/// What inference found.
#[derive(Clone, Default)]
pub(crate) struct Inference {
    pub survey: Survey,
    /// It grows as members are asked for.
    pub documents: DocumentSurveys,
    pub clips: ClipSurveys,
    /// Whether it covers every record.
    pub complete: bool,
    /// Whether all records were asked for, so that the schema must hold every one.
    pub is_exact: bool,
    /// The stored bytes that it covers.
    pub stored: f64,
    pub compressions: BTreeSet<Option<Compression>>,
    /// What ended it early. Reading will meet this again, after the good records.
    pub error: Option<Error>,
}

/// The survey of consecutive records of one file.
struct SurveyedRun {
    file: Arc<OpenFile>,
    survey: Survey,
    /// The stored bytes from the start of the file to their end.
    stored: f64,
}

struct FieldSurveying {
    files: Arc<Files>,
    selection: Selection,
}

impl Work for FieldSurveying {
    type Feed = Box<dyn Framer>;
    type Output = Vec<SurveyedRun>;

    fn open(&self, part: usize) -> Result<Option<Box<dyn Framer>>> {
        self.selection.open(&self.files, part)
    }

    fn run(&self, runs: &[Run], scratch: &mut Buffer) -> Partial<Vec<SurveyedRun>> {
        let mut parts = Vec::new();
        let outcome = retry_skipping(self.selection.skip_log.as_ref(), runs, |runs| {
            let mut done = 0;
            runs.iter().find_map(|run| {
                let Partial { good: survey, error } =
                    self.files.format.surveyor(self.files.limits).survey(run, scratch);
                let good = survey.records as usize;
                parts.push(SurveyedRun {
                    file: run.block.file.clone(),
                    survey,
                    stored: run.bounds()[good] as f64 * run.block.density,
                });
                done += good;
                Some((done, Run::locate(runs, done, error?)))
            })
        });
        Partial { good: parts, error: outcome.err() }
    }

    fn size(parts: &Vec<SurveyedRun>) -> usize {
        parts.iter().map(|part| size_of::<SurveyedRun>() + 160 * part.survey.fields.len()).sum()
    }
}

impl Inference {
    pub fn plan(&self, query: Query, files: &Files) -> Result<Plan> {
        Plan::new(query, files, &self.survey, !self.complete && self.error.is_none())
    }

    pub fn of_indexes(indexes: &[Arc<Index>], files: &Files) -> Option<Self> {
        let mut sample = Self { complete: true, is_exact: true, ..Self::default() };
        let mut is_outdated = false;
        for index in indexes {
            let survey = index.survey()?;
            is_outdated |=
                survey.arrow.is_none() && survey.fields.values().any(|it| it.stored_field.is_some());
            sample.survey.merge(survey);
            sample.stored += index.stamp.size as f64;
            sample.compressions.extend((index.records > 0).then_some(index.compression));
        }
        if is_outdated {
            sample.add_arrow_types(files);
        }
        files.survey_partitions(&mut sample.survey);
        Some(sample)
    }

    /// An index of release 0.1 has no Arrow schema, and nothing of what Hugging Face's features say besides.
    fn add_arrow_types(&mut self, files: &Files) {
        let first_block = Self::of_first_block(files, None).survey;
        let Some(arrow) = first_block.arrow else { return };
        for ((name, place), seen) in first_block.fields {
            // The lists of an `Array2D` were steps.
            let other = if place == FieldPlace::Value { FieldPlace::Steps } else { FieldPlace::Value };
            if self.survey.fields.remove(&(name.clone(), other)).is_some() {
                self.survey.fields.insert((name, place), seen);
            } else if let Some(known) = self.survey.fields.get_mut(&(name, place))
                && let Some((field, stated)) = known.stored_field.as_mut().zip(seen.stored_field)
            {
                known.content.has_palettes = seen.content.has_palettes;
                field.decoded_as = stated.decoded_as;
                field.class_names = field.class_names.take().or(stated.class_names);
                field.time_type = stated.time_type;
            }
        }
        self.survey.merge(Survey { arrow: Some(arrow), ..Survey::default() });
    }

    /// The first block alone: enough to confirm the names of fully declared fields.
    pub fn of_first_block(files: &Files, fields: Option<&Fields>) -> Self {
        let block = files.framer(0, Reading::Sample).ok().flatten().and_then(|mut framer| {
            fields.inspect(|fields| framer.preview(&fields.stored_names()));
            framer.next(Reader::Same).block
        });
        let compressions = block.iter().map(|block| block.file.compression).collect();
        let survey = |block| {
            files.format.surveyor(files.limits).survey(&Run::whole(block), &mut Buffer::default()).good
        };
        let mut survey = block.map(survey).unwrap_or_default();
        survey.close_file();
        files.survey_partitions(&mut survey);
        Self { survey, compressions, ..Self::default() }
    }

    pub fn take(
        files: &Arc<Files>,
        selection: Selection,
        pacing: Pacing,
        cancelled: &AtomicBool,
    ) -> Result<Self> {
        let mut scan = Scan::start(
            FieldSurveying { files: files.clone(), selection: selection.clone() },
            selection.len(),
            pacing,
        );
        let (mut sample, mut current) = (Self::default(), None::<SurveyedRun>);
        loop {
            if cancelled.load(Ordering::Relaxed) {
                return Err(Error::new(ErrorKind::Io, "interrupted"));
            }
            match scan.poll(Instant::now() + Duration::from_millis(50)) {
                Poll::Pending => {}
                Poll::Ready(None) => break,
                Poll::Ready(Some(Err(error))) => sample.error = Some(error),
                Poll::Ready(Some(Ok(parts))) => {
                    for part in parts {
                        sample.add(current.take_if(|current| current.file.index != part.file.index));
                        let current = current.get_or_insert_with(|| SurveyedRun {
                            file: part.file,
                            survey: Survey::default(),
                            stored: 0.0,
                        });
                        current.survey.merge(part.survey);
                        current.stored = part.stored;
                        let fields = current.survey.fields.len().max(sample.survey.fields.len());
                        files
                            .limits
                            .check_fields(fields)
                            .map_err(|error| error.in_file(&current.file.path))?;
                    }
                }
            }
        }
        sample.add(current);
        files.survey_partitions(&mut sample.survey);
        files.limits.check_fields(sample.survey.fields.len())?;
        sample.complete = selection.was_complete(files) && sample.error.is_none();
        Ok(sample)
    }

    fn add(&mut self, file: Option<SurveyedRun>) {
        let Some(mut file) = file else { return };
        file.survey.close_file();
        self.survey.merge(file.survey);
        self.stored += file.stored;
        self.compressions.insert(file.file.compression);
    }
}
