//! Generic code that the compiler inlines many levels deep.

use std::collections::BTreeMap;

#[inline(never)]
fn tally(words: &[String]) -> BTreeMap<usize, usize> {
    let mut counts = BTreeMap::new();
    words.iter().filter(|word| !word.is_empty()).for_each(|word| *counts.entry(word.len()).or_default() += 1);
    counts
}

fn main() {
    println!("{:?}", tally(&std::env::args().collect::<Vec<_>>()));
}
