//! Names and bounds, and where shards end in a format whose sizes are plain to see.

use std::any::Any;
use std::io::Read;
use std::path::Path;

use fastrand::Rng;

use super::*;
use crate::error::ErrorKind;
use crate::record::writing::{Encode, Records};

fn bounded(shard_size: Option<u64>, shard_records: Option<u64>) -> WriteOptions {
    WriteOptions { shard_size, shard_records, ..WriteOptions::default() }
}

fn destination(name: impl AsRef<Path>, options: &WriteOptions) -> Result<Destination> {
    Destination::new(Target::new(name.as_ref())?, options)
}

#[test]
fn the_name_tells_the_format_and_the_compression() {
    for (name, format, is_compressed) in [
        ("a.tfrecord", "tfrecord", false),
        ("train.tfrecord-%05d-of-00008.gz", "tfrecord", true),
        ("a.tfrecord.zz", "tfrecord", true),
        ("A.TAR", "webdataset", false),
        ("a.tgz", "webdataset", true),
        ("a.tar.parquet", "parquet", false),
        ("tar.ctf.gz", "ctf", true),
        ("folder.tar/a.cbf", "cbf", false),
    ] {
        let found = destination(name, &WriteOptions::default()).unwrap();
        assert_eq!(
            (found.format.format.name(), found.compression.is_some()),
            (format, is_compressed),
            "{name}"
        );
    }
    let chosen = WriteOptions { format: Some("ctf".into()), ..WriteOptions::default() };
    assert_eq!(destination("a.tar", &chosen).unwrap().format.format.name(), "ctf");
}

#[test]
fn what_cannot_be_written_is_refused() {
    for (name, options, cause) in [
        ("a.txt", bounded(None, None), "does not tell the format"),
        ("a.parquet.gz", bounded(None, None), "not written as .gz"),
        ("a.tar.zlib", bounded(None, None), "not written as .zlib"),
        ("a.tfrecord.xz", bounded(None, None), "not written as .xz"),
        ("%d.tar", bounded(Some(0), None), "cannot be empty"),
        ("%d.tar", bounded(None, Some(0)), "cannot be empty"),
        ("a.tar", bounded(Some(9), None), "is one file"),
        ("a.tar", bounded(None, Some(9)), "is one file"),
    ] {
        let error = destination(name, &options).err().expect(name);
        assert!(error.cause().contains(cause), "{error}");
        assert_eq!((error.kind(), error.path()), (ErrorKind::Argument, Some(Path::new(name))));
    }
}

#[test]
fn the_usual_size_holds_only_for_shards_with_no_other_bound() {
    for (name, options, expected) in [
        ("a.tar", bounded(None, None), (u64::MAX, u64::MAX)),
        ("%d.tar", bounded(None, None), (SHARD_SIZE, u64::MAX)),
        ("%d.tar", bounded(None, Some(7)), (u64::MAX, 7)),
        ("%d.tar", bounded(Some(9), Some(7)), (9, 7)),
    ] {
        let found = destination(name, &options).unwrap();
        assert_eq!((found.shard_size, found.shard_records), expected);
    }
}

/// Each piece follows a `|`, and the footer has a `.` for each.
#[derive(Default)]
struct Listing {
    pieces: usize,
}

impl Writing for Listing {
    fn encoder(&mut self, _: &Records) -> Result<Encode> {
        unreachable!("the pieces are ready")
    }

    fn admit(&mut self, _: Box<dyn Any + Send>) -> Result<Vec<u8>> {
        self.pieces += 1;
        Ok(b"|".to_vec())
    }

    fn end(&mut self) -> Result<Vec<u8>> {
        Ok(vec![b'.'; std::mem::take(&mut self.pieces)])
    }

    fn end_size(&self) -> usize {
        self.pieces
    }
}

const OVERHEAD: usize = 2;

/// The letters of a piece, whose first also gives its number of records.
type Letters = Vec<u8>;

