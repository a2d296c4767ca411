use calve_core::inspect::{Census, Lineage, Usage};
use calve_core::{Retention, Roots};

use crate::view::View;
use crate::{Error, Table};

impl Table {
    /// Where the table's bytes are, and what every cutoff would free under the other settings of `retention`.
    #[doc = example!(
    "let usage = table.usage(&Retention::default()).await?;",
    "assert_eq!((usage.current.count, usage.history_only.count), (1, 1));",
)]
    pub async fn usage(&self, retention: &Retention) -> Result<Usage, Error> {
        self.ask(|view| self.measure(view, retention)).await
    }

    async fn measure(&self, view: View, retention: &Retention) -> Result<Usage, Error> {
        let policy = retention.policy(&view.metadata, view.loaded_ms)?;
        let gc_enabled = view.metadata.properties().gc_enabled()?;
        let roots = Roots::for_expiry(&view.metadata, &self.rules);
        let lineage = Lineage::new(&view.metadata, &view.settlement);
        let reach = self.reach(&lineage).await?;
        let mut usage = Usage::new(&lineage, &reach, &policy)?;
        let (due, retained): (Vec<_>, Vec<_>) =
            reach.manifests().partition(|listed| lineage.is_due(&listed.runs));
        for pass in self.census_passes(&reach) {
            let mut census = Census::new(&self.rules, pass);
            for manifests in [&retained, &due] {
                self.visit_manifests(&lineage, manifests, |listed, files| {
                    census.add(&listed.runs, files.iter(), |path| gc_enabled && roots.owns(path));
                    Ok(())
                })
                .await?;
                census.end_retained();
            }
            usage.add(&census);
        }
        Ok(usage)
    }
}
