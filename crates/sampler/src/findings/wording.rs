//! Numbers and threads as the findings write them.

/// `part` of `whole` in whole percent, which is as exact as a finding's evidence is.
pub fn percent(part: u64, whole: u64) -> String {
    format!("{:.0}%", (100.0 * part as f64 / whole.max(1) as f64).min(100.0))
}

pub fn seconds(nanoseconds: u64) -> String {
    format!("{} s", decimal(nanoseconds as f64 / 1e9))
}

/// `0.3 CPUs`, `1 CPU`.
pub fn cpus(amount: f64) -> String {
    let number = decimal(amount);
    format!("{number} {}", if number == "1" { "CPU" } else { "CPUs" })
}

pub fn decimal(value: f64) -> String {
    let text = if value < 0.1 { format!("{value:.3}") } else { format!("{value:.2}") };
    text.trim_end_matches('0').trim_end_matches('.').to_owned()
}

/// The first of several threads, and how many more there are.
pub fn some_threads(first: &str, count: usize) -> String {
    match count {
        ..=1 => format!("Thread {first}"),
        2 => format!("Thread {first} and 1 other"),
        _ => format!("Thread {first} and {} others", count - 1),
    }
}

/// `part` of `whole` for amounts that are not counts.
pub fn share(part: f64, whole: f64) -> String {
    percent((part * 1e6) as u64, (whole * 1e6) as u64)
}

/// `a, b and c`, unless there is no item.
pub fn listed(items: impl IntoIterator<Item = String>) -> Option<String> {
    let mut items: Vec<String> = items.into_iter().collect();
    let last = items.pop()?;
    Some(if items.is_empty() { last } else { format!("{} and {last}", items.join(", ")) })
}
