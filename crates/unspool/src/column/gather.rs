//! A column from values that come one at a time, and whose dtype and shape show only as they do.

use super::{Column, mark};
use crate::buffer::Buffer;
use crate::error::{Error, Partial, Result};
use crate::limits::check_dims;
use crate::schema::{DType, Dim, Element};
use crate::text::counted;

/// The structure of the values, each list before its items.
#[derive(Clone, Copy, PartialEq)]
enum Node {
    Missing,
    /// Elements in a shape, whose sizes are the next in `sizes`. A regular list becomes one.
    Array {
        rank: usize,
    },
    List {
        len: usize,
    },
}

/// Takes the values of one field.
#[derive(Default)]
pub struct Gatherer {
    /// Of the elements so far, and of the first array that had none.
    dtype: Option<DType>,
    hint: Option<DType>,
    values: Buffer,
    string_ends: Vec<i64>,
    nodes: Vec<Node>,
    sizes: Vec<usize>,
    depth: usize,
    pub(crate) rows: usize,
    /// Whether any value was a list, and any needs float64: Python's own floats do not.
    pub(crate) had_list: bool,
    pub(crate) had_float64: bool,
    /// Whether the text is JSON.
    pub(crate) is_json: bool,
}

/// The rows that were gathered.
pub(crate) struct Gathered {
    /// With every dimension open.
    pub column: Column,
    /// What all rows have in common.
    pub shape: Vec<Dim>,
    /// Whether anything showed the dtype.
    pub has_dtype: bool,
}

impl Gatherer {
    #[inline]
    fn add(&mut self, node: Node) {
        self.nodes.push(node);
        self.rows += usize::from(self.depth == 0);
    }

    /// Adds a missing value.
    #[inline]
    pub fn missing(&mut self) {
        self.add(Node::Missing);
    }

    /// Adds a number whose width nobody chose.
    #[inline]
    pub fn number<T: Element>(&mut self, value: T) -> Result<()> {
        self.add(Node::Array { rank: 0 });
        self.elements(T::DTYPE, bytemuck::bytes_of(&value))
    }

    /// Adds an array of native-endian elements.
    pub fn array(&mut self, dtype: DType, shape: &[usize], bytes: &[u8]) -> Result<()> {
        self.add(Node::Array { rank: shape.len() });
        self.sizes.extend(shape);
        if bytes.is_empty() {
            self.hint.get_or_insert(dtype);
            return super::check_extent(shape.iter().copied(), 0);
        }
        self.had_float64 |= dtype == DType::Float64;
        self.elements(dtype, bytes)
    }

    #[inline]
    fn elements(&mut self, dtype: DType, bytes: &[u8]) -> Result<()> {
        if *self.dtype.get_or_insert(dtype) == dtype {
            self.values.extend(bytes);
            return Ok(());
        }
        let (own, common) = self.widen(dtype)?;
        let cast = |dtype, values| Column::scalars(dtype, values).cast_exactly(common).into_result();
        let is_wide = |dtype: DType, bytes: &[u8]| {
            dtype.is_integer()
                && Column::scalars(dtype, Buffer::copy_of(bytes)).cast_exactly(DType::Float32).error.is_some()
        };
        self.had_float64 |= common == DType::Float64 && (is_wide(own, &self.values) || is_wide(dtype, bytes));
        if own != common {
            let widened = cast(own, std::mem::take(&mut self.values))?;
            self.values.extend(widened.values().map_or(&[][..], |values| values));
        }
        self.values.extend(cast(dtype, Buffer::copy_of(bytes))?.values().map_or(&[][..], |values| values));
        Ok(())
    }

    /// The dtype so far, and the one from now on.
    #[cold]
    fn widen(&mut self, dtype: DType) -> Result<(DType, DType)> {
        let own = self.dtype.unwrap_or(dtype);
        let mixed = || Error::schema(format!("it has {dtype} where earlier values have {own}"));
        Ok((own, *self.dtype.insert(own.common(dtype).ok_or_else(mixed)?)))
    }

    /// Adds bytes, which are UTF-8 if `text`.
    #[inline]
    pub fn string(&mut self, text: bool, bytes: &[u8]) -> Result<()> {
        let dtype = if text { DType::Str } else { DType::Bytes };
        if self.dtype != Some(dtype) {
            self.widen(dtype)?;
        }
        self.add(Node::Array { rank: 0 });
        self.values.extend(bytes);
        self.string_ends.push(self.values.len() as i64);
        Ok(())
    }

