//! Listed files, sorted by what their names and ages say.

use calve_core::planner::{Pass, Sieve};
use calve_core::sweep::{Class, Judge, Presence, Scope, Strays};
use calve_core::{FileRef, Funnel, PortError};

use crate::spool::Spool;
use crate::{Error, Garbage};

pub(crate) struct ByClass([Spool; Class::ALL.len()]);

impl ByClass {
    pub(crate) fn new(memory_limit: u64) -> Self {
        Self(Class::ALL.map(|_| Spool::new(memory_limit)))
    }

    pub(crate) fn of(&mut self, class: Class) -> &mut Spool {
        &mut self.0[class as usize]
    }

    pub(crate) fn for_each(&self, mut visit: impl FnMut(FileRef<'_>)) -> Result<(), PortError> {
        self.0.iter().try_for_each(|spool| spool.for_each(&mut visit))
    }

    pub(crate) fn presence<'a>(&self, scope: &'a Scope, pass: Pass) -> Result<Presence<'a>, PortError> {
        let mut presence = Presence::new(scope, pass);
        self.for_each(|file| presence.add_listed(file.path))?;
        Ok(presence)
    }

    pub(crate) fn sift(
        &self,
        judge: &Judge,
        mut sieve: Sieve<'_>,
        strays: &Strays<'_>,
        garbage: &mut Garbage,
        funnel: &mut Funnel,
    ) -> Result<(), Error> {
        // Candidates come last, so that a path which an inventory also has as young is spoken for.
        for (class, spool) in Class::ALL.into_iter().zip(&self.0) {
            for chunk in spool.chunks() {
                for file in chunk?.iter() {
                    let sieved = sieve.judge(file);
                    let verdict =
                        judge.verdict((file, class), sieved, strays, garbage.bounds.as_deref(), funnel)?;
                    garbage.add(file, verdict)?;
                }
            }
        }
        Ok(())
    }
}
