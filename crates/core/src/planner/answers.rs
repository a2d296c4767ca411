//! What each answer means. A miss on the retained side would destroy data, so every doubt there is an error.

use super::reads::Purpose;
use super::{ListedFileClass, OnMissing, PlanError, PlanWarning, Planner, RequestId, misuse};
use crate::completeness::{ManifestCounts, check_entry_count, check_list};
use crate::paths::keep_least;
use crate::{ErrorKind, FileBatch, ManifestFile, Manifests, PortError};

impl Planner {
    /// Takes the answer to a [`Request::ManifestList`](super::Request::ManifestList).
    ///
    /// Retry transient errors first: any error that the planner cannot explain fails the plan.
    pub fn handle_manifest_list(
        &mut self,
        id: RequestId,
        answer: Result<Manifests, PortError>,
    ) -> Result<(), PlanError> {
        self.checked(|planner| planner.add_list(id, answer))
    }

    /// Takes the answer to a [`Request::Manifest`](super::Request::Manifest). The planner checks its count.
    pub fn handle_manifest(
        &mut self,
        id: RequestId,
        answer: Result<&FileBatch, PortError>,
    ) -> Result<(), PlanError> {
        self.checked(|planner| {
            let index = planner.reads.close(id)?;
            match &planner.reads.purpose {
                Purpose::RecountedManifests(rows) => {
                    let (map, found) = (&planner.options.paths.map, answer.map(Into::into));
                    planner.doubts.recount.add_manifest(&rows[index], map, found);
                    Ok(())
                }
                Purpose::CandidateNames(positions) => {
                    planner.add_candidate_names(positions[index], answer);
                    Ok(())
                }
                Purpose::RetainedManifests => planner.add_retained_manifest(index, answer),
                Purpose::ExpiredManifests => planner.add_expired_manifest(index, answer),
                _ => Err(wrong_answer()),
            }
        })
    }

    /// Takes the answer to a [`Request::Exists`](super::Request::Exists).
    pub fn handle_exists(&mut self, id: RequestId, answer: Result<(), PortError>) -> Result<(), PlanError> {
        self.checked(|planner| match (planner.reads.close(id)?, &planner.reads.purpose) {
            (_, Purpose::HeadManifests(_)) => {
                OnMissing::Fail.allow(answer, PlanError::MissingRetained).map(drop)
            }
            _ => Err(wrong_answer()),
        })
    }

    /// Takes one page of the answer to a [`Request::Replay`](super::Request::Replay). `None` ends the answer.
    pub fn handle_replay(&mut self, id: RequestId, page: Option<&FileBatch>) -> Result<(), PlanError> {
        self.checked(|planner| match page {
            Some(page) => planner.reads.index(id).and_then(|_| planner.add_page(page)),
            None => planner.reads.close(id).and_then(|_| planner.end_replay()),
        })
    }

    pub(super) fn add_list(
        &mut self,
        id: RequestId,
        answer: Result<Manifests, PortError>,
    ) -> Result<(), PlanError> {
        let index = self.reads.close(id)?;
        self.reads.add_list(index, answer);
        while let Some((index, answer)) = self.reads.take_list() {
            match &self.reads.purpose {
                Purpose::ExpiredLists => self.add_expired_list(index, answer)?,
                Purpose::RecountedLists(lists) => self.doubts.recount.add_list(lists[index].0, answer),
                // The plan no longer needs this list. If a later step does, it asks again and meets the error.
                Purpose::RetainedLists { positions, .. } if self.reads.has_stopped => {
                    _ = self.add_retained_list(positions[index], answer, false);
                }
                Purpose::RetainedLists { positions, stops_early } => {
                    self.add_retained_list(positions[index], answer, *stops_early)?
                }
                _ => return Err(wrong_answer()),
            }
        }
        self.reads.is_for_lists().then_some(()).ok_or_else(wrong_answer)
    }

    fn add_expired_list(
        &mut self,
        index: usize,
        answer: Result<Manifests, PortError>,
    ) -> Result<(), PlanError> {
        let manifests = self.allow_missing_expired(answer)?;
        let on_missing = self.options.on_missing_expired;
        // Only a plan before the commit can still refuse; a resumed cleanup has nothing to gain by it.
        let is_checked = self.options.check_summary_totals && on_missing != OnMissing::Ignore;
        if let Some(list) = manifests.as_ref().filter(|_| is_checked) {
            match check_list(&self.expired[index].0.snapshot, list) {
                Err(_) if list.is_empty() && on_missing == OnMissing::Fail => self.doubt_empty_list(index),
                // A cut here only leaks.
                Err(shortfall) => self.output.warn(PlanWarning::ShortExpiredList(shortfall)),
                Ok(()) => {}
            }
        }
        let (root, level) = &self.expired[index];
        self.output.summary.missing_manifest_lists.extend(manifests.is_none().then_some(root.snapshot.id()));
        self.expired_manifests.add(root, *level, manifests);
        Ok(())
    }

    fn add_retained_list(
        &mut self,
        position: usize,
        answer: Result<Manifests, PortError>,
        stops_early: bool,
    ) -> Result<(), PlanError> {
        let manifests = self.retained.snapshot(position).1.allow(answer, PlanError::MissingRetained)?;
        self.retained.add_list(position, manifests.as_ref());
        manifests.iter().for_each(|list| self.doubt_list(position, list));
        if let Some(manifests) = manifests.filter(|_| stops_early) {
            self.expired_manifests.remove_retained(&manifests);
            if self.expired_manifests.is_empty() {
                self.reads.stop();
            }
        }
        Ok(())
    }

