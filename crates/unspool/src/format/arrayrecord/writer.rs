//! Payloads into chunks of one record, which is what a shuffle reads best, and those into a file.

use std::any::Any;

use super::chunk::{UNCOMPRESSED, ZSTD};
use super::footer::{COPIES, MAGIC, push_numbers};
use super::layout::{self, BLOCK, HEADER, SIMPLE, START};
use crate::error::Result;
use crate::payload::FrameWriter;
use crate::payload::example::ExampleWriting;
use crate::protobuf::{push_head, varint};
use crate::record::writing::{Encode, Piece, Records, Uniformity, Writable, Writing, notes};

pub(in crate::format) static WRITABLE: Writable = Writable {
    format: &super::ArrayRecord::LISTED,
    extensions: &["array_record", "arrayrecord"],
    compressions: &[],
    uniformity: Uniformity::InnerDims,
    piece_size: 1 << 20,
    value_cost: 16,
    start: || Box::<ArrayRecordWriting>::default(),
};

const LEVEL: i32 = 3;
/// Grain looks for the group size in these.
const OPTIONS: &[u8] = b"group_size:1,transpose:false,pad_to_block_boundary:false,zstd:3";
/// At most, for an entry of the footer.
const ENTRY_SIZE: usize = 24;

/// Chunks that wait for their place in a file, which decides where block headers go.
#[derive(Default)]
struct Unplaced {
    bytes: Vec<u8>,
    /// Of each: where it ends, its records, and their size.
    chunks: Vec<(usize, u64, u64)>,
}

#[derive(Default)]
struct Encoder {
    unplaced: Unplaced,
    compressor: Option<zstd::bulk::Compressor<'static>>,
    /// Room that is used again for each record.
    payload: Vec<u8>,
    data: Vec<u8>,
    packed: Vec<u8>,
}

impl Encoder {
    /// Adds a compressed part to `data`, after its stored size if it `is_sized`.
    fn pack(&mut self, part: &[u8], is_sized: bool) -> Option<()> {
        if self.compressor.is_none() {
            self.compressor = zstd::bulk::Compressor::new(LEVEL).ok();
        }
        self.packed.clear();
        self.packed.reserve(zstd::zstd_safe::compress_bound(part.len()));
        self.compressor.as_mut()?.compress_to_buffer(part, &mut self.packed).ok()?;
        if is_sized {
            varint::push(&mut self.data, (varint::size(part.len() as u64) + self.packed.len()) as u64);
        }
        varint::push(&mut self.data, part.len() as u64);
        self.data.extend(&self.packed);
        Some(())
    }

    /// A chunk says how it is compressed, so one that would gain little, as a JPEG does, is left as it is.
    fn add(&mut self, records: u64, sizes: &[u8], values: &[u8]) {
        self.data.clear();
        self.data.push(ZSTD);
        let packed = self.pack(sizes, true).and_then(|()| self.pack(values, false));
        if packed.is_none() || self.data.len() > values.len() - values.len() / 16 {
            self.data.clear();
            self.data.push(UNCOMPRESSED);
            varint::push(&mut self.data, sizes.len() as u64);
            self.data.extend(sizes);
            self.data.extend(values);
        }
        self.unplaced.push(SIMPLE, records, values.len() as u64, &self.data);
    }
}

impl Unplaced {
    fn push(&mut self, kind: u8, records: u64, decoded: u64, data: &[u8]) {
        layout::push_chunk(&mut self.bytes, kind, records, decoded, data);
        self.chunks.push((self.bytes.len(), records, decoded));
    }

    /// One chunk of several records.
    fn group(records: u64, sizes: &[u8], values: &[u8]) -> Self {
        let mut encoder = Encoder::default();
        encoder.add(records, sizes, values);
        encoder.unplaced
    }
}

impl FrameWriter for Encoder {
    fn with_capacity(records: usize, bytes: usize) -> Self {
        let bytes = Vec::with_capacity(bytes + records * (HEADER as usize + 8));
        Self { unplaced: Unplaced { bytes, chunks: Vec::with_capacity(records) }, ..Self::default() }
    }

