//! Any bytes as the contents of a capture whose checksum is right. A first byte of 255 makes the rest the expanded
//! length and the payload of the present version. Any other tells how many bytes of a version 1 capture are events.
#![no_main]

use whycpu_fuzz::check;
use whycpu_profile::capture::{self, MAGIC, VERSION};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&event_bytes, contents)) = input.split_first() else { return };
    let (version, expanded, payload) = match contents.split_first_chunk().filter(|_| event_bytes == u8::MAX) {
        Some((expanded, payload)) => (VERSION, *expanded, payload.to_vec()),
        None => {
            let parts = contents.split_at(contents.len().saturating_sub(event_bytes.into()));
            let frames = [parts.0, parts.1].map(|part| zstd::bulk::compress(part, -5).unwrap());
            (1, (contents.len() as u64).to_le_bytes(), frames.concat())
        }
    };
    let stored = (payload.len() as u64).to_le_bytes();
    let mut file = [&MAGIC[..], &version.to_le_bytes(), &stored, &expanded, &payload].concat();
    file.extend(crc32fast::hash(&file).to_le_bytes());
    capture::decode(&file).iter().for_each(check);
});
