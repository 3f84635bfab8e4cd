//! `unspool head`: the first records, a field a line.

use std::io::Write;

use clap::Args;
use unicode_width::UnicodeWidthStr;
use unspool::internal::printable;

use crate::failure::Result;
use crate::input::Input;
use crate::terminal::room_after;

#[derive(Args)]
pub struct Head {
    /// How many records to show
    #[arg(short = 'n', value_name = "N", default_value_t = 5)]
    count: usize,
    #[command(flatten)]
    input: Input,
}

impl Head {
    pub fn run(self, out: &mut impl Write) -> Result {
        self.input.each_record(self.count, |number, record| {
            writeln!(out, "{}record {number}", if number > 0 { "\n" } else { "" })?;
            let widest = record.iter().map(|(name, _)| printable(name).width()).max().unwrap_or(0);
            let room = room_after(widest + 4);
            for (name, value) in record.iter() {
                let name = printable(name);
                writeln!(out, "  {name}{}  {value:.room$}", " ".repeat(widest - name.width()))?;
            }
            Ok(())
        })
    }
}
