//! Any bytes decode or are an error that names the file, and no file decodes with a byte missing.
#![no_main]

use calve_avro::{decode_manifest, decode_manifest_list};
use calve_core::ErrorKind;

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    match decode_manifest("f", file) {
        Ok(files) => {
            assert!(files.iter().all(|file| !file.path.is_empty() && file.kind.is_content()));
            assert!(decode_manifest("f", &file[..file.len() - 1]).is_err());
        }
        Err(error) => assert_eq!((error.kind(), error.subject()), (ErrorKind::Invalid, "f")),
    }
    match decode_manifest_list("f", file) {
        Ok(list) => {
            assert!(list.rows.iter().all(|row| !row.path.is_empty()));
            assert!(decode_manifest_list("f", &file[..file.len() - 1]).is_err());
        }
        Err(error) => assert_eq!((error.kind(), error.subject()), (ErrorKind::Invalid, "f")),
    }
});
