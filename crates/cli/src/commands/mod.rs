//! One file for each command: its flags, and the calls that carry it out.

mod apply;
mod completions;
mod demo;
mod expire;
mod inspect;
mod maintain;
mod merge_manifests;
mod orphans;
mod resume;
mod sql;

use clap::Subcommand;

use crate::failure::Failure;
use crate::output::Output;
use crate::planned::Planned;
use crate::session::Session;

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Expire a scratch copy of a bundled table, and show before and after
    #[command(after_help = "Example:\n  calve demo")]
    Demo,
    Expire(expire::Expire),
    Resume(resume::Resume),
    Orphans(orphans::Orphans),
    Verify(inspect::Verify),
    Why(inspect::Why),
    Usage(inspect::Usage),
    Audit(inspect::Audit),
    MergeManifests(merge_manifests::MergeManifests),
    Apply(apply::Apply),
    Maintain(maintain::Maintain),
    Sql(sql::Sql),
    Completions(completions::Completions),
}

impl Command {
    pub(crate) async fn run(&self, session: &Session) -> Result<Output, Failure> {
        match self {
            Self::Demo => demo::run(session).await,
            Self::Expire(command) => Ok(command.run(session).await),
            Self::Resume(command) => command.plan(session).await?.conclude(command.consent.yes).await,
            Self::Orphans(command) => command.plan(session).await?.conclude(command.consent.yes).await,
            Self::Verify(command) => command.run(session).await,
            Self::Why(command) => command.run(session).await,
            Self::Usage(command) => command.run(session).await,
            Self::Audit(command) => command.run(session).await,
            Self::MergeManifests(command) => command.plan(session).await?.conclude(command.consent.yes).await,
            Self::Apply(command) => command.run(session).await,
            Self::Maintain(command) => Ok(command.run(session).await),
            Self::Sql(command) => command.run(session).await,
            Self::Completions(command) => Ok(command.run()),
        }
    }

    /// The plan of a command that makes exactly one.
    pub(crate) async fn plan(&self, session: &Session) -> Option<Result<Planned, Failure>> {
        Some(match self {
            Self::Expire(command) => command.plan(session).await,
            Self::Resume(command) => command.plan(session).await,
            Self::Orphans(command) => command.plan(session).await,
            Self::MergeManifests(command) => command.plan(session).await,
            _ => return None,
        })
    }

    /// The table as the user named it.
    pub(crate) fn table(&self) -> Option<&str> {
        match self {
            Self::Demo => Some(demo::TABLE_NAME),
            Self::Expire(command) => Some(&command.table.table),
            Self::Resume(command) => Some(&command.table.table),
            Self::Orphans(command) => Some(&command.table.table),
            Self::Verify(command) => Some(&command.table.table),
            Self::Why(command) => Some(&command.table.table),
            Self::Usage(command) => Some(&command.table.table),
            Self::Audit(command) => Some(&command.table.table),
            Self::MergeManifests(command) => Some(&command.table.table),
            Self::Apply(_) | Self::Maintain(_) | Self::Sql(_) | Self::Completions(_) => None,
        }
    }
}
