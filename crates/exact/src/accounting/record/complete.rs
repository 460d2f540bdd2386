//! Makes the timeline of a recording that has ended.

use super::{MAX_RING_BYTES, OffCpu, Recording, State};
use crate::code::lock;
use whycpu_profile::{Event, Profile, Timeline, Track};

const MIN_STEPS_FOR_OVERHEAD: u64 = 20;

impl Recording {
    /// Gives `profile`, whose functions are numbered as the routines are, its timeline and contexts.
    pub fn complete(&self, profile: &mut Profile, off_cpu: Option<OffCpu>, is_selective: bool) {
        let State {
            mut timeline,
            tracks,
            whole_since,
            stopped,
            caveats,
            empty_steps,
            triggered,
            own_memory,
            ..
        } = std::mem::take(&mut *lock(&self.state));
        timeline.tracks = tracks.into();
        timeline.tracks.sort_by_key(|track| track.thread);
        profile.caveats.extend(caveats);
        profile
            .caveats
            .extend(stopped.map(|reason| format!("The recording stopped early, because {reason}.")));
        off_cpu
            .into_iter()
            .for_each(|off_cpu| off_cpu.add_to(&mut timeline, profile, &own_memory, self.clock.zero_ns));
        timeline
            .trigger
            .iter_mut()
            .for_each(|trigger| trigger.tid = triggered.map(|thread| profile.threads[thread].tid));
        if is_selective {
            timeline.tracks.iter_mut().for_each(drop_spans_outside_calls);
        }
        if self.options.is_ring {
            profile.caveats.extend(self.keep_end(&mut timeline, whole_since));
        }
        // A call is two events.
        timeline.overhead_ps_per_call =
            (empty_steps.0 >= MIN_STEPS_FOR_OVERHEAD).then(|| 2000 * empty_steps.1 / empty_steps.0);
        profile.timeline = Some(timeline);
        profile.derive_contexts_from_timeline();
    }

    /// Cuts a ring to the time that was asked for. Gives a caveat if it holds every thread for less than that.
    fn keep_end(&self, timeline: &mut Timeline, whole_since: u64) -> Option<String> {
        let (_, last_event) = timeline.extent()?;
        let end = timeline.trigger.as_ref().map_or(last_event, |trigger| trigger.time);
        let wanted_since = self.options.last.map_or(0, |last| end.saturating_sub(last.as_nanos() as u64));
        // The call that fired the trigger is kept whole.
        let wanted_since =
            wanted_since.min(timeline.trigger.as_ref().and_then(|trigger| trigger.start).unwrap_or(end));
        let kept = wanted_since.max(whole_since.min(end))..end.saturating_add(1);
        let tracks = std::mem::take(&mut timeline.tracks);
        timeline.tracks = tracks.into_iter().filter_map(|track| track.during(&kept)).collect();
        (whole_since > wanted_since).then(|| {
            format!(
                "The ring of {} MiB held only the last {} ms. Narrow the recording with `--only` to reach further back.",
                MAX_RING_BYTES >> 20,
                end.saturating_sub(whole_since) / 1_000_000
            )
        })
    }
}

fn drop_spans_outside_calls(track: &mut Track) {
    let (mut calls, mut depth) = (Vec::new(), 0usize);
    for (at, event) in track.events() {
        if depth == 0 && event != Event::Gap {
            calls.push(at.time..u64::MAX);
        }
        depth = match event {
            Event::Enter { .. } | Event::Inside(_) => depth + 1,
            Event::Leave => depth.saturating_sub(1),
            Event::Gap => 0,
        };
        if let Some(outermost) = calls.last_mut().filter(|_| depth == 0) {
            outermost.end = outermost.end.min(at.time);
        }
    }
    track.spans.retain(|span| {
        let next = calls.get(calls.partition_point(|call| call.end <= span.start));
        next.is_some_and(|call| call.start < span.end)
    });
}
