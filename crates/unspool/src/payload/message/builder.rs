//! Messages on the wire to the values of each field, in one pass and with no object for a message.
//!
//! Each message of one place in the tree has a slot, and a field is written to the slot of its message, which is
//! always the last. Earlier slots are filled in only then. So absent fields cost nothing here, and reading a second
//! occurrence into the same slot merges the two as protobuf does.

use super::alike::StridedItems;
use super::layout::{Cardinality, Content, Member, Scalar, WireEncoding};
use crate::allowance;
use crate::buffer::Buffer;
use crate::column::mark;
use crate::error::Result;
use crate::limits::Limits;
use crate::protobuf::{Wire, delimited, malformed, next_field, varint};

/// Fields with lower numbers are found in a table.
const DIRECT: usize = 128;
/// Bytes of values between two requests to the scan.
const ASKED_EVERY: usize = 256 << 10;

/// The values of one field.
pub(super) struct Node<'a> {
    pub member: &'a Member,
    pub is_wanted: bool,
    /// Whether it is a wanted list of messages, among which runs of like ones are looked for.
    has_runs: bool,
    /// The number of its first leaf among all.
    pub leaf: usize,
    /// For a repeated field: the first item of each slot so far.
    pub starts: Vec<i64>,
    /// For a field that can be missing: the slots that have it.
    pub present: Option<Vec<bool>>,
    /// How many items, or for a single field slots, are filled in.
    pub len: usize,
    pub values: Values<'a>,
}

pub(super) enum Values<'a> {
    Numbers(&'a Scalar, Buffer),
    /// With where each starts, and the last one ends.
    Strings(&'a Scalar, Buffer, Vec<i64>),
    Messages(Box<Messages<'a>>),
}

/// The fields of the messages at one place in the tree.
pub(super) struct Messages<'a> {
    /// In the order of their numbers.
    pub nodes: Vec<Node<'a>>,
    /// Their places by number, plus one.
    direct: [u8; DIRECT],
    /// For each oneof: the field that was set last.
    cases: Vec<usize>,
    /// The bytes that a slot takes, even for an empty message.
    width: usize,
}

/// What goes with a builder from record to record.
pub(super) struct ReadState<'a> {
    pub limits: &'a Limits,
    /// Fields that the type does not declare, or with another wire type.
    pub unknown: u64,
    /// Bytes of slots and of numbers: in all, before this record, and as far as they were asked for.
    spent: usize,
    before: usize,
    asked: usize,
}

impl<'a> ReadState<'a> {
    pub fn new(limits: &'a Limits) -> Self {
        Self { limits, unknown: 0, spent: 0, before: 0, asked: 0 }
    }

    /// Two bytes make an empty message, which has a slot in each of its leaves.
    #[inline]
    fn spend(&mut self, bytes: usize) -> Result<()> {
        self.spent += bytes;
        if self.spent - self.asked < ASKED_EVERY { Ok(()) } else { self.ask() }
    }

    #[cold]
    fn ask(&mut self) -> Result<()> {
        let value_size = self.limits.value_size.max(Limits::default().value_size);
        Limits { value_size, ..*self.limits }.check_value((self.spent - self.before) as u64)?;
        allowance::take(self.spent - std::mem::replace(&mut self.asked, self.spent))
    }
}

impl<'a> Messages<'a> {
    /// `wanted` has a flag for each leaf, and `leaf` counts those that have been passed.
    pub fn new(members: &'a [Member], is_entry: bool, wanted: &[bool], leaf: &mut usize) -> Self {
        let mut nodes: Vec<Node<'a>> =
            members.iter().map(|it| Node::new(it, is_entry, wanted, leaf)).collect();
        // The keys of a map decide which of its values count.
        nodes[0].is_wanted |= is_entry;
        let mut direct = [0; DIRECT];
        for (place, member) in (1..).zip(members.iter().take_while(|it| (it.number as usize) < DIRECT)) {
            direct[member.number as usize] = place;
        }
        let oneofs = members.iter().filter_map(|it| it.oneof).max().map_or(0, |last| last + 1);
        let width = nodes.iter().filter(|it| it.is_wanted).map(Node::width).sum();
        Self { nodes, direct, cases: vec![usize::MAX; oneofs], width }
    }

    /// Reads a record into its slot, or leaves nothing of it.
    pub fn push_record(&mut self, slot: usize, payload: &[u8], state: &mut ReadState<'_>) -> Result<()> {
        state.before = state.spent;
        let read = state.spend(self.width).and_then(|()| self.read(slot, payload, state));
        read.inspect_err(|_| self.truncate(slot))
    }

