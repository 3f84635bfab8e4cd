//! The stub of `remote` in a build without that feature.

use std::path::PathBuf;

use super::{ShardSink, Target};
use crate::error::Result;
use crate::io::Client;
use crate::io::remote::lacking;

pub(super) fn open(_: &Target, _: bool, _: Vec<PathBuf>, _: Client) -> Result<Box<dyn ShardSink>> {
    lacking()
}

pub(super) fn files_beside(_: &Target, _: &Client) -> Result<Vec<String>> {
    lacking()
}

pub(super) fn remove_all(_: &Target, _: &str, _: Client) -> Result<()> {
    lacking()
}
