//! navec: word vectors under product quantisation.
//!
//! ```text
//! vocab.bin   gzip of: u32 n, u32 counts[n], the word list
//! pq.bin      u32 vectors, dim, pieces, centroids
//!             u8  indexes[vectors][pieces]
//!             f32 codes[pieces][centroids][dim / pieces]
//! ```

use super::archive::{Members, Writer};
use super::dtype::TensorDType;
use super::save::Output;
use super::tensor::TensorData;
use super::{Pack, PackFormat, Tensor, cannot_hold, words};
use crate::error::{Error, Result};
use crate::schema::DType;

pub(super) const VOCAB: &str = "vocab.bin";
pub(super) const VECTORS: &str = "pq.bin";
/// The name that slovnet packs have for the same list.
pub(super) const WORDS: &str = "word";
const TENSORS: [&str; 3] = ["counts", "indexes", "codes"];

pub(super) fn read(members: &mut Members<'_>) -> Result<Pack<'static>> {
    let (counts, words) = members.load(VOCAB, |stored| {
        let bytes = words::gunzip(stored)?;
        let parts = bytes
            .split_first_chunk()
            .and_then(|(n, rest)| rest.split_at_checked(4 * u32::from_le_bytes(*n) as usize));
        let (counts, text) = parts.ok_or_else(|| Error::damaged("it ends within the counts"))?;
        Ok((counts.to_vec(), words::split(text)?))
    })?;
    let (range, file) = (members.take(VECTORS)?, members.file);
    let damaged = |cause: String| Error::damaged(cause).in_field(VECTORS);
    let header = file.read(range.start..range.end.min(range.start + 16))?;
    let sizes: Vec<usize> =
        header.as_chunks().0.iter().map(|&size| u32::from_le_bytes(size) as usize).collect();
    let [vectors, dim, pieces, centroids] = sizes[..] else {
        return Err(damaged("it ends within its header".to_owned()));
    };
    if pieces == 0 || dim % pieces != 0 {
        return Err(damaged(format!("{dim} dimensions cannot be cut into {pieces} pieces")));
    }
    if words.len() != vectors || counts.len() / 4 != vectors {
        let cause =
            format!("there are {} words, {} counts and {vectors} vectors", words.len(), counts.len() / 4);
        return Err(Error::corrupt(cause).remedy("Write the pack again, with no line break in any word"));
    }
    let middle = range.end.min((range.start + 16).saturating_add(vectors as u64 * pieces as u64));
    let counts = Tensor::new(
        "counts",
        TensorDType::Number(DType::UInt32),
        vec![vectors],
        TensorData::Memory(counts.into()),
    )?;
    let mut indexes = Tensor::in_range(
        "indexes",
        TensorDType::Number(DType::UInt8),
        vec![vectors, pieces],
        file,
        range.start + 16..middle,
    )?;
    indexes.bound = centroids.try_into().ok();
    let codes = Tensor::in_range(
        "codes",
        TensorDType::Number(DType::Float32),
        vec![pieces, centroids, dim / pieces],
        file,
        middle..range.end,
    )?;
    Ok(Pack {
        format: Some(PackFormat::Navec),
        tensors: vec![counts, indexes, codes],
        vocabs: vec![(WORDS.to_owned(), words)],
        ..Pack::default()
    })
}

pub(super) fn write(pack: &Pack<'_>, out: &mut Output<'_>) -> Result<()> {
    const NEEDS: &str = "A navec pack has the word list \"word\" of V words, uint32 counts (V,), \
                         uint8 indexes (V, pieces) and float32 codes (pieces, centroids, dim / pieces)";
    let refuse = |what: &str, name: &str| cannot_hold(PackFormat::Navec, what, name).remedy(NEEDS);
    let missing = |name: &str| Error::schema("this is missing").remedy(NEEDS).in_field(name);
    if let Some(tensor) = pack.tensors.iter().find(|tensor| !TENSORS.contains(&tensor.name())) {
        return Err(refuse("a tensor of this name", tensor.name()));
    }
    if pack.document("model").is_some() {
        return Err(refuse("a document of this name, which marks a slovnet pack", "model"));
    }
    let (_, words) = pack.vocabs.iter().find(|vocab| vocab.0 == WORDS).ok_or_else(|| missing(WORDS))?;
    let tensor = |name: &str, dtype: DType, fits: &dyn Fn(&[usize]) -> bool| {
        let tensor = pack.tensors.iter().find(|tensor| tensor.name == name).ok_or_else(|| missing(name))?;
        let is_valid = tensor.kind == TensorDType::Number(dtype) && fits(&tensor.shape);
        if is_valid {
            Ok(tensor)
        } else {
            Err(refuse(&format!("{} with {} words", tensor.form(), words.len()), name))
        }
    };
    let counts = tensor("counts", DType::UInt32, &|shape| shape == [words.len()])?;
    let indexes = tensor(
        "indexes",
        DType::UInt8,
        &|shape| matches!(shape, &[rows, pieces] if rows == words.len() && pieces > 0),
    )?;
    let pieces = indexes.shape[1];
    let codes = tensor("codes", DType::Float32, &|shape| {
        matches!(shape, &[rows, _, _] if rows == pieces) && !shape.contains(&0)
    })?;
    let centroids = codes.shape[1];
    let size = |size: usize| {
        u32::try_from(size).map(u32::to_le_bytes).map_err(|_| refuse("a size past 32 bits", "codes"))
    };
    let header = [size(words.len())?, size(pieces * codes.shape[2])?, size(pieces)?, size(centroids)?];

    let mut writer = Writer::start(pack, PackFormat::Navec, out)?;
    writer.add_bytes(
        VOCAB,
        &words::gzip(&[&header[0][..], &counts.read()?, &words::join(WORDS, words)?].concat())?,
    )?;
    writer.add(VECTORS, |out| {
        out.write_all(header.as_flattened())?;
        indexes.each_part(&mut |part| match part.iter().copied().max() {
            Some(most) if usize::from(most) >= centroids => {
                Err(refuse(&format!("the index {most} with {centroids} centroids"), "indexes"))
            }
            _ => Ok(out.write_all(part)?),
        })?;
        codes.write(out)
    })?;
    writer.finish(pack.vocabs.iter().filter(|vocab| vocab.0 != WORDS), &pack.others)
}

/// navec reads `meta.json` as ASCII. Other characters occur only in strings, where they can be escaped.
pub(super) fn ascii(json: &str) -> String {
    let escaped = |unit: u16| match u8::try_from(unit) {
        Ok(byte) if byte.is_ascii() => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    };
    json.encode_utf16().map(escaped).collect()
}
