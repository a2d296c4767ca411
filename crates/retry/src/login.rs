//! What a refused login means.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use calve_core::ErrorKind;

/// Remembers whether a source of credentials has ever given some.
#[derive(Debug, Default)]
pub struct LoginHistory(AtomicBool);

impl LoginHistory {
    /// Takes note of a login that has worked.
    pub fn succeeded(&self) {
        self.0.store(true, Relaxed);
    }

    /// The kind to report for a failed login. A source that has worked before is more likely down than
    /// unwilling, and a denial would pass for a table that this user may not see.
    pub fn kind_of_failure(&self, kind: ErrorKind) -> ErrorKind {
        if kind == ErrorKind::Denied && self.0.load(Relaxed) { ErrorKind::Transient } else { kind }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_denial_is_an_outage_once_a_login_has_worked() {
        let logins = LoginHistory::default();
        assert_eq!(logins.kind_of_failure(ErrorKind::Denied), ErrorKind::Denied);
        logins.succeeded();
        assert_eq!(logins.kind_of_failure(ErrorKind::Denied), ErrorKind::Transient);
        assert_eq!(logins.kind_of_failure(ErrorKind::Config), ErrorKind::Config);
    }
}
