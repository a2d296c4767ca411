//! Any writer of a table can plant an intent. One that parses survives a round trip.
#![no_main]

use calve_core::Intent;
use xxhash_rust::xxh3::xxh3_64;

libfuzzer_sys::fuzz_target!(|text: &str| {
    // No mutation gets past the checksum, so the input is also tried as the body of a sound envelope.
    let checksum = xxh3_64(text.trim().as_bytes());
    let sealed = format!(r#"{{"version":1,"checksum":"{checksum:016x}","intent":{text}}}"#);
    for intent in [text, &sealed].into_iter().filter_map(|json| Intent::parse(json.as_bytes()).ok()) {
        let written = intent.to_json().expect("a parsed intent can be written");
        assert_eq!(Intent::parse(&written).expect("a written intent parses"), intent);
    }
});
