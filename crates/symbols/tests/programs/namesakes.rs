//! Two inlined functions of one name in different files, and one whose name is its own.

#[inline(always)]
fn black_box<T: std::ops::Add<Output = T> + Copy>(value: T) -> T {
    std::hint::black_box(value) + value
}

#[inline(always)]
fn only(value: u64) -> u64 {
    value.rotate_left(7) ^ 5
}

#[inline(never)]
fn work(value: u64) -> u64 {
    only(black_box(value))
}

fn main() {
    println!("{}", work(std::env::args().count() as u64));
}