    /// Adds a JSON document.
    pub fn json(&mut self, text: &str) -> Result<()> {
        self.is_json = true;
        self.string(true, text.as_bytes())
    }

    /// Adds a list, whose items `fill` adds and counts.
    pub fn list<E: From<Error>>(
        &mut self,
        fill: impl FnOnce(&mut Self) -> Result<usize, E>,
    ) -> Result<(), E> {
        check_dims(self.depth + 1)?;
        let (at, sizes_at) = (self.nodes.len(), self.sizes.len());
        self.add(Node::Missing);
        (self.had_list, self.depth) = (true, self.depth + 1);
        let len = fill(self)?;
        self.depth -= 1;
        let (items, sizes) = (&self.nodes[at + 1..], &self.sizes[sizes_at..]);
        self.nodes[at] = match items.first().copied().unwrap_or(Node::Array { rank: 0 }) {
            first @ Node::Array { rank }
                if items.iter().all(|item| *item == first)
                    && sizes[rank..] == sizes[..sizes.len() - rank] =>
            {
                self.nodes.truncate(at + 1);
                self.sizes.truncate(sizes_at + rank);
                self.sizes.insert(sizes_at, len);
                Node::Array { rank: rank + 1 }
            }
            _ => Node::List { len },
        };
        Ok(())
    }

    /// Bytes of memory in use.
    pub(crate) fn size(&self) -> usize {
        self.values.len()
            + size_of::<Node>() * self.nodes.len()
            + 8 * (self.sizes.len() + self.string_ends.len())
    }

    /// Among lists of dicts, an empty list is a document too.
    fn empty_lists_to_json(&mut self) {
        let is_flat = |node: &Node| matches!(node, Node::Missing | Node::Array { rank: ..=1 });
        if self.sizes.is_empty() || self.sizes.iter().any(|&size| size > 0) || !self.nodes.iter().all(is_flat)
        {
            return;
        }
        let (texts, mut ends) =
            (std::mem::take(&mut self.values), std::mem::take(&mut self.string_ends).into_iter());
        let mut start = 0;
        for node in self.nodes.iter_mut().filter(|node| **node != Node::Missing) {
            let end = if *node == (Node::Array { rank: 0 }) { ends.next() } else { None };
            let text = end.map(|end| &texts[std::mem::replace(&mut start, end as usize)..end as usize]);
            self.values.extend(text.unwrap_or(b"[]"));
            self.string_ends.push(self.values.len() as i64);
            *node = Node::Array { rank: 0 };
        }
        self.sizes.clear();
        self.dtype.get_or_insert(DType::Str);
    }

    /// Gives up the rows. Where they leave the dtype or the rank open, these count.
    pub(crate) fn take(&mut self, dtype: Option<DType>, least_rank: usize) -> Partial<Gathered> {
        if self.is_json && self.dtype.is_none_or(DType::is_string) {
            self.empty_lists_to_json();
        }
        let known = self.dtype.or(dtype).or(self.hint);
        let (mut levels, mut rank, mut open) = (0, 0, Vec::new());
        // Beside arrays that have rows, one that has none says nothing of the shape.
        let (mut sizes, mut empty_rank, mut has_rows) = (&self.sizes[..], 0, false);
        for node in &self.nodes {
            let depth = open.len();
            open.last_mut().into_iter().for_each(|left| *left -= 1);
            match *node {
                Node::Missing => {}
                Node::Array { rank: own } => match sizes.split_off(..own).unwrap_or_default() {
                    [0, ..] => (rank, empty_rank) = (rank.max(depth + 1), empty_rank.max(depth + own)),
                    _ => (rank, has_rows) = (rank.max(depth + own), true),
                },
                Node::List { len } => open.push(len),
            }
            levels = levels.max(open.len());
            while open.pop_if(|left| *left == 0).is_some() {}
        }
        let rank = if has_rows { rank } else { empty_rank };
        let rank = rank.max(levels).max(if self.dtype.is_none() { least_rank } else { 0 });
        // TensorFlow wants a kind even for an empty list.
        let dtype = known.unwrap_or(if rank > 0 { DType::Int64 } else { DType::Bytes });
        let levels = if dtype.is_string() { rank } else { levels };
        let mut builder = ListBuilder {
            nodes: self.nodes.iter(),
            sizes: &self.sizes,
            levels: vec![(vec![0], Vec::new()); levels + 1],
            shapes: Vec::new(),
            seen: vec![None; rank],
            has_rows,
        };
        let error = (0..self.rows).find_map(|row| Some((row, builder.node(0).err()?)));
        builder.shape_empty_arrays();
        let ListBuilder { levels: mut lists, shapes, seen, .. } = builder;
        let values = std::mem::take(&mut self.values);
        let flat = match dtype.is_string() {
            true => Column::strings(dtype == DType::Str, values, [&[0], &self.string_ends[..]].concat()),
            false => Column::scalars(dtype, values),
        };
        let wrap = |items, (ends, missing)| {
            let mut list = Column::list(ends, items).with_missing(missing);
            list.truncate(usize::MAX);
            list
        };
        let cells = lists.pop().into_iter().fold(flat, wrap).shaped(&vec![Dim::Any; rank - levels], shapes);
        let mut column = lists.into_iter().rev().fold(cells, wrap);
        column.truncate(error.as_ref().map_or(usize::MAX, |error| error.0));
        (self.dtype, self.hint, self.rows) = (None, None, 0);
        self.nodes.clear();
        self.sizes.clear();
        self.string_ends.clear();
        let shape =
            seen.into_iter().map(|dim| dim.filter(|dim| *dim != Dim::Fixed(0)).unwrap_or(Dim::Any)).collect();
        Partial {
            good: Gathered { column, shape, has_dtype: known.is_some() },
            error: error.map(|error| error.1),
        }
    }
}

