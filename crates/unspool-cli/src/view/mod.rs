//! `unspool view`: a page, and the answers to its questions, served from this process.

mod assets;
mod audio;
mod cell;
mod fields;
mod histogram;
mod http;
mod job;
mod marks;
mod pack;
mod paint;
mod record;
mod search;
mod source;
mod tiles;

use std::io::Write;
use std::net::TcpListener;

use clap::Args;
use unspool::internal::Pack;

use crate::failure::{Failure, Result, warn};
use crate::input::Input;
use http::{Problem, Reply, Request};
use source::Source;

#[derive(Args)]
pub struct View {
    /// The port to listen on [default: a free one]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    /// The address to listen on. Whoever can reach it can read the data
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1")]
    host: String,
    /// Print the address, and do not open a browser
    #[arg(long)]
    no_open: bool,
    #[command(flatten)]
    input: Input,
}

impl View {
    pub fn run(self, out: &mut impl Write) -> Result {
        let port = self.port.unwrap_or(0);
        let listener = TcpListener::bind((&*self.host, port)).map_err(|error| {
            Failure::Target(format!(
                "cannot listen on port {port} of {}: {error}. Choose another with --port or --host",
                self.host
            ))
        })?;
        if let Some(path) = self.input.pack()? {
            let pack =
                Pack::open(path, self.input.format().map(str::parse).transpose()?, &self.input.storage()?)?;
            return self.serve(&listener, out, &|request| pack::route(&pack, path, request));
        }
        let source = Source::open(&self.input)?;
        let route = |request: &Request| match request.path() {
            "/api/about" => source.about(),
            "/api/tiles" => tiles::page(&source, request),
            "/api/search" => search::progress(&source, request),
            "/api/fields" => fields::statistics(&source, request),
            _ => record::route(&source, request),
        };
        self.serve(&listener, out, &|request| {
            route(request).inspect_err(|problem| {
                if matches!(problem, Problem::Waiting) {
                    source.start_indexing();
                }
            })
        })
    }

    fn serve(
        &self,
        listener: &TcpListener,
        out: &mut impl Write,
        answer: &(dyn Fn(&Request) -> std::result::Result<Reply, Problem> + Sync),
    ) -> Result {
        let mut address = listener.local_addr()?;
        let is_local = address.ip().is_loopback();
        if !is_local {
            warn(format!("whoever can reach port {} of this machine can read the data", address.port()));
        }
        if address.ip().is_unspecified() {
            address.set_ip([127, 0, 0, 1].into());
        }
        let url = format!("http://{address}/");
        writeln!(out, "{url}")?;
        out.flush()?;
        if !self.no_open
            && let Err(error) = open::that_detached(&url)
        {
            warn(format!("no browser could be started ({error}). Open the address yourself"));
        }
        let hosts = http::Hosts { name: &self.host, is_local };
        http::serve(listener, &hosts, &|request| {
            assets::find(request.path()).map_or_else(|| answer(request), Ok)
        });
        Ok(())
    }
}
