//! The rate and the channels of audio that is declared without them. It takes the records that inference does.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::Poll;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::{Inference, Options, Selection};
use crate::buffer::Buffer;
use crate::catalog::Files;
use crate::codec::audio_header;
use crate::decode::{Plan, Query};
use crate::error::{Error, ErrorKind, Partial, Result};
use crate::record::{Framer, Run};
use crate::scan::{OnError, Scan, Work};
use crate::schema::{Encoding, Field, Schema, hugging_face};

/// By the output names of their fields.
pub(crate) type ClipSurveys = BTreeMap<String, ClipSurvey>;

/// What the headers of a field's clips state.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct ClipSurvey {
    rates: BTreeSet<u32>,
    channels: BTreeSet<usize>,
}

struct ClipSurveying {
    files: Arc<Files>,
    selection: Selection,
    plan: Plan,
}

impl Work for ClipSurveying {
    type Feed = Box<dyn Framer>;
    type Output = ClipSurvey;

    fn open(&self, part: usize) -> Result<Option<Box<dyn Framer>>> {
        let mut framer = self.selection.open(&self.files, part)?;
        framer.iter_mut().for_each(|framer| framer.expect(&self.plan.wanted));
        Ok(framer)
    }

    fn run(&self, runs: &[Run], scratch: &mut Buffer) -> Partial<ClipSurvey> {
        self.plan.read(runs, self.selection.skip_log.as_ref(), 0, scratch).map(|batch| {
            let headers = batch.columns[0].leaf().each_string().filter_map(|it| audio_header(it).ok());
            let (rates, channels) = headers.map(|it| (it.rate, it.channels)).unzip();
            ClipSurvey { rates, channels }
        })
    }

    fn decodes(&self) -> bool {
        true
    }

    fn size(_: &ClipSurvey) -> usize {
        size_of::<ClipSurvey>()
    }
}

impl Options {
    /// Fills in what declarations of audio leave open: from metadata, or else from the clips. Other fields cost no reading.
    pub(super) fn settle_audio(
        &self,
        files: &Arc<Files>,
        sample: &mut Inference,
        schema: &mut Schema,
    ) -> Result<()> {
        for field in &mut schema.fields {
            let Some(&declared) = field.audio() else { continue };
            let stated = || hugging_face::sampling_rate(sample.survey.arrow.as_ref()?, field);
            let mut audio =
                declared.rate.is_none().then(stated).flatten().map_or(declared, |it| declared.rate(it));
            let mut channels = audio.channels;
            if audio.rate.is_none() || audio.dims().len() == 2 && field.dims[1].fixed().is_none() {
                if !sample.clips.contains_key(&field.name) {
                    sample.clips.insert(field.name.clone(), self.survey_clips(files, sample, field)?);
                }
                let seen = &sample.clips[&field.name];
                if let (None, Some(lowest), Some(highest)) =
                    (audio.rate, seen.rates.first(), seen.rates.last())
                    && lowest != highest
                {
                    return Err(Error::schema(format!(
                        "its clips have several rates, from {lowest} to {highest}"
                    ))
                    .remedy("Give audio(rate=...), to which all clips are resampled")
                    .in_field(&field.name));
                }
                audio.rate = audio.rate.or(seen.rates.first().copied());
                channels = channels.or(seen.channels.first().copied().filter(|_| seen.channels.len() == 1));
            }
            for (dim, size) in field.dims.iter_mut().zip([audio.frames(), channels]) {
                dim.fixed().or(size).into_iter().for_each(|size| *dim = size.into());
            }
            field.encoding = Some(Encoding::Audio(audio));
            field.check_audio(&audio).map_err(|error| error.in_field(&field.name))?;
        }
        Ok(())
    }

    fn survey_clips(&self, files: &Arc<Files>, sample: &Inference, field: &Field) -> Result<ClipSurvey> {
        // Reading will meet damage again, after the good records.
        let selection = self.inferred_from(files).on_error(OnError::Skip);
        let fields = vec![field.undecoded().expect("audio has a shape of its own")];
        let plan = sample.plan(Query { fields, ..Query::default() }, files)?;
        let work = ClipSurveying { files: files.clone(), selection: selection.clone(), plan };
        let mut scan = Scan::start(work, selection.len(), self.pacing_for(files)?);
        let mut survey = ClipSurvey::default();
        while !self.cancelled.load(Ordering::Relaxed) {
            match scan.poll(Instant::now() + Duration::from_millis(50)) {
                Poll::Pending => {}
                Poll::Ready(Some(Ok(later))) => {
                    survey.rates.extend(later.rates);
                    survey.channels.extend(later.channels);
                }
                Poll::Ready(Some(Err(error))) if error.kind() == ErrorKind::Io => return Err(error),
                Poll::Ready(_) => return Ok(survey),
            }
        }
        Err(Error::new(ErrorKind::Io, "interrupted"))
    }
}
