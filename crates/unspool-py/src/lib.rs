//! `unspool._native`: the engine as the Python package needs it. Its types are in `_native.pyi`.

mod arrays;
mod arrow;
mod dataset;
mod documents;
mod errors;
mod filter;
mod gather;
mod indexed;
mod iterators;
mod json;
mod loader;
mod pack;
mod pad;
mod recipe;
mod signals;
mod values;
mod write;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    use std::ffi::OsString;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::arrow::arrow_field_names;
    #[pymodule_export]
    use crate::dataset::{Dataset, deserialize, open};

    #[pymodule_export]
    use crate::documents::{json, msgpack, npz};
    #[pymodule_export]
    use crate::filter::Filter;
    #[pymodule_export]
    use crate::indexed::Indexed;
    #[pymodule_export]
    use crate::loader::{Loader, Loop};
    #[pymodule_export]
    use crate::pad::pad_rows;

    #[pymodule_export]
    use crate::pack::{StoredTensor, open_pack, save_pack};
    #[pymodule_export]
    use crate::recipe::Recipe;
    #[pymodule_export]
    use crate::write::{Writer, describe_target, discard, publish, write_arrow, write_dataset, write_recipe};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_export]
    const NOTE: &str = unspool::internal::NOTE;
    #[pymodule_export]
    const NOTE_VERSION: u64 = unspool::internal::NOTE_VERSION;

    #[pyfunction]
    fn run_command(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
        py.detach(|| unspool_cli::run(arguments))
    }

    #[pyfunction]
    fn parse_size(text: &str) -> PyResult<u64> {
        unspool::internal::parse_size(text).map_err(crate::errors::to_python)
    }
}
