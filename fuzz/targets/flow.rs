//! Any trace through any code, up to the listing and the profile. The first byte is the length of the code.
#![no_main]

use whycpu_decode::Request;
use whycpu_fuzz::{decode_and_check, file};
use whycpu_pt::{Cpu, packet::PSB};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&[length, model], rest)) = input.split_first_chunk() else { return };
    let Some((code, trace)) = rest.split_at_checked(length.into()) else { return };
    let (code, trace) = (file(code), file(&[&PSB, trace].concat()));
    // Two copies side by side are two routines, and low addresses need few bytes in a packet.
    let raw = [0, length].map(|base| format!("{}:{base}", code.path().display()).parse().unwrap());
    let request = Request {
        inputs: vec![trace.path().into()],
        raw: raw.into(),
        cpu: Some(Cpu { family: 6, model, stepping: 0 }),
        nominal_ratio: Some(model & 2),
        ..Request::default()
    };
    decode_and_check(request, model & 1 == 1);
});
