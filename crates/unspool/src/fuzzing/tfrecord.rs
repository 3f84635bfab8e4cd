//! TFRecord's frames, and the messages in them.

use super::datasets::{check, options, rows};
use super::{file, pieces, seekable, stream, with_mode};
use crate::column::Value;
use crate::dataset::inline::Inline;
use crate::format::tfrecord::index_file::Tfrecord2idx;
use crate::record::IndexFiles;
use crate::scan::OnError;
use crate::schema::{DType, Declaration, Fields};

fn checksum(bytes: &[u8]) -> u32 {
    crc_fast::crc32_iscsi(bytes).rotate_right(15).wrapping_add(0xa282_ead8)
}

pub(super) fn frame(payload: &[u8]) -> Vec<u8> {
    let length = (payload.len() as u64).to_le_bytes();
    [&length[..], &checksum(&length).to_le_bytes(), payload, &checksum(payload).to_le_bytes()].concat()
}

/// The payload of a sound frame at the start.
fn payload(bytes: &[u8]) -> Option<&[u8]> {
    let payload = bytes.get(12..)?.get(..u64::from_le_bytes(*bytes.first_chunk()?) as usize)?;
    bytes.starts_with(&frame(payload)).then_some(payload)
}

/// Adds the right checksum to each stored one, so that zero stands for it.
fn seal(mut bytes: &mut [u8]) {
    let add = |bytes: &mut [u8], size: usize| {
        let sum = checksum(&bytes[..size]).to_le_bytes();
        bytes[size..].iter_mut().zip(sum).for_each(|(byte, sum)| *byte ^= sum);
    };
    while let Some(&length) = bytes.first_chunk().filter(|_| bytes.len() >= 12) {
        add(bytes, 8);
        bytes = &mut bytes[12..];
        let size = u64::from_le_bytes(length) as usize;
        if size < bytes.len().saturating_sub(3) {
            seal(&mut bytes[..size]);
            add(bytes, size);
            bytes = &mut bytes[size + 4..];
        }
    }
}

/// An index that is accepted covers the whole file.
fn index_file(text: &[u8]) {
    let (data, mut end) = ([frame(b"abc"), frame(b""), frame(b"z")].concat(), 0);
    let listed = Tfrecord2idx.list(file(text), &seekable(&data), &mut |bounds, _| {
        assert!(bounds[0] == end && bounds.is_sorted());
        end = bounds[bounds.len() - 1];
        Ok(())
    });
    assert!(listed.is_err() || end == data.len() as u64);
}

/// Against the plainest reader of frames.
pub fn frames(input: &[u8]) {
    let (mode, bytes) = with_mode(input);
    if mode == b'i' {
        return index_file(bytes);
    }
    let mut bytes = bytes.to_vec();
    seal(&mut bytes);
    // A first record moves the others to the end of a block.
    let filler = vec![0; if mode & 0xf0 == 0xf0 { (256 << 10) - 16 - 5 * usize::from(mode & 15) } else { 0 }];
    let bytes = [frame(&filler), bytes].concat();
    let (mut expected, mut rest) = (Vec::new(), &bytes[..]);
    while let Some(found) = payload(rest) {
        expected.push(vec![Value::Bytes(found)]);
        rest = &rest[found.len() + 16..];
    }
    let record = Declaration::tensor().dtype(DType::Bytes).shape([]);
    let options = options("tfrecord").fields(Fields::new().declare("record", record));
    let inline = Inline::new(&options).unwrap();
    let dataset = inline.infer(&options, &[]).unwrap();
    let open = || if mode & 1 == 0 { file(&bytes) } else { stream(&bytes) };
    let read = |on_error| inline.frame(open(), on_error).then(|runs| dataset.parse(&runs, on_error));
    let (strict, skipping) = (read(OnError::Raise), read(OnError::Skip));
    assert_eq!(rows(&strict.good), expected);
    let place = strict.error.map(|error| (error.record(), error.offset()));
    let at = (Some(expected.len() as u64), Some((bytes.len() - rest.len()) as u64));
    assert_eq!(place, (!rest.is_empty()).then_some(at));
    let salvaged = rows(&skipping.good);
    assert!(skipping.error.is_none() && salvaged.starts_with(&expected));
    for row in &salvaged[expected.len()..] {
        let [Value::Bytes(found)] = row[..] else { panic!("{row:?} is no payload") };
        let whole = frame(found);
        let at = memchr::memmem::find(rest, &whole).expect("a salvaged record is a later sound frame");
        rest = &rest[at + whole.len()..];
    }
}

/// Each piece is a payload.
pub fn example(input: &[u8]) {
    let (mode, payloads) = with_mode(input);
    check("tfrecord", &pieces(payloads).flat_map(frame).collect::<Vec<u8>>(), mode);
}
