//! The splits of a folder. Each is opened when it is first looked at.

use std::sync::OnceLock;

use unspool::Dataset;

use crate::Settings;
use crate::http::{Answer, Problem, Request};
use crate::source::Source;

pub type Open<'a> = Box<dyn Fn(&str) -> unspool::Result<(Dataset, Settings)> + Sync + 'a>;

pub struct Splits<'a> {
    pub names: Vec<String>,
    sources: Vec<OnceLock<unspool::Result<Source>>>,
    open: Open<'a>,
}

impl<'a> Splits<'a> {
    pub fn new(names: Vec<String>, open: Open<'a>) -> Self {
        Self { sources: names.iter().map(|_| OnceLock::new()).collect(), names, open }
    }

    pub fn source(&self, nth: usize) -> unspool::Result<&Source> {
        let open = || (self.open)(&self.names[nth]).map(|(dataset, settings)| Source::new(dataset, settings));
        self.sources[nth].get_or_init(open).as_ref().map_err(Clone::clone)
    }

    /// The one that is asked for, or else the first.
    pub fn chosen(&self, request: &Request) -> Answer<&Source> {
        let asked = request.all("split").next().unwrap_or(&self.names[0]);
        let unknown = || Problem::absent(format!("there is no split {asked:?}"));
        Ok(self.source(self.names.iter().position(|name| name == asked).ok_or_else(unknown)?)?)
    }
}
