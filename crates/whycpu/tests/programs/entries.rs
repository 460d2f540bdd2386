// Threads that begin behind the trampolines of std::thread, and a gauge.
use std::collections::BTreeMap;

#[path = "../../../markers/src/gauge.rs"]
mod gauge;
use gauge::Gauge;

gauge!(static KEYS = "keys");

unsafe extern "C" {
    safe fn clock() -> i64;
}

fn fill_maps() {
    while clock() < 500_000 {
        let map: BTreeMap<u64, String> = (0..1009).map(|key| (key * 7919 % 1009, key.to_string())).collect();
        KEYS.set(map.len() as f64);
    }
}

fn doze() {
    std::thread::sleep(std::time::Duration::from_secs(1000));
}

fn main() {
    std::thread::spawn(doze);
    std::thread::spawn(fill_maps).join().unwrap();
}
