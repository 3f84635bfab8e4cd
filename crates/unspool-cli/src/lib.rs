//! The `unspool` command, as a library so that the Python package can ship it too.
//!
//! It has no public interface.

mod cat;
mod completions;
mod convert;
mod extract;
mod failure;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing;
mod head;
mod index;
mod input;
mod inspect;
mod interrupt;
mod progress;
mod terminal;
mod verify;
mod view;

use std::ffi::OsString;
use std::io::{self, BufWriter, Write};

use clap::{CommandFactory, Parser, Subcommand};

use failure::Failure;

/// Read machine-learning data containers in place.
///
/// Datasets: TFRecord, ArrayRecord, WebDataset, Parquet, Arrow, JSON Lines, MDS, Megatron and other token files,
/// folders of images or audio, and CNTK's CBF and CTF. Packs: safetensors (sharded too), .npz, .npy, navec and slovnet.
#[derive(Parser)]
#[command(name = "unspool", bin_name = "unspool", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Show the format, size and fields of a dataset, or what a pack holds
    Inspect(inspect::Inspect),
    /// Show the first records, for a person
    Head(head::Head),
    /// Print every record as a line of JSON
    Cat(cat::Cat),
    /// Save each value of a field as a file
    Extract(extract::Extract),
    /// Write a dataset or a pack in another format, or in other shards
    Convert(convert::Convert),
    /// Check every file, and list all errors
    Verify(verify::Verify),
    /// Build the indexes ahead of time, beside the data
    Index(index::Index),
    /// Look at a dataset or a pack in the browser
    View(view::View),
    /// Print a script that completes this command in a shell
    Completions(completions::Completions),
}

/// Runs the command whose name and arguments these are, and gives its exit status.
#[doc(hidden)]
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let command = match Arguments::try_parse_from(arguments) {
        Ok(arguments) => arguments.command,
        Err(error) => {
            let _nowhere_left_to_report = error.print();
            return if error.use_stderr() { 2 } else { 0 };
        }
    };
    let mut out = BufWriter::with_capacity(64 << 10, io::stdout().lock());
    let outcome = match command {
        Command::Inspect(command) => command.run(&mut out),
        Command::Head(command) => command.run(&mut out),
        Command::Cat(command) => command.run(&mut out),
        Command::Extract(command) => command.run(&mut out),
        Command::Verify(command) => command.run(&mut out),
        Command::Index(command) => command.run(&mut out),
        Command::View(command) => command.run(&mut out),
        Command::Convert(command) => command.run(&mut out),
        Command::Completions(command) => command.run(Arguments::command(), &mut out),
    };
    // The good records come out before the error does.
    let flushed = out.flush().map_err(Failure::from);
    outcome.and(flushed).map_or_else(Failure::report, |()| 0)
}