    fn add_retained_manifest(
        &mut self,
        index: usize,
        answer: Result<&FileBatch, PortError>,
    ) -> Result<(), PlanError> {
        let count = answer.as_ref().map(|files| ManifestCounts::from(*files)).map_err(Clone::clone);
        self.count_retained_manifest(index, count)?;
        let (comparison, Ok(files)) = (&mut self.comparison, answer) else { return Ok(()) };
        match (&mut comparison.filter, &mut comparison.new_entries) {
            (Some(filter), _) => {
                let is_expected = comparison.retained[index].is_expected;
                files.iter().for_each(|file| filter.add_retained(file, is_expected));
                files.behind_link().for_each(|file| filter.add_behind_link(file));
            }
            (None, Some(live)) => {
                files.iter().for_each(|file| live.insert_file(file));
                files.behind_link().for_each(|file| live.insert_name(file));
            }
            (None, None) => return Err(wrong_answer()),
        }
        Ok(())
    }

    pub(super) fn count_retained_manifest(
        &mut self,
        index: usize,
        entries: Result<ManifestCounts, PortError>,
    ) -> Result<(), PlanError> {
        let retained = &self.comparison.retained[index];
        // No checkpoint holds a pending manifest that its writer never finished.
        let is_pending =
            || retained.on_missing == OnMissing::Ignore && self.retained.is_pending(&retained.manifest.path);
        let entries = match self.counted(&retained.manifest, entries) {
            Err(error) if error.kind() == ErrorKind::Invalid && is_pending() => None,
            entries => retained.on_missing.allow(entries, PlanError::MissingRetained)?,
        };
        self.comparison.retained[index].entries = entries;
        Ok(())
    }

    fn add_expired_manifest(
        &mut self,
        index: usize,
        answer: Result<&FileBatch, PortError>,
    ) -> Result<(), PlanError> {
        self.count_expired_manifest(
            index,
            answer.as_ref().map(|files| ManifestCounts::from(*files)).map_err(Clone::clone),
        )?;
        answer.iter().try_for_each(|files| self.check_named(index, files))?;
        let (Some(filter), Ok(files)) = (&mut self.comparison.filter, answer) else { return Ok(()) };
        let (manifest, size) = &mut self.comparison.expired[index];
        *size = files.source_size().or(Some(manifest.length));
        for file in files.iter() {
            self.output.add(file, filter.judge(file, ListedFileClass::Candidate)?);
        }
        Ok(())
    }

    pub(super) fn count_expired_manifest(
        &mut self,
        index: usize,
        entries: Result<ManifestCounts, PortError>,
    ) -> Result<(), PlanError> {
        if self.allow_missing_expired(self.counted(&self.comparison.expired[index].0, entries))?.is_none() {
            let path = &self.comparison.expired[index].0.path;
            keep_least(&mut self.output.summary.missing_manifest, path);
        }
        Ok(())
    }

    fn counted(
        &self,
        recorded: &ManifestFile,
        entries: Result<ManifestCounts, PortError>,
    ) -> Result<ManifestCounts, PortError> {
        let entries = entries?;
        check_entry_count(recorded, &self.options.paths.map, entries).map(|()| entries)
    }

    fn allow_missing_expired<T>(&mut self, answer: Result<T, PortError>) -> Result<Option<T>, PlanError> {
        let on_missing = self.options.on_missing_expired;
        if let Some(error) =
            answer.as_ref().err().filter(|error| error.is_not_found() && on_missing == OnMissing::Warn)
        {
            self.output.warn(PlanWarning::SkippedMissing(error.subject().to_owned()));
        }
        on_missing.allow(answer, PlanError::MissingExpired)
    }

    fn add_page(&mut self, page: &FileBatch) -> Result<(), PlanError> {
        self.reads.replayed += page.len() as u64;
        match (&self.reads.purpose, &mut self.comparison.filter, &mut self.comparison.new_entries) {
            (Purpose::ListedPaths(_), Some(filter), _) => {
                page.iter().for_each(|file| filter.add_listed(file.path))
            }
            (Purpose::ListedCandidates(class), Some(filter), _) => {
                for file in page.iter() {
                    self.output.add(file, filter.judge(file, *class)?);
                }
            }
            (Purpose::UnreferencedFiles, _, Some(live)) => {
                self.retained.metadata_files.mark_referenced_again(live, page.iter())
            }
            _ => return Err(wrong_answer()),
        }
        Ok(())
    }

    fn end_replay(&mut self) -> Result<(), PlanError> {
        let replayed = self.reads.replayed;
        let is_whole = match self.reads.purpose {
            Purpose::ListedPaths(class) | Purpose::ListedCandidates(class) => {
                *self.comparison.listed_counts[class as usize].get_or_insert(replayed) == replayed
            }
            Purpose::UnreferencedFiles => replayed >= self.summary().unreferenced.total().count,
            _ => return Err(wrong_answer()),
        };
        if is_whole { Ok(()) } else { Err(misuse("a replay left files out")) }
    }
}

fn wrong_answer() -> PlanError {
    misuse("this is not the kind of answer that the request asked for")
}
