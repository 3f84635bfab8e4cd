//! Records to the columns that are wanted. Other fields are stepped over by their length.

use std::collections::HashMap;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

use super::MessageType;
use super::builder::{Messages, ReadState};
use super::columns::Tree;
use crate::buffer::Buffer;
use crate::column::{Column, pack};
use crate::error::{Error, ErrorKind, Partial, Result};
use crate::limits::Limits;
use crate::payload::{FrameReader, SizeRatio};
use crate::record::{ParseRequest, Parser, Run, Table, WantedField};
use crate::schema::arrow_types::WHOLE;
use crate::schema::{DType, FieldPlace, StoredField};

/// Where a wanted column comes from.
#[derive(Clone, PartialEq)]
enum Source {
    Payload,
    Leaf(usize),
    /// A field of the record with all that is in it: its name, and its leaves.
    Whole(String, Range<usize>),
    /// A declaration that may be absent, and that the message does not have.
    Nothing,
}

pub(crate) struct MessageParser<F> {
    message: Arc<MessageType>,
    wants: Vec<(WantedField, StoredField, Source)>,
    /// For each leaf.
    wanted: Vec<bool>,
    size_ratios: Vec<SizeRatio>,
    limits: Limits,
    frames: PhantomData<F>,
}

impl<F> MessageParser<F> {
    pub fn new(message: Arc<MessageType>, request: ParseRequest) -> Self {
        let mut sources: HashMap<String, Source> =
            message.leaves.iter().enumerate().map(|(nth, it)| (it.name.clone(), Source::Leaf(nth))).collect();
        let mut start = 0;
        for member in &message.members {
            let leaves = start..start + member.scalars().len();
            start = leaves.end;
            sources.insert(format!("{WHOLE}{}", member.name), Source::Whole(member.name.clone(), leaves));
        }
        let mut wanted = vec![false; message.leaves.len()];
        let resolve = |want: WantedField| {
            let source = match want.place {
                FieldPlace::Record => Source::Payload,
                _ => sources.get(&want.name).cloned().unwrap_or(Source::Nothing),
            };
            match &source {
                Source::Leaf(leaf) => wanted[*leaf] = true,
                Source::Whole(_, leaves) => wanted[leaves.clone()].fill(true),
                _ => {}
            }
            let layout = want.layout();
            (want, layout, source)
        };
        let wants = request.wants.into_iter().map(resolve).collect();
        let size_ratios = wanted.iter().map(|_| SizeRatio::default()).collect();
        Self { message, wants, wanted, size_ratios, limits: request.limits, frames: PhantomData }
    }

    /// The rows of a nested field before any whose text is not UTF-8.
    fn whole(&self, tree: &Tree<'_>, len: usize) -> Partial<Column> {
        let is_text = |(leaf, _): &(usize, Column)| self.message.leaves[*leaf].dtype == DType::Str;
        let texts = tree.has_text().then(|| tree.clone().into_leaves()).into_iter().flatten().filter(is_text);
        let first_error =
            texts.map(|(_, column)| column.cast(DType::Str).map(|it| it.len())).min_by_key(|it| it.good);
        first_error.unwrap_or(Partial::whole(len)).then(|good| {
            let array = tree.clone().into_arrow(len).map_err(|error| Error::corrupt(error.to_string()));
            let packed = array.and_then(|array| pack(&*array.slice(0, good)));
            Partial::all_or(packed, || Column::of_strings::<&[u8]>(false, []))
        })
    }

    fn columns(&self, trees: Vec<Tree<'_>>, payloads: &Column, len: usize) -> Vec<Partial<Column>> {
        let whole = |(.., source): &(_, _, Source)| match source {
            Source::Whole(name, _) => Some(self.whole(trees.iter().find(|it| it.name == name)?, len)),
            _ => None,
        };
        let wholes: Vec<_> = self.wants.iter().map(whole).collect();
        let mut leaves: HashMap<usize, Column> = trees.into_iter().flat_map(Tree::into_leaves).collect();
        let mut uses = vec![0; self.wanted.len()];
        for (.., source) in &self.wants {
            if let Source::Leaf(leaf) = source {
                uses[*leaf] += 1;
            }
        }
        let column = |((want, layout, source), whole): (&(WantedField, StoredField, Source), Option<_>)| {
            let stored = match *source {
                Source::Payload => Some(Partial::whole(payloads.clone())),
                Source::Leaf(leaf) => {
                    uses[leaf] -= 1;
                    let column =
                        if uses[leaf] == 0 { leaves.remove(&leaf) } else { leaves.get(&leaf).cloned() };
                    let is_text = self.message.leaves[leaf].dtype == DType::Str && want.dtype != DType::Bytes;
                    column.map(|it| if is_text { it.cast(DType::Str) } else { Partial::whole(it) })
                }
                _ => whole,
            };
            let Some(stored) = stored else { return Partial::whole(Column::absent(len, layout)) };
            let bounded = stored.then(|stored| match self.limits.check_value(stored.size() as u64) {
                Ok(()) => Partial::whole(stored),
                Err(_) => {
                    stored.checked(|it, row| self.limits.check_value(it.value_bytes(row..row + 1) as u64))
                }
            });
            bounded.then(|stored| stored.convert(layout, want.guessed))
        };
        self.wants.iter().zip(wholes).map(column).collect()
    }
}

impl<F: FrameReader> Parser for MessageParser<F> {
    fn parse(&self, runs: &[Run], scratch: &mut Buffer) -> Partial<Table> {
        let mut root = Messages::new(&self.message.members, false, &self.wanted, &mut 0);
        let stored = runs.iter().map(Run::size).sum();
        root.each_leaf(&mut |leaf, values| values.grow_to(self.size_ratios[leaf].expected(stored) / 4 * 5));
        let (mut state, mut slot) = (ReadState::new(&self.limits), 0);
        let (mut bytes, mut ends) = (Buffer::default(), vec![0]);
        let has_fields = self.wanted.contains(&true);
        let has_payload = self.wants.iter().any(|(.., source)| *source == Source::Payload);
        let mut push = |record: &[u8]| -> Result<()> {
            let payload = F::payload(record)?;
            if has_fields {
                root.push_record(slot, payload, &mut state).map_err(|error| match error.kind() {
                    ErrorKind::Corrupt => {
                        error.remedy(format!("Check that the records are of type {}", self.message.name))
                    }
                    _ => error,
                })?;
            }
            if has_payload {
                bytes.extend(payload);
                ends.push(bytes.len() as i64);
            }
            slot += 1;
            Ok(())
        };
        let Partial { good: mut len, mut error } =
            F::each_group(runs, usize::MAX - 1, &self.limits, scratch, |group| {
                let error = (0..group.len()).find_map(|row| Some((row, push(group.record(row)).err()?)));
                Partial { good: error.as_ref().map_or(group.len(), |it| it.0), error: error.map(|it| it.1) }
            });
        root.each_leaf(&mut |leaf, values| self.size_ratios[leaf].note(values.len(), stored));
        let read = self.columns(root.finish(len, &[]), &Column::strings(false, bytes, ends), len);
        let mut columns = Vec::new();
        for ((want, ..), read) in self.wants.iter().zip(read) {
            if read.good.len() < len {
                (len, error) = (read.good.len(), read.error.map(|error| error.in_field(&want.label)));
            }
            columns.push(read.good);
        }
        columns.iter_mut().for_each(|column| column.truncate(len));
        Partial { good: Table { len, columns }, error }
    }
}
