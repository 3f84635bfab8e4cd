//! What a builder has read, as a column for each leaf or as nested Arrow arrays.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::{ArrayRef, LargeListArray, StructArray};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::{ArrowError, Field};

use super::builder::{Messages, Node, Values};
use super::layout::Cardinality;
use crate::column::{Column, Data, arrow_array, row_span};
use crate::schema::DType;

/// The rows of one field. Text is still bytes, since it may be wanted as those.
#[derive(Clone)]
pub(super) struct Tree<'a> {
    pub name: &'a str,
    /// Also where a message around it is. As in a column, it may be short.
    missing: Vec<bool>,
    /// For a repeated field.
    offsets: Option<Vec<i64>>,
    items: TreeItems<'a>,
}

#[derive(Clone)]
enum TreeItems<'a> {
    /// With its number among all leaves, and its declared dtype.
    Leaf(usize, DType, Column),
    Members(Vec<Tree<'a>>),
}

impl<'a> Messages<'a> {
    /// The wanted fields of so many messages, of which some are `missing`.
    pub fn finish(self, slots: usize, missing: &[bool]) -> Vec<Tree<'a>> {
        self.nodes.into_iter().filter(|it| it.is_wanted).map(|node| node.finish(slots, missing)).collect()
    }
}

impl<'a> Node<'a> {
    fn finish(mut self, slots: usize, outer: &[bool]) -> Tree<'a> {
        let missing = match &self.present {
            Some(present) if present.len() < slots || present.contains(&false) => {
                (0..slots).map(|slot| present.get(slot) != Some(&true)).collect()
            }
            _ => outer.to_vec(),
        };
        let is_single = self.member.cardinality == Cardinality::One;
        if is_single {
            self.fill(slots);
        } else {
            self.starts.resize(slots + 1, self.len as i64);
        }
        let inner = if is_single { &missing[..] } else { &[] };
        let leaf = |dtype, column: Column| {
            TreeItems::Leaf(self.leaf, dtype, column.with_missing(inner.to_vec()).with_missing_emptied())
        };
        let items = match self.values {
            Values::Numbers(scalar, values) => leaf(scalar.dtype, Column::scalars(scalar.dtype, values)),
            Values::Strings(scalar, values, offsets) => {
                leaf(scalar.dtype, Column::strings(false, values, offsets))
            }
            Values::Messages(messages) => TreeItems::Members(messages.finish(self.len, inner)),
        };
        let mut tree =
            Tree { name: &self.member.name, missing, offsets: (!is_single).then_some(self.starts), items };
        if self.member.cardinality == Cardinality::Map
            && let Some(kept) = tree.unreplaced()
        {
            tree.keep_items(&kept, &vec![true; slots]);
        }
        tree
    }
}

impl Tree<'_> {
    /// For a map: whether each entry is the last with its key. `None` if all are.
    fn unreplaced(&self) -> Option<Vec<bool>> {
        let (TreeItems::Members(members), Some(offsets)) = (&self.items, &self.offsets) else { return None };
        let TreeItems::Leaf(.., keys) = &members[0].items else { return None };
        let key = |entry: usize| match &keys.data {
            Data::Strings { values, offsets, .. } => &values[row_span(offsets, entry)],
            Data::Dense { dtype, values, .. } => &values[entry * dtype.size()..][..dtype.size()],
            _ => unreachable!("a key is a scalar"),
        };
        let (mut kept, mut seen) = (None, HashMap::new());
        for entries in (0..offsets.len() - 1).map(|row| row_span(offsets, row)).filter(|it| it.len() > 1) {
            seen.clear();
            seen.shrink_to(4 * entries.len() + 16);
            for earlier in entries.filter_map(|entry| seen.insert(key(entry), entry)) {
                kept.get_or_insert_with(|| vec![true; keys.len()])[earlier] = false;
            }
        }
        kept
    }

    /// Both have a flag for each. No item of a row that goes may stay.
    fn keep_items(&mut self, items: &[bool], rows: &[bool]) {
        let kept = |flags: &[bool]| (0..flags.len()).filter(|&nth| flags[nth]).collect::<Vec<_>>();
        self.missing = kept(rows).into_iter().map(|row| self.missing.get(row) == Some(&true)).collect();
        if let Some(offsets) = &mut self.offsets {
            let mut ends = vec![0];
            for row in kept(rows) {
                ends.push(ends[ends.len() - 1] + kept(&items[row_span(offsets, row)]).len() as i64);
            }
            *offsets = ends;
        }
        match &mut self.items {
            TreeItems::Leaf(.., column) => {
                *column = column.joined(kept(items).iter().map(|&it| (&*column, it..it + 1)))
            }
            TreeItems::Members(members) => members.iter_mut().for_each(|member| {
                let of_row =
                    |(ends, &flag): (&[i64], &bool)| std::iter::repeat_n(flag, (ends[1] - ends[0]) as usize);
                let inner =
                    member.offsets.as_ref().map(|it| it.windows(2).zip(items).flat_map(of_row).collect());
                member.keep_items(&inner.unwrap_or_else(|| items.to_vec()), items);
            }),
        }
    }

    pub fn has_text(&self) -> bool {
        match &self.items {
            TreeItems::Leaf(_, dtype, _) => *dtype == DType::Str,
            TreeItems::Members(members) => members.iter().any(Self::has_text),
        }
    }

    /// Each with its number among all leaves.
    pub fn into_leaves(self) -> Vec<(usize, Column)> {
        let leaves = match self.items {
            TreeItems::Leaf(number, _, column) => vec![(number, column)],
            TreeItems::Members(members) => members.into_iter().flat_map(Self::into_leaves).collect(),
        };
        let Some(offsets) = self.offsets else { return leaves };
        let in_list = |items| Column::list(offsets.clone(), items).with_missing(self.missing.clone());
        leaves.into_iter().map(|(number, items)| (number, in_list(items))).collect()
    }

    /// Of `len` rows. Its text must have been checked, and a map is a list of its entries.
    pub fn into_arrow(self, len: usize) -> Result<ArrayRef, ArrowError> {
        let nulls: Option<NullBuffer> = self
            .missing
            .contains(&true)
            .then(|| (0..len).map(|row| self.missing.get(row) != Some(&true)).collect());
        let count = self.offsets.as_ref().map_or(len, |offsets| offsets[offsets.len() - 1] as usize);
        let items: ArrayRef = match self.items {
            TreeItems::Leaf(_, dtype, column) => {
                let mut column = column.cast(dtype).good;
                // What follows text that is not UTF-8 is left out by the caller.
                let blank = column.missing_row();
                (column.len()..count).for_each(|_| column.append(&blank, 0..1));
                arrow_array(column)?
            }
            TreeItems::Members(members) => {
                let names: Vec<&str> = members.iter().map(|member| member.name).collect();
                let arrays =
                    members.into_iter().map(|it| it.into_arrow(count)).collect::<Result<Vec<_>, _>>()?;
                let fields = names
                    .iter()
                    .zip(&arrays)
                    .map(|(name, it)| Field::new(*name, it.data_type().clone(), true));
                let nulls = nulls.clone().filter(|_| self.offsets.is_none());
                Arc::new(StructArray::try_new(fields.collect(), arrays, nulls)?)
            }
        };
        let Some(offsets) = self.offsets else { return Ok(items) };
        let item = Arc::new(Field::new("item", items.data_type().clone(), true));
        Ok(Arc::new(LargeListArray::try_new(item, OffsetBuffer::new(offsets.into()), items, nulls)?))
    }
}
