//! Reads machine-learning data containers in place, as typed tensors.
//!
//! With no declarations, the schema is inferred:
//!
//! ```
//! # std::env::set_current_dir("../..").unwrap();
//! let dataset = unspool::open("samples/reviews.tfrecord")?;
//! println!("{}", dataset.schema());
//! for record in dataset.records() {
//!     if let Some(unspool::Value::Bytes(text)) = record?.get("text") {
//!         println!("{}", String::from_utf8_lossy(text));
//!     }
//! }
//! # Ok::<(), unspool::Error>(())
//! ```
//!
//! Declarations choose fields and say how they arrive. Batches are built on all cores:
//!
//! ```
//! # std::env::set_current_dir("../..").unwrap();
//! use unspool::{DType, Declaration, Fields, Options};
//!
//! let fields = Fields::new()
//!     .select("tokens")
//!     .declare("stars", Declaration::tensor().source("rating").dtype(DType::UInt8).shape([]));
//! let dataset = Options::new().fields(fields).open("samples/review*.tfrecord")?;
//! for batch in dataset.batches(64) {
//!     let batch = batch?;
//!     let [tokens, stars] = batch.columns() else { unreachable!() };
//!     assert_eq!(stars.elements::<u8>().unwrap().len(), batch.len());
//!     assert_eq!(tokens.offsets().unwrap().len(), batch.len() + 1);
//! }
//! # Ok::<(), unspool::Error>(())
//! ```
//!
//! | To | Start with |
//! |---|---|
//! | Filter, split, join, window, pack or mix records | [`Recipe`] |
//! | Train on shuffled, resumable batches | [`Loader`] |
//! | Write any format | [`WriteOptions`] |
//! | Open and save model weights | [`Pack`] |
//! | Check files for damage | [`Options::verify`] |
//!
//! What this documentation does not show is for the command and the Python package alone, and
//! may change in any release.

// What only a missing feature uses is left to the linker.
#![cfg_attr(
    not(all(feature = "audio", feature = "images", feature = "parquet", feature = "remote")),
    allow(dead_code, unused_imports)
)]

// Each layer uses only those above it.
mod hash;
mod panics;
mod text;

mod error;

mod allowance;
mod buffer;
mod limits;

mod io;
mod protobuf;

mod schema;

mod column;

mod codec;

mod display;

mod record;

mod payload;

mod format;

mod pack;

mod catalog;

mod scan;

mod index;

mod pass_cache;

mod batch;

mod decode;

mod access;

mod order;

mod dataset;

mod recipe;

mod loader;

mod inspect;
mod write;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/rust.md")]
struct Manual;

#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing;
#[cfg(all(feature = "images", feature = "parquet"))]
#[doc(hidden)]
pub mod kernels;

pub use batch::{ArrowBatches, Batch, Batches, Record, Records};
pub use column::{Array, Column, Document, Items, Sparse, Value};
pub use dataset::{Dataset, Indexed, Infer, Options, SavedIndex};
pub use error::{Error, ErrorKind, Result};
pub use inspect::{Summary, Verification};
pub use limits::Limits;
pub use loader::{LastStep, Loader, LoaderBatches, LoaderOptions, Shuffling};
pub use pack::{Pack, PackFormat, PackOptions, Tensor};
pub use recipe::{Packing, Recipe, WindowOptions};
pub use scan::OnError;
pub use schema::{
    Audio, BoxOrder, Boxes, Channels, DType, Declaration, Dim, Element, Field, Fields, Fit, Image,
    Interpolation, Keypoints, Layout, Number, Schema,
};
pub use write::{WriteOptions, Written};

/// Opens a file, a folder, a glob, braces, `name@N`, or `-` for standard input, with all its fields.
///
/// [`Options`] has the other arguments.
pub fn open(source: impl AsRef<std::path::Path>) -> Result<Dataset> {
    Options::new().open(source)
}

#[doc(hidden)]
pub mod internal {
    pub use crate::access::{BatchReader, VALID};
    pub use crate::buffer::Buffer;
    pub use crate::codec::{AudioFormat, ImageFormat, document_json, encode_npy, npz_arrays, wav_file};
    pub use crate::column::json::write_text;
    pub use crate::column::{Data, Gatherer, NOTE, imported_names};
    pub use crate::dataset::Serialized;
    pub use crate::decode::{Comparison, Deferred, Filter, ItemTest, Operator, Scalar, Values};
    pub use crate::display::{element_text, number_text, preview, reads_as_text, size_text};
    pub use crate::io::interruptible;
    pub use crate::io::sink::write_whole;
    pub use crate::limits::parse_size;
    pub use crate::loader::{Cursor, Epoch, Loop, Ranks};
    pub use crate::recipe::{Offsets, Taken};
    pub use crate::schema::{BoxFormat, Conventions, Coordinates, NOTE_VERSION, SIDES, VISIBILITY};
    pub use crate::text::{counted, printable, public_name, shape_text, table, without_file_scheme};
    pub use crate::write::{Rows, Watch};
}