    /// Shows the values of each wanted leaf, with its number.
    pub fn each_leaf(&mut self, visit: &mut impl FnMut(usize, &mut Buffer)) {
        for node in self.nodes.iter_mut().filter(|it| it.is_wanted) {
            match &mut node.values {
                Values::Numbers(_, values) | Values::Strings(_, values, _) => visit(node.leaf, values),
                Values::Messages(messages) => messages.each_leaf(visit),
            }
        }
    }

    fn truncate(&mut self, slots: usize) {
        self.nodes.iter_mut().filter(|it| it.is_wanted).for_each(|node| node.truncate(slots));
    }

    #[inline(always)]
    pub fn place(&self, number: u64) -> Option<usize> {
        match self.direct.get(number as usize) {
            Some(&place) => usize::from(place).checked_sub(1),
            None => self.nodes.binary_search_by_key(&number, |it| it.member.number.into()).ok(),
        }
    }

    fn read(&mut self, slot: usize, mut message: &[u8], state: &mut ReadState<'_>) -> Result<()> {
        while !message.is_empty() {
            let bytes = message;
            let (number, wire, is_group) = take_field(&mut message, state.limits)?;
            let Some(place) = self.place(number) else {
                state.unknown += 1;
                continue;
            };
            let node = &mut self.nodes[place];
            if let (true, Wire::Delimited(content), false) = (node.has_runs, wire, is_group) {
                let stride = bytes.len() - message.len();
                let items = StridedItems { bytes, stride, head: stride - content.len() };
                if items.may_be_alike()
                    && let Some(size) = node.push_alike(slot, items, state)?
                {
                    message = &bytes[size..];
                    continue;
                }
            }
            let is_known = is_group == node.member.is_group
                && match node.is_wanted {
                    true => node.add(slot, wire, state)?,
                    false => node.member.oneof.is_none() || accepts(node.member, wire),
                };
            if !is_known {
                state.unknown += 1;
            } else if let Some(oneof) = node.member.oneof {
                let earlier = std::mem::replace(&mut self.cases[oneof], place);
                self.nodes
                    .get_mut(earlier)
                    .filter(|_| earlier != place)
                    .into_iter()
                    .for_each(|it| it.truncate(slot));
            }
        }
        Ok(())
    }
}

/// The next field of a message that has one. A group comes as its content, and is marked.
#[inline(always)]
pub(super) fn take_field<'a>(message: &mut &'a [u8], limits: &Limits) -> Result<(u64, Wire<'a>, bool)> {
    if let Some((number, wire, rest)) = usual_field(message) {
        *message = rest;
        return Ok((number, wire, false));
    }
    let (number, content, rest) = group(message, limits)?;
    *message = rest;
    Ok((number, Wire::Delimited(content), true))
}

/// With the bytes after it. It has no closures, which the compiler left as calls.
#[inline(always)]
fn usual_field(message: &[u8]) -> Option<(u64, Wire<'_>, &[u8])> {
    let (tag @ 8..=0xffff_ffff, tail) = varint::read(message)? else { return None };
    let (wire, rest) = match tag & 7 {
        0 => {
            let (value, rest) = varint::read(tail)?;
            (Wire::Varint(value), rest)
        }
        1 => (Wire::Fixed64(tail.get(..8)?), &tail[8..]),
        2 => {
            let (content, rest) = delimited(tail)?;
            (Wire::Delimited(content), rest)
        }
        5 => (Wire::Fixed32(tail.get(..4)?), &tail[4..]),
        _ => return None,
    };
    Some((tag >> 3, wire, rest))
}

/// Its number, its content and the bytes after it. Or says what is wrong with the field.
#[cold]
fn group<'a>(message: &'a [u8], limits: &Limits) -> Result<(u64, &'a [u8], &'a [u8])> {
    let mut after = message;
    let (number, _) = next_field(&mut after, limits)?.ok_or_else(|| malformed("a field is missing"))?;
    let inner = varint::read(&message[..message.len() - after.len()]).map_or(&[][..], |(_, rest)| rest);
    let mut rest = inner;
    while varint::read(rest).is_some_and(|(tag, _)| tag & 7 != 4) {
        next_field(&mut rest, limits)?;
    }
    Ok((number, &inner[..inner.len() - rest.len()], after))
}

/// The bits of a number in its dtype, unless the field counts as unknown.
#[inline(always)]
fn number(scalar: &Scalar, wire: Wire<'_>) -> Option<u64> {
    Some(match (scalar.encoding, wire) {
        (WireEncoding::Fixed32, Wire::Fixed32(bytes)) => u32::from_le_bytes(*bytes.first_chunk()?).into(),
        (WireEncoding::Fixed64, Wire::Fixed64(bytes)) => u64::from_le_bytes(*bytes.first_chunk()?),
        (WireEncoding::Bool, Wire::Varint(value)) => (value != 0).into(),
        (WireEncoding::Varint64, Wire::Varint(value)) => value,
        (WireEncoding::Varint32, Wire::Varint(value)) => {
            let is_declared = |all: &Vec<i32>| all.binary_search(&(value as i32)).is_ok();
            scalar.closed.as_ref().is_none_or(is_declared).then_some(value as u32)?.into()
        }
        (WireEncoding::ZigZag32, Wire::Varint(value)) => {
            ((value as u32 >> 1) ^ (value as u32 & 1).wrapping_neg()).into()
        }
        (WireEncoding::ZigZag64, Wire::Varint(value)) => (value >> 1) ^ (value & 1).wrapping_neg(),
        _ => return None,
    })
}

