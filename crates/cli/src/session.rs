//! What every command runs within: the terminal, the signals, and the way to its table.

use std::path::Path;
use std::pin::pin;
use std::sync::Arc;

use calve::{Cancel, Error, OpenOptions, Refusal, Table};

use crate::args::{ConsentArgs, TableArgs};
use crate::failure::{Exit, Failure};
use crate::host::Host;
use crate::output::Output;
use crate::signals::Signals;
use crate::terminal::Terminal;
use crate::watcher::Watcher;

pub(crate) struct Session {
    pub(crate) terminal: Arc<Terminal>,
    pub(crate) cancel: Cancel,
    host: Option<Host>,
}

impl Session {
    pub(crate) fn new(terminal: Arc<Terminal>) -> Self {
        Self { terminal, cancel: Cancel::default(), host: None }
    }

    pub(crate) fn hosted(host: Host) -> Self {
        Self { terminal: Arc::new(Terminal::hosted()), cancel: host.cancel.clone(), host: Some(host) }
    }

    /// Runs a command. The first Ctrl-C or SIGTERM asks it to stop, and the second drops it.
    pub(crate) async fn until_signal(
        &self,
        command: impl Future<Output = Result<Output, Failure>>,
    ) -> Result<Output, Failure> {
        let (terminal, cancel) = (self.terminal.clone(), self.cancel.clone());
        let mut signals = Signals::listen()
            .map_err(|error| Failure::new(Exit::Failed, format!("cannot start: {error}")))?;
        // In a task of its own, so that it is heard while the command is busy computing.
        let second_signal = tokio::spawn(async move {
            signals.next().await;
            cancel.cancel();
            terminal.warn("stopping after the requests in flight; signal again to stop at once");
            signals.next().await;
        });
        tokio::select! {
            biased;
            result = pin!(command) => result,
            _ = second_signal => Err(Failure::new(self.terminal.exit_if_dropped(), "interrupted twice")),
        }
    }

    /// An observer that writes `--list`, if that is given.
    pub(crate) fn watcher(&self, list: Option<&Path>) -> Result<Arc<Watcher>, Failure> {
        Watcher::new(self.terminal.clone(), list).map(Arc::new)
    }

    /// Opens a table for a command that changes it if there is `consent`.
    pub(crate) async fn open_to_change(
        &self,
        args: &TableArgs,
        consent: &ConsentArgs,
        watcher: &Arc<Watcher>,
    ) -> Result<Table, Failure> {
        self.open_with(&args.table, &args.access.options()?, consent.yes, watcher).await
    }

    pub(crate) async fn open_with(
        &self,
        name: &str,
        options: &OpenOptions,
        will_change: bool,
        watcher: &Arc<Watcher>,
    ) -> Result<Table, Failure> {
        self.terminal.start_progress("Opening the table", None);
        let mut options = options.clone();
        options.executors = self.host.as_ref().and_then(|host| host.executors.clone());
        let (mut table, metadata) = self.cancel.or(calve::load(name, &options)).await?;
        if let Some(host) = &self.host {
            table = (host.adapt)(table);
        }
        self.terminal.detail(&format!("loaded {}", metadata.file()));
        if will_change && table.is_read_only() {
            return Err(Error::from(Refusal::ReadOnly).into());
        }
        Ok(table.starting_from(metadata).with_observer(watcher.clone()).with_cancel(self.cancel.clone()))
    }
}
