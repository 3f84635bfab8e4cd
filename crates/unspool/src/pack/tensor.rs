//! A tensor's description, and the way to its elements.

use std::borrow::Cow;
use std::fmt;
use std::io::{self, Write};
use std::ops::Range;

use super::dtype::TensorDType;
use super::file::PackFile;
use super::{ShouldContinue, npz};
use crate::error::{Error, Result};
use crate::limits::check_dims;
use crate::schema::{DType, Element};
use crate::text::shape_text;

/// Bytes read at a time: a multiple of every number's size.
const PART: usize = 1 << 20;

/// Fills a slice with the next stored bytes.
pub(super) type Fill<'a> = &'a mut dyn FnMut(&mut [u8]) -> Result<()>;

/// A named tensor. However it is stored, it is read in row-major order, with numbers little-endian.
#[derive(Clone)]
pub struct Tensor<'a> {
    pub(super) name: String,
    pub(super) kind: TensorDType,
    pub(super) shape: Vec<usize>,
    size: usize,
    place: TensorData<'a>,
    pub(super) big_endian: bool,
    pub(super) fortran_order: bool,
    /// What each of its bytes must stay below.
    pub(super) bound: Option<u8>,
}

#[derive(Clone)]
pub(super) enum TensorData<'a> {
    Memory(Cow<'a, [u8]>),
    /// From this offset on.
    File(PackFile, u64),
    Zip(npz::Member),
}

impl fmt::Debug for Tensor<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Tensor({:?}, {})", self.name, self.form())
    }
}

impl<'a> Tensor<'a> {
    /// A tensor over numbers in memory, in row-major order.
    pub fn from_slice<T: Element>(name: &str, shape: &[usize], elements: &'a [T]) -> Result<Self> {
        Self::of_bytes(name, &T::DTYPE.to_string(), shape.to_vec(), bytemuck::cast_slice(elements))
    }

    /// A tensor over the little-endian bytes of its elements, for a type such as `bfloat16`. `dtype` is as [`dtype`](Self::dtype) gives it.
    pub fn of_bytes(name: &str, dtype: &str, shape: Vec<usize>, elements: &'a [u8]) -> Result<Self> {
        let kind = TensorDType::named(dtype);
        if TensorDType::of_numpy(dtype).1 {
            return Err(Error::argument(format!("{dtype} is big-endian"))
                .remedy("Swap the bytes")
                .in_field(name));
        }
        if let TensorDType::Unreadable(dtype) = kind {
            let error = Error::schema(format!("no pack can hold the dtype {dtype}")).in_field(name);
            return Err(error.remedy("Convert it with astype"));
        }
        Self::new(name, kind, shape, TensorData::Memory(elements.into()))?
            .with_stored_size(elements.len() as u64)
    }

    pub(super) fn new(
        name: &str,
        kind: TensorDType,
        shape: Vec<usize>,
        place: TensorData<'a>,
    ) -> Result<Self> {
        check_dims(shape.len()).map_err(|error| error.in_field(name))?;
        let impossible = || {
            Error::damaged(format!("no tensor of {kind} has the shape {}", shape_text(&shape))).in_field(name)
        };
        // NumPy refuses an empty array too if its other dimensions overflow.
        let extent = shape.iter().try_fold(kind.bits().max(8), |bits, &dim| bits.checked_mul(dim.max(1)));
        let bits =
            extent.filter(|&bits| bits < usize::MAX).map(|_| shape.iter().product::<usize>() * kind.bits());
        let size = bits.filter(|bits| bits.is_multiple_of(8)).ok_or_else(impossible)? / 8;
        Ok(Self {
            name: name.to_owned(),
            kind,
            shape,
            size,
            place,
            big_endian: false,
            fortran_order: false,
            bound: None,
        })
    }

    /// Bytes that have no meaning to us.
    pub(super) fn opaque(name: &str, size: u64, place: TensorData<'a>) -> Result<Self> {
        Self::new(name, TensorDType::Number(DType::UInt8), vec![size as usize], place)
    }

    pub(super) fn in_range(
        name: &str,
        kind: TensorDType,
        shape: Vec<usize>,
        file: &PackFile,
        range: Range<u64>,
    ) -> Result<Self> {
        Self::new(name, kind, shape, TensorData::File(file.clone(), range.start))?
            .with_stored_size(range.end - range.start)
    }

    /// Checks that it needs exactly the bytes that there are for it.
    pub(super) fn with_stored_size(self, stored: u64) -> Result<Self> {
        if stored == self.size as u64 {
            return Ok(self);
        }
        let cause = format!("{} takes {} bytes, but there are {stored}", self.form(), self.size);
        Err(Error::damaged(cause).in_field(&self.name))
    }

    /// The same under another name.
    pub fn named(&self, name: &str) -> Self {
        Self { name: name.to_owned(), ..self.clone() }
    }

    /// Its name in the pack.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The name of a number type, or else NumPy's `descr`.
    pub fn dtype(&self) -> String {
        self.kind.to_string()
    }

    /// The size of each dimension.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// Bytes of elements.
    pub fn size(&self) -> usize {
        self.size
    }

    pub(super) fn form(&self) -> String {
        format!("{} {}", self.kind, shape_text(&self.shape))
    }

