//! What holds for a file of any format.

use super::{file, limits, stream, with_mode};
use crate::batch::Batch;
use crate::column::Value;
use crate::dataset::Options;
use crate::dataset::inline::Inline;
use crate::error::Partial;
use crate::record::Run;
use crate::scan::OnError;
use crate::schema::Fields;

pub fn arrow(input: &[u8]) {
    let (mode, bytes) = with_mode(input);
    check("arrow", bytes, mode);
}

pub fn cbf(input: &[u8]) {
    let (mode, bytes) = with_mode(input);
    // Without the trailer, which would break at every insertion.
    let start = memchr::memmem::rfind(bytes, b"nib_ktnc").filter(|_| mode & 0x80 == 0);
    let trailer = start.map(|start| (start as u64).to_le_bytes());
    check("cbf", &[bytes, trailer.as_ref().map_or(&[], |it| it)].concat(), mode);
}

pub fn ctf(input: &[u8]) {
    let (mode, bytes) = with_mode(input);
    check("ctf", bytes, mode);
}

pub fn jsonl(input: &[u8]) {
    let (mode, bytes) = with_mode(input);
    check("jsonl", bytes, mode);
}

pub(super) fn options(format: &str) -> Options {
    Options::new().format(format).threads(1).limits(limits())
}

pub(super) fn rows(batch: &Batch) -> Vec<Vec<Value<'_>>> {
    (0..batch.len()).map(|row| batch.columns().iter().map(|column| column.value(row)).collect()).collect()
}

/// However the records are read, they have the same values. The low bits of `mode` choose the other way.
pub(super) fn check(format: &str, bytes: &[u8], mode: u8) {
    check_with(options(format), bytes, mode);
}

pub(super) fn check_with(options: Options, bytes: &[u8], mode: u8) {
    let options = options.decode(mode & 8 == 0);
    let inline = Inline::new(&options).unwrap();
    let runs = inline.frame(file(bytes), OnError::Skip).good;
    if Inline::has_too_many(&runs) {
        return;
    }
    let Ok(dataset) = inline.infer(&options, &runs) else { return };
    let read = |input| inline.frame(input, OnError::Raise).then(|runs| dataset.parse(&runs, OnError::Raise));
    let Partial { good: skipping, error } = dataset.parse(&runs, OnError::Skip);
    let all = rows(&skipping);
    match mode % 8 {
        0 => {
            let Partial { good, error } = read(file(bytes));
            assert!(all.starts_with(&rows(&good)), "skipping changes the records before an error");
            assert!(error.is_some() || good.len() == all.len(), "records are lost with no error");
        }
        // Nothing is left in a pipe to go back to, so it may end sooner.
        1 => {
            let (piped, direct) = (read(stream(bytes)), read(file(bytes)));
            if piped.error.is_none() && direct.error.is_none() {
                assert_eq!(rows(&piped.good), rows(&direct.good), "a pipe gives other records");
            }
            dataset.parse(&inline.frame(stream(bytes), OnError::Skip).good, OnError::Skip);
        }
        2 | 3 if error.is_none() => {
            let alone = |row| dataset.parse(&Run::slice(&runs, row..row + 1), OnError::Raise).good;
            let singles: Vec<Batch> = (0..runs.iter().map(Run::len).sum()).map(alone).collect();
            assert_eq!(singles.iter().flat_map(rows).collect::<Vec<_>>(), all, "batches change values");
        }
        4 if let Some(field) = dataset.schema().fields().last() => {
            let one = inline.infer(&options.fields(Fields::new().select(field.name())), &runs).unwrap();
            let (one, whole) =
                (one.parse(&runs, OnError::Raise).good, dataset.parse(&runs, OnError::Raise).good);
            let last: Vec<_> = rows(&whole).iter().map(|row| row[row.len() - 1..].to_vec()).collect();
            assert!(rows(&one).starts_with(&last), "selecting a field changes its values");
        }
        5 => {
            let declared = inline.infer(&options.fields(dataset.schema().into()), &runs).unwrap();
            let (again, whole) =
                (declared.parse(&runs, OnError::Raise).good, dataset.parse(&runs, OnError::Raise).good);
            // It may end sooner: only inference lets an empty list of another kind pass.
            let is_alike = rows(&again).iter().zip(&rows(&whole)).all(|(a, b)| a == b);
            assert!(is_alike, "declaring the schema changes values");
        }
        _ => drop(skipping.clone().export()),
    }
}
