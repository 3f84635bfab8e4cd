//! Alternatives and members of documents. They are settled here, so that a finisher sees one stored column.

use crate::buffer::Buffer;
use crate::codec::{WantedMember, member_columns};
use crate::column::{Column, Data, member_of, row_span};
use crate::error::Partial;
use crate::limits::Limits;
use crate::record::{FieldStorage, Parser, Run, Table, WantedField};
use crate::schema::arrow_types::WHOLE;
use crate::schema::{Alternative, DType, Field};

/// How the values of a field lie, given that of each stored name.
pub(crate) fn storage(field: &Field, storage_of: &dyn Fn(&str) -> FieldStorage) -> FieldStorage {
    let Some(origin) = &field.origin else { return storage_of(&field.source) };
    let of =
        |it: &Alternative| if it.member.is_some() { FieldStorage::Typed } else { storage_of(&it.stored) };
    let common = |one, other| match (one, other) {
        _ if one == other => one,
        (FieldStorage::Packed, _) | (_, FieldStorage::Packed) => FieldStorage::Packed,
        _ => FieldStorage::Inline,
    };
    origin.alternatives.iter().map(of).reduce(common).unwrap_or(FieldStorage::Inline)
}

/// How the columns that a format parses become those that were wanted.
pub(super) struct Origins {
    /// The column of each field of documents, with the members that are taken from it.
    documents: Vec<(usize, Vec<WantedMember>)>,
    /// For each want.
    choices: Vec<Choice>,
    limits: Limits,
}

struct Choice {
    alternatives: Vec<ColumnRef>,
    /// What the columns are cast to if they differ.
    dtype: DType,
    /// Whether a record with an empty list does not have it.
    skips_empty: bool,
    /// For a parent within a struct, which is read whole: the way to it.
    path: Option<String>,
}

#[derive(Clone, Copy)]
enum ColumnRef {
    Stored(usize),
    Member { documents: usize, nth: usize },
}

impl Origins {
    /// Leaves only stored names in `wants`. `None` if it has no others.
    pub fn take(wants: &mut Vec<WantedField>, holds_vectors: bool, limits: Limits) -> Option<Self> {
        wants.iter().find(|want| want.origin.is_some())?;
        let mut origins = Self { documents: Vec::new(), choices: Vec::new(), limits };
        for mut want in std::mem::take(wants) {
            let own = [Alternative { stored: want.name.clone(), member: None }];
            let origin = want.origin.take();
            let alternatives = origin.as_ref().map_or(&own[..], |it| &it.alternatives);
            let root = alternatives.first().and_then(|it| it.stored.strip_prefix(WHOLE));
            let path =
                root.and_then(|root| want.name.strip_prefix(root)?.strip_prefix('/')).map(str::to_owned);
            let alternatives = alternatives.iter().map(|it| origins.place(&want, it, wants)).collect();
            // An encoded value is absent where its list is empty, and a stream where it has no steps.
            let skips_empty = holds_vectors || (want.dtype == DType::Bytes && want.finished.is_none());
            origins.choices.push(Choice { alternatives, dtype: want.dtype, skips_empty, path });
        }
        Some(origins)
    }

    fn place(
        &mut self,
        want: &WantedField,
        alternative: &Alternative,
        stored: &mut Vec<WantedField>,
    ) -> ColumnRef {
        let name = &alternative.stored;
        let Some(member) = alternative.member.clone() else {
            stored.push(WantedField { name: name.clone(), ..want.clone() });
            return ColumnRef::Stored(stored.len() - 1);
        };
        let known = self.documents.iter().position(|(column, _)| stored[*column].name == *name);
        let documents = known.unwrap_or_else(|| {
            self.documents.push((stored.len(), Vec::new()));
            stored.push(WantedField::documents(name, &want.label));
            self.documents.len() - 1
        });
        let members = &mut self.documents[documents].1;
        let guessed_shape = want.guessed_shape && (want.finished.is_some() || want.scalar);
        members.push(WantedMember {
            member,
            layout: want.layout(),
            guessed_dtype: want.guessed,
            guessed_shape,
        });
        ColumnRef::Member { documents, nth: members.len() - 1 }
    }

