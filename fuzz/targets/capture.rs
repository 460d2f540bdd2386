//! Any bytes as the contents of a capture whose checksum is right. The first tells how many are events.
#![no_main]

use whycpu_fuzz::check;
use whycpu_profile::capture::{self, MAGIC, VERSION};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&event_bytes, contents)) = input.split_first() else { return };
    let (profile, events) = contents.split_at(contents.len().saturating_sub(event_bytes.into()));
    let payload = [profile, events].map(|part| zstd::bulk::compress(part, -5).unwrap()).concat();
    let lengths = [payload.len(), contents.len()].map(|length| (length as u64).to_le_bytes());
    let mut file = [&MAGIC[..], &VERSION.to_le_bytes(), lengths.as_flattened(), &payload].concat();
    file.extend(crc32fast::hash(&file).to_le_bytes());
    capture::decode(&file).iter().for_each(check);
});