    fn push(&mut self, size: usize, append: impl FnOnce(&mut Vec<u8>)) {
        let mut both = std::mem::take(&mut self.payload);
        both.clear();
        varint::push(&mut both, size as u64);
        append(&mut both);
        let (sizes, values) = both.split_at(both.len() - size);
        self.add(1, sizes, values);
        self.payload = both;
    }

    fn finish(self) -> Result<Piece> {
        let Unplaced { bytes, chunks } = &self.unplaced;
        let overhead = layout::after(0, bytes.len() as u64) as usize + ENTRY_SIZE * chunks.len();
        Ok(Piece { bytes: Vec::new(), overhead, notes: Box::new(self.unplaced) })
    }
}

/// What has been written of the current file.
#[derive(Default)]
struct ArrayRecordWriting {
    size: u64,
    chunks: u64,
    records: u64,
    /// Of the footer, and their sizes.
    entries: Vec<u8>,
    sizes: Vec<u8>,
}

impl ArrayRecordWriting {
    fn place(&mut self, unplaced: &Unplaced) -> Vec<u8> {
        let mut out = Vec::with_capacity(layout::after(0, START + unplaced.bytes.len() as u64) as usize);
        if self.size == 0 {
            out.extend(layout::signature());
            self.size = START;
        }
        let mut start = 0;
        for &(end, records, decoded) in &unplaced.chunks {
            let before = self.entries.len();
            push_numbers(&mut self.entries, &[self.size, decoded, records]);
            varint::push(&mut self.sizes, (self.entries.len() - before) as u64);
            self.size = layout::place_chunk(&mut out, self.size, &unplaced.bytes[start..end], records);
            (start, self.chunks, self.records) = (end, self.chunks + 1, self.records + records);
        }
        out
    }

    fn ending(mut self) -> Vec<u8> {
        let mut out = self.place(&Unplaced::default());
        let (mut metadata, mut values, mut sizes) = (Vec::new(), Vec::new(), Vec::new());
        push_numbers(&mut metadata, &[1, self.chunks, self.records]);
        push_head(&mut metadata, 0x22, OPTIONS.len());
        metadata.extend(OPTIONS);
        push_head(&mut values, 0x0a, metadata.len());
        values.extend(metadata);
        varint::push(&mut sizes, values.len() as u64);
        values.extend(self.entries);
        sizes.extend(self.sizes);
        let mut postscript = Vec::new();
        push_numbers(&mut postscript, &[self.size, MAGIC]);
        let copies = COPIES as usize;
        let last = [
            Unplaced::group(self.chunks + 1, &sizes, &values),
            Unplaced::group(COPIES, &vec![postscript.len() as u8; copies], &postscript.repeat(copies)),
        ];
        for Unplaced { bytes, chunks } in last {
            let end = layout::place_chunk(&mut out, self.size, &bytes, chunks[0].1);
            self.size = layout::place_padding(&mut out, end);
        }
        out
    }
}

impl Writing for ArrayRecordWriting {
    fn encoder(&mut self, sample: &Records) -> Result<Encode> {
        ExampleWriting::<Encoder>::default().encoder(sample)
    }

    fn admit(&mut self, unplaced: Box<dyn Any + Send>) -> Result<Vec<u8>> {
        Ok(self.place(&notes(unplaced)))
    }

    fn end(&mut self) -> Result<Vec<u8>> {
        Ok(std::mem::take(self).ending())
    }

    fn end_size(&self) -> usize {
        let footer = (self.entries.len() + self.sizes.len() + OPTIONS.len()) as u64 + 2 * START;
        (layout::after(0, footer) + 2 * BLOCK + START) as usize
    }
}

/// A file with sound hashes and a footer, around chunks of any type, record count, decoded size and data.
#[cfg(feature = "fuzzing")]
pub(crate) fn file_of_chunks<'a>(chunks: impl Iterator<Item = (u8, u64, u64, &'a [u8])>) -> Vec<u8> {
    let (mut file, mut unplaced) = (ArrayRecordWriting::default(), Unplaced::default());
    chunks.for_each(|(kind, records, decoded, data)| unplaced.push(kind, records, decoded, data));
    [file.place(&unplaced), file.ending()].concat()
}
