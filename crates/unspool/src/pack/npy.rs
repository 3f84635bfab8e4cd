//! A lone `.npy` file, and what it shares with the members of an `.npz`.

use std::io::Write;

use super::dtype::TensorDType;
use super::file::PackFile;
use super::tensor::{Fill, TensorData};
use super::{Pack, PackFormat, Tensor, cannot_hold, check_size};
use crate::codec::npy::{ArrayLayout, MAGIC, PREFIX, encode_header, header_size};
use crate::error::{Error, Result};

/// NumPy itself stops at 10,000 unless told otherwise.
const MOST_HEADER: u64 = 1 << 20;
const MOST_ARRAYS: u64 = 1 << 20;

/// Several calls of `np.save` on one file leave several arrays in it.
pub(super) fn read(file: &PackFile) -> Result<Pack<'static>> {
    let (mut tensors, mut at) = (Vec::new(), 0);
    loop {
        let name = if tensors.is_empty() { "array".to_owned() } else { format!("array_{}", tensors.len()) };
        let (prefix, body) = (file.read(at..at + PREFIX as u64)?, at + PREFIX as u64);
        let (start, place) =
            (at + header_size(&prefix) as u64, |offset| TensorData::File(file.clone(), at + offset));
        let tensor = describe(&name, prefix, file.size() - at, &mut |out| file.read_at(out, body), place)?;
        at = start + tensor.size() as u64;
        tensors.push(tensor);
        check_size(tensors.len() as u64, MOST_ARRAYS, "arrays in one file")?;
        if at >= file.size() || !file.read(at..at + PREFIX as u64)?.starts_with(MAGIC) {
            return Ok(Pack { format: Some(PackFormat::Npy), tensors, ..Pack::default() });
        }
    }
}

/// The array in a file of `size` bytes that starts with `header` and goes on with `rest`.
pub(super) fn describe(
    name: &str,
    mut header: Vec<u8>,
    size: u64,
    rest: Fill<'_>,
    place: impl FnOnce(u64) -> TensorData<'static>,
) -> Result<Tensor<'static>> {
    let start = header_size(&header) as u64;
    if (PREFIX as u64..=size).contains(&start) {
        check_size(start, MOST_HEADER, "bytes in the header of an array")?;
        header.resize(start as usize, 0);
        rest(&mut header[PREFIX..])?;
    }
    let ArrayLayout { descr, shape, fortran_order } = ArrayLayout::parse(&header)?;
    let (kind, big_endian) = TensorDType::of_numpy(&descr);
    let mut tensor = Tensor::new(name, kind, shape, place(start))?;
    (tensor.big_endian, tensor.fortran_order) = (big_endian, fortran_order);
    // As NumPy does, allow other bytes after the elements.
    let stored = (size - start).min(tensor.size() as u64);
    tensor.with_stored_size(stored)
}

pub(super) fn write(pack: &Pack<'_>, out: &mut dyn Write) -> Result<()> {
    only_tensors(pack, PackFormat::Npy)?;
    if let Some(other) = pack.others.first() {
        return Err(cannot_hold(PackFormat::Npy, "another file", other.name()).remedy("Save as npz"));
    }
    let [tensor] = &pack.tensors[..] else {
        let cause = format!("npy holds one tensor, and there are {}", pack.tensors.len());
        return Err(Error::schema(cause).remedy("Save as npz or safetensors"));
    };
    out.write_all(&header(tensor, PackFormat::Npy)?)?;
    tensor.write(out)
}

pub(super) fn only_tensors(pack: &Pack<'_>, format: PackFormat) -> Result<()> {
    let document = pack.documents.first().map(|document| ("a document", &document.0));
    let first = document.or(pack.vocabs.first().map(|vocab| ("a word list", &vocab.0)));
    first.map_or(Ok(()), |(what, name)| {
        Err(cannot_hold(format, what, name).remedy("Save as safetensors, or save unspool.Pack(pack.tensors)"))
    })
}

pub(super) fn header(tensor: &Tensor<'_>, format: PackFormat) -> Result<Vec<u8>> {
    let descr = tensor.kind.numpy().ok_or_else(|| {
        cannot_hold(format, &format!("the dtype {}", tensor.kind), tensor.name())
            .remedy("Save as safetensors, or convert it with astype")
    })?;
    Ok(encode_header(&descr, tensor.shape()))
}
