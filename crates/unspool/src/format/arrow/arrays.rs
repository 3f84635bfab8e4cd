//! Some rows of a stored array as an Arrow array, from just the bytes that they take. Arrow validates the result.

use std::ops::Range;

use arrow_array::{Array, OffsetSizeTrait};
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow_data::{ArrayData, ArrayDataBuilder, ByteView, MAX_INLINE_VIEW_LEN};
use arrow_schema::{DataType, Field};

use super::buffers::{Body, Decompressors, Span};
use super::dictionaries::Dictionaries;
use super::layout::Node;
use crate::column::{Column, is_text};
use crate::error::{Error, Result};

/// Strings that are closer than this are read together.
const VIEW_GAP: u64 = 512;

pub(super) struct ArrayReader<'a> {
    pub body: &'a Body,
    pub dictionaries: &'a Dictionaries,
    pub decompressors: &'a mut Decompressors,
}

fn out_of_order() -> Error {
    Error::damaged("the offsets of an array are negative or out of order")
}

impl ArrayReader<'_> {
    pub fn read(&mut self, field: &Field, node: &Node, rows: Range<usize>) -> Result<ArrayData> {
        use DataType as T;
        let data_type = field.data_type();
        if rows.end > node.len {
            return Err(Error::damaged(format!(
                "values claim {} items of an array of {}",
                rows.end, node.len
            )));
        }
        if rows.is_empty() {
            return Ok(ArrayData::new_empty(data_type));
        }
        let nulls = node.validity.as_ref().map(|span| self.bits(span, &rows)).transpose()?;
        let array = ArrayData::builder(data_type.clone()).len(rows.len()).nulls(nulls.map(NullBuffer::new));
        let array = match data_type {
            T::Null => array,
            T::Boolean => array.add_buffer(self.bits(&node.buffers[0], &rows)?.into_inner()),
            T::Utf8 | T::Binary => self.strings::<i32>(array, node, &rows)?,
            T::LargeUtf8 | T::LargeBinary => self.strings::<i64>(array, node, &rows)?,
            T::Utf8View | T::BinaryView => array.buffers(self.views(node, &rows)?),
            T::List(item) | T::Map(item, _) => self.lists::<i32>(array, item, node, &rows)?,
            T::LargeList(item) => self.lists::<i64>(array, item, node, &rows)?,
            T::ListView(item) => self.list_views::<i32>(array, item, node, &rows)?,
            T::LargeListView(item) => self.list_views::<i64>(array, item, node, &rows)?,
            T::FixedSizeList(item, size) => {
                let items =
                    rows.start.saturating_mul(*size as usize)..rows.end.saturating_mul(*size as usize);
                array.add_child_data(self.read(item, &node.children[0], items)?)
            }
            T::Struct(members) => {
                let read =
                    members.iter().zip(&node.children).map(|(it, node)| self.read(it, node, rows.clone()));
                array.child_data(read.collect::<Result<_>>()?)
            }
            T::FixedSizeBinary(size) => {
                array.add_buffer(self.values(&node.buffers[0], &rows, *size as usize)?)
            }
            T::Dictionary(keys, values) => {
                // A column of nulls need not have one.
                let dictionary = self.dictionaries.get(field).cloned().transpose()?;
                array
                    .add_buffer(self.values(&node.buffers[0], &rows, keys.primitive_width().unwrap_or(0))?)
                    .add_child_data(
                        dictionary.map_or_else(|| ArrayData::new_empty(values), |it| it.to_data()),
                    )
            }
            _ if let Some(size) = data_type.primitive_width() => {
                array.add_buffer(self.values(&node.buffers[0], &rows, size)?)
            }
            other => {
                return Err(Error::format(format!("the Arrow type {other} is not supported"))
                    .remedy("Select the other fields"));
            }
        };
        array
            .align_buffers(true)
            .build()
            .map_err(|error| Error::damaged(format!("an array is not valid: {error}")))
    }

    /// Strings of an uncompressed array, read straight into their column. `None` leaves them to [`read`](Self::read).
    pub fn plain_strings(&mut self, field: &Field, node: &Node, rows: &Range<usize>) -> Option<Column> {
        (rows.end <= node.len && !rows.is_empty() && node.nulls == 0).then_some(())?;
        match field.data_type() {
            DataType::Utf8 => self.string_column::<i32>(true, node, rows),
            DataType::LargeUtf8 => self.string_column::<i64>(true, node, rows),
            DataType::Binary => self.string_column::<i32>(false, node, rows),
            DataType::LargeBinary => self.string_column::<i64>(false, node, rows),
            _ => None,
        }
    }

    fn string_column<O>(&mut self, text: bool, node: &Node, rows: &Range<usize>) -> Option<Column>
    where
        O: OffsetSizeTrait + bytemuck::Pod,
    {
        let span =
            Some(&node.buffers[1]).filter(|it| it.codec.is_none() && node.buffers[0].codec.is_none())?;
        let (offsets, bytes) =
            self.offsets::<O>(node, rows).ok().filter(|it| it.1.end as u64 <= span.size)?;
        let offsets: Vec<i64> = offsets.typed_data::<O>().iter().map(|it| it.as_usize() as i64).collect();
        let mut values = crate::buffer::Buffer::try_with_capacity(bytes.len())?;
        self.body
            .file
            .read_at(values.append(bytes.len()), self.body.start + span.start + bytes.start as u64)
            .ok()?;
        (!text || is_text(&values, &offsets)).then(|| Column::strings(text, values, offsets))
    }

    fn bytes(&mut self, span: &Span, range: Range<usize>) -> Result<Buffer> {
        self.body.read(span, range.start as u64..range.end as u64, self.decompressors)
    }

    fn values(&mut self, span: &Span, rows: &Range<usize>, size: usize) -> Result<Buffer> {
        self.bytes(span, rows.start * size..rows.end * size)
    }

    fn numbers<T: bytemuck::Pod>(&mut self, span: &Span, rows: &Range<usize>) -> Result<Vec<T>> {
        Ok(bytemuck::pod_collect_to_vec(&self.values(span, rows, size_of::<T>())?))
    }

    fn bits(&mut self, span: &Span, rows: &Range<usize>) -> Result<BooleanBuffer> {
        let bytes = self.bytes(span, rows.start / 8..rows.end.div_ceil(8))?;
        Ok(BooleanBuffer::new(bytes.bit_slice(rows.start % 8, rows.len()), 0, rows.len()))
    }

    /// Counted from the first, and what they span.
    fn offsets<O: OffsetSizeTrait + bytemuck::Pod>(
        &mut self,
        node: &Node,
        rows: &Range<usize>,
    ) -> Result<(Buffer, Range<usize>)> {
        let mut offsets: Vec<O> = self.numbers(&node.buffers[0], &(rows.start..rows.end + 1))?;
        let (first, last) = (offsets[0], offsets[rows.len()]);
        if first < O::zero() || !offsets.is_sorted() {
            return Err(out_of_order());
        }
        offsets.iter_mut().for_each(|offset| *offset = *offset - first);
        Ok((Buffer::from_vec(offsets), first.as_usize()..last.as_usize()))
    }

    fn strings<O: OffsetSizeTrait + bytemuck::Pod>(
        &mut self,
        array: ArrayDataBuilder,
        node: &Node,
        rows: &Range<usize>,
    ) -> Result<ArrayDataBuilder> {
        let (offsets, bytes) = self.offsets::<O>(node, rows)?;
        Ok(array.add_buffer(offsets).add_buffer(self.bytes(&node.buffers[1], bytes)?))
    }

    fn lists<O: OffsetSizeTrait + bytemuck::Pod>(
        &mut self,
        array: ArrayDataBuilder,
        item: &Field,
        node: &Node,
        rows: &Range<usize>,
    ) -> Result<ArrayDataBuilder> {
        let (offsets, items) = self.offsets::<O>(node, rows)?;
        Ok(array.add_buffer(offsets).add_child_data(self.read(item, &node.children[0], items)?))
    }

    fn list_views<O: OffsetSizeTrait + bytemuck::Pod>(
        &mut self,
        array: ArrayDataBuilder,
        item: &Field,
        node: &Node,
        rows: &Range<usize>,
    ) -> Result<ArrayDataBuilder> {
        let mut offsets: Vec<O> = self.numbers(&node.buffers[0], rows)?;
        let sizes: Vec<O> = self.numbers(&node.buffers[1], rows)?;
        if offsets.iter().chain(&sizes).any(|it| *it < O::zero()) {
            return Err(out_of_order());
        }
        let filled = || offsets.iter().zip(&sizes).filter(|(_, size)| **size > O::zero());
        let first = filled().map(|(offset, _)| *offset).min().unwrap_or_default();
        let end = filled().map(|(offset, size)| offset.as_usize() + size.as_usize()).max().unwrap_or(0);
        for (offset, size) in offsets.iter_mut().zip(&sizes) {
            *offset = if *size > O::zero() { *offset - first } else { O::zero() };
        }
        let items = self.read(item, &node.children[0], first.as_usize()..end)?;
        Ok(array
            .add_buffer(Buffer::from_vec(offsets))
            .add_buffer(Buffer::from_vec(sizes))
            .add_child_data(items))
    }

    /// The views, and then a buffer for each stretch of the bytes that they refer to.
    fn views(&mut self, node: &Node, rows: &Range<usize>) -> Result<Vec<Buffer>> {
        let mut views: Vec<u128> = self.numbers(&node.buffers[0], rows)?;
        let all = views.iter().map(|&view| ByteView::from(view)).enumerate();
        let mut long: Vec<_> = all.filter(|(_, view)| view.length > MAX_INLINE_VIEW_LEN).collect();
        long.sort_unstable_by_key(|(_, view)| (view.buffer_index, view.offset));
        let (mut buffers, mut long) = (Vec::new(), long.into_iter().peekable());
        while let Some(&(_, first)) = long.peek() {
            let (start, mut end) = (u64::from(first.offset), u64::from(first.offset));
            while let Some((row, view)) = long.next_if(|(_, it)| {
                it.buffer_index == first.buffer_index && u64::from(it.offset) <= end + VIEW_GAP
            }) {
                end = end.max(u64::from(view.offset) + u64::from(view.length));
                views[row] = view
                    .with_buffer_index(buffers.len() as u32)
                    .with_offset(view.offset - first.offset)
                    .as_u128();
            }
            let span = node.buffers.get(first.buffer_index as usize + 1);
            let span = span.ok_or_else(|| Error::damaged("a string lies in a buffer that is not there"))?;
            buffers.push(self.bytes(span, start as usize..end as usize)?);
        }
        buffers.insert(0, Buffer::from_vec(views));
        Ok(buffers)
    }
}
