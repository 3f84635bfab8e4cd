//! An index whose checksums hold, but that says what it likes of a sound file.

use std::path::Path;
use std::sync::LazyLock;

use serde_json::{Value as Json, json};

use super::datasets::rows;
use super::{limits, pieces, scratch, with_mode};
use crate::dataset::Options;
use crate::limits::Limits;

const SAMPLES: [&str; 5] =
    ["reviews.tfrecord", "screens.tfrecord.gz", "sentences.cbf", "sentences.ctf", "poses/0.tar"];

fn options() -> Options {
    Options::new().threads(1).limits(Limits { record_size: 1 << 20, ..limits() }).cache_dir(scratch("cache"))
}

/// Copies a sample, and gives the summary of its true index.
fn summary(number: usize) -> Json {
    let (samples, path) =
        (Path::new(env!("CARGO_MANIFEST_DIR")).join("../../samples"), scratch(&number.to_string()));
    std::fs::copy(samples.join(SAMPLES[number]), &path).unwrap();
    let saved = options().open(path).unwrap().save_indexes(false).unwrap();
    let index = std::fs::read(saved[0].path.as_ref().unwrap()).unwrap();
    let (rest, start) = index.split_last_chunk().unwrap();
    serde_json::from_slice(&rest[u64::from_le_bytes(*start) as usize..rest.len() - 4]).unwrap()
}

/// One raw block, since setting up a compressor takes longer than a whole run.
fn zstd(bytes: &[u8]) -> Vec<u8> {
    [b"\x28\xb5\x2f\xfd\0\x38", &(bytes.len() << 3 | 1).to_le_bytes()[..3], bytes].concat()
}

/// The pieces are changes to the summary, a page, a window, the checkpoints, the cuts, the sums and the survey.
pub fn index(input: &[u8]) {
    static SUMMARIES: LazyLock<Vec<Json>> = LazyLock::new(|| (0..SAMPLES.len()).map(summary).collect());
    let (mode, input) = with_mode(input);
    let [changes, page, window, checkpoints, cuts, sums, survey] = pieces(input).collect::<Vec<_>>()[..]
    else {
        return;
    };
    let (number, mut out) = (usize::from(mode) % SAMPLES.len(), b"UNSPLIDX\x01\0\0\0".to_vec());
    let mut add = |bytes: &[u8]| {
        let start = out.len() as u64;
        out.extend([bytes, &crc_fast::crc32_iscsi(bytes).to_le_bytes()].concat());
        [start, out.len() as u64]
    };
    let mut summary = SUMMARIES[number].clone();
    let bounds = add(page).map(u64::to_le_bytes);
    let pages = bounds[..if page.is_empty() { 1 } else { 2 }].concat();
    let place = add(&zstd(window)).map(u64::to_le_bytes);
    let checkpoints: Vec<u8> =
        checkpoints.chunks(16).flat_map(|it| [it, place.as_flattened()].concat()).collect();
    let parts = [&pages, &checkpoints, cuts, sums, &zstd(survey)];
    for (name, bytes) in ["pages", "checkpoints", "cuts", "sums", "survey"].into_iter().zip(parts) {
        summary[name] = json!(add(bytes));
    }
    let Ok(Json::Object(changes)) = serde_json::from_slice(changes) else { return };
    changes.into_iter().for_each(|(key, value)| summary[key] = value);
    let [start, _] = add(summary.to_string().as_bytes());
    out.extend(start.to_le_bytes());
    std::fs::write(scratch(&format!(".{number}.uidx")), out).unwrap();

    let Ok(indexed) = options().open(scratch(&number.to_string())).and_then(|it| it.indexed()) else {
        return;
    };
    let _any_outcome = indexed.reader.source.blocks(crate::access::Cutting::shuffled(1 << 20));
    if let Some(last) = indexed.len().checked_sub(1) {
        let _any_outcome = indexed.stored(last);
        for position in [last / 2, last, 0] {
            indexed.batch(&[position]).iter().for_each(|batch| drop(rows(batch)));
        }
    }
}
