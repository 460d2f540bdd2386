//! The capture file: what is damaged gets a clear error, and nothing gets a panic.

use crate::profiles;
use crate::support::{Outcome, Sandbox, WHYCPU};
use std::fs;
use whycpu_profile::capture::{self, Error};
use whycpu_profile::{Id, Profile, Selection};
use whycpu_render::diff::Comparison;
use whycpu_render::listing::{Choices, write_timeline};
use whycpu_render::{Format, Options};

/// A capture with a right checksum around `payload`, laid out as `docs/capture-format.md` says.
fn sealed(version: u8, payload: &[u8], expanded: u64) -> Vec<u8> {
    let lengths = [payload.len() as u64, expanded].map(u64::to_le_bytes).concat();
    let file = [&b"WHYCPU\r\n"[..], &[version, 0, 0, 0], &lengths, payload].concat();
    [&file[..], &crc32fast::hash(&file).to_le_bytes()].concat()
}

/// The name and the expanded contents of each section.
type Sections = Vec<(String, Vec<u8>)>;

fn sections_of(profile: &Profile) -> Sections {
    let file = capture::encode(profile).unwrap();
    let (mut rest, mut sections) = (&file[28..file.len() - 4], Vec::new());
    while let Some(&length) = rest.split_off_first() {
        let name = String::from_utf8(rest.split_off(..usize::from(length)).unwrap().to_vec()).unwrap();
        let stored = usize::from_le_bytes(rest.split_off(..16).unwrap()[..8].try_into().unwrap());
        sections.push((name, zstd::decode_all(rest.split_off(..stored).unwrap()).unwrap()));
    }
    sections
}

fn file_of(sections: &Sections) -> Vec<u8> {
    let stored = sections.iter().flat_map(|(name, contents)| {
        let stored = frame(contents);
        let lengths = [stored.len(), contents.len()].map(usize::to_le_bytes);
        [&[name.len() as u8], name.as_bytes(), lengths.as_flattened(), &stored].concat()
    });
    sealed(2, &stored.collect::<Vec<_>>(), sections.iter().map(|(_, contents)| contents.len() as u64).sum())
}

/// The capture of the example, with the section `name` changed.
fn with_section(name: &str, change: impl Fn(&mut Vec<u8>)) -> Vec<u8> {
    let mut sections = sections_of(&profiles::example());
    change(&mut sections.iter_mut().find(|section| section.0 == name).unwrap().1);
    file_of(&sections)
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
        (sealed(2, &frame(b"x"), 1 << 40), "past the limit of 4 GiB"),
        (sealed(2, &frame(&[0x90; 1 << 20]), 1 << 20), "more than 32 times its size"),
        (sealed(2, &good[28..good.len() - 4], 2000), "its sections do not fit its length"),
        (with_section("run", |run| run.truncate(9)), "its section run cannot be read"),
        (with_section("costs", |costs| *costs = vec![0x90]), "it names no cost"),
        (with_section("contexts", |all| *all = b"\x81\xa6parent\xc4\x01\0".into()), "a column is cut short"),
        (sealed(1, &frame(&[0x91; 300]), 300), "it is corrupt"),
        (sealed(1, b"plain", 5), "it is corrupt"),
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
    fs::write(sandbox.path("big.whycpu"), sealed(1, &[frame(b"x"), vec![0; 20 << 20]].concat(), 600 << 20))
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

#[test]
fn what_a_later_release_may_add_is_skipped() {
    let profile = profiles::with_call_sites(1);
    let mut sections = sections_of(&profile);
    let mut maps = 0;
    // A small map begins with 0x80 and its length.
    for (_, contents) in sections.iter_mut().filter(|(_, contents)| (0x80..0x8f).contains(&contents[0])) {
        contents[0] += 1;
        contents.extend(b"\xa5later\xc4\x02\x07\x08");
        maps += 1;
    }
    sections.insert(1, ("later".into(), b"anything".into()));
    assert_eq!((capture::decode(&file_of(&sections)), maps), (Ok(profile), 6));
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
    if let Ok(comparison) = Comparison::new(original, profile, &[], &[]) {
        comparison.write(Html, &Options::default(), &mut std::io::sink()).unwrap();
    }
    let mut split = profile.clone();
    split.split_inlined(|_| true);
    show_text(&split);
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
    let most = [&[0xcf][..], &[0xff; 8]].concat();
    // The last is the largest number of a column, which takes the place of ten bytes.
    let values: [&[u8]; 6] = [
        &[0],
        &[1],
        &[0xc0],
        &[0xce, 0xff, 0xff, 0xff, 0xff],
        &most,
        &[0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 1],
    ];
    let mut opened = 0;
    let sampled = profiles::weighted(&[("main|a", 3, 0), ("work", 10, 0)]);
    for original in [profiles::with_call_sites(1), sampled, profiles::traced(4), profiles::counters(&[1, 2])]
    {
        let sections = sections_of(&original);
        for (index, (_, packed)) in sections.iter().enumerate() {
            for (at, value) in (0..packed.len()).flat_map(|at| values.map(|value| (at, value))) {
                let length = match packed[at] {
                    _ if packed[at].is_ascii_lowercase()
                        && packed.get(at + 1).is_some_and(u8::is_ascii_lowercase) =>
                    {
                        continue;
                    }
                    _ if value.len() == 10 => 10,
                    marker @ 0xcc..=0xcf => 1 + (1 << (marker - 0xcc)),
                    _ => 1,
                };
                let mut changed = sections.clone();
                changed[index].1 =
                    [&packed[..at], value, packed.get(at + length..).unwrap_or_default()].concat();
                if let Ok(profile) = capture::decode(&file_of(&changed)) {
                    show_in_every_way(&profile, &original);
                    opened += 1;
                }
            }
        }
    }
    assert!(opened > 1000, "{opened}");
}
