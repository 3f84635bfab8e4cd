//! Observing the fields of records.

use super::Run;
use crate::buffer::Buffer;
use crate::error::Partial;
use crate::limits::Limits;
use crate::schema::Survey;

/// Is shown records of one file, in order. It may get faster as it comes to know them.
pub(crate) trait Surveyor: Send {
    /// Gives the number of good records.
    fn see(&mut self, run: &Run, scratch: &mut Buffer) -> Partial<usize>;

    /// How many fields it has seen.
    fn fields(&self) -> usize;

    /// False once it holds what would only count against a limit in further runs.
    fn can_continue(&self) -> bool {
        true
    }

    fn finish(self: Box<Self>) -> Survey;
}

impl dyn Surveyor {
    pub fn survey(mut self: Box<Self>, run: &Run, scratch: &mut Buffer) -> Partial<Survey> {
        self.see(run, scratch).map(|_| self.finish())
    }
}

type OfRun = fn(&Run, &Limits, &mut Buffer) -> Partial<Survey>;

/// For a format that surveys each run by itself.
pub(crate) struct RunByRun {
    of_run: OfRun,
    limits: Limits,
    survey: Survey,
}

impl RunByRun {
    pub fn boxed(of_run: OfRun, limits: Limits) -> Box<dyn Surveyor> {
        Box::new(Self { of_run, limits, survey: Survey::default() })
    }
}

impl Surveyor for RunByRun {
    fn see(&mut self, run: &Run, scratch: &mut Buffer) -> Partial<usize> {
        (self.of_run)(run, &self.limits, scratch).map(|survey| {
            let records = survey.records as usize;
            self.survey.merge(survey);
            records
        })
    }

    fn fields(&self) -> usize {
        self.survey.fields.len()
    }

    fn finish(self: Box<Self>) -> Survey {
        self.survey
    }
}
