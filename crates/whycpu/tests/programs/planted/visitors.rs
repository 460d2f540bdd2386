//! Counts visitors for ever. The argument plants a problem: `scan` or `clone`.

use std::collections::HashSet;
use std::hint::black_box;

#[inline(always)]
fn is_known(seen: &[String], name: &String) -> bool {
    seen.contains(name) // planted
}

#[inline(never)]
fn snapshot(seen: &HashSet<String>) -> usize {
    let copied = black_box(seen.clone()).len(); // planted
    copied + 1
}

fn main() {
    let mode = std::env::args().nth(1).unwrap_or_default();
    let list: Vec<String> = (0..5000).map(|number| format!("visitor-{number:08}")).collect();
    let set: HashSet<String> = list.iter().cloned().collect();
    println!("ready");
    for number in 0u64.. {
        let name = format!("visitor-{:08}", number % 10_000);
        black_box(match mode.as_str() {
            "scan" => is_known(&list, &name),
            "clone" => snapshot(&set) > 0,
            _ => set.contains(&name),
        });
    }
}
