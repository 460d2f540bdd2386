//! The capture file: what is damaged gets a clear error, and nothing gets a panic.

use crate::profiles;
use crate::support::{Outcome, Sandbox, WHYCPU, assert_contains};
use std::fs;
use whycpu_profile::capture::{self, Error};
use whycpu_profile::{Id, Profile, Selection};
use whycpu_render::diff::Comparison;
use whycpu_render::listing::{Choices, write_timeline};
use whycpu_render::{Format, Options};

/// A capture with a right checksum around `payload`, laid out as `docs/capture-format.md` says.
fn sealed(payload: &[u8], expanded: u64) -> Vec<u8> {
    let lengths = [payload.len() as u64, expanded].map(u64::to_le_bytes).concat();
    let file = [&b"WHYCPU\r\n\x01\0\0\0"[..], &lengths, payload].concat();
    [&file[..], &crc32fast::hash(&file).to_le_bytes()].concat()
}

fn frame(bytes: &[u8]) -> Vec<u8> {
    zstd::bulk::compress(bytes, 1).unwrap()
}

#[test]
fn every_cut_and_every_flipped_bit_is_noticed() {
    let file = capture::encode(&profiles::example()).unwrap();
    assert_eq!(capture::decode(&file), Ok(profiles::example()));
    for length in 1..file.len() {
        assert_eq!(capture::decode(&file[..length]), Err(Error::Truncated(length)));
    }
    for bit in 0..file.len() * 8 {
        let mut flipped = file.clone();
        flipped[bit / 8] ^= 1 << (bit % 8);
        assert!(capture::decode(&flipped).is_err(), "bit {bit}");
    }
}

#[test]
fn each_sort_of_damage_is_named() {
    let sandbox = Sandbox::new();
    let good = capture::encode(&profiles::example()).unwrap();
    let with_byte = |at: usize, byte| [&good[..at], &[byte], &good[at + 1..]].concat();
    let mut dangling = profiles::example();
    dangling.contexts[Id::new(1)].function = Id::new(99);
    for (bytes, message) in [
        (vec![], "it is empty"),
        (b"{\"schema\": 1}".to_vec(), "not a whycpu capture"),
        (good[..100].to_vec(), "truncated after 100 bytes"),
        (with_byte(8, 99), "format version 99"),
        (with_byte(60, !good[60]), "its checksum does not match"),
        ([&good[..], b"\n"].concat(), "other data follows its end"),
        ([&good[..6], &good[7..]].concat(), "text mode"),
        (capture::encode(&dangling).unwrap(), "its calling contexts are inconsistent"),
        (sealed(&frame(b"x"), 1 << 40), "past the limit of 4 GiB"),
        (sealed(&frame(&[0x90; 1 << 20]), 1 << 20), "more than 32 times its size"),
        (sealed(&good[28..good.len() - 4], 2000), "its events do not fit its tracks"),
        (sealed(&frame(&[0x91; 300]), 300), "it is corrupt"),
        (sealed(b"plain", 5), "it is corrupt"),
        (whycpu_pt::packet::PSB.to_vec(), "open it with `whycpu decode`"),
    ] {
        fs::write(sandbox.path("bad.whycpu"), bytes).unwrap();
        sandbox.run(&["report", "bad.whycpu"]).expect_error(2, message);
    }
    for (path, message) in
        [("/dev/zero", "not a whycpu capture"), (".", "is a folder"), ("gone", "cannot open gone")]
    {
        sandbox.run(&["report", path]).expect_error(2, message);
    }
    fs::write(sandbox.path("big.whycpu"), sealed(&[frame(b"x"), vec![0; 20 << 20]].concat(), 600 << 20))
        .unwrap();
    let capped = format!("ulimit -v 500000; exec {WHYCPU} report big.whycpu");
    Outcome::of(sandbox.command("sh").args(["-c", &capped])).expect_error(2, "raise the memory limit");
}

#[test]
fn a_trace_that_compresses_to_nearly_nothing_opens_with_or_without_its_events() {
    let trace = profiles::traced(100_000);
    let file = capture::encode(&trace).unwrap();
    assert!(capture::decode(&file).unwrap() == trace);
    let outline = capture::read(&file, capture::Events::Unneeded).unwrap();
    assert_eq!(outline.tracks().map(|track| track.events().count()).sum::<usize>(), 0);
    let [whole, outline] = [&trace, &outline].map(|it| whycpu_render::text::report(it, &Options::default()));
    assert_eq!(whole, outline);
}

