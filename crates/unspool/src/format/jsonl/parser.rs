//! A column for each wanted field, from one pass over each record.

use jiter::Peek;

use super::builder::{ColumnBuilder, Item, repeated};
use super::cursor::JsonCursor;
use super::record::{Depth, each_object, on_its_line, skip};
use super::routes::{Leaf, Node, routes};
use crate::buffer::Buffer;
use crate::column::Column;
use crate::column::json::{Scalar, unexpected};
use crate::error::{Error, Partial, Result};
use crate::limits::Limits;
use crate::record::{ParseRequest, Parser, Run, Table, WantedField, unknown_field};
use crate::schema::StoredField;
use crate::schema::arrow_types::WHOLE;

/// The share of a piece's bytes that shows how large its columns will be.
const SHARE_MEASURED: usize = 16;

pub(super) struct JsonParser {
    wants: Vec<WantedField>,
    /// For each want.
    layouts: Vec<StoredField>,
    leaves: Vec<Leaf>,
    nodes: Vec<Node>,
    limits: Limits,
}

impl JsonParser {
    pub fn new(request: ParseRequest) -> Self {
        let (nodes, leaves) = routes(&request);
        let layouts = request.wants.iter().map(WantedField::layout).collect();
        Self { wants: request.wants, layouts, leaves, nodes, limits: request.limits }
    }

    fn finish(&self, column: Column, want: &WantedField, layout: &StoredField) -> Partial<Column> {
        let is_small = self.limits.check_value(column.size() as u64).is_ok();
        let fits = |column: &Column, row| self.limits.check_value(column.value_bytes(row..row + 1) as u64);
        let checked = if is_small { Partial::whole(column) } else { column.checked(fits) };
        checked.then(|column| column.convert(layout, want.guessed))
    }
}

impl Parser for JsonParser {
    fn parse(&self, runs: &[Run], scratch: &mut Buffer) -> Partial<Table> {
        let (records, size) = (runs.iter().map(Run::len).sum(), runs.iter().map(Run::size).sum::<usize>());
        let builder = |(leaf, want): (_, &WantedField)| ColumnBuilder::new(leaf, want.guessed, records);
        let builders = self.leaves.iter().zip(&self.wants).map(builder).collect();
        let mut walk = Walk { parser: self, builders, visited: vec![0; self.nodes.len()], items: 0 };
        let mut done = 0;
        let Partial { good: mut len, mut error } = each_object(runs, &self.limits, scratch, |json, depth| {
            let record = walk.item(0);
            walk.members(json, &self.nodes[0], record, depth)?;
            walk.builders.iter_mut().for_each(|builder| builder.end_item(record));
            let before = done;
            done += json.position();
            if (before..done).contains(&(size / SHARE_MEASURED)) {
                let factor = 1.1 * size.saturating_sub(done) as f64 / done as f64;
                walk.builders.iter_mut().for_each(|builder| builder.expect(factor));
            }
            Ok(())
        });
        let mut columns = Vec::new();
        for ((builder, want), layout) in walk.builders.into_iter().zip(&self.wants).zip(&self.layouts) {
            let finished = self.finish(builder.finish(len), want, layout);
            if let Some(earlier) = finished.error {
                len = finished.good.len();
                error = Some(on_its_line(earlier.in_field(&want.label), runs, len));
            }
            columns.push(finished.good);
        }
        columns.iter_mut().for_each(|column| column.truncate(len));
        Partial { good: Table { len, columns }, error }
    }
}

struct Walk<'p> {
    parser: &'p JsonParser,
    builders: Vec<ColumnBuilder>,
    /// For each node, the last item that had it.
    visited: Vec<u64>,
    items: u64,
}

