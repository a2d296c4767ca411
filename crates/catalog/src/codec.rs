//! Compression of metadata files.

use std::io::{self, Read, Write};

use calve_core::{PortError, TableMetadata};
use flate2::Compression;
use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;

/// The most JSON that one version of a table may have: about a million snapshots.
pub(crate) const MAX_METADATA_BYTES: u64 = 1 << 30;

const CODEC_PROPERTY: &str = "write.metadata.compression-codec";

/// The JSON in `bytes`, if they are compressed. Their first bytes decide, since names lie.
pub(crate) fn inflate(file: &str, bytes: &[u8], limit: u64) -> Result<Option<Vec<u8>>, PortError> {
    let damaged = |error: io::Error| {
        PortError::invalid(file, format!("cannot decompress the file: {error}"))
            .with_hint("If a writer is still at work, try again. Otherwise restore the file.")
    };
    let decoder = || -> io::Result<Option<Box<dyn Read + '_>>> {
        Ok(match bytes {
            [0x1F, 0x8B, ..] => Some(Box::new(MultiGzDecoder::new(bytes))),
            [0x28, 0xB5, 0x2F, 0xFD, ..] => Some(Box::new(zstd::Decoder::with_buffer(bytes)?)),
            _ => None,
        })
    };
    let Some(mut reader) = decoder().map_err(damaged)? else { return Ok(None) };

    let (mut json, kept) = (Vec::new(), limit / 16);
    reader.by_ref().take(kept).read_to_end(&mut json).map_err(damaged)?;
    // The rest is measured before it is kept, so that a bomb is refused in little memory.
    let rest = io::copy(&mut reader.take(limit - kept + 1), &mut io::sink()).map_err(damaged)?;
    if kept + rest > limit {
        return Err(PortError::invalid(file, format!("the file inflates to more than {limit} bytes"))
            .with_hint("No real table is that large. Check that this is a metadata file."));
    }
    if let Some(mut reader) = decoder().map_err(damaged)?.filter(|_| rest > 0) {
        json = Vec::with_capacity(usize::try_from(kept + rest).unwrap_or(0));
        reader.read_to_end(&mut json).map_err(damaged)?;
    }
    Ok(Some(json))
}

/// The file that holds `json` as the successor of `base`, and the ending of its name.
pub(crate) fn encode(base: &TableMetadata, json: Vec<u8>) -> Result<(Vec<u8>, &'static str), PortError> {
    let codec = base.properties().get(CODEC_PROPERTY).unwrap_or("none");
    match codec.trim().to_ascii_lowercase().as_str() {
        "none" => Ok((json, ".metadata.json")),
        "gzip" => {
            let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
            let bytes = encoder.write_all(&json).and_then(|()| encoder.finish());
            Ok((bytes.map_err(|error| PortError::invalid(base.file(), error))?, ".gz.metadata.json"))
        }
        _ => Err(base.properties().bad_value(CODEC_PROPERTY, "none or gzip")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn both_codecs(text: &[u8]) -> [Vec<u8>; 2] {
        let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
        gzip.write_all(text).unwrap();
        [gzip.finish().unwrap(), zstd::encode_all(text, 1).unwrap()]
    }

    #[test]
    fn inflates_up_to_the_limit_and_no_further() {
        for length in [0, 99, 100, 101, 1600] {
            let text = vec![b'x'; length];
            for bytes in both_codecs(&text) {
                assert_eq!(inflate("f", &bytes, 1600).unwrap().unwrap(), text);
            }
        }
        for bytes in both_codecs(&[b'x'; 1601]) {
            assert!(inflate("f", &bytes, 1600).unwrap_err().message().contains("more than 1600 bytes"));
        }
        assert_eq!(inflate("f", b"{}", 1600).unwrap(), None);
    }

    #[test]
    fn a_cut_stream_is_an_error() {
        for bytes in both_codecs(b"{\"format-version\": 2}") {
            assert!(inflate("f", &bytes[..bytes.len() - 3], 1600).is_err());
        }
    }
}