fn records_in(pieces: &[Letters]) -> u64 {
    pieces.iter().map(|piece| u64::from(piece[0] % 5) + 1).sum()
}

fn random_pieces(rng: &mut Rng) -> Vec<Letters> {
    (0..rng.usize(1..30)).map(|_| (0..rng.usize(1..300)).map(|_| rng.u8(b'a'..=b'z')).collect()).collect()
}

/// The stored bytes of each shard.
fn write(name: &str, options: &WriteOptions, pieces: &[Letters]) -> Vec<Vec<u8>> {
    let folder = tempfile::tempdir().unwrap();
    let destination = destination(folder.path().join(name), options).unwrap();
    let compression = destination.compression;
    let mut shards = Shards::new(destination, options, Vec::new()).unwrap();
    shards.writing = Box::<Listing>::default();
    for letters in pieces {
        let mut compressed = compression.map(|start| start());
        let bytes = compressed.as_mut().map_or(letters.clone(), |it| it.compress(letters).unwrap());
        let len = records_in(std::slice::from_ref(letters)) as usize;
        shards
            .put(Encoded { len, piece: Piece { overhead: OVERHEAD, ..Piece::of(bytes) }, compressed })
            .unwrap();
    }
    let written = shards.publish(&mut || Ok(())).unwrap();
    assert_eq!(written.records, records_in(pieces));
    written.files.iter().map(|file| std::fs::read(file).unwrap()).collect()
}

fn pieces_of(shard: &[u8]) -> Vec<Letters> {
    let (body, footer) = shard.split_at(shard.iter().position(|&byte| byte == b'.').unwrap());
    let pieces: Vec<Letters> = body.split(|&byte| byte == b'|').skip(1).map(<[u8]>::to_vec).collect();
    assert_eq!(footer, vec![b'.'; pieces.len()]);
    pieces
}

#[test]
fn a_shard_ends_when_the_next_piece_would_not_fit_and_no_sooner() {
    let mut rng = Rng::with_seed(1);
    for round in 0..60 {
        let (size, records, pieces) = (rng.u64(1..3000), rng.u64(1..40), random_pieces(&mut rng));
        let files = write("%d.tfrecord", &bounded(Some(size), Some(records)), &pieces);
        let shards: Vec<Vec<Letters>> = files.iter().map(|file| pieces_of(file)).collect();
        assert_eq!(shards.concat(), pieces, "round {round}");
        for (at, (file, held)) in files.iter().zip(&shards).enumerate() {
            let is_within = file.len() as u64 <= size && records_in(held) <= records;
            assert!(is_within || held.len() == 1, "round {round}");
            if let Some(next) = shards.get(at + 1).map(|next| &next[..1]) {
                let would_be = (file.len() + next[0].len() + OVERHEAD) as u64 + MARGIN;
                assert!(would_be > size || records_in(held) + records_in(next) > records, "round {round}");
            }
        }
    }
}

#[test]
fn a_compressed_shard_is_one_sound_stream_within_its_size() {
    let mut rng = Rng::with_seed(2);
    for round in 0..40 {
        let (name, size) = (["%d.tfrecord.gz", "%d.tfrecord.zlib"][round % 2], rng.u64(400..3000));
        let (pieces, mut found) = (random_pieces(&mut rng), Vec::new());
        for file in write(name, &bounded(Some(size), None), &pieces) {
            let (mut rest, mut content) = (&file[..], Vec::new());
            match round % 2 {
                0 => flate2::bufread::GzDecoder::new(&mut rest).read_to_end(&mut content),
                _ => flate2::bufread::ZlibDecoder::new(&mut rest).read_to_end(&mut content),
            }
            .unwrap();
            assert!(rest.is_empty() && file.len() as u64 <= size, "round {round}");
            found.extend(pieces_of(&content));
        }
        assert_eq!(found, pieces, "round {round}");
    }
}
