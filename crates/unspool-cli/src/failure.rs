//! Why a command failed, and the exit status that says so.

use std::fmt::Display;
use std::io::{self, Write};

use unspool::ErrorKind;
use unspool::internal::printable;

pub type Result<T = ()> = std::result::Result<T, Failure>;

pub enum Failure {
    Engine(unspool::Error),
    Output(io::Error),
    Usage(String),
    /// A file that should be written cannot be.
    Target(String),
}

impl Failure {
    pub fn report(self) -> u8 {
        let (status, message) = match self {
            Self::Output(error) if error.kind() == io::ErrorKind::BrokenPipe => return 0,
            Self::Output(error) => (1, format!("cannot write the output: {error}")),
            Self::Target(message) => (1, message),
            Self::Usage(message) => (2, message),
            Self::Engine(error) => match error.kind() {
                ErrorKind::Argument => (2, error.to_string()),
                // With no file to blame, it is the fields that were asked for.
                ErrorKind::Schema if error.path().is_none() => (2, error.to_string()),
                _ => (1, error.to_string()),
            },
        };
        tell("error", message);
        status
    }
}

pub fn warn(message: impl Display) {
    tell("warning", message);
}

pub fn warn_of_skipped(skipped: Vec<unspool::Error>) {
    skipped.iter().for_each(|error| warn(format!("skipped {error}")));
}

fn tell(level: &str, message: impl Display) {
    let _nowhere_left_to_report =
        writeln!(io::stderr(), "unspool: {level}: {}", printable(&message.to_string()));
}

impl From<unspool::Error> for Failure {
    fn from(error: unspool::Error) -> Self {
        Self::Engine(error)
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Output(error)
    }
}
