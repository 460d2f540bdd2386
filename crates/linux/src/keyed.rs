//! The kernel's lists of named numbers, such as `cpu.stat` and `/proc/meminfo`.

/// The number on the line whose first word is `key`.
pub fn keyed(text: &str, key: &str) -> Option<u64> {
    text.lines().find_map(|line| {
        let mut words = line.split_ascii_whitespace();
        (words.next()? == key).then(|| words.next()?.parse().ok())?
    })
}
