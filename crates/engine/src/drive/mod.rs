//! Serving a planner's requests. This chooses only the concurrency, the retries and where results go.

mod links;

use calve_core::planner::{
    DeletePhase, Event, ListedFileClass, PlanWarning, Planner, ReadKind, Replay, Request, RequestId,
};
use calve_core::{FileBatch, KeptReason, Manifests, PortError};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
pub(crate) use links::Links;

use crate::cache::CacheRun;
use crate::files::{Files, weight};
use crate::spool::Spool;
use crate::{Error, Garbage, Notice, Phase};

/// The files of a listing, by [`ListedFileClass`].
pub(crate) type ListedByClass = [Spool; ListedFileClass::ALL.len()];

enum Answer {
    ManifestList(Result<Manifests, PortError>),
    /// With the path that was read.
    Manifest(String, Result<FileBatch, PortError>),
    Exists(Result<(), PortError>),
}

/// Serves `planner` until it asks for nothing more. The files that it finds go to `garbage`.
pub(crate) async fn drive(
    files: &Files,
    planner: &mut Planner,
    garbage: &mut Garbage,
    listed: Option<&ListedByClass>,
) -> Result<(), Error> {
    let links = Links::new(files, planner.ownership());
    files.runtime.cancel.or(Driver { files, planner, garbage, listed, links }.run()).await
}

struct Driver<'a> {
    files: &'a Files,
    planner: &'a mut Planner,
    garbage: &'a mut Garbage,
    listed: Option<&'a ListedByClass>,
    links: Links<'a>,
}

impl Driver<'_> {
    async fn run(mut self) -> Result<(), Error> {
        let (files, mut in_flight) = (self.files, FuturesUnordered::new());
        // The memory of the reads in flight, and a request that must wait for some of it.
        let (mut held, mut waiting) = (0, None);
        let mut cache = CacheRun::new(files);
        loop {
            while in_flight.len() < files.runtime.concurrency {
                let next = waiting.take().map_or_else(|| self.planner.poll_request(), |it| Ok(Some(it)))?;
                self.take_events()?;
                let Some((id, request)) = next else { break };
                let needs = if let Request::Manifest(manifest) = &request { weight(manifest) } else { 0 };
                if let Request::Replay(replay) = request {
                    self.replay(id, replay)?;
                } else if let Request::Summaries(table, manifests) = &request {
                    self.planner.handle_summaries(id, cache.look_up(table, manifests).await)?;
                } else if held + needs > files.read_budget() && !in_flight.is_empty() {
                    waiting = Some((id, request));
                    break;
                } else {
                    held += needs;
                    in_flight.push(async move { (id, needs, read(files, request).await) });
                }
            }
            let Some((id, needed, answer)) = in_flight.next().await else {
                cache.finish().await;
                return Ok(());
            };
            held -= needed;
            match answer {
                Answer::ManifestList(list) => self.planner.handle_manifest_list(id, list),
                Answer::Manifest(path, mut entries) => {
                    if let Ok(entries) = &mut entries {
                        entries.mark_behind_link(|path| self.links.may_be_behind_one(path));
                        cache.add(&path, entries).await;
                    }
                    self.planner.handle_manifest(id, entries.as_ref().map_err(Clone::clone))
                }
                Answer::Exists(exists) => self.planner.handle_exists(id, exists),
            }?;
            self.take_events()?;
        }
    }

    fn replay(&mut self, id: RequestId, replay: Replay) -> Result<(), Error> {
        let spools = match replay {
            Replay::Listed(class) => Vec::from_iter(self.listed.map(|listed| listed[class as usize].clone())),
            _ => {
                // The planner called those behind a link unreferenced too, and counts what it gets back.
                let linked =
                    self.garbage.kept().iter().filter(|kept| *kept.reason() == KeptReason::BehindLink);
                let planned = DeletePhase::ALL.map(|phase| self.garbage.phase(phase));
                planned.into_iter().chain(linked.map(|kept| &kept.spool)).cloned().collect()
            }
        };
        for page in spools.iter().flat_map(Spool::chunks) {
            self.planner.handle_replay(id, Some(&*page?))?;
            self.take_events()?;
        }
        Ok(self.planner.handle_replay(id, None)?)
    }

    fn take_events(&mut self) -> Result<(), PortError> {
        let observer = &self.files.runtime.observer;
        while let Some(event) = self.planner.poll_event() {
            match event {
                Event::Unreferenced(files) => self.add(&files, None)?,
                Event::Kept(reason, files) => self.add(&files, Some(&reason))?,
                Event::Reading(ReadKind::ManifestLists, count) => {
                    observer.start(Phase::ReadLists, Some(count as u64))
                }
                Event::Reading(ReadKind::Manifests, count) => {
                    observer.start(Phase::ReadManifests, Some(count as u64))
                }
                Event::Warning(PlanWarning::SkippedMissing(path)) => {
                    observer.notice(Notice::SkippedMissing(path))
                }
                Event::Warning(PlanWarning::ShortExpiredList(refusal)) => {
                    observer.notice(Notice::ShortExpiredList(refusal))
                }
                Event::Warning(PlanWarning::NotIncremental) => observer.notice(Notice::NotIncremental),
                other => tracing::warn!("{other:?}"),
            }
        }
        Ok(())
    }

    fn add(&mut self, files: &FileBatch, kept: Option<&KeptReason>) -> Result<(), PortError> {
        files.iter().try_for_each(|file| self.garbage.add(file, self.links.reason(file, kept)))
    }
}

async fn read(Files { runtime, reader, .. }: &Files, request: Request) -> Answer {
    let answer = match &request {
        Request::ManifestList(list) => {
            Answer::ManifestList(runtime.retrying(|| reader.manifests(list)).await)
        }
        Request::Manifest(manifest) => {
            Answer::Manifest(manifest.path.clone(), runtime.retrying(|| reader.live_files(manifest)).await)
        }
        Request::Exists(manifest) => {
            return Answer::Exists(runtime.retrying(|| reader.check_exists(manifest)).await);
        }
        other => {
            return Answer::Exists(Err(PortError::invalid("planner", format!("cannot serve {other:?}"))));
        }
    };
    runtime.observer.advance(1);
    answer
}
