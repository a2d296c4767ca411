//! Files that their readers never see half written.

use std::io::{self, BufWriter, Write};
use std::path::Path;

use calve_core::{ErrorKind, PortError};

/// Writes a temporary file beside `path`, and renames it once `write` has succeeded.
pub fn write_atomically(
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<(), PortError> {
    let replace = || {
        // A rename would put a plain file in the place of a device or a pipe.
        if path.metadata().is_ok_and(|found| !found.is_file()) {
            return Err(io::Error::other("it is not a plain file"));
        }
        let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        let mut builder = tempfile::Builder::new();
        // As any new file, so that a reviewer or an exporter can read it.
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
        let file = builder.prefix(".calve-").tempfile_in(path.parent().unwrap_or(&path))?;
        let mut out = BufWriter::new(file);
        write(&mut out)?;
        let file = out.into_inner()?;
        file.as_file().sync_all()?;
        file.persist(&path).map(drop).map_err(|error| error.error)
    };
    replace().map_err(|error| {
        // The other errors name the temporary file, which means nothing to the user.
        let cause =
            if error.kind() == io::ErrorKind::NotFound { "no such folder".into() } else { error.to_string() };
        PortError::new(ErrorKind::Other, path.display().to_string(), format!("cannot write it: {cause}"))
            .with_hint("Name a file in a folder that exists, is writable and has room.")
    })
}