    /// Around the parser of the wants that [`take`](Self::take) left.
    pub fn around(self, inner: Box<dyn Parser>) -> Box<dyn Parser> {
        Box::new(OriginParser { inner, origins: self })
    }
}

struct OriginParser {
    inner: Box<dyn Parser>,
    origins: Origins,
}

impl Parser for OriginParser {
    fn parse(&self, runs: &[Run], scratch: &mut Buffer) -> Partial<Table> {
        let Partial { good: Table { mut len, columns }, mut error } = self.inner.parse(runs, scratch);
        let mut settle = |column: Partial<Column>| {
            if column.error.is_some() && column.good.len() < len {
                (len, error) = (column.good.len(), column.error);
            }
            column.good
        };
        let mut stored: Vec<Option<Column>> = columns.into_iter().map(Some).collect();
        let mut members: Vec<Vec<Option<Column>>> = Vec::new();
        for (column, wants) in &self.origins.documents {
            let Partial { good, error } = once(&mut stored[*column]).at_most_one();
            let documents =
                settle(Partial { good, error: error.map(|it| it.in_field(&wants[0].layout.name)) });
            let columns = member_columns(&documents, wants, &self.origins.limits);
            members.push(columns.into_iter().map(|it| Some(settle(it))).collect());
        }
        let mut columns = Vec::new();
        for choice in &self.origins.choices {
            let take = |place: &ColumnRef| match *place {
                ColumnRef::Stored(column) => once(&mut stored[column]),
                ColumnRef::Member { documents, nth } => once(&mut members[documents][nth]),
            };
            let mut all: Vec<Column> = choice.alternatives.iter().map(take).collect();
            // A format gives the nearest dtype that it stores, and text as bytes.
            if all.iter().any(|it| it.dtype() != all[0].dtype()) {
                let dtype = if choice.dtype.is_string() { DType::Bytes } else { choice.dtype };
                all = all.into_iter().map(|it| settle(it.cast(dtype))).collect();
            }
            let column = choice.first_present(all);
            columns.push(match &choice.path {
                Some(path) if column.shape().is_empty() => settle(member_of(&column, path)),
                Some(path) => {
                    let member = column.at_most_one().then(|whole| member_of(&whole, path));
                    settle(member).into_list().with_missing_emptied()
                }
                None => column,
            });
        }
        columns.iter_mut().for_each(|column| column.truncate(len));
        Partial { good: Table { len, columns }, error }
    }
}

fn once(column: &mut Option<Column>) -> Column {
    column.take().expect("each column serves one want")
}

impl Choice {
    fn first_present(&self, mut all: Vec<Column>) -> Column {
        if all.len() == 1 {
            return all.remove(0);
        }
        let is_empty = |column: &Column, row| match &column.data {
            Data::List { offsets, .. } => self.skips_empty && row_span(offsets, row).is_empty(),
            _ => false,
        };
        let choose = |row| {
            let mut present = (0..all.len()).filter(|&nth| !all[nth].is_missing(row));
            present.clone().find(|&nth| !is_empty(&all[nth], row)).or(present.next())
        };
        let len = all.iter().map(Column::len).min().unwrap_or(0);
        let chosen: Vec<Option<usize>> = (0..len).map(choose).collect();
        let first = chosen.iter().flatten().next().copied().unwrap_or(0);
        // Most batches have just one of them, which need not be copied.
        if chosen.iter().flatten().all(|&nth| nth == first) {
            return all.swap_remove(first);
        }
        all[0].joined(chosen.iter().enumerate().map(|(row, nth)| (&all[nth.unwrap_or(0)], row..row + 1)))
    }
}
