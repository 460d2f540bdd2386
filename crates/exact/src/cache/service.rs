//! The service thread of one address space: it translates, and reads the logs, while the target runs.

use super::code_cache::CodeCache;
use super::doorbell::Doorbell;
use super::space::SharedSpace;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{io, thread};

/// How long the service is idle between two scans for busy code, at least.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(8);
/// The interval doubles up to this while the scans find nothing.
const LONGEST_INTERVAL: Duration = Duration::from_millis(500);
/// The service is idle for at least this many times as long as a scan took.
const IDLE_PER_SCAN: u32 = 20;

/// The target detaches itself when its service ends, so the counts would be wrong from then on.
struct AbortOnPanic;

impl Drop for AbortOnPanic {
    fn drop(&mut self) {
        if thread::panicking() {
            std::process::abort();
        }
    }
}

/// Starts the service of `space`, which runs until `doorbell` is closed.
pub fn start(space: Arc<SharedSpace>, doorbell: Arc<Doorbell>) -> io::Result<()> {
    let service = move || doorbell.while_holding_liveness(|| serve(&space, &doorbell));
    thread::Builder::new().name("service".into()).spawn(service).map(drop)
}

/// Answers the doorbell, and promotes busy code while nobody rings.
fn serve(space: &SharedSpace, doorbell: &Doorbell) {
    let _guard = AbortOnPanic;
    let (mut rung, mut is_promoting) = (Vec::new(), false);
    let (mut interval, mut until_scan) = (SHORTEST_INTERVAL, SHORTEST_INTERVAL);
    while !doorbell.is_closed() {
        if rung.is_empty() && is_promoting {
            is_promoting = space.serve(CodeCache::promote_next);
        } else if rung.is_empty() && until_scan.is_zero() {
            let began = Instant::now();
            is_promoting = space.serve(|cache, _| cache.scan_for_busy_code());
            interval = if is_promoting { SHORTEST_INTERVAL } else { LONGEST_INTERVAL.min(2 * interval) };
            until_scan = interval.max(IDLE_PER_SCAN * began.elapsed());
        } else if rung.is_empty() {
            until_scan = until_scan.saturating_sub(doorbell.wait(until_scan));
        }
        doorbell.collect(&mut rung);
        rung.retain(|&index| space.serve(|cache, program| cache.answer_doorbell(index, program)));
    }
}