#[inline(always)]
fn push_number(values: &mut Buffer, size: usize, bits: u64) {
    match size {
        8 => values.push(bits),
        4 => values.push(bits as u32),
        _ => values.push(bits as u8),
    }
}

/// Whether this is a value of a single field.
fn accepts(member: &Member, wire: Wire<'_>) -> bool {
    match &member.content {
        Content::Scalar(scalar) if !scalar.dtype.is_string() => number(scalar, wire).is_some(),
        _ => matches!(wire, Wire::Delimited(_)),
    }
}

/// Appends packed numbers.
fn push_run(scalar: &Scalar, mut run: &[u8], values: &mut Buffer, state: &mut ReadState<'_>) -> Result<()> {
    let (size, cut) = (scalar.default.len(), || malformed("packed numbers end within one"));
    if matches!(scalar.encoding, WireEncoding::Fixed32 | WireEncoding::Fixed64) {
        return run.len().is_multiple_of(size).then(|| values.extend(run)).ok_or_else(cut);
    }
    let room = size * varint::count(run);
    state.spend(room)?;
    values.try_reserve(room)?;
    if scalar.encoding == WireEncoding::Varint64 {
        return varint::decode(run, values).ok_or_else(cut);
    }
    while !run.is_empty() {
        let (value, rest) = varint::read(run).ok_or_else(cut)?;
        match number(scalar, Wire::Varint(value)) {
            Some(bits) => push_number(values, size, bits),
            None => state.unknown += 1,
        }
        run = rest;
    }
    Ok(())
}

impl<'a> Node<'a> {
    fn new(member: &'a Member, in_entry: bool, wanted: &[bool], leaf: &mut usize) -> Self {
        let first = *leaf;
        let (values, is_message) = match &member.content {
            Content::Message(members) => {
                let messages = Messages::new(members, member.cardinality == Cardinality::Map, wanted, leaf);
                (Values::Messages(Box::new(messages)), true)
            }
            Content::Scalar(scalar) => {
                *leaf += 1;
                let values = match scalar.dtype.is_string() {
                    true => Values::Strings(scalar, Buffer::default(), vec![0]),
                    false => Values::Numbers(scalar, Buffer::default()),
                };
                (values, scalar.encoding == WireEncoding::Serialized)
            }
        };
        let can_be_missing =
            member.cardinality == Cardinality::One && !in_entry && (is_message || member.oneof.is_some());
        let (is_wanted, present) = (wanted[first..*leaf].contains(&true), can_be_missing.then(Vec::new));
        let has_runs = is_wanted
            && (member.cardinality == Cardinality::Repeated && !member.is_group)
            && matches!(values, Values::Messages(_));
        Self { member, is_wanted, has_runs, leaf: first, starts: Vec::new(), present, len: 0, values }
    }

    fn width(&self) -> usize {
        let item = || match &self.values {
            Values::Numbers(scalar, _) => scalar.default.len(),
            Values::Strings(scalar, ..) => 8 + scalar.default.len(),
            Values::Messages(messages) => messages.width,
        };
        // Each leaf will have its own offsets.
        if self.member.cardinality == Cardinality::One { item() } else { 8 * self.member.scalars().len() }
    }

    /// Keeps only these slots.
    fn truncate(&mut self, slots: usize) {
        let len = match self.member.cardinality {
            Cardinality::One => slots,
            _ => self.starts.get(slots).map_or(self.len, |&start| start as usize),
        };
        self.starts.truncate(slots);
        self.present.iter_mut().for_each(|present| present.truncate(slots));
        self.len = self.len.min(len);
        match &mut self.values {
            Values::Numbers(scalar, values) => values.truncate(self.len * scalar.default.len()),
            Values::Strings(_, values, offsets) => {
                offsets.truncate(self.len + 1);
                values.truncate(offsets[self.len] as usize);
            }
            Values::Messages(messages) => messages.truncate(len),
        }
    }