fn show_in_every_way(profile: &Profile, original: &Profile) {
    use Format::*;
    let every_function = profile.functions.rows().map(|(id, _)| id).collect();
    let detailed = Options { functions: every_function, ..Options::default() };
    let plain =
        [Text, Json, Html, Folded, Pprof, Perfetto, Callgrind].map(|format| (format, Options::default()));
    for (format, options) in plain.into_iter().chain([(Text, detailed)]) {
        let _ = whycpu_render::write(format, profile, &options, &mut std::io::sink());
    }
    let choices = Choices { lines: true, addresses: true, absolute: true, ..Choices::default() };
    write_timeline(profile, &choices, &Selection::default(), &mut std::io::sink()).unwrap();
    if let Ok(comparison) = Comparison::new(original, profile, &[]) {
        comparison.write(Html, &Options::default(), &mut std::io::sink()).unwrap();
    }
    let mut part = profile.clone();
    if part.select(&Selection { time: Some(1500..u64::MAX), ..Selection::default() }).is_ok() {
        show_text(&part);
    }
    let mut merger = whycpu_profile::Merger::default();
    if let Ok(sum) = merger.add(original.clone()).and(merger.add(profile.clone())).and(merger.finish()) {
        show_text(&sum);
    }
}

fn show_text(profile: &Profile) {
    whycpu_render::text::report(profile, &Options::default());
}

/// A checksum does not help against a writer's mistake, so every number is also tried at its extremes.
#[test]
fn no_value_in_a_sealed_capture_causes_a_panic() {
    let sampled = profiles::sampled(&[("main|a", 3, 0), ("work", 100, 0)]);
    let mut opened = 0;
    for original in [profiles::example(), sampled, profiles::traced(4), profiles::counters(&[1, 2])] {
        let file = capture::encode(&original).unwrap();
        let payload = &file[28..file.len() - 4];
        let packed = zstd::decode_all(payload).unwrap();
        let first_frame = zstd::zstd_safe::find_frame_compressed_size(payload).unwrap();
        let event_bytes = packed.len() - zstd::decode_all(&payload[..first_frame]).unwrap().len();
        let most = [&[0xcf][..], &[0xff; 8]].concat();
        let values: [&[u8]; 5] = [&[0], &[1], &[0xc0], &[0xce, 0xff, 0xff, 0xff, 0xff], &most];
        for (at, value) in (0..packed.len()).flat_map(|at| values.map(|value| (at, value))) {
            let length = match packed[at] {
                marker @ 0xcc..=0xcf => 1 + (1 << (marker - 0xcc)),
                _ => 1,
            };
            let changed = [&packed[..at], value, packed.get(at + length..).unwrap_or_default()].concat();
            let (first, events) = changed.split_at(changed.len() - event_bytes);
            let payload = [frame(first), frame(events)].concat();
            if let Ok(profile) = capture::decode(&sealed(&payload, changed.len() as u64)) {
                show_in_every_way(&profile, &original);
                opened += 1;
            }
        }
    }
    assert!(opened > 1000, "{opened}");
}

/// Captures that earlier releases wrote, with a figure from the summary of each. They are never written again.
pub const KEPT: &[(&str, &str, u64)] = &[
    ("exact-v1", "/functions/1/inclusive", 19),
    ("trace-v1", "/calls", 4),
    ("decode-v1", "/returns", 4),
    ("inspect-v1", "/threads/0/samples", 26),
    ("watch-v1", "/samples", 9),
    ("stat-v1", "/counters/0/count", 110_385),
];

pub fn kept(name: &str) -> String {
    format!("{}/tests/captures/{name}.whycpu", env!("CARGO_MANIFEST_DIR"))
}

#[test]
fn the_captures_of_earlier_releases_open() {
    let sandbox = Sandbox::new();
    for (name, field, figure) in KEPT {
        let summary = sandbox.summary(&["report", &kept(name)]);
        assert_eq!(summary["kind"].as_str(), name.split('-').next());
        assert_eq!(summary.pointer(field), Some(&(*figure).into()), "{name}");
    }
    let printed = |name, flags: &[&str]| {
        sandbox.run(&[&["report", &kept(name)], flags].concat()).expect_status(0).stdout
    };
    assert_contains(&printed("exact-v1", &["-f", "leaf"]), "void leaf(void) { sink++; }");
    assert_contains(&printed("trace-v1", &[]), "Slowest calls");
    assert_contains(&printed("trace-v1", &["--calls"]), " -> leaf");
}
