//! Records to tar members, with no time or owner so that the bytes depend on the data alone.

use std::any::Any;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::members::split;
use super::naming::{member_for, note, originals};
use crate::codec::{AudioFormat, encode};
use crate::column::{Column, Value};
use crate::error::{Error, Result};
use crate::hash;
use crate::io::Compression;
use crate::record::writing::{Encode, Piece, Records, Uniformity, Writable, Writing, notes, whole};
use crate::record::{KEY_FIELD, MemberField, MemberNote, PLACEHOLDER};
use crate::schema::{DType, Encoding};

pub(in crate::format) static WRITABLE: Writable = Writable {
    format: &super::WebDataset,
    extensions: &["tar", "tgz"],
    compressions: &[Compression::Gzip, Compression::Zstd],
    uniformity: Uniformity::Nothing,
    piece_size: 2 << 20,
    value_cost: 2 * BLOCK,
    start: || Box::<TarWriting>::default(),
};

pub(super) const BLOCK: usize = 512;
const NAME_SIZE: usize = 100;

#[derive(Default)]
struct TarWriting {
    /// What each field became when it first had values, so that it stays that.
    chosen: HashMap<(String, DType, usize), MemberField>,
    kept: Option<MemberNote>,
    has_begun: bool,
    /// Hashes of the keys in the current file.
    keys: HashSet<u128>,
}

struct Notes {
    header: Arc<[u8]>,
    first: u64,
    /// Unless they are the records' numbers.
    keys: Vec<Vec<u8>>,
}

impl Writing for TarWriting {
    fn keep_note(&mut self, note: MemberNote) {
        self.kept = Some(note);
    }

    fn encoder(&mut self, sample: &Records) -> Result<Encode> {
        let (mut member_fields, mut taken) = (Vec::new(), HashMap::new());
        for (field, column) in sample.fields.iter().zip(&sample.columns).filter(|it| it.0.name != KEY_FIELD) {
            let chosen = self.chosen.entry((field.name.clone(), field.dtype, field.rank()));
            let member = chosen.or_insert_with(|| member_for(field, column));
            if member.extension == KEY_FIELD {
                return Err(same_member(&field.name, KEY_FIELD, KEY_FIELD));
            }
            if let Some(other) = taken.insert(member.extension.clone(), &field.name) {
                return Err(same_member(&field.name, other, &member.extension));
            }
            member_fields.push(member.clone());
        }
        let has_no_keys = member_fields.len() == sample.fields.len();
        let header: Arc<[u8]> = match &self.kept {
            Some(kept) => note(&originals(&member_fields, kept), has_no_keys || kept.is_numbered),
            None => note(&member_fields, has_no_keys),
        }
        .into();
        Ok(Arc::new(move |records| members(records, &member_fields, header.clone())))
    }

    fn admit(&mut self, piece: Box<dyn Any + Send>) -> Result<Vec<u8>> {
        let Notes { header, first, keys } = notes(piece);
        for (key, record) in keys.into_iter().zip(first..) {
            if !self.keys.insert(hash::wide(&key)) {
                let cause = "occurs twice in one file, and the two records would be read as one";
                return Err(bad_key(&key, cause).in_record(record));
            }
        }
        Ok(if std::mem::replace(&mut self.has_begun, true) { Vec::new() } else { header.to_vec() })
    }

    fn end(&mut self) -> Result<Vec<u8>> {
        self.has_begun = false;
        self.keys.clear();
        Ok(vec![0; self.end_size()])
    }

    fn end_size(&self) -> usize {
        2 * BLOCK
    }
}

fn bad_key(key: &[u8], cause: &str) -> Error {
    Error::schema(format!("the key {:?} {cause}", String::from_utf8_lossy(key)))
        .remedy("Rename this field or leave it out, and the records are numbered")
        .in_field(KEY_FIELD)
}

fn key_of(value: Value<'_>) -> Result<Vec<u8>> {
    let key = match value {
        Value::Bytes(bytes) => bytes.to_vec(),
        Value::Str(text) => text.into(),
        _ => return Err(bad_key(b"", "is missing, or is neither text nor an integer")),
    };
    let escapes = key.split(|&byte| byte == b'/').any(|part| part == b"..");
    if escapes || key.contains(&0) || split(&[&key, &b".x"[..]].concat()).is_none_or(|found| found.0 != key) {
        return Err(bad_key(
            &key,
            "would not be read back: its last part must be a name without a dot, and none `..`",
        ));
    }
    Ok(key)
}

fn member_name(key: &[u8], extension: &str) -> Result<Vec<u8>> {
    let name = [key, b".", extension.as_bytes()].concat();
    if key.starts_with(b"__") && split(&name).is_none() {
        return Err(bad_key(key, "would not be read back: readers ignore a member named `__name__`"));
    }
    Ok(name)
}

