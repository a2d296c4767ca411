//! The `calve` command.

use std::process::ExitCode;

fn main() -> ExitCode {
    ExitCode::from(calve_cli::run(std::env::args_os().collect()))
}
