//! The contracts of the ports, as checks that any adapter can run. Each panics at the first breach.
//!
//! ```
//! # futures::executor::block_on(async {
//! let my_journal = calve_fake::FakeTable::new();
//! calve_fake::conformance::journal(&my_journal).await;
//! # });
//! ```

mod catalog;
mod reader;
mod storage;

pub use catalog::{catalog, sample_metadata};
pub use reader::reader;
pub use storage::{deleter, journal, lister};

#[cfg(test)]
mod tests {
    use calve_core::{FileKind, PathMap};
    use futures::executor::block_on;

    use crate::{FakeTable, Write};

    #[test]
    fn the_fake_conforms() {
        for like_rest in [false, true] {
            let table = FakeTable::new();
            if like_rest {
                table.commit_like_rest();
            }
            table.write(Write::main().add("a").add("b"));
            table.write(Write::main().remove("a").add_as("d", FileKind::EqualityDeletes));
            table.write(Write::main().add("c"));
            table.write(Write::main().merging());
            let put = async |path: &str, content: &[u8]| table.put_file(path, content.len() as u64);
            block_on(async {
                super::reader(&table.metadata(), &table, &PathMap::default()).await;
                super::catalog(&table, &table).await;
                super::journal(&table).await;
                super::lister(&table, "s3://bucket/list", put).await;
                super::deleter(&table, "s3://bucket/delete", put, async |path| table.exists(path)).await;
            });
        }
    }
}
