//! Where the buffers of each array lie in the body of a message, and whether they can be as it claims.

use std::collections::VecDeque;

use arrow_data::BufferSpec;
use arrow_ipc::{CompressionType, FieldNode, MetadataVersion};
use arrow_schema::{DataType, Field};

use super::buffers::{Body, Codec, Span};
use super::dictionaries::Dictionaries;
use super::messages::Message;
use crate::error::{Error, Result};

/// Keeps products with the sizes of values in range.
const MOST_VALUES: i64 = 1 << 40;

/// One array.
pub(super) struct Node {
    pub len: usize,
    pub nulls: usize,
    /// Only if it has nulls.
    pub validity: Option<Span>,
    pub buffers: Vec<Span>,
    pub children: Vec<Self>,
}

impl Node {
    /// Its own buffers, and those of the arrays in it.
    pub fn each_buffer(&self, visit: &mut impl FnMut(&Span)) {
        self.validity.iter().chain(&self.buffers).for_each(&mut *visit);
        self.children.iter().for_each(|child| child.each_buffer(visit));
    }
}

pub(super) struct Layout {
    pub roots: Vec<Node>,
    pub is_compressed: bool,
    /// About the bytes that its values take in memory.
    pub size: u64,
}

/// The fields of the arrays in an array. The values of a dictionary are in another message.
pub(super) fn children(data_type: &DataType) -> Vec<&Field> {
    use DataType as T;
    match data_type {
        T::List(item)
        | T::LargeList(item)
        | T::ListView(item)
        | T::LargeListView(item)
        | T::FixedSizeList(item, _)
        | T::Map(item, _) => vec![item],
        T::Struct(members) => members.iter().map(|it| &**it).collect(),
        T::Union(members, _) => members.iter().map(|it| &**it.1).collect(),
        T::RunEndEncoded(ends, values) => vec![ends, values],
        _ => Vec::new(),
    }
}

fn disagree() -> Error {
    Error::damaged("the arrays of a record batch do not fit the schema")
}

impl Layout {
    pub fn read<'a>(
        message: &Message,
        fields: impl Iterator<Item = &'a Field>,
        body: &Body,
        dictionaries: &Dictionaries,
    ) -> Result<Self> {
        let metadata = message.metadata()?;
        let batch =
            metadata.header_as_record_batch().or_else(|| metadata.header_as_dictionary_batch()?.data());
        let batch = batch.ok_or_else(disagree)?;
        let codec = match batch.compression().map(|it| it.codec()) {
            None => None,
            Some(CompressionType::LZ4_FRAME) => Some(Codec::Lz4),
            Some(CompressionType::ZSTD) => Some(Codec::Zstd),
            Some(other) => return Err(Error::format(format!("the compression {other:?} is not supported"))),
        };
        let stored = message.body.end - message.body.start;
        let span = |it: &arrow_ipc::Buffer| {
            let (start, size) = (it.offset() as u64, it.length() as u64);
            if start.checked_add(size).is_none_or(|end| end > stored) {
                return Err(Error::damaged(format!(
                    "a buffer claims {size} bytes at {start}, in a body of {stored}"
                )));
            }
            Ok(Span { start, stored: size, size, codec })
        };
        let mut buffers: VecDeque<Span> =
            batch.buffers().into_iter().flatten().map(span).collect::<Result<_>>()?;
        if codec.is_some() {
            body.read_sizes(buffers.make_contiguous())?;
        }
        let mut walk = Walk {
            nodes: batch.nodes().into_iter().flatten().copied().collect(),
            buffers,
            counts: batch.variadicBufferCounts().into_iter().flatten().collect(),
            unions_have_validity: metadata.version() < MetadataVersion::V5,
            dictionaries,
            size: 0,
        };
        let roots: Vec<Node> = fields.map(|field| walk.node(field)).collect::<Result<_>>()?;
        if !walk.nodes.is_empty() || !walk.buffers.is_empty() {
            return Err(disagree());
        }
        if let Some(root) = roots.iter().find(|root| root.len as i64 != batch.length()) {
            let cause =
                format!("a record batch claims {} rows, and has a column of {}", batch.length(), root.len);
            return Err(Error::damaged(cause));
        }
        Ok(Self { roots, is_compressed: codec.is_some(), size: walk.size })
    }
}

/// What a message lists, in the order of a walk through the schema.
struct Walk<'a> {
    nodes: VecDeque<FieldNode>,
    buffers: VecDeque<Span>,
    /// Of the data buffers of each array of views.
    counts: VecDeque<i64>,
    unions_have_validity: bool,
    dictionaries: &'a Dictionaries,
    size: u64,
}

impl Walk<'_> {
    /// The next, which has at least these bytes.
    fn buffer(&mut self, least: u64) -> Result<Span> {
        let span = self.buffers.pop_front().ok_or_else(disagree)?;
        if span.size < least {
            return Err(Error::damaged(format!(
                "a buffer has {} bytes, and its array claims {least}",
                span.size
            )));
        }
        Ok(span)
    }

    fn node(&mut self, field: &Field) -> Result<Node> {
        let (data_type, stated) = (field.data_type(), self.nodes.pop_front().ok_or_else(disagree)?);
        if !(0..=MOST_VALUES).contains(&stated.length())
            || !(0..=stated.length()).contains(&stated.null_count())
        {
            let cause =
                format!("an array claims {} values and {} nulls", stated.length(), stated.null_count());
            return Err(Error::damaged(cause).in_field(field.name()));
        }
        let (len, nulls, expected) =
            (stated.length() as u64, stated.null_count() as usize, arrow_data::layout(data_type));
        let has_validity = expected.can_contain_null_mask
            || (self.unions_have_validity && matches!(data_type, DataType::Union(..)));
        let validity =
            has_validity.then(|| self.buffer(if nulls > 0 { len.div_ceil(8) } else { 0 })).transpose()?;
        let least = |spec: &BufferSpec| match spec {
            BufferSpec::FixedWidth { byte_width, .. } => len.saturating_mul(*byte_width as u64),
            BufferSpec::BitMap => len.div_ceil(8),
            _ => 0,
        };
        let mut buffers: Vec<Span> =
            expected.buffers.iter().map(|it| self.buffer(least(it))).collect::<Result<_>>()?;
        if expected.variadic {
            for _ in 0..self.counts.pop_front().ok_or_else(disagree)? {
                buffers.push(self.buffer(0)?);
            }
        }
        // These take more as columns than their buffers do.
        let each = match data_type {
            DataType::Null | DataType::FixedSizeBinary(0) | DataType::FixedSizeList(_, 0) => 8,
            DataType::Boolean => 1,
            DataType::Dictionary(..) => self.dictionaries.value_size(field),
            DataType::Struct(members) => members.is_empty().into(),
            _ => 0,
        };
        let sizes = buffers.iter().map(|it| it.size).chain([len.saturating_mul(each)]);
        self.size = sizes.fold(self.size, u64::saturating_add);
        let children =
            children(data_type).into_iter().map(|child| self.node(child)).collect::<Result<_>>()?;
        Ok(Node { len: len as usize, nulls, validity: validity.filter(|_| nulls > 0), buffers, children })
    }
}
