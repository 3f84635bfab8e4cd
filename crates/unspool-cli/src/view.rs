//! `unspool view`: opens the data, and hands it to the viewer's server.

use std::io::Write;
use std::net::TcpListener;
use std::path::Path;

use clap::Args;
use unspool::{Infer, Options};
use unspool_view::{Settings, Tokens, Viewer};

use crate::failure::{Failure, Result, warn};
use crate::input::Input;

#[derive(Args)]
pub struct View {
    /// The port to listen on [default: a free one]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    /// The address to listen on. Nothing sent there is encrypted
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
        let viewer = self.viewer()?;
        let mut address = listener.local_addr()?;
        if !address.ip().is_loopback() {
            warn(format!(
                "the token and the data cross the network unencrypted. An SSH tunnel to port {} is safer",
                address.port()
            ));
        }
        if address.ip().is_unspecified() {
            address.set_ip([127, 0, 0, 1].into());
        }
        let (tokens, url) = (Tokens::new()?, |token: &str| format!("http://{address}/?token={token}"));
        writeln!(out, "{}", url(&tokens.lasting))?;
        out.flush()?;
        if !self.no_open
            && let Err(error) = open::that_detached(url(&tokens.single_use))
        {
            warn(format!("no browser could be started ({error}). Open the address yourself"));
        }
        Ok(viewer.serve(&listener, &self.host, &tokens)?)
    }

    fn viewer(&self) -> Result<Viewer<'_>> {
        let input = &self.input;
        if let Some(path) = input.pack()? {
            return Ok(Viewer::of_pack(input.open_pack(path)?, path));
        }
        // Only then is a pipe kept, to be read by position.
        let all = input.infers_all() || input.sources.iter().any(|source| source == Path::new("-"));
        let options = Viewer::options(input.options()?);
        let open = move |split: Option<&str>| -> unspool::Result<_> {
            let options = split.into_iter().fold(options.clone(), Options::split);
            let opened = options
                .clone()
                .infer(if all { Infer::All } else { Infer::Sample })
                .open_all(&input.sources)?;
            opened.warnings().iter().for_each(warn);
            let settings = Settings {
                options,
                is_filtered: input.filters() || opened.is_part(),
                threads: input.threads(),
                limit: input.limit() as u64,
            };
            Ok((input.filtered(&opened)?, settings))
        };
        Ok(match open(None) {
            Err(error) if !error.splits().is_empty() => {
                Viewer::of_splits(error.splits().to_vec(), move |split| open(Some(split)))?
            }
            opened => opened.map(|(dataset, settings)| Viewer::of_dataset(dataset, settings))?,
        })
    }
}
