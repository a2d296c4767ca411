//! The floor of planning: the CPU time that inflating takes, with the files already in memory.

use std::fs;
use std::path::Path;
use std::time::Duration;

use cpu_time::ThreadTime;
use libdeflater::Decompressor;
use serde_json::{Value, json};

use crate::Result;

pub(crate) fn measure(folder: &Path) -> Result<Value> {
    let (mut decompressor, mut buffer) = (Decompressor::new(), vec![0; 128 << 10]);
    let mut cpu = Duration::ZERO;
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "avro") {
            let file = fs::read(&path)?;
            let blocks = blocks(&file).ok_or_else(|| format!("{} is not Avro", path.display()))?;
            let start = ThreadTime::now();
            for block in blocks {
                decompressor.deflate_decompress(block, &mut buffer)?;
            }
            cpu += start.elapsed();
        }
    }
    Ok(json!({"cpu": cpu.as_secs_f64()}))
}

fn blocks(file: &[u8]) -> Option<Vec<&[u8]>> {
    let sync = file.last_chunk::<16>()?;
    let mut rest = &file[file.windows(16).position(|bytes| bytes == sync)? + 16..];
    let mut blocks = Vec::new();
    while !rest.is_empty() {
        let (_records, length) = (size(&mut rest)?, size(&mut rest)?);
        blocks.push(rest.split_off(..length)?);
        rest = rest.strip_prefix(sync)?;
    }
    Some(blocks)
}

fn size(rest: &mut &[u8]) -> Option<usize> {
    let bytes = rest.split_off(..=rest.iter().position(|byte| byte & 0x80 == 0)?)?;
    Some(bytes.iter().rev().fold(0, |value, byte| value << 7 | usize::from(byte & 0x7F)) >> 1)
}
