//! The hashes of whole shards that `index.json` lists.

use std::hash::Hasher;

use aws_lc_rs::digest as aws;
use md5::Digest;
use serde_json::Value as Json;
use twox_hash::{XxHash3_64, XxHash3_128, XxHash32, XxHash64};

use crate::error::{Error, Result};
use crate::record::FileDigest;

type NewDigest = fn(Listed) -> Box<dyn FileDigest>;

/// The quickest first, since one is enough.
const HASHES: [(&str, NewDigest); 17] = [
    ("xxh3_64", |it| it.with(XxHash3_64::new(), Hasher::write, |state| state.finish().to_be_bytes().into())),
    ("xxh3_128", xxh128),
    ("xxh128", xxh128),
    ("xxh64", |it| {
        it.with(XxHash64::with_seed(0), Hasher::write, |state| state.finish().to_be_bytes().into())
    }),
    ("xxh32", |it| {
        it.with(XxHash32::with_seed(0), Hasher::write, |state| state.finish_32().to_be_bytes().into())
    }),
    ("sha1", |it| it.of_aws(&aws::SHA1_FOR_LEGACY_USE_ONLY)),
    ("sha256", |it| it.of_aws(&aws::SHA256)),
    ("sha224", |it| it.of_aws(&aws::SHA224)),
    ("blake2b", |it| {
        it.with(
            blake2b_simd::State::new(),
            |state, bytes| _ = state.update(bytes),
            |state| state.finalize().as_bytes().into(),
        )
    }),
    ("md5", Listed::of_digest::<md5::Md5>),
    ("sha512", |it| it.of_aws(&aws::SHA512)),
    ("sha384", |it| it.of_aws(&aws::SHA384)),
    ("blake2s", |it| {
        it.with(
            blake2s_simd::State::new(),
            |state, bytes| _ = state.update(bytes),
            |state| state.finalize().as_bytes().into(),
        )
    }),
    ("sha3_224", Listed::of_digest::<sha3::Sha3_224>),
    ("sha3_256", |it| it.of_aws(&aws::SHA3_256)),
    ("sha3_384", |it| it.of_aws(&aws::SHA3_384)),
    ("sha3_512", |it| it.of_aws(&aws::SHA3_512)),
];

fn xxh128(listed: Listed) -> Box<dyn FileDigest> {
    listed.with(XxHash3_128::new(), XxHash3_128::write, |state| state.finish_128().to_be_bytes().into())
}

/// For the bytes of a shard after decompression. `hashes` has their digits by the names of the hashes.
pub(super) fn digest(hashes: &Json) -> Option<Box<dyn FileDigest>> {
    HASHES
        .iter()
        .find_map(|&(name, start)| Some(start(Listed { name, digits: hashes[name].as_str()?.to_owned() })))
}

struct Listed {
    name: &'static str,
    digits: String,
}

struct Hashing<S> {
    listed: Listed,
    state: S,
    update: fn(&mut S, &[u8]),
    finish: fn(S) -> Vec<u8>,
}

impl Listed {
    fn with<S: Send + 'static>(
        self,
        state: S,
        update: fn(&mut S, &[u8]),
        finish: fn(S) -> Vec<u8>,
    ) -> Box<dyn FileDigest> {
        Box::new(Hashing { listed: self, state, update, finish })
    }

    fn of_aws(self, algorithm: &'static aws::Algorithm) -> Box<dyn FileDigest> {
        self.with(aws::Context::new(algorithm), aws::Context::update, |state| state.finish().as_ref().into())
    }

    fn of_digest<D: Digest + Send + 'static>(self) -> Box<dyn FileDigest> {
        self.with(D::new(), |state, bytes| state.update(bytes), |state| state.finalize().to_vec())
    }
}

impl<S: Send> FileDigest for Hashing<S> {
    fn update(&mut self, bytes: &[u8]) {
        (self.update)(&mut self.state, bytes);
    }

    fn finish(self: Box<Self>) -> Result<()> {
        let found: String = (self.finish)(self.state).iter().map(|byte| format!("{byte:02x}")).collect();
        let Listed { name, digits } = self.listed;
        if found.eq_ignore_ascii_case(&digits) {
            return Ok(());
        }
        Err(Error::damaged(format!(
            "the shard's {name} hash is {found:.16}, but index.json lists {digits:.16}"
        ))
        .mark_earlier_unchecked())
    }
}
