//! The server of `unspool view`: a page, and the answers to its requests.
//!
//! It serves the `unspool` command, and may change in any release.

mod assets;
mod audio;
mod cell;
mod chat;
mod colour_map;
mod colours;
mod conditions;
mod covers;
mod declared;
mod episode;
mod fields;
mod figure;
mod heat;
mod histogram;
mod http;
mod job;
mod lines;
mod marks;
mod members;
mod names;
mod numbers;
mod pack;
mod pictures;
mod pixels;
mod record;
mod search;
mod search_text;
mod source;
mod splits;
mod text;
mod tiles;
mod tokens;
mod values;

use std::io;
use std::net::TcpListener;
use std::path::{Path, PathBuf};

use serde_json::json;
use unspool::{Dataset, OnError, Options, Pack};

use http::{Answer, Problem, Request};
use source::Source;
use splits::Splits;
pub use tokens::Tokens;

/// Work in flight for each scan. Several run at once, and their consumers are slow.
const MEMORY: usize = 32 << 20;

/// A dataset or a pack, ready to be served.
pub struct Viewer<'a>(Data<'a>);

enum Data<'a> {
    Dataset(Box<Source>),
    Splits(Splits<'a>),
    Pack(Box<Pack<'static>>, PathBuf),
}

/// How a dataset is read.
pub struct Settings {
    /// Those that it was opened with, which come from [`Viewer::options`].
    pub options: Options,
    /// Whether a filter or a slice leaves out some of its records.
    pub is_filtered: bool,
    /// The most threads that read one page of records.
    pub threads: usize,
    /// The most records to show.
    pub limit: u64,
}

impl<'a> Viewer<'a> {
    /// Makes `options` fit for viewing: damage is shown and stops nothing, and scans take little memory.
    pub fn options(options: Options) -> Options {
        options.on_error(OnError::Skip).memory(MEMORY)
    }

    /// Starts to index the dataset, and waits for that only if it is small.
    pub fn of_dataset(dataset: Dataset, settings: Settings) -> Self {
        Self(Data::Dataset(Box::new(Source::new(dataset, settings))))
    }

    /// Opens the first of at least one split now, and each other one when it is chosen.
    pub fn of_splits(
        names: Vec<String>,
        open: impl Fn(&str) -> unspool::Result<(Dataset, Settings)> + Sync + 'a,
    ) -> unspool::Result<Self> {
        let splits = Splits::new(names, Box::new(open));
        splits.source(0)?;
        Ok(Self(Data::Splits(splits)))
    }

    /// `path` gives the page its title.
    pub fn of_pack(pack: Pack<'static>, path: &Path) -> Self {
        Self(Data::Pack(Box::new(pack), path.to_owned()))
    }

    /// Answers requests until the process ends. `host` is the name that the listener was bound by.
    pub fn serve(&self, listener: &TcpListener, host: &str, tokens: &Tokens) -> io::Result<()> {
        let hosts = http::Hosts { name: host, is_local: listener.local_addr()?.ip().is_loopback() };
        http::serve(listener, &hosts, &|request| {
            // The page's own files hold nothing of the data.
            match tokens.log_in(request).or_else(|| assets::find(request.path())) {
                Some(reply) => Ok(reply),
                None => tokens.admit(request).and_then(|()| self.answer(request)),
            }
        });
        Ok(())
    }

    fn answer(&self, request: &Request) -> Answer {
        let source = match &self.0 {
            Data::Splits(splits) if request.path() == "/api/splits" => return Ok(json!(splits.names).into()),
            _ if request.path() == "/api/splits" => return Ok(json!([]).into()),
            Data::Splits(splits) => splits.chosen(request)?,
            Data::Pack(pack, path) => return pack::route(pack, path, request),
            Data::Dataset(source) => source,
        };
        let answer = match request.path() {
            "/api/about" => source.about(),
            "/api/tiles" => tiles::page(source, request),
            "/api/search" => search::progress(source, request),
            "/api/members" => members::list(source),
            "/api/fields" => fields::statistics(source, request),
            _ => record::route(source, request),
        };
        if matches!(answer, Err(Problem::Waiting)) {
            source.start_indexing();
        }
        answer
    }
}
