//! The time that the kernel spends on the page faults of recorded threads.

use rustc_hash::FxHashMap;
use std::ops::Range;
use whycpu_linux::perf::{FaultEdge, FaultEdges, PageFaults};
use whycpu_profile::{Profile, Timeline};

/// Adds the faults that `watch` has seen to the tracks, whose time zero is `zero_ns`. Those in `own_memory` are whycpu's.
pub(super) fn add(
    watch: PageFaults,
    own_memory: &[Range<u64>],
    timeline: &mut Timeline,
    profile: &mut Profile,
    zero_ns: u64,
) {
    let FaultEdges { mut kept, lost } = watch.finish();
    if lost > 0 {
        profile.caveats.push(format!(
            "About {} page faults were not kept, so a slow call's own code may include some.",
            lost.div_ceil(2)
        ));
    }
    kept.make_contiguous().sort_unstable();
    let (mut begun, mut faults) = (FxHashMap::default(), FxHashMap::<u32, Vec<(u64, u64)>>::default());
    for FaultEdge { time_ns, tid, address } in kept {
        let time = time_ns.saturating_sub(zero_ns);
        match address {
            Some(address) if own_memory.iter().any(|own| own.contains(&address)) => drop(begun.remove(&tid)),
            Some(_) => drop(begun.insert(tid, time)),
            None => faults.entry(tid).or_default().extend(begun.remove(&tid).map(|start| (start, time))),
        }
    }
    for track in &mut timeline.tracks {
        let own = faults.get(&profile.threads[track.thread].tid).into_iter().flatten();
        track.page_faults =
            own.copied().filter(|&(start, end)| track.start <= start && end <= track.end).collect();
    }
}
