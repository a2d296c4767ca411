//! The workflows that only read.

use std::path::{Path, PathBuf};

use calve::fleet::TablePattern;
use calve::inspect::{Erasure, Fate};
use calve::{AuditOptions, Catalog, ErrorKind, Garbage, Retention, SnapshotId, Table, TableName, Warehouse};

use super::access::TableAccess;
use super::session::Session;
use crate::failure::{Exit, Failure};
use crate::fields::Status;
use crate::output::Output;
use crate::reports::audit::AuditReport;
use crate::reports::lookup::{Opened, Unreferenced};
use crate::reports::many::ManyTables;
use crate::reports::usage::UsageReport;
use crate::reports::usage_page;
use crate::reports::verify::VerifyReport;
use crate::reports::why::WhyReport;
use crate::syntax::{Setting, phrase};

/// What to find out about one table or about many.
pub enum Question {
    /// Whether it is whole.
    Verify,
    /// Where its bytes are, perhaps also as a page in this file.
    Usage(Retention, Option<PathBuf>),
    /// Whether its deleted rows are gone.
    Audit(AuditOptions),
}

/// Writes an HTML page, and returns the name of its file.
pub(super) fn write_page(file: &Path, page: String) -> Result<String, Failure> {
    let hint = phrase!["Give ", Setting::Name("html"), " a file in a folder that you can write to."];
    std::fs::write(file, page).map_err(|error| {
        Failure::new(Exit::Failed, format!("{}: {error}", file.display())).with_hint(hint)
    })?;
    Ok(file.display().to_string())
}

/// A name in backticks may hold any character.
fn is_pattern(target: &TableAccess) -> bool {
    let is_path = target.name.contains('/')
        || (target.name != "*" && calve::internal::names_a_path(&target.name, &target.access.options));
    !is_path && target.name.contains(['*', '?', '[']) && !target.name.contains('`')
}

/// Whether `pattern` may match one of a namespace's `tables`, which are given as in `db.*`.
fn may_match_in(pattern: &str, tables: &str) -> bool {
    let [start, namespace] = [pattern, tables].map(|it| it.split(['*', '?', '[']).next().unwrap_or_default());
    start.starts_with(namespace) || namespace.starts_with(start)
}

impl Session {
    /// Answers `question` for a table, or for every table of the catalog that a pattern matches.
    pub async fn ask(&self, target: &TableAccess, question: &Question) -> Result<Output, Failure> {
        if !is_pattern(target) {
            return self.ask_table(&self.open_to_read(target).await?, target, question).await;
        }
        if let Question::Usage(_, Some(_)) = question {
            let hint =
                phrase![Setting::Call("warehouse", vec![Setting::Name("html")]), " draws many tables."];
            return Err(
                Failure::new(Exit::Usage, "a page shows one table, and not a pattern").with_hint(hint)
            );
        }
        let pattern = TablePattern::parse(&target.name)?;
        let catalog = self.cancel.or(Catalog::connect(&target.access.open_options())).await?;
        let listing = self.cancel.or(catalog.list_tables_for(std::slice::from_ref(&pattern))).await?;
        let mut report = ManyTables { tables: Vec::new() };
        for (tables, error) in listing.failures {
            // Few users may see every namespace. After any other failure, unseen tables must not pass for checked.
            if error.kind() != ErrorKind::Denied && may_match_in(&target.name, &tables) {
                let output = Output::failed(error.into(), self.syntax()).with_table(&tables);
                report.tables.push((tables, output));
            } else {
                self.messages.warn(format!("cannot list {tables}: {error}"));
            }
        }
        for name in listing.tables.into_iter().map(|table| table.name).filter(|name| pattern.matches(name)) {
            let target = TableAccess { name: name.clone(), access: target.access.clone() };
            let answer = async {
                let (table, metadata) = self.cancel.or(catalog.load(&TableName::parse(&name)?)).await?;
                let table = table
                    .starting_from(metadata)
                    .with_observer(self.watcher(None)?)
                    .with_cancel(self.cancel.clone());
                self.ask_table(&table, &target, question).await
            };
            let output =
                Box::pin(answer).await.unwrap_or_else(|failure| Output::failed(failure, self.syntax()));
            if self.cancel.is_cancelled() {
                return Err(calve::Error::Interrupted.into());
            }
            report.tables.push((name, output.with_table(&target.name)));
        }
        if report.tables.is_empty() {
            let failure = Failure::new(Exit::Failed, format!("{:?} matches no table", target.name));
            return Err(failure.with_hint("Check the namespace, the name and their letter case."));
        }
        let is_bad = report.bad() > 0;
        Ok(Output::new(report, self.syntax()).with_bad_news(is_bad))
    }