    /// Gives the slots of a single field up to `slots` their default.
    pub fn fill(&mut self, slots: usize) {
        let count = slots.saturating_sub(self.len);
        match &mut self.values {
            Values::Numbers(scalar, values) if scalar.default.iter().all(|&byte| byte == 0) => {
                values.push_zeros(count * scalar.default.len())
            }
            Values::Numbers(scalar, values) => (0..count).for_each(|_| values.extend(&scalar.default)),
            Values::Strings(scalar, values, offsets) => offsets.extend((0..count).map(|_| {
                values.extend(&scalar.default);
                values.len() as i64
            })),
            Values::Messages(_) => {}
        }
        self.len += count;
    }

    /// False if it counts as unknown.
    #[inline(always)]
    pub fn add(&mut self, slot: usize, wire: Wire<'_>, state: &mut ReadState<'_>) -> Result<bool> {
        if self.member.cardinality == Cardinality::One {
            self.set(slot, wire, state)
        } else {
            self.push(slot, wire, state)
        }
    }

    /// Adds the items that are like the first, and gives their bytes.
    #[inline(never)]
    fn push_alike(
        &mut self,
        slot: usize,
        items: StridedItems<'_>,
        state: &mut ReadState<'_>,
    ) -> Result<Option<usize>> {
        let Values::Messages(messages) = &mut self.values else { return Ok(None) };
        let Some(items) = messages.alike(items, state.limits).filter(|it| it.bytes.len() > it.stride) else {
            return Ok(None);
        };
        if self.starts.len() <= slot {
            self.starts.resize(slot + 1, self.len as i64);
        }
        let (first, count) = (self.len, items.len());
        state.spend(messages.width * count)?;
        self.len += count;
        messages.read_alike(first, items, state).map(|()| Some(items.bytes.len()))
    }

    /// For a single field. False if it counts as unknown.
    #[inline(always)]
    fn set(&mut self, slot: usize, wire: Wire<'_>, state: &mut ReadState<'_>) -> Result<bool> {
        if self.len != slot {
            if !accepts(self.member, wire) {
                return Ok(false);
            }
            self.seek(slot);
        }
        match (&mut self.values, wire) {
            (Values::Numbers(scalar, values), _) => {
                let Some(bits) = number(scalar, wire) else { return Ok(false) };
                push_number(values, scalar.default.len(), bits);
            }
            (Values::Strings(_, values, offsets), Wire::Delimited(bytes)) => {
                values.extend(bytes);
                offsets.truncate(slot + 1);
                offsets.push(values.len() as i64);
            }
            (Values::Messages(messages), Wire::Delimited(bytes)) => messages.read(slot, bytes, state)?,
            _ => return Ok(false),
        }
        self.len = slot + 1;
        self.present.iter_mut().for_each(|present| mark(present, slot));
        Ok(true)
    }

    /// Makes ready to write a slot that is not simply the next. A later scalar wins, and messages merge.
    fn seek(&mut self, slot: usize) {
        match &self.values {
            _ if self.len < slot => self.fill(slot),
            Values::Messages(_) => {}
            Values::Strings(scalar, ..) if scalar.encoding == WireEncoding::Serialized => {}
            _ => self.truncate(slot),
        }
    }

    /// For a repeated field. False if it counts as unknown.
    #[inline]
    fn push(&mut self, slot: usize, wire: Wire<'_>, state: &mut ReadState<'_>) -> Result<bool> {
        if self.starts.len() <= slot {
            self.starts.resize(slot + 1, self.len as i64);
        }
        match (&mut self.values, wire) {
            (Values::Numbers(scalar, values), Wire::Delimited(run)) => {
                push_run(scalar, run, values, state)?;
                self.len = values.len() / scalar.default.len();
            }
            (Values::Numbers(scalar, values), _) => {
                let Some(bits) = number(scalar, wire) else { return Ok(false) };
                push_number(values, scalar.default.len(), bits);
                self.len += 1;
            }
            (Values::Strings(_, values, offsets), Wire::Delimited(bytes)) => {
                values.extend(bytes);
                offsets.push(values.len() as i64);
                self.len += 1;
            }
            (Values::Messages(messages), Wire::Delimited(bytes)) => {
                state.spend(messages.width)?;
                if self.member.cardinality == Cardinality::Map && !messages.is_entry(bytes, state.limits)? {
                    return Ok(false);
                }
                self.len += 1;
                messages.read(self.len - 1, bytes, state)?;
            }
            _ => return Ok(false),
        }
        Ok(true)
    }
}

impl Messages<'_> {
    /// For a map. An entry with an undeclared number of a proto2 enum is unknown as a whole.
    fn is_entry(&self, mut entry: &[u8], limits: &Limits) -> Result<bool> {
        let Content::Scalar(scalar @ Scalar { closed: Some(_), .. }) = &self.nodes[1].member.content else {
            return Ok(true);
        };
        while let Some(field) = next_field(&mut entry, limits)? {
            if matches!(field, (2, wire @ Wire::Varint(_)) if number(scalar, wire).is_none()) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
