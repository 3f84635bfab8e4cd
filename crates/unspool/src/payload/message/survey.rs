//! Fields as the message states them. Records show which are set, and what their bytes hold.

use std::marker::PhantomData;
use std::sync::Arc;

use super::MessageType;
use super::builder::{Messages, ReadState, take_field};
use super::columns::Tree;
use super::layout::{Cardinality, Content, WireEncoding};
use crate::buffer::Buffer;
use crate::codec::sniff;
use crate::error::{ErrorKind, Partial};
use crate::limits::Limits;
use crate::payload::FrameReader;
use crate::protobuf::Wire;
use crate::record::{Group, Run, Surveyor};
use crate::schema::{DType, FieldPlace, FieldSurvey, Survey};

pub(crate) struct MessageSurveyor<F> {
    message: Arc<MessageType>,
    limits: Limits,
    survey: Survey,
    /// For each leaf.
    observed: Vec<FieldSurvey>,
    frames: PhantomData<F>,
}

impl<F: FrameReader> MessageSurveyor<F> {
    pub fn new(message: Arc<MessageType>, limits: Limits) -> Self {
        let observed = vec![FieldSurvey::default(); message.leaves.len()];
        Self { message, limits, survey: Survey::default(), observed, frames: PhantomData }
    }

    fn see_group(&mut self, group: &Group<'_>) -> Partial<usize> {
        let Self { message, limits, survey, observed, .. } = self;
        let mut root = Messages::new(&message.members, false, &vec![true; observed.len()], &mut 0);
        let (mut state, mut slots, mut outcome) = (ReadState::new(limits), 0, Partial::whole(group.len()));
        for row in 0..group.len() {
            state.unknown = 0;
            let payload = F::payload(group.record(row));
            survey.opaque += u64::from(payload.as_ref().is_ok_and(|it| root.contradicts(it, limits)));
            match payload.map(|payload| root.push_record(slots, payload, &mut state)) {
                Ok(Ok(())) => {
                    slots += 1;
                    survey.maybe_opaque += u64::from(state.unknown > 0);
                }
                // Left to reading, which may not want that field.
                Ok(Err(error)) if matches!(error.kind(), ErrorKind::Corrupt | ErrorKind::Limit) => {}
                Ok(Err(error)) | Err(error) => {
                    outcome = Partial { good: row, error: Some(error) };
                    break;
                }
            }
        }
        for (leaf, column) in root.finish(slots, &[]).into_iter().flat_map(Tree::into_leaves) {
            let observed = &mut observed[leaf];
            observed.present += (outcome.good - column.missing.iter().filter(|&&it| it).count()) as u64;
            if message.leaves[leaf].dtype == DType::Bytes {
                for bytes in column.leaf().each_string().filter(|bytes| !bytes.is_empty()) {
                    observed.content.count(1);
                    sniff(bytes, limits).into_iter().for_each(|guess| observed.content.note(guess));
                }
            }
        }
        outcome
    }
}

impl Messages<'_> {
    /// Whether a declared field has another wire type, which no later version of a message would cause.
    fn contradicts(&self, mut message: &[u8], limits: &Limits) -> bool {
        while !message.is_empty()
            && let Ok((number, wire, _)) = take_field(&mut message, limits)
        {
            let Some(member) = self.place(number).map(|place| self.nodes[place].member) else { continue };
            let encoding = match &member.content {
                Content::Scalar(scalar) => scalar.encoding,
                Content::Message(_) => WireEncoding::Serialized,
            };
            let fits = match encoding {
                WireEncoding::Bytes | WireEncoding::Serialized => matches!(wire, Wire::Delimited(_)),
                _ if matches!(wire, Wire::Delimited(_)) => member.cardinality == Cardinality::Repeated,
                WireEncoding::Fixed32 => matches!(wire, Wire::Fixed32(_)),
                WireEncoding::Fixed64 => matches!(wire, Wire::Fixed64(_)),
                _ => matches!(wire, Wire::Varint(_)),
            };
            if !fits {
                return true;
            }
        }
        false
    }
}

impl<F: FrameReader> Surveyor for MessageSurveyor<F> {
    fn see(&mut self, run: &Run, scratch: &mut Buffer) -> Partial<usize> {
        let (runs, limits) = (std::slice::from_ref(run), self.limits);
        let outcome = F::each_group(runs, usize::MAX - 1, &limits, scratch, |group| self.see_group(&group));
        self.survey.records += outcome.good as u64;
        outcome
    }

    fn fields(&self) -> usize {
        self.observed.len()
    }

    fn finish(self: Box<Self>) -> Survey {
        let Self { message, mut survey, observed, .. } = *self;
        for (field, mut observed) in message.leaves.iter().zip(observed) {
            observed.see(Some(if field.dtype.is_string() { DType::Bytes } else { field.dtype }), 1);
            observed.stored_field = Some(Box::new(field.clone()));
            let place = if field.is_feature_list { FieldPlace::Steps } else { FieldPlace::Value };
            survey.fields.insert((field.name.clone(), place), observed);
        }
        survey.whole.see(Some(DType::Bytes), 1);
        survey.whole.present = survey.records;
        Survey { structured: survey.records, arrow: Some(message.schema.clone()), ..survey }
    }
}
