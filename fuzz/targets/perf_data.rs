//! Any bytes as a perf.data file, read for its samples and for its traces.
#![no_main]

use whycpu_decode::{Request, Search, sampled_profile};
use whycpu_fuzz::{check, decode_and_check, file};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let recording = file(input);
    // The paths in the input lead into an empty folder.
    let empty = tempfile::tempdir().unwrap();
    let search = Search { symfs: Some(empty.path().into()), ..Search::default() };
    sampled_profile(input, recording.path(), search.clone()).iter().for_each(check);
    decode_and_check(Request { inputs: vec![recording.path().into()], search, ..Request::default() }, false);
});
