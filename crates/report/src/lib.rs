//! calve's results as text and JSON, with hints for a shell or for Python.
//!
//! Each result is a struct behind an [`Output`]. Its JSON is that struct serialized, and its text is written
//! from the same struct. A hint holds each [`Setting`] that it names as a value, and a [`Syntax`] formats it.
//!
//! ```
//! use calve::{CallerSetting, PortError};
//! use calve_report::{Failure, Syntax};
//!
//! let map = CallerSetting::PathMap(vec![("a".into(), "b".into())]);
//! let failure = Failure::from(PortError::not_found("a/f").with_setting_hint("Add ", map, ""));
//! assert_eq!(failure.hint(Syntax::Command).as_deref(), Some("Add --map-path a=b"));
//! assert_eq!(failure.hint(Syntax::Python).as_deref(), Some(r#"Add map_path={"a": "b"}"#));
//! ```

mod codes;
mod failure;
mod fields;
mod output;
mod remedy;
mod reports;
mod run;
mod syntax;
mod text;
mod words;

pub use failure::{Exit, Failure};
pub use output::Output;
pub use syntax::{Phrase, Setting, Syntax};

/// What the command and the Python package share. It is no part of the stable API.
#[doc(hidden)]
pub mod internal {
    pub use crate::fields::kind_name;
    pub use crate::reports::many::of_statements;
    pub use crate::reports::plan::PlanReport;
    pub use crate::reports::rows::ResultSet;
    pub use crate::run::access::{Access, TableAccess};
    pub use crate::run::inspect::Question;
    pub use crate::run::logging::log_to;
    pub use crate::run::maintain::Maintenance;
    pub use crate::run::messages::{Frontend, Messages, Severity, Verbosity};
    pub use crate::run::planned::{Plan, Planned};
    pub use crate::run::planning::{PlanOptions, flag_words};
    pub use crate::run::session::Session;
    pub use crate::run::values;
    pub use crate::run::warehouse::PrefixAccess;
    pub use crate::run::watcher::Watcher;
    pub use crate::words::printable;
}
