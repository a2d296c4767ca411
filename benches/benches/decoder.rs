//! The projecting decoder beside its floor: inflating the same blocks with the same library.
#![allow(missing_docs, clippy::unwrap_used, reason = "a benchmark stops at its first error")]

use std::hint::black_box;

use apache_avro::Schema;
use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::types::Value;
use calve_avro::decode_manifest;
use calve_benches::{ThreadCpu, manifest};
use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use libdeflater::Decompressor;

/// The compressed blocks of an Avro file, found ahead of time so that the floor does nothing else.
fn blocks(file: &[u8]) -> Vec<Vec<u8>> {
    let read = |schema: &Schema, rest: &mut &[u8]| {
        GenericDatumReader::builder(schema).build().unwrap().read_value(rest).unwrap()
    };
    let mut rest = &file[4..];
    read(&Schema::parse_str(r#"{"type": "map", "values": "bytes"}"#).unwrap(), &mut rest);
    let mut blocks = Vec::new();
    while let Some(block @ [_, ..]) = rest.get(16..) {
        rest = block;
        read(&Schema::Long, &mut rest);
        if let Value::Bytes(block) = read(&Schema::Bytes, &mut rest) {
            blocks.push(block);
        }
    }
    blocks
}

fn decoder(criterion: &mut Criterion<ThreadCpu>) {
    for entries in [5_000, 2] {
        let file = manifest("s3://analytics-warehouse/production/events.db/page_views", 0..entries).unwrap();
        assert_eq!(decode_manifest("", &file).unwrap().len() as u64, entries);
        let (blocks, mut decompressor, mut buffer) = (blocks(&file), Decompressor::new(), vec![0; 128 << 10]);

        let mut group = criterion.benchmark_group(format!("{entries} entries"));
        group.throughput(Throughput::Elements(entries));
        group.bench_function("inflate", |bencher| {
            bencher.iter(|| {
                let inflate = |block: &Vec<u8>| decompressor.deflate_decompress(block, &mut buffer).unwrap();
                black_box(&blocks).iter().map(inflate).sum::<usize>()
            });
        });
        group.bench_function("decode", |bencher| {
            bencher.iter(|| decode_manifest("", black_box(&file)).unwrap())
        });
        group.finish();
    }
}

criterion_group! {
    name = benches;
    config = Criterion::default().with_measurement(ThreadCpu);
    targets = decoder
}
criterion_main!(benches);
