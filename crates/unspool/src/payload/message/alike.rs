//! Runs of repeated messages that have the same fields at the same offsets, such as the points of a line.
//!
//! One item is parsed. The others are only compared with it, and each field is then copied for the whole run.

use super::builder::{Messages, Node, ReadState, Values, take_field};
use super::layout::{Cardinality, WireEncoding};
use crate::error::Result;
use crate::limits::Limits;
use crate::protobuf::{Wire, varint};

/// Bytes of an item, with its tag and length. A larger one spends its time on values.
const LARGEST: usize = 256;
/// Fewer items do not repay the preparation.
const FEWEST: usize = 4;
/// Bytes that are compared at once.
const LANES: usize = 32;

/// Items of one size, one after another.
#[derive(Clone, Copy)]
pub(super) struct StridedItems<'a> {
    pub bytes: &'a [u8],
    pub stride: usize,
    /// The bytes of an item's tag and length.
    pub head: usize,
}

impl StridedItems<'_> {
    pub fn len(&self) -> usize {
        self.bytes.len() / self.stride
    }

    /// A quick look at the last byte of some lengths.
    #[inline(always)]
    pub fn may_be_alike(&self) -> bool {
        let Self { bytes, stride, head } = *self;
        stride <= LARGEST
            && bytes.len() >= FEWEST * stride
            && (1..FEWEST).all(|nth| bytes[nth * stride + head - 1] == bytes[head - 1])
    }

    /// Those at the start that equal the first in the bits of `mask`.
    fn alike(self, mask: &[u8; LARGEST]) -> Self {
        let Self { bytes, stride, .. } = self;
        let differences = |item: &[u8], first: &[u8], mask: &[u8]| {
            item.iter().zip(first).zip(mask).fold(0, |all, ((own, first), mask)| all | (own ^ first) & mask)
        };
        // The mask is zero past the item, so whole vectors do wherever there are bytes enough.
        let (width, mut end) = (stride.next_multiple_of(LANES), stride);
        while let Some(item) = bytes.get(end..end + width) {
            let parts = item.as_chunks::<LANES>().0.iter().zip(bytes.as_chunks::<LANES>().0);
            let mut parts = parts.zip(mask.as_chunks::<LANES>().0);
            if parts.any(|((item, first), mask)| differences(item, first, mask) != 0) {
                return Self { bytes: &bytes[..end], ..self };
            }
            end += stride;
        }
        while bytes.get(end..end + stride).is_some_and(|item| differences(item, bytes, mask) == 0) {
            end += stride;
        }
        Self { bytes: &bytes[..end], ..self }
    }

    /// The `N` bytes at `offset` of each.
    #[inline(always)]
    fn copy<const N: usize>(&self, offset: usize, out: &mut [u8]) {
        for (value, item) in out.as_chunks_mut::<N>().0.iter_mut().zip(self.bytes.chunks_exact(self.stride)) {
            value.copy_from_slice(&item[offset..offset + N]);
        }
    }
}

impl Messages<'_> {
    /// The items at the start that are like the first, unless it cannot be read field by field.
    pub fn alike<'b>(&self, items: StridedItems<'b>, limits: &Limits) -> Option<StridedItems<'b>> {
        // The bits that decide what the fields are, and where they end.
        let mut mask = [0; LARGEST];
        mask[..items.head].fill(0xff);
        let (mut rest, mut last, mut oneofs) = (&items.bytes[items.head..items.stride], 0, 0u64);
        while !rest.is_empty() {
            let (start, tag) = (items.stride - rest.len(), rest.len() - varint::read(rest)?.1.len());
            let (number, wire, is_group) = take_field(&mut rest, limits).ok()?;
            // Where one field replaces another, their order within the item matters.
            let oneof = self.place(number).and_then(|place| self.nodes[place].member.oneof);
            let oneof = oneof.map_or(0, |nth| 1 << (nth % 64));
            if is_group || number <= last || oneofs & oneof != 0 {
                return None;
            }
            (last, oneofs) = (number, oneofs | oneof);
            let (own, value) = mask[start..items.stride - rest.len()].split_at_mut(tag);
            own.fill(0xff);
            match wire {
                Wire::Varint(_) => value.fill(0x80),
                Wire::Delimited(content) => value.split_at_mut(value.len() - content.len()).0.fill(0xff),
                _ => {}
            }
        }
        Some(items.alike(&mask))
    }

    /// Reads such items into the slots from `first` on.
    pub fn read_alike(
        &mut self,
        first: usize,
        items: StridedItems<'_>,
        state: &mut ReadState<'_>,
    ) -> Result<()> {
        let (mut rest, count) = (&items.bytes[items.head..items.stride], items.len());
        while !rest.is_empty() {
            let start = items.stride - rest.len();
            let (number, wire, _) = take_field(&mut rest, state.limits)?;
            let end = items.stride - rest.len();
            let node = self.place(number).map(|place| &mut self.nodes[place]);
            let Some(node) = node.filter(|it| !it.member.is_group) else {
                state.unknown += count as u64;
                continue;
            };
            if !node.is_wanted || node.copy_numbers(first..first + count, items, end, wire) {
                continue;
            }
            for (slot, item) in (first..).zip(items.bytes.chunks_exact(items.stride)) {
                let (_, wire, _) = take_field(&mut &item[start..end], state.limits)?;
                state.unknown += u64::from(!node.add(slot, wire, state)?);
            }
        }
        Ok(())
    }
}

impl Node<'_> {
    /// For a field that ends at `end` in each item. False unless its values are stored as they are read.
    fn copy_numbers(
        &mut self,
        slots: std::ops::Range<usize>,
        items: StridedItems<'_>,
        end: usize,
        wire: Wire<'_>,
    ) -> bool {
        let Values::Numbers(scalar, _) = self.values else { return false };
        let size = match (scalar.encoding, wire) {
            _ if self.member.cardinality != Cardinality::One => return false,
            (WireEncoding::Fixed64, Wire::Fixed64(_)) => 8,
            (WireEncoding::Fixed32, Wire::Fixed32(_)) => 4,
            // Of one byte, since the byte before it ends the tag.
            (WireEncoding::Bool, Wire::Varint(_)) if items.bytes[end - 2] < 0x80 => 1,
            _ => return false,
        };
        if self.len < slots.start {
            self.fill(slots.start);
        }
        let Values::Numbers(_, values) = &mut self.values else { return false };
        let out = values.append::<u8>(size * slots.len());
        match size {
            8 => items.copy::<8>(end - 8, out),
            4 => items.copy::<4>(end - 4, out),
            _ => {
                items.copy::<1>(end - 1, out);
                out.iter_mut().for_each(|it| *it = (*it).min(1));
            }
        }
        self.len = slots.end;
        if let Some(present) = &mut self.present {
            present.resize(slots.start, false);
            present.resize(slots.end, true);
        }
        true
    }
}
