//! MDS shards and files of tokens. They go through files, since others beside them describe them.

use std::path::Path;

use super::datasets::{options, rows};
use super::{pieces, scratch, with_mode};
use crate::batch::Batch;
use crate::dataset::Options;

/// The first piece describes the columns, and each other is a record. With the mode's high bit it is a whole shard.
pub fn mds(input: &[u8]) {
    let (mode, input) = with_mode(input);
    let parts: Vec<&[u8]> = pieces(input).collect();
    let mut words = vec![parts.len() as u32 - 1];
    words.extend(parts.iter().scan(4 + 4 * parts.len(), |end, part| {
        *end += part.len();
        Some(*end as u32)
    }));
    let shard = [bytemuck::cast_slice(&words), &parts.concat()[..]].concat();
    let path = scratch("shard.mds");
    std::fs::write(&path, if mode & 0x80 == 0 { &shard } else { input }).unwrap();
    check(options("mds").decode(mode & 1 == 0), &path);
}

/// The `.bin` and the `.idx`.
pub fn megatron(input: &[u8]) {
    let mut parts = pieces(input);
    for name in ["pair.bin", "pair.idx"] {
        std::fs::write(scratch(name), parts.next().unwrap_or_default()).unwrap();
    }
    check(options("megatron"), &scratch("pair.bin"));
}

/// A file, and datatrove's index and metadata if there are more pieces. The mode's bits choose the options.
pub fn tokens(input: &[u8]) {
    let (mode, input) = with_mode(input);
    let mut parts = pieces(input);
    for name in ["a.ds", "a.ds.index", "a.ds.metadata"] {
        match parts.next() {
            Some(part) => std::fs::write(scratch(name), part).unwrap(),
            None => drop(std::fs::remove_file(scratch(name))),
        }
    }
    let all = [("dtype", "uint16"), ("dtype", "uint32"), ("separator", "0"), ("length", "3")];
    let chosen = all.into_iter().enumerate().filter(|(bit, _)| mode >> bit & 1 == 1);
    check(chosen.fold(options("tokens"), |options, (_, it)| options.option(it.0, it.1)), &scratch("a.ds"));
}

/// A record that is read by position is the one that a scan gives there.
fn check(options: Options, path: &Path) {
    let _may_be_absent = std::fs::remove_dir_all(scratch("cache"));
    let Ok(dataset) = options.cache_dir(scratch("cache")).open(path) else { return };
    let scanned: Vec<_> = dataset.batches(7).collect();
    let is_sound = scanned.iter().all(Result::is_ok);
    let good: Vec<Batch> = scanned.into_iter().map_while(Result::ok).collect();
    let expected: Vec<_> = good.iter().flat_map(rows).collect();
    let Ok(indexed) = dataset.indexed() else { return assert!(!is_sound, "a sound file has no index") };
    assert!(!is_sound || indexed.len() == expected.len() as u64, "the index has another count");
    for position in (0..indexed.len().min(64)).rev() {
        match (indexed.batch(&[position]), expected.get(position as usize)) {
            (Ok(found), Some(row)) => assert_eq!(&rows(&found)[0], row, "a position gives other values"),
            (found, _) => assert!(found.is_ok() || !is_sound, "a sound record cannot be read by position"),
        }
    }
}