impl Walk<'_> {
    #[inline]
    fn item(&mut self, lists: usize) -> Item {
        self.items += 1;
        Item { number: self.items, lists }
    }

    #[inline]
    fn each(
        &mut self,
        wants: &[usize],
        mut action: impl FnMut(&mut ColumnBuilder) -> Result<()>,
    ) -> Result<()> {
        for &want in wants {
            action(&mut self.builders[want]).map_err(|error| self.blame(error, want))?;
        }
        Ok(())
    }

    #[cold]
    fn blame(&self, error: Error, want: usize) -> Error {
        error.in_field(&self.parser.wants[want].label)
    }

    fn members(
        &mut self,
        json: &mut JsonCursor<'_>,
        node: &Node,
        item: Item,
        depth: Depth<'_>,
    ) -> Result<()> {
        let (mut key, mut usual) = (json.next_object()?, 0);
        while let Some(name) = key {
            let found = match node.members.get_index(usual) {
                Some((expected, &member)) if expected == name => Some((usual, member)),
                _ => node.members.get_full(name).map(|(at, _, &member)| (at, member)),
            };
            usual = found.map_or(usual, |(at, _)| at + 1);
            match found {
                Some((_, Some(member))) => self.member(json, member, item, depth)?,
                _ if node.is_closed => {
                    let name = format!("{}{name}", node.path);
                    json.next_null().map_err(|_| unknown_field(&name))?;
                }
                _ => {
                    let next = json.peek()?;
                    skip(json, next, depth)?;
                }
            }
            key = json.next_key()?;
        }
        Ok(())
    }

    #[inline]
    fn member(&mut self, json: &mut JsonCursor<'_>, at: usize, item: Item, depth: Depth<'_>) -> Result<()> {
        let (node, next) = (&self.parser.nodes[at], json.peek()?);
        if std::mem::replace(&mut self.visited[at], item.number) == item.number {
            return Err(repeated().in_field(node.path.strip_suffix('/').unwrap_or_default()));
        }
        if node.documents.is_empty() || next == Peek::Null {
            return self.value(json, next, node, item, depth);
        }
        let start = json.position();
        if node.within.is_empty() {
            skip(json, next, depth)
        } else {
            self.value(json, next, node, item, depth)
        }?;
        let is_parent = |&&want: &&usize| self.parser.wants[want].name.starts_with(WHOLE);
        if !matches!(next, Peek::Array | Peek::Object)
            && let Some(&want) = node.documents.iter().find(is_parent)
        {
            return Err(self.blame(unexpected("a single value", "an object or a list").beyond_sample(), want));
        }
        self.each(&node.documents, |builder| {
            builder.push_text(item, |out| {
                out.extend(json.since(start));
                Ok(())
            })
        })
    }

    #[inline]
    fn value(
        &mut self,
        json: &mut JsonCursor<'_>,
        next: Peek,
        node: &Node,
        item: Item,
        depth: Depth<'_>,
    ) -> Result<()> {
        match next {
            Peek::Null => Ok(json.known_null()?),
            Peek::Array => self.list(json, node, item, depth.deeper()?),
            Peek::Object => {
                self.each(&node.typed, |builder| Err(builder.refuse(item, "an object")))?;
                self.members(json, node, item, depth.deeper()?)
            }
            _ if !node.members.is_empty() => {
                Err(self.blame(unexpected("a single value", "an object"), node.within[0]))
            }
            Peek::String => {
                let start = json.position();
                let mut read = |out: &mut Buffer| json.read_string(start, |text| out.extend(text));
                self.each(&node.typed, |builder| builder.push_text(item, &mut read))
            }
            _ => {
                let scalar = Scalar::read(json, next)?;
                self.each(&node.typed, |builder| builder.push_scalar(item, scalar))
            }
        }
    }

    fn list(&mut self, json: &mut JsonCursor<'_>, node: &Node, outer: Item, depth: Depth<'_>) -> Result<()> {
        self.each(&node.within, |builder| builder.start_list(outer))?;
        let mut start = json.known_array()?;
        while let Some(next) = start {
            let item = self.item(outer.lists + 1);
            self.value(json, next, node, item, depth)?;
            node.within.iter().for_each(|&want| self.builders[want].end_item(item));
            start = json.array_step()?;
        }
        node.within.iter().for_each(|&want| self.builders[want].end_list(outer));
        Ok(())
    }
}
