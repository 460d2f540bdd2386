//! Root counts another user's process, while the memory that they share is damaged as that process could.

use super::{expect_result_or_reason, finish, kill, random, start};
use crate::exact::Server;
use crate::support::{Sandbox, eventually};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::time::Duration;
use whycpu_linux::process::{Mapping, Process};

const PAGE: u64 = 4096;
const COMMANDS: [&str; 4] = ["exact", "exact --only fibonacci", "trace", "trace --last 10ms"];
const ROUNDS: u64 = 96;

/// The shared file, and the offsets in it of the pages that the target has used.
fn shared_pages(target: &Process, with_code: bool) -> Option<(File, Vec<u64>)> {
    let mut parts = target.maps().ok()?;
    parts.retain(|part| part.path.to_string_lossy().starts_with("/memfd:") && (part.writable || with_code));
    let Mapping { start, end, .. } = parts.iter().find(|part| part.writable)?;
    let name = format!("/proc/{}/map_files/{start:x}-{end:x}", target.pid());
    let file = File::options().write(true).open(name).ok()?;
    let page_map = File::open(format!("/proc/{}/pagemap", target.pid())).ok()?;
    let mut pages = Vec::new();
    for part in &parts {
        let mut entries = vec![0; ((part.end - part.start) / PAGE * 8) as usize];
        page_map.read_exact_at(&mut entries, part.start / PAGE * 8).ok()?;
        let is_present = entries.chunks(8).map(|entry| entry[7] >> 7 == 1);
        pages.extend((0..).zip(is_present).filter(|page| page.1).map(|(page, _)| part.offset + page * PAGE));
    }
    // By then several threads are at work.
    (pages.len() >= 20).then_some((file, pages))
}

/// Overwrites some words of each page, most of them near its start. Small numbers pass more checks than large ones.
fn scribble(file: &File, pages: &[u64], seed: u64) {
    for &page in pages {
        for word in 0..1 << (random(seed) % 10) {
            let pick = |what: u8| random((seed, page, word, what));
            let place = (pick(0) % PAGE) >> (pick(1) % 4);
            let value = pick(2) >> (pick(3) % 64);
            file.write_all_at(&value.to_le_bytes(), page + place / 8 * 8).unwrap();
        }
    }
}

#[test]
#[ignore = "needs root"]
fn random_bytes_in_the_shared_memory_end_in_a_result_or_a_reason() {
    let sandbox = Sandbox::new();
    let program = Server::build(&sandbox);
    for (seed, command) in (0..ROUNDS).zip(COMMANDS.iter().cycle()) {
        println!("{command}: seed {seed}");
        let server = Server::run(&mut sandbox.as_nobody(&program));
        let target = Process::open(server.pid.parse().unwrap()).unwrap();
        let whycpu = start(
            &sandbox,
            &format!(
                "{command} --for 1h -o run.whycpu -o run.html --format text -o run.txt -q -p {}",
                server.pid
            ),
        );
        let (file, pages) = eventually(|| shared_pages(&target, seed % 3 == 0).ok_or(server.read("maps")));
        assert!(file.set_len(0).is_err());
        scribble(&file, &pages, seed);
        std::thread::sleep(Duration::from_millis(10));
        kill("INT", &whycpu.pid());
        let ended = finish(whycpu);
        expect_result_or_reason(&ended, 0);
        // If it has not crashed, it runs natively; it never waits for whycpu.
        eventually(|| server.is_left_alone().then_some(()).ok_or(server.read("maps")));
        if ended.0 == Some(0) {
            sandbox.capture("run.whycpu");
        }
    }
}
