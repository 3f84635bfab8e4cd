//! Opening and saving packs. NumPy owns all elements; the engine only sees their bytes.

use std::collections::HashMap;
use std::path::PathBuf;

use numpy::{PyReadonlyArray1, PyReadwriteArray1};
use pyo3::prelude::*;
use unspool::{Pack, PackOptions, Tensor};

use crate::errors::to_python;
use crate::signals::interruptible;

/// A tensor that is still in its file.
#[pyclass(frozen, module = "unspool._native")]
pub struct StoredTensor(Tensor<'static>);

#[pymethods]
impl StoredTensor {
    fn describe(&self) -> (String, &[usize], usize) {
        (self.0.dtype(), self.0.shape(), self.0.size())
    }

    fn read_into(&self, py: Python<'_>, mut out: PyReadwriteArray1<'_, u8>) -> PyResult<()> {
        let out = out.as_slice_mut()?;
        interruptible(py, |should_continue| self.0.read_into(out, should_continue))?.map_err(to_python)
    }
}

fn options(storage: &HashMap<String, String>) -> PackOptions {
    storage.iter().fold(PackOptions::new(), |options, (key, value)| options.storage(key, value))
}

type Opened = (
    Option<String>,
    Vec<(String, StoredTensor)>,
    Vec<(String, String)>,
    Vec<(String, Vec<String>)>,
    Vec<StoredTensor>,
);

#[pyfunction]
pub fn open_pack(py: Python<'_>, path: PathBuf, storage: HashMap<String, String>) -> PyResult<Opened> {
    let Pack { format, tensors, documents, vocabs, others, .. } =
        interruptible(py, |_| options(&storage).open(&path))?.map_err(to_python)?;
    let tensors =
        tensors.into_iter().map(|tensor| (tensor.name().to_owned(), StoredTensor(tensor))).collect();
    Ok((
        format.map(|format| format.to_string()),
        tensors,
        documents,
        vocabs,
        others.into_iter().map(StoredTensor).collect(),
    ))
}

#[derive(FromPyObject)]
enum Elements<'py> {
    Stored(Bound<'py, StoredTensor>),
    /// The dtype, the shape and the bytes.
    Held(String, Vec<usize>, PyReadonlyArray1<'py, u8>),
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Content<'py> {
    format: Option<String>,
    tensors: Vec<(String, Elements<'py>)>,
    documents: Vec<(String, String)>,
    vocabs: Vec<(String, Vec<String>)>,
    others: Vec<Bound<'py, StoredTensor>>,
}

#[pyfunction]
pub fn save_pack(
    py: Python<'_>,
    content: Content<'_>,
    path: PathBuf,
    format: Option<String>,
    overwrite: bool,
    storage: HashMap<String, String>,
) -> PyResult<()> {
    let parse = |format: Option<String>| format.map(|name| name.parse()).transpose().map_err(to_python);
    let tensors = content.tensors.iter().map(|(name, elements)| match elements {
        Elements::Stored(stored) => Ok(stored.get().0.named(name)),
        Elements::Held(dtype, shape, bytes) => {
            Tensor::of_bytes(name, dtype, shape.clone(), bytes.as_slice()?).map_err(to_python)
        }
    });
    let mut pack = Pack::default();
    pack.format = parse(content.format)?;
    pack.tensors = tensors.collect::<PyResult<_>>()?;
    (pack.documents, pack.vocabs) = (content.documents, content.vocabs);
    pack.others = content.others.iter().map(|other| other.get().0.clone()).collect();
    let options =
        parse(format)?.into_iter().fold(options(&storage).overwrite(overwrite), PackOptions::format);
    interruptible(py, |should_continue| options.save_watching(&path, &pack, should_continue))?
        .map_err(to_python)
}
