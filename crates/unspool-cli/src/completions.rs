//! `unspool completions`: a script for a shell, from the same definitions as the help.

use std::io::Write;

use clap::{Arg, Args, Command, ValueEnum, ValueHint};
use clap_complete::aot::{self, generate};

use crate::failure::Result;

#[derive(Clone, Copy, ValueEnum)]
enum Shell {
    Bash,
    Zsh,
    Fish,
}

#[derive(Args)]
pub struct Completions {
    /// The shell that will load the script
    shell: Shell,
}

impl Completions {
    pub fn run(self, command: Command, out: &mut impl Write) -> Result {
        let shell = match self.shell {
            Shell::Bash => aot::Shell::Bash,
            Shell::Zsh => aot::Shell::Zsh,
            Shell::Fish => aot::Shell::Fish,
        };
        let mut command = command.mut_subcommands(|command| command.mut_args(files_only_for_paths));
        // Straight to a closed pipe, the generator would panic.
        let mut script = Vec::new();
        generate(shell, &mut command, "unspool", &mut script);
        Ok(out.write_all(&script)?)
    }
}

/// Shells offer files for any value that has no hint.
fn files_only_for_paths(arg: Arg) -> Arg {
    let is_free = arg.get_action().takes_values() && arg.get_value_hint() == ValueHint::Unknown;
    if is_free { arg.value_hint(ValueHint::Other) } else { arg }
}
