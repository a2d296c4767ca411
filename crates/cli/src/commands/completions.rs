use clap::{Args, CommandFactory};
use clap_complete::Shell;

use crate::args::Cli;
use crate::output::Output;

const EXAMPLES: &str = "\
Examples:
  calve completions bash > ~/.local/share/bash-completion/completions/calve
  calve completions fish > ~/.config/fish/completions/calve.fish";

/// Print a script that lets a shell complete calve's commands and flags
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Completions {
    /// The shell
    shell: Shell,
}

impl Completions {
    pub(super) fn run(&self) -> Output {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "calve", &mut script);
        let script = String::from_utf8_lossy(&script);
        let mut output = Output::default();
        // The printer would escape a tab.
        script.lines().for_each(|line| output.line(line.replace('\t', "    ")));
        output.field("script", script);
        output
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    /// Splits at spaces outside quotes, up to a redirection or a pipe.
    fn shell_words(line: &str) -> Vec<String> {
        let (mut words, mut quote) = (vec![String::new()], None);
        for c in line.trim().chars() {
            match (c, quote) {
                ('\'' | '"', None) => quote = Some(c),
                _ if quote == Some(c) => quote = None,
                ('>' | '|', None) => break,
                (' ', None) => words.push(String::new()),
                _ => words.last_mut().unwrap().push(c),
            }
        }
        words.retain(|word| !word.is_empty());
        words
    }

    #[test]
    fn every_help_has_an_example_that_parses() {
        for command in Cli::command().get_subcommands_mut() {
            let help = command.render_long_help().to_string();
            let start = format!("  calve {}", command.get_name());
            let examples = Vec::from_iter(help.lines().filter(|line| line.starts_with(&start)));
            assert!(!examples.is_empty(), "{} has no example", command.get_name());
            for example in examples {
                assert_eq!(Cli::try_parse_from(shell_words(example)).err().map(|it| it.to_string()), None);
            }
        }
    }
}