    async fn ask_table(
        &self,
        table: &Table,
        target: &TableAccess,
        question: &Question,
    ) -> Result<Output, Failure> {
        match question {
            Question::Verify => Box::pin(self.verify(table, target)).await,
            Question::Usage(retention, html) => {
                Box::pin(self.usage(table, target, retention, html.as_deref())).await
            }
            Question::Audit(options) => Box::pin(self.audit(table, target, options)).await,
        }
    }

    /// Opens a table, and reports its UUID.
    pub async fn find(&self, target: &TableAccess) -> Result<Output, Failure> {
        let metadata = self.open_to_read(target).await?.metadata().await?;
        Ok(Output::new(Opened { uuid: metadata.uuid().map(str::to_owned) }, self.syntax()))
    }

    /// Finds the files that only the snapshots `ids` reach.
    pub async fn unreferenced_files(
        &self,
        target: &TableAccess,
        ids: &[SnapshotId],
    ) -> Result<(Output, Garbage), Failure> {
        let found = calve::unreferenced_files(&self.open_to_read(target).await?, ids).await?;
        Ok((Output::new(Unreferenced::new(&target.name, &found), self.syntax()), found))
    }

    /// Checks that every file which a snapshot reaches is there and whole.
    async fn verify(&self, table: &Table, target: &TableAccess) -> Result<Output, Failure> {
        let found = table.verify().await?;
        Ok(Output::new(VerifyReport::new(&target.name, &found), self.syntax())
            .with_bad_news(!found.is_whole()))
    }

    /// Says what keeps the file at `path`.
    pub async fn why(
        &self,
        target: &TableAccess,
        path: &str,
        retention: &Retention,
    ) -> Result<Output, Failure> {
        let table = self.open_to_read(target).await?;
        let mut found = table.why(path, retention).await?;
        // A shell completes paths from the working directory.
        if found.fate == Fate::Absent
            && Path::new(path).is_relative()
            && Path::new(path).is_file()
            && let Ok(whole) = std::path::absolute(path)
        {
            found = table.why(&whole.to_string_lossy(), retention).await?;
        }
        let advice = target.advice(table.is_read_only());
        Ok(Output::new(WhyReport::new(&found, &advice, retention, self.syntax()), self.syntax()))
    }

    /// Says where a table's bytes are, and also writes that as a page to `html`.
    async fn usage(
        &self,
        table: &Table,
        target: &TableAccess,
        retention: &Retention,
        html: Option<&Path>,
    ) -> Result<Output, Failure> {
        let (usage, advice) = (table.usage(retention).await?, target.advice(table.is_read_only()));
        let mut report = UsageReport::new(&target.name, &usage, &advice);
        let written = html.map(|file| write_page(file, usage_page::page(&report))).transpose();
        (report.page, report.status) =
            (written.clone().unwrap_or_default(), written.is_err().then_some(Status::Failed));
        Ok(Output::new(report, self.syntax()).with_failure(written.err()))
    }

    /// Checks that deleted rows are physically gone.
    async fn audit(
        &self,
        table: &Table,
        target: &TableAccess,
        options: &AuditOptions,
    ) -> Result<Output, Failure> {
        let audit = table.audit(options).await?;
        let advice = target.advice(table.is_read_only());
        let report = AuditReport::new(&target.name, &audit, &advice, self.syntax())
            .with_command(&audit, options, &advice);
        Ok(Output::new(report, self.syntax()).with_bad_news(audit.verdict() != Erasure::Gone))
    }

    async fn open_to_read(&self, target: &TableAccess) -> Result<Table, Failure> {
        self.open(&target.name, &target.access.open_options(), false, &self.watcher(None)?).await
    }
}
