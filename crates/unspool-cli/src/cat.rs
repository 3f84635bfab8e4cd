//! `unspool cat`: JSON Lines from which every value can be had back exactly.

use std::io::Write;

use clap::Args;

use crate::failure::Result;
use crate::input::Input;

#[derive(Args)]
pub struct Cat {
    #[command(flatten)]
    input: Input,
}

impl Cat {
    pub fn run(self, out: &mut impl Write) -> Result {
        self.input.each_record(usize::MAX, |_, record| {
            record.write_json(out)?;
            Ok(out.write_all(b"\n")?)
        })
    }
}
