//! The time that recorded threads spend off the CPU, and in page faults.

use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::ops::Range;
use whycpu_linux::perf::{PageFaults, Switch, Switches};
use whycpu_profile::{Profile, Span, SpanKind, Timeline};

const MAX_SWITCHES: usize = 1 << 21;

pub struct OffCpu {
    /// The kernel's records of context switches, or why they cannot be had.
    watch: Result<Switches, String>,
    /// The latest context switches.
    switches: VecDeque<Switch>,
    dropped: u64,
    faults: Result<PageFaults, String>,
}

impl OffCpu {
    pub fn watch(tids: &[u32]) -> Self {
        Self {
            watch: Switches::watch(tids).map_err(|error| error.to_string()),
            switches: VecDeque::new(),
            dropped: 0,
            faults: PageFaults::watch(tids).map_err(|error| error.to_string()),
        }
    }

    /// Empties the kernel's buffers.
    pub fn poll(&mut self) {
        if let Ok(watch) = &mut self.watch {
            watch.drain(|switch| self.switches.push_back(switch));
        }
        let excess = self.switches.len().saturating_sub(MAX_SWITCHES);
        self.dropped += self.switches.drain(..excess).len() as u64;
    }

    /// Adds the waits and the faults to the tracks, whose time zero is `zero_ns`. Faults in `own_memory` are whycpu's.
    pub(super) fn add_to(
        mut self,
        timeline: &mut Timeline,
        profile: &mut Profile,
        own_memory: &[Range<u64>],
        zero_ns: u64,
    ) {
        self.add_waits(timeline, profile, zero_ns);
        match self.faults {
            Ok(faults) => super::page_faults::add(faults, own_memory, timeline, profile, zero_ns),
            Err(why) if self.watch.is_ok() => {
                profile.caveats.push(format!("Page faults count as own code: {why}."))
            }
            Err(_) => {}
        }
    }

    /// A wait that whycpu caused is a pause already.
    fn add_waits(&mut self, timeline: &mut Timeline, profile: &mut Profile, zero_ns: u64) {
        self.poll();
        let lost = match &self.watch {
            Ok(watch) => watch.lost + self.dropped,
            Err(why) => return profile.caveats.push(format!("Time off the CPU is not shown: {why}.")),
        };
        if lost > 0 {
            profile.caveats.push(format!(
                "{lost} context switches were not kept, so some time off the CPU is not shown."
            ));
        }
        let labels = ["waiting", "preempted"].map(|label| timeline.label(label));
        self.switches.make_contiguous().sort_unstable();
        let (mut left, mut waits) = (FxHashMap::default(), FxHashMap::<u32, Vec<Span>>::default());
        for Switch { time_ns, tid, preempted } in std::mem::take(&mut self.switches) {
            let time = time_ns.saturating_sub(zero_ns);
            if let Some(preempted) = preempted {
                left.insert(tid, (time, labels[usize::from(preempted)]));
            } else if let Some((start, label)) = left.remove(&tid) {
                waits.entry(tid).or_default().push(Span { kind: SpanKind::OffCpu, label, start, end: time });
            }
        }
        for track in &mut timeline.tracks {
            let pauses: Vec<_> =
                track.spans.iter().filter(|span| span.kind == SpanKind::Pause).copied().collect();
            let own = waits.get(&profile.threads[track.thread].tid).into_iter().flatten();
            track.spans.extend(own.filter_map(|wait| {
                let next_pause = pauses.get(pauses.partition_point(|pause| pause.end <= wait.start));
                let end = next_pause.map_or(track.end, |pause| pause.start).min(wait.end);
                (track.start <= wait.start && wait.start < end).then_some(Span { end, ..*wait })
            }));
            track.spans.sort_by_key(|span| span.start);
        }
    }
}