fn members(
    Records { first, len, fields, mut columns }: Records,
    member_fields: &[MemberField],
    header: Arc<[u8]>,
) -> Result<Piece> {
    let mut keys = Vec::new();
    if let Some(at) = fields.iter().position(|field| field.name == KEY_FIELD) {
        let mut column = columns.remove(at);
        if column.dtype().is_integer() {
            column = whole(encode(&Encoding::Integer, KEY_FIELD, &column), first, KEY_FIELD)?;
        }
        let key = |row| key_of(column.value(row)).map_err(|error| error.in_record(first + row as u64));
        keys = (0..len).map(key).collect::<Result<_>>()?;
    }
    let stored = |(member, column): (&MemberField, Column)| match &member.encoding {
        Some(encoding) => whole(encode(encoding, &member.extension, &column), first, &member.field.name),
        None => Ok(column),
    };
    let columns = member_fields.iter().zip(columns).map(stored).collect::<Result<Vec<_>>>()?;
    let mut values: Vec<_> = columns.iter().map(Column::each_string).collect();
    let mut out = Vec::with_capacity(columns.iter().map(|column| column.size() + len * 2 * BLOCK).sum());
    for row in 0..len {
        let key = keys.get(row).cloned().unwrap_or_else(|| format!("{:09}", first + row as u64).into());
        let name =
            |extension: &str| member_name(&key, extension).map_err(|it| it.in_record(first + row as u64));
        let start = out.len();
        for ((member, column), values) in member_fields.iter().zip(&columns).zip(&mut values) {
            if let Some(data) = values.next().filter(|_| !column.is_missing(row)) {
                let own = own_extension(member, data, member_fields)
                    .map_err(|it| it.in_record(first + row as u64))?;
                push_file(&mut out, &name(own.as_ref().unwrap_or(&member.extension))?, data);
            }
        }
        if out.len() == start {
            push_file(&mut out, &name(PLACEHOLDER)?, &[]);
        }
    }
    // Python's `tarfile` refuses a header that no member follows.
    let header = if len == 0 { Arc::default() } else { header };
    Ok(Piece { bytes: out, overhead: 0, notes: Box::new(Notes { header, first, keys }) })
}

/// That of an audio file which the extension of its field would misdescribe.
fn own_extension(member: &MemberField, data: &[u8], all: &[MemberField]) -> Result<Option<String>> {
    let format = AudioFormat::of(data).filter(|_| !member.field.is_member);
    let own = format.and_then(|format| member.extension_for(format));
    match all.iter().find(|other| own.as_ref() == Some(&other.extension)) {
        Some(other) => Err(same_member(&member.field.name, &other.field.name, &other.extension)),
        None => Ok(own),
    }
}

fn same_member(field: &str, other: &str, extension: &str) -> Error {
    let cause = format!("this and {other:?} would both be the member {extension:?}");
    Error::schema(cause).remedy("Rename one of them").in_field(field)
}

fn push_file(out: &mut Vec<u8>, name: &[u8], data: &[u8]) {
    if name.len() > NAME_SIZE || !name.is_ascii() {
        push_pax(out, b'x', "path", name);
    }
    push_member(out, b'0', &name[..name.len().min(NAME_SIZE)], data);
}

/// A pax header with one record, whose length counts its own digits.
pub(super) fn push_pax(out: &mut Vec<u8>, kind: u8, key: &str, value: &[u8]) {
    let (rest, digits) = (key.len() + value.len() + 3, |size: usize| size.ilog10() as usize + 1);
    let start = format!("{} {key}=", rest + digits(rest + digits(rest)));
    push_member(out, kind, b"pax_header", &[start.as_bytes(), value, b"\n"].concat());
}

fn push_member(out: &mut Vec<u8>, kind: u8, name: &[u8], data: &[u8]) {
    fn octal(field: &mut [u8], value: u64) {
        field
            .iter_mut()
            .rev()
            .enumerate()
            .for_each(|(place, digit)| *digit = b'0' + (value >> (3 * place) & 7) as u8);
    }
    let mut header = [0; BLOCK];
    header[..name.len()].copy_from_slice(name);
    header[100..156]
        .copy_from_slice(b"0000644\x000000000\x000000000\x0000000000000\x0000000000000\x00        ");
    match data.len() as u64 {
        size @ ..0x2_0000_0000 => octal(&mut header[124..135], size),
        size => header[124..136].copy_from_slice(&[[0x80, 0, 0, 0].as_slice(), &size.to_be_bytes()].concat()),
    }
    header[156] = kind;
    header[257..265].copy_from_slice(b"ustar\x0000");
    let sum: u32 = header.iter().map(|&byte| u32::from(byte)).sum();
    octal(&mut header[148..154], sum.into());
    header[154] = 0;
    out.extend_from_slice(&header);
    out.extend_from_slice(data);
    out.resize(out.len().next_multiple_of(BLOCK), 0);
}
