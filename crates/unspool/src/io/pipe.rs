//! Input that cannot be opened twice. What inference reads of it is kept and played back.

use std::fs::File;
use std::io::{self, Read, Write};
use std::sync::{Arc, Mutex, MutexGuard};

use super::Input;
use crate::error::Result;
use crate::panics::lock;

/// A pipe that ends within this many bytes is held whole, and behaves as a file.
const HELD: usize = 64 << 20;
const READ_BEFORE: &str = "this pipe has been read already. To read it twice, open it with infer=\"all\" (--infer all), which keeps a copy in a temporary file";

/// Whether the bytes will be wanted again.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reading {
    Sample,
    Whole,
}

pub(super) struct Pipe {
    pub size: Option<u64>,
    pub spooled: Option<Arc<File>>,
    tape: Mutex<Tape>,
}

struct Tape {
    kept: Vec<u8>,
    /// `None` once a reader has gone past `kept` and taken the rest.
    rest: Option<Box<dyn Read + Send>>,
}

impl Pipe {
    pub fn new(mut rest: Box<dyn Read + Send>, spool: bool) -> Result<Self> {
        let mut kept = Vec::new();
        rest.by_ref().take(HELD as u64 + 1).read_to_end(&mut kept)?;
        let (mut size, mut spooled) = (None, None);
        if spool {
            let mut file = tempfile::tempfile()?;
            file.write_all(&std::mem::take(&mut kept))?;
            io::copy(&mut rest, &mut file)?;
            size = Some(file.metadata()?.len());
            spooled = Some(Arc::new(file));
        } else if kept.len() <= HELD {
            size = Some(kept.len() as u64);
        }
        Ok(Self { size, spooled, tape: Mutex::new(Tape { kept, rest: Some(rest) }) })
    }

    fn tape(&self) -> MutexGuard<'_, Tape> {
        lock(&self.tape)
    }

    pub fn open(self: &Arc<Self>, reading: Reading) -> Result<Input> {
        if let Some(file) = &self.spooled {
            return Input::of_file(file.clone());
        }
        if self.tape().rest.is_none() {
            return Err(io::Error::other(READ_BEFORE).into());
        }
        Ok(Input::of_stream(Box::new(Playback { pipe: self.clone(), reading, position: 0, rest: None })))
    }
}

struct Playback {
    pipe: Arc<Pipe>,
    reading: Reading,
    position: usize,
    rest: Option<Box<dyn Read + Send>>,
}

impl Read for Playback {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.rest.is_none() {
            let tape = &mut *self.pipe.tape();
            if self.position == tape.kept.len() && self.pipe.size.is_none() {
                match (&mut tape.rest, self.reading) {
                    (None, _) => return Err(io::Error::other(READ_BEFORE)),
                    (Some(rest), Reading::Sample) => {
                        rest.take(out.len() as u64).read_to_end(&mut tape.kept)?;
                    }
                    (rest, Reading::Whole) => self.rest = rest.take(),
                }
            }
            if self.rest.is_none() {
                let count = (&tape.kept[self.position..]).read(out)?;
                self.position += count;
                return Ok(count);
            }
        }
        self.rest.as_mut().map_or(Ok(0), |rest| rest.read(out))
    }
}
