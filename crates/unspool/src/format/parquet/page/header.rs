//! The header of a page, in Thrift's compact protocol.

use crate::protobuf::varint;

/// The number that Parquet gives to the hybrid of runs and packed bits.
const RLE: i64 = 3;

#[derive(Clone, Copy)]
pub(super) struct Header {
    /// Its own bytes, and those of the page after it: as stored, and decompressed.
    pub len: usize,
    pub stored_size: usize,
    pub size: usize,
    pub checksum: Option<u32>,
    pub kind: Kind,
    /// With nulls and empty lists.
    pub values: usize,
    pub encoding: Encoding,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Dictionary,
    /// Writers name any encoding for levels that a column does not have.
    V1 {
        has_rle_repetitions: bool,
        has_rle_definitions: bool,
    },
    /// Its levels come first and are not compressed.
    V2 {
        /// For plain lists, if it starts with a row. Old releases of pyarrow end such a page anywhere.
        rows: Option<usize>,
        repetition_bytes: usize,
        definition_bytes: usize,
        is_compressed: bool,
    },
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Encoding {
    Plain,
    Dictionary,
    Other,
}

/// The integers and booleans of a struct, by their field's number.
type Integers = [Option<i64>; 9];

impl Header {
    /// `None` if it is truncated, damaged or of an unknown kind.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let (mut rest, mut inner) = (bytes, [Integers::default(); 9]);
        let outer = read_struct(&mut rest, &mut inner, 0)?;
        let count = |value: Option<i64>| usize::try_from(i32::try_from(value?).ok()?).ok();
        let (own, kind, encoding) = match (outer[1]?, &inner) {
            (0, [.., own, _, _, _]) => {
                let [has_rle_definitions, has_rle_repetitions] = [own[3]?, own[4]?].map(|it| it == RLE);
                (own, Kind::V1 { has_rle_repetitions, has_rle_definitions }, own[2]?)
            }
            (2, [.., own, _]) => (own, Kind::Dictionary, own[2]?),
            (3, [.., own]) => {
                // In a run and in packed bits alike, the first level is the lowest bit after the count.
                let first_level = varint::read(rest).and_then(|(_, levels)| Some(levels.first()? & 1));
                let kind = Kind::V2 {
                    rows: count(own[3]).filter(|_| first_level == Some(0)),
                    definition_bytes: count(own[5])?,
                    repetition_bytes: count(own[6])?,
                    is_compressed: own[7] != Some(0),
                };
                (own, kind, own[4]?)
            }
            _ => return None,
        };
        Some(Self {
            len: bytes.len() - rest.len(),
            size: count(outer[2])?,
            stored_size: count(outer[3])?,
            checksum: outer[4].map(|it| it as u32),
            kind,
            values: count(own[1])?,
            encoding: match (encoding, kind) {
                (0, _) | (2, Kind::Dictionary) => Encoding::Plain,
                (2 | 8, _) => Encoding::Dictionary,
                _ => Encoding::Other,
            },
        })
    }
}

/// `inner` gets the structs in it, as far as it is long.
fn read_struct(rest: &mut &[u8], inner: &mut [Integers], depth: usize) -> Option<Integers> {
    let (mut integers, mut field) = (Integers::default(), 0usize);
    loop {
        let tag = *rest.split_off_first()?;
        field = match tag {
            0 => return Some(integers),
            1..0x10 => usize::try_from(signed(rest)?).ok()?,
            _ => field.checked_add(usize::from(tag >> 4))?,
        };
        let value = match tag & 0xf {
            1 => Some(1),
            2 => Some(0),
            4..=6 => Some(signed(rest)?),
            8 => {
                let (len, after) = varint::read(rest)?;
                *rest = after.get(usize::try_from(len).ok()?..)?;
                None
            }
            12 if depth < 3 => {
                let read = read_struct(rest, &mut [], depth + 1)?;
                inner.get_mut(field).into_iter().for_each(|slot| *slot = read);
                None
            }
            _ => return None,
        };
        integers.get_mut(field).into_iter().for_each(|slot| *slot = value);
    }
}

fn signed(rest: &mut &[u8]) -> Option<i64> {
    let zigzag;
    (zigzag, *rest) = varint::read(rest)?;
    Some((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
}