    /// Reads the elements into [`size`](Self::size) bytes.
    #[doc(hidden)]
    pub fn read_into(&self, out: &mut [u8], should_continue: ShouldContinue<'_>) -> Result<()> {
        assert_eq!(out.len(), self.size, "room for the elements");
        let read = |out: &mut [u8]| {
            self.with_stored(&mut |fill| {
                out.chunks_mut(PART).try_for_each(|part| {
                    if should_continue() { fill(part) } else { Err(interrupted().into()) }
                })
            })
        };
        if !self.is_transposed() {
            return read(out);
        }
        let mut stored = zeros(self.size)?;
        read(&mut stored)?;
        transpose(&stored, &self.shape, self.kind.bits() / 8, out);
        Ok(())
    }

    /// Reads the elements. Another type than the stored one is an error.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        if self.kind != TensorDType::Number(T::DTYPE) {
            return Err(Error::schema(format!("it is {}, not {}", self.kind, T::DTYPE)).in_field(&self.name));
        }
        let mut elements = zeros(self.size / size_of::<T>())?;
        self.read_into(bytemuck::cast_slice_mut(&mut elements), &|| true).map(|()| elements)
    }

    /// Reads the bytes of the elements.
    pub fn read(&self) -> Result<Vec<u8>> {
        let mut elements = zeros(self.size)?;
        self.read_into(&mut elements, &|| true).map(|()| elements)
    }

    /// Shows `visit` the elements in order, without holding them all where that can be helped.
    #[doc(hidden)]
    pub fn each_part(&self, visit: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        match &self.place {
            TensorData::Memory(elements) => elements.chunks(PART).try_for_each(visit),
            _ if self.is_transposed() => self.read()?.chunks(PART).try_for_each(visit),
            _ => self.with_stored(&mut |fill| {
                let mut part = vec![0; PART.min(self.size)];
                (0..self.size).step_by(PART).try_for_each(|start| {
                    let part = &mut part[..PART.min(self.size - start)];
                    fill(part).and_then(|()| visit(part))
                })
            }),
        }
    }

    pub(super) fn write(&self, out: &mut dyn Write) -> Result<()> {
        self.each_part(&mut |part| Ok(out.write_all(part)?))
    }

    fn is_transposed(&self) -> bool {
        self.fortran_order && self.size > 0 && self.shape.iter().filter(|&&dim| dim > 1).count() > 1
    }

    /// Errors in reading name the source; those of `job` itself pass as they are.
    fn with_stored(&self, job: &mut dyn FnMut(Fill<'_>) -> Result<()>) -> Result<()> {
        let file = match &self.place {
            TensorData::Memory(elements) => {
                let mut rest = &elements[..];
                return job(&mut |out| Ok(io::Read::read_exact(&mut rest, out)?));
            }
            TensorData::File(file, _) | TensorData::Zip(npz::Member { file, .. }) => file,
        };
        let here = |error: Error| error.in_file(&file.path).in_field(&self.name);
        if let TensorDType::Unreadable(dtype) = &self.kind {
            let cause = format!("the dtype {dtype} is not supported, and Python objects are never unpickled");
            return Err(here(Error::format(cause).remedy("Save the array with a numeric or string dtype")));
        }
        let mut run =
            |fill: Fill<'_>| job(&mut |out| fill(out).and_then(|()| self.normalise(out)).map_err(here));
        file.check_unchanged().map_err(here)?;
        match self.place {
            TensorData::Zip(ref member) => member.read(&here, &mut run),
            TensorData::File(_, mut offset) => {
                let stream = file.stream(offset + self.size as u64);
                run(&mut |out| {
                    offset += out.len() as u64;
                    stream.read_all_on(out, offset - out.len() as u64)
                })
            }
            TensorData::Memory(_) => unreachable!("it has no file"),
        }?;
        file.check_unchanged().map_err(here)
    }

    fn normalise(&self, elements: &mut [u8]) -> Result<()> {
        if self.big_endian {
            self.kind.swap(elements);
        }
        if self.kind == TensorDType::Number(DType::Bool) {
            elements.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
        }
        match self.bound.and_then(|bound| elements.iter().copied().max().filter(|&most| most >= bound)) {
            Some(most) => Err(Error::damaged(format!("the index {most} is past the last centroid"))),
            None => Ok(()),
        }
    }
}

pub(super) fn interrupted() -> io::Error {
    io::Error::other("this was interrupted")
}

/// Memory that is not there is an error, and not the end of the process.
fn zeros<T: bytemuck::Pod>(len: usize) -> Result<Vec<T>> {
    let mut elements = Vec::new();
    elements.try_reserve_exact(len).map_err(io::Error::from)?;
    elements.resize(len, T::zeroed());
    Ok(elements)
}

/// From column-major to row-major order, for elements of `size` bytes.
fn transpose(stored: &[u8], shape: &[usize], size: usize, out: &mut [u8]) {
    let Some((last, outer)) = shape.split_last() else { return };
    let stride = stored.len() / last;
    for (index, row) in out.chunks_exact_mut(last * size).enumerate() {
        let (first, _) =
            outer.iter().rev().fold((0, index), |(at, rest), dim| (at * dim + rest % dim, rest / dim));
        for (slot, from) in row.chunks_exact_mut(size).zip(stored[first * size..].chunks(stride)) {
            slot.copy_from_slice(&from[..size]);
        }
    }
}
