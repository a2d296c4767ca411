//! The `calve` command: arguments and wording. It makes no decisions.

mod args;
mod commands;
mod failure;
mod file_list;
mod logging;
mod output;
mod render;
mod session;
mod terminal;
mod watcher;

use std::ffi::OsString;
use std::sync::Arc;

use clap::Parser;

use crate::args::Cli;
use crate::failure::{Exit, Failure};
use crate::output::Output;
use crate::session::Session;
use crate::terminal::Terminal;

/// Runs the command line `args`, whose first item is the program's name, and returns the exit code.
pub fn run(args: Vec<OsString>) -> u8 {
    let cli = match Cli::try_parse_from(&args) {
        Ok(cli) => cli,
        Err(error) => return explain_usage(&error, args.iter().any(|arg| arg == "--json")),
    };
    let terminal = Arc::new(Terminal::new(&cli.output));
    logging::install(terminal.clone());
    let session = Session::new(terminal.clone());
    let result = match tokio::runtime::Runtime::new() {
        Ok(runtime) => {
            let result = runtime.block_on(session.until_signal(cli.command.run(&session)));
            // Abandoned reads must not delay the exit.
            runtime.shutdown_background();
            result
        }
        Err(error) => Err(Failure::new(Exit::Failed, format!("cannot start: {error}"))),
    };
    terminal.finish(result.unwrap_or_else(Output::failed), cli.command.table()) as u8
}

fn explain_usage(error: &clap::Error, wants_json: bool) -> u8 {
    // Nobody is left to tell if this fails.
    let _ = error.print();
    if !error.use_stderr() {
        return Exit::Done as u8;
    }
    if wants_json {
        let text = error.to_string();
        let message = text.lines().next().unwrap_or_default().trim_start_matches("error: ");
        let _ = terminal::print_json(Output::failed(Failure::new(Exit::Usage, message)), None, &[]);
    }
    Exit::Usage as u8
}
