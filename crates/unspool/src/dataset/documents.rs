//! DocumentSurveying the documents whose members are asked for. It takes the records that inference does.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::Poll;
use std::time::{Duration, Instant};

use super::{Options, Selection};
use crate::buffer::Buffer;
use crate::catalog::Files;
use crate::codec::survey_members;
use crate::error::{Error, ErrorKind, Partial, Result};
use crate::record::{Framer, ParseRequest, Parser, Run, WantedField};
use crate::scan::{Scan, Work, retry_skipping};
use crate::schema::{DocumentSurvey, Documents, Encoding, Resolver};

struct DocumentSurveying {
    files: Arc<Files>,
    selection: Selection,
    wanted: Arc<HashSet<String>>,
    parser: Box<dyn Parser>,
    encoding: Encoding,
    asked: BTreeSet<String>,
}

impl Work for DocumentSurveying {
    type Feed = Box<dyn Framer>;
    type Output = DocumentSurvey;

    fn open(&self, part: usize) -> Result<Option<Box<dyn Framer>>> {
        let mut framer = self.selection.open(&self.files, part)?;
        framer.iter_mut().for_each(|framer| framer.expect(&self.wanted));
        Ok(framer)
    }

    fn run(&self, runs: &[Run], scratch: &mut Buffer) -> Partial<DocumentSurvey> {
        let mut survey = DocumentSurvey::asking(self.asked.clone());
        let outcome = retry_skipping(self.selection.skip_log.as_ref(), runs, |runs| {
            let Partial { good: documents, error } =
                self.parser.parse(runs, scratch).then(|mut table| table.columns.remove(0).at_most_one());
            survey_members(&documents, self.encoding, &self.files.limits, &mut survey);
            Some((documents.len(), Run::locate(runs, documents.len(), error?)))
        });
        Partial { good: survey, error: outcome.err() }
    }

    fn decodes(&self) -> bool {
        true
    }

    fn size(survey: &DocumentSurvey) -> usize {
        survey.members.keys().map(|path| 160 + path.len()).sum()
    }
}

impl Options {
    /// Gives `resolver` what it needs for the members among `sources`. Other sources cost no reading.
    pub(super) fn survey_documents<'s>(
        &self,
        files: &Arc<Files>,
        resolver: &Resolver<'_>,
        sources: impl Iterator<Item = &'s str>,
    ) -> Result<()> {
        for (documents, asked) in resolver.unsurveyed(sources) {
            let survey = self.survey_of(files, resolver, &documents, asked)?;
            resolver.documents.insert(documents.name, survey);
        }
        Ok(())
    }

    fn survey_of(
        &self,
        files: &Arc<Files>,
        resolver: &Resolver<'_>,
        documents: &Documents,
        asked: BTreeSet<String>,
    ) -> Result<DocumentSurvey> {
        let Documents { name, encoding, .. } = documents;
        let selection = self.inferred_from(files).on_error(self.on_error);
        let request = ParseRequest {
            wants: vec![WantedField::documents(name, name)],
            stated: vec![None],
            members: HashMap::new(),
            untyped: HashSet::new(),
            all: false,
            in_both_places: HashSet::from([name.clone()]),
            streams: HashMap::new(),
            json: resolver.survey.json.clone(),
            limits: files.limits,
            base: files.base.clone(),
            folders: files.folders.clone(),
        };
        let work = DocumentSurveying {
            files: files.clone(),
            selection: selection.clone(),
            wanted: Arc::new(HashSet::from([name.clone()])),
            parser: files.format.parser(request),
            encoding: *encoding,
            asked: asked.clone(),
        };
        let mut scan = Scan::start(work, selection.len(), self.pacing_for(files)?);
        let mut survey = DocumentSurvey::asking(asked);
        while !self.cancelled.load(Ordering::Relaxed) {
            match scan.poll(Instant::now() + Duration::from_millis(50)) {
                Poll::Pending => {}
                Poll::Ready(Some(Ok(later))) => survey.merge(later),
                // Reading will meet damage again, after the good records.
                Poll::Ready(Some(Err(error))) => {
                    let is_damage = error.kind() != ErrorKind::Io && survey.sound + survey.others > 0;
                    return if is_damage { Ok(survey) } else { Err(error) };
                }
                Poll::Ready(None) => {
                    return Ok(DocumentSurvey { complete: selection.was_complete(files), ..survey });
                }
            }
        }
        Err(Error::new(ErrorKind::Io, "interrupted"))
    }
}