/// Lays nodes out as levels of lists around arrays of one rank.
struct ListBuilder<'a> {
    nodes: std::slice::Iter<'a, Node>,
    sizes: &'a [usize],
    /// The ends and the missing flags of each level. The last has the arrays, and counts elements.
    levels: Vec<(Vec<i64>, Vec<bool>)>,
    shapes: Vec<i64>,
    /// For each axis.
    seen: Vec<Option<Dim>>,
    /// Whether any array has.
    has_rows: bool,
}

impl ListBuilder<'_> {
    fn node(&mut self, depth: usize) -> Result<()> {
        match self.nodes.next() {
            Some(&Node::List { len }) => {
                self.see(depth, len);
                (0..len).try_for_each(|_| self.node(depth + 1))?;
                self.end(depth, len);
            }
            Some(&Node::Array { rank }) => {
                let shape = self.sizes.split_off(..rank).unwrap_or_default();
                if depth + rank < self.seen.len() && !shape.contains(&0) {
                    let (own, most) = (counted(depth + rank, "dimension"), self.seen.len());
                    return Err(Error::schema(format!("it has {own} where other values have {most}")));
                }
                let telling = if self.has_rows && shape.first() == Some(&0) { &shape[..1] } else { shape };
                telling.iter().enumerate().for_each(|(axis, &size)| self.see(depth + axis, size));
                self.array(depth, shape);
            }
            _ => {
                let (ends, missing) = &mut self.levels[depth];
                mark(missing, ends.len() - 1);
                self.array(depth, &[0]);
            }
        }
        Ok(())
    }

    #[inline]
    fn array(&mut self, depth: usize, shape: &[usize]) {
        if depth + 1 < self.levels.len() {
            (0..shape[0]).for_each(|_| self.array(depth + 1, &shape[1..]));
            return self.end(depth, shape[0]);
        }
        let sizes = shape.iter().map(|&size| size as i64).chain(std::iter::repeat(0));
        self.shapes.extend(sizes.take(self.seen.len() - depth));
        self.end(depth, shape.iter().product());
    }

    /// Gives arrays with no rows the further dimensions that they lack and the others agree on.
    fn shape_empty_arrays(&mut self) {
        let dims @ [_, _, ..] = &self.seen[self.levels.len() - 1..] else { return };
        for shape in self.shapes.chunks_exact_mut(dims.len()).filter(|shape| shape[0] == 0) {
            for (size, dim) in shape.iter_mut().zip(dims).skip(1).filter(|(size, _)| **size == 0) {
                *size = dim.as_ref().and_then(Dim::fixed).map_or(*size, |fixed| fixed as i64);
            }
        }
    }

    #[inline]
    fn end(&mut self, depth: usize, len: usize) {
        let ends = &mut self.levels[depth].0;
        ends.push(ends[ends.len() - 1] + len as i64);
    }

    fn see(&mut self, axis: usize, size: usize) {
        let seen = self.seen[axis].get_or_insert(Dim::Fixed(size));
        if *seen != Dim::Fixed(size) {
            *seen = Dim::Any;
        }
    }
}
