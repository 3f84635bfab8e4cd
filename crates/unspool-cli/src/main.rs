//! The `unspool` command.

fn main() -> std::process::ExitCode {
    unspool_cli::run(std::env::args_os()).into()
}
