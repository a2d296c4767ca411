use calve_core::inspect::{Explanation, Fate};
use calve_core::internal::pack::table_of;
use calve_core::internal::{ManifestIndex, Search, SnapshotOrder};
use calve_core::{Cutoff, ErrorKind, FileKind, OrphanOptions, PortError, Retention, TableMetadata};
use futures::{StreamExt, TryStreamExt};

use super::{Inspection, tolerate};
use crate::cache::CacheRun;
use crate::state::TableState;
use crate::workflows::orphans;
use crate::{Error, GarbageFile};

impl Inspection<'_> {
    pub(crate) async fn why(&self, path: &str, retention: &Retention) -> Result<Explanation, Error> {
        self.ask(|state| self.explain(state, path, retention)).await
    }

    async fn explain(
        &self,
        state: TableState,
        path: &str,
        retention: &Retention,
    ) -> Result<Explanation, Error> {
        let policy = retention.policy(&state.metadata, state.loaded_ms)?;
        let lineage = SnapshotOrder::new(&state.metadata, &state.cleanups);
        let reach = self.reach(&lineage).await?;
        let mut search = Search::new(&lineage, &self.0.runtime.rules, path);
        search.among_metadata(&reach, &state.cleanups.intents)?;
        if !search.has_found() {
            self.search_manifests(&mut search, &state.metadata, &lineage, &reach).await?;
        }
        let mut explanation = search.explain(&policy, &state.cleanups.intents)?;
        if explanation.fate == Fate::Absent {
            self.explain_unreferenced(&mut explanation, retention).await?;
        }
        Ok(explanation)
    }

    /// Reads the manifests that may name the file.
    async fn search_manifests(
        &self,
        search: &mut Search<'_>,
        metadata: &TableMetadata,
        lineage: &SnapshotOrder,
        reach: &ManifestIndex,
    ) -> Result<(), Error> {
        let (files, names) = (&self.0.files, search.names());
        let mut cache = CacheRun::new(files);
        let resolved = Vec::from_iter(reach.manifests().map(|listed| files.resolved(&listed.manifest)));
        let summaries = cache.look_up(&table_of(metadata), &resolved).await;
        let all = reach.manifests().zip(resolved).zip(summaries);
        let unknown =
            all.filter(|((_, row), summary)| !summary.as_ref().is_some_and(|it| names.rules_out(row, it)));
        let unknown = Vec::from_iter(unknown.map(|(manifest, _)| manifest));
        let mut answers = files.read_manifests(unknown.iter().map(|(listed, _)| &listed.manifest).collect());
        while let Some((at, answer)) = answers.next().await {
            let (listed, resolved) = &unknown[at];
            if let Some(found) = tolerate(answer, lineage, &listed.runs)? {
                search.among(&listed.runs, found.iter())?;
                cache.add(&resolved.path, &found).await;
            }
        }
        cache.finish().await;
        Ok(())
    }

    /// Looks for the file in the store, and plans an orphan removal in its directory to see if that would delete it.
    async fn explain_unreferenced(
        &self,
        explanation: &mut Explanation,
        retention: &Retention,
    ) -> Result<(), Error> {
        let path = explanation.path.clone();
        let Some(folder) = path.rfind('/').map(|slash| &path[..=slash]) else { return Ok(()) };
        let lister = self.0.files.lister_for("why")?;
        let mut pages = lister.list_folder(folder, |_| true);
        let file = loop {
            let page = match pages.try_next().await {
                Err(error) if error.kind() == ErrorKind::Denied => {
                    let exists = self.0.runtime.retrying(|| lister.file_exists(&path)).await;
                    return if exists == Ok(false) { Ok(()) } else { Err(error.into()) };
                }
                page => page?,
            };
            let Some(page) = page else { return Ok(()) };
            if page.skipped.iter().any(|skipped| self.0.runtime.rules.is_same(skipped, &path)) {
                explanation.fate = Fate::LeftAlone(None);
                return Ok(());
            }
            if let Some(file) =
                page.files.into_iter().find(|file| self.0.runtime.rules.is_same(&file.path, &path))
            {
                break file;
            }
        };
        explanation.file = Some((FileKind::Orphan, file.bytes));

        let mut options = OrphanOptions::default();
        (options.older_than, options.allow_recent) = (Cutoff::Time(self.0.runtime.clock.now_ms()), true);
        (options.location, options.writer_pin) = (Some(folder.to_owned()), retention.writer_pin);
        let plan = match orphans::plan::plan(self.0, &options).await {
            Err(Error::Refused(refusal)) => {
                explanation.fate = Fate::Unsweepable(refusal);
                return Ok(());
            }
            plan => plan?,
        };
        explanation.fate = Fate::LeftAlone(None);
        if self.is_among(&path, plan.garbage().files())? {
            explanation.fate = Fate::Orphan { modified_ms: file.modified_ms };
        }
        for kept in plan.garbage().kept() {
            if self.is_among(&path, kept.files())? {
                explanation.fate = Fate::LeftAlone(Some(kept.reason().clone()));
            }
        }
        Ok(())
    }

    fn is_among(
        &self,
        path: &str,
        mut files: impl Iterator<Item = Result<GarbageFile, PortError>>,
    ) -> Result<bool, PortError> {
        files.try_fold(false, |found, file| Ok(found || self.0.runtime.rules.is_same(&file?.path, path)))
    }
}
