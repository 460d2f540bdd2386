//! Passes a string that has no zero at its end.

use std::hint::black_box;

#[inline(never)]
fn take(id: u32, line: &str, weight: f64) -> i64 {
    black_box((id, line, weight));
    black_box(-3)
}

fn main() {
    black_box(take(black_box(700), black_box(&"GET /a/b"[..6]), black_box(0.5)));
}
