//! NumPy's `.npz`: a zip archive with a member `<name>.npy` for each array.

use std::io::{self, Read, Write};

use zip::result::ZipError;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, DateTime, ZipArchive, ZipWriter};

use super::file::{Cursor, PackFile};
use super::save::Output;
use super::tensor::{Fill, TensorData};
use super::{Pack, PackFormat, Tensor, cannot_hold, npy};
use crate::codec::npy::{MAGIC, PREFIX};
use crate::error::{Error, Result};

/// Deflate gives no more for a stored byte.
const MOST_GROWTH: u64 = 1032;

/// The bytes of a member from some offset on.
#[derive(Clone)]
pub(super) struct Member {
    pub file: PackFile,
    archive: ZipArchive<Cursor>,
    index: usize,
    start: u64,
}

impl Member {
    /// Reads the whole member, since its checksum comes at the end. `here` adds the place to an error of the archive.
    pub fn read(
        &self,
        here: &dyn Fn(Error) -> Error,
        job: &mut dyn FnMut(Fill<'_>) -> Result<()>,
    ) -> Result<()> {
        let mut archive = self.archive.clone();
        let mut member = archive.by_index(self.index).map_err(|error| here(zip_error(error)))?;
        let skip =
            |bytes: &mut dyn Read| io::copy(bytes, &mut io::sink()).map_err(|error| here(zip_error(error)));
        skip(&mut (&mut member).take(self.start))?;
        job(&mut |out| member.read_exact(out).map_err(zip_error))?;
        skip(&mut member).map(drop)
    }
}

fn zip_error(error: impl Into<ZipError>) -> Error {
    let damaged = |cause: &dyn std::fmt::Display| {
        Error::damaged(format!("the zip archive is damaged or truncated ({cause})"))
    };
    match error.into() {
        ZipError::Io(error) => error.downcast::<Error>().unwrap_or_else(|error| damaged(&error)),
        error @ (ZipError::UnsupportedArchive(_) | ZipError::CompressionMethodNotSupported(_)) => {
            Error::format(error.to_string()).remedy("Write it with numpy.savez or numpy.savez_compressed")
        }
        error => damaged(&error),
    }
}

pub(super) fn read(file: &PackFile) -> Result<Pack<'static>> {
    let mut archive = ZipArchive::new(file.cursor()).map_err(zip_error)?;
    if archive.offset() != 0 {
        return Err(Error::damaged("the zip archive's directory is not that of its first members"));
    }
    let (mut pack, shared) = (Pack { format: Some(PackFormat::Npz), ..Pack::default() }, archive.clone());
    for index in 0..archive.len() {
        let mut member = archive.by_index(index).map_err(zip_error)?;
        let (name, size) = (member.name().map_err(zip_error)?.into_owned(), member.size());
        let growth = if member.compression() == CompressionMethod::Stored { 1 } else { MOST_GROWTH };
        if size > member.compressed_size().min(file.size()).saturating_mul(growth) {
            return Err(Error::damaged(format!("the member cannot have the {size} bytes that it claims"))
                .in_field(&name));
        }
        if member.is_dir() {
            continue;
        }
        let place =
            |start| TensorData::Zip(Member { file: file.clone(), archive: shared.clone(), index, start });
        let stem = name.strip_suffix(".npy").unwrap_or(&name);
        let mut fill = |out: &mut [u8]| member.read_exact(out).map_err(zip_error);
        let mut prefix = vec![0; size.min(PREFIX as u64) as usize];
        fill(&mut prefix).map_err(|error| error.in_field(stem))?;
        if prefix.starts_with(MAGIC) || (stem != name && !name.starts_with("__MACOSX/")) {
            let tensor = npy::describe(stem, prefix, size, &mut fill, place);
            pack.tensors.push(tensor.map_err(|error| error.in_field(stem))?);
        } else {
            pack.others.push(Tensor::opaque(&name, size, place(0))?);
        }
    }
    match pack.others.first() {
        Some(other) if pack.tensors.is_empty() => {
            let cause = format!("this zip archive holds no array, only members such as {:?}", other.name());
            Err(Error::format(cause)
                .remedy("Unzip it first, or if it is a PyTorch checkpoint, export it as safetensors"))
        }
        _ => Ok(pack),
    }
}

pub(super) fn write(pack: &Pack<'_>, out: &mut Output<'_>) -> Result<()> {
    npy::only_tensors(pack, PackFormat::Npz)?;
    let mut members = Vec::new();
    for tensor in &pack.tensors {
        members.push((format!("{}.npy", tensor.name()), npy::header(tensor, PackFormat::Npz)?, tensor));
    }
    members.extend(pack.others.iter().map(|other| (other.name.clone(), Vec::new(), other)));
    let mut zip = ZipWriter::new(out);
    let failed = |error: ZipError| match error {
        ZipError::Io(error) => Error::from(error),
        error => Error::schema(error.to_string()),
    };
    for (name, header, tensor) in members {
        // Python ends a member's name at a NUL.
        if name.contains('\0') || name.len() > u16::MAX.into() {
            return Err(cannot_hold(PackFormat::Npz, "this name", tensor.name()).remedy("Rename it"));
        }
        let options = SimpleFileOptions::default()
            .compression_method(CompressionMethod::Stored)
            .last_modified_time(DateTime::DEFAULT)
            .large_file(header.len() + tensor.size() >= u32::MAX as usize);
        zip.start_file(name, options).map_err(failed)?;
        zip.write_all(&header)?;
        tensor.write(&mut zip)?;
    }
    zip.finish().map(drop).map_err(failed)
}
