//! A Perfetto trace: a slice for each call of a timeline, or a stack sample for each sample.

use super::id_of;
use super::perfetto_schema::*;
use crate::{Error, spans};
use prost::Message;
use std::io::{self, Write};
use whycpu_profile::{Event, Profile, Sample, Sampling, Timeline, Track};

/// The clock that turns waits into samples ticks so often that there are at most about this many.
const MOST_TICKS: u64 = 200_000;
const SHORTEST_TICK_NS: u64 = 1_000_000;

const PACKET_TAG: u32 = 1;
/// All packets form one sequence.
const SEQUENCE: u32 = 1;
const PIECE_BYTES: usize = 256 << 10;

pub(crate) fn write(profile: &Profile, out: &mut dyn Write) -> Result<(), Error> {
    if profile.timeline.is_none() && profile.sampling.is_none() {
        return Err(Error::Unsuited(
            "this result holds no timeline for Perfetto; use pprof for its totals".into(),
        ));
    }
    let mut writer = Writer { out, buffer: Vec::new(), tracks: 0 };
    writer.packet(Packet { sequence_flags: STATE_CLEARED, ..Packet::default() })?;
    let threads = writer.threads(profile)?;
    if let Some(timeline) = &profile.timeline {
        writer.timeline(profile, timeline, &threads)?;
    }
    if let Some(sampling) = &profile.sampling {
        writer.samples(profile, sampling)?;
    }
    Ok(writer.out.write_all(&writer.buffer)?)
}

fn strings<'a>(texts: impl Iterator<Item = &'a String>) -> Vec<InternedString> {
    texts.enumerate().map(|(index, text)| InternedString { id: id_of(index), text: text.clone() }).collect()
}

struct Writer<'a> {
    out: &'a mut dyn Write,
    buffer: Vec<u8>,
    tracks: u64,
}

impl Writer<'_> {
    fn packet(&mut self, packet: Packet) -> io::Result<()> {
        self.put(&Packet { sequence: SEQUENCE, ..packet })
    }

    fn put(&mut self, packet: &impl Message) -> io::Result<()> {
        prost::encoding::message::encode(PACKET_TAG, packet, &mut self.buffer);
        if self.buffer.len() >= PIECE_BYTES {
            self.out.write_all(&self.buffer)?;
            self.buffer.clear();
        }
        Ok(())
    }

    fn intern(&mut self, interned: Interned) -> io::Result<()> {
        self.packet(Packet {
            interned: Some(interned.into()),
            sequence_flags: NEEDS_STATE,
            ..Packet::default()
        })
    }

    fn track(&mut self, track: TrackDescriptor) -> io::Result<u64> {
        self.tracks += 1;
        let track = TrackDescriptor { uuid: self.tracks, ..track };
        self.packet(Packet { track: Some(track.into()), ..Packet::default() })?;
        Ok(self.tracks)
    }

    /// Describes every process and thread, and gives each thread's track.
    fn threads(&mut self, profile: &Profile) -> io::Result<Vec<u64>> {
        for process in profile.processes.iter() {
            let process = Some(ProcessDescriptor { pid: process.pid, name: process.name.clone() });
            self.track(TrackDescriptor { process, ..TrackDescriptor::default() })?;
        }
        let threads = profile.threads.iter().map(|thread| {
            let pid = profile.processes[thread.process].pid;
            let thread = Some(ThreadDescriptor { pid, tid: thread.tid, name: thread.name.clone() });
            self.track(TrackDescriptor { thread, ..TrackDescriptor::default() })
        });
        threads.collect()
    }

    /// Begins a slice with the name `name_id`, or ends the innermost one.
    fn slice(&mut self, track: u64, time: u64, name_id: Option<u64>) -> io::Result<()> {
        // Only a name refers to what was interned.
        let (kind, sequence_flags) =
            if name_id.is_some() { (SLICE_BEGIN, NEEDS_STATE) } else { (SLICE_END, 0) };
        let event = TrackEvent { kind, name_id: name_id.unwrap_or(0), track };
        self.put(&SlicePacket { timestamp: time, sequence: SEQUENCE, event, sequence_flags })
    }

    fn timeline(&mut self, profile: &Profile, timeline: &Timeline, threads: &[u64]) -> io::Result<()> {
        let names = profile.functions.iter().map(|function| &function.name).chain(timeline.labels.iter());
        self.intern(Interned { event_names: strings(names), ..Interned::default() })?;
        for track in &timeline.tracks {
            self.calls(track, threads[track.thread.index()])?;
            self.spans(track, threads[track.thread.index()], profile.functions.len())?;
        }
        Ok(())
    }

    fn calls(&mut self, track: &Track, uuid: u64) -> io::Result<()> {
        let (mut depth, mut now) = (0, 0);
        for (at, event) in track.events() {
            match event {
                Event::Enter { function, .. } | Event::Inside(function) => {
                    depth += 1;
                    self.slice(uuid, at.time, Some(id_of(function.index())))?;
                }
                Event::Leave => {
                    depth -= 1;
                    self.slice(uuid, at.time, None)?;
                }
                Event::Gap => {
                    (0..std::mem::take(&mut depth)).try_for_each(|_| self.slice(uuid, now, None))?
                }
            }
            now = at.time;
        }
        (0..depth).try_for_each(|_| self.slice(uuid, track.end, None))
    }

    /// Slices on one track must nest, so spans go on tracks of their own, as many as they overlap.
    fn spans(&mut self, track: &Track, parent: u64, first_label: usize) -> io::Result<()> {
        for (name, spans) in spans::rows(track) {
            let lane =
                self.track(TrackDescriptor { name: name.into(), parent, ..TrackDescriptor::default() })?;
            for span in spans {
                self.slice(lane, span.start, Some(id_of(first_label + span.label.index())))?;
                self.slice(lane, span.end, None)?;
            }
        }
        Ok(())
    }

    fn samples(&mut self, profile: &Profile, sampling: &Sampling) -> io::Result<()> {
        let labels: Vec<String> =
            profile.functions.iter().map(|function| function.label().into_owned()).collect();
        let frames = profile.functions.iter().enumerate().map(|(index, function)| {
            let (id, mapping_id) = (id_of(index), id_of(function.module.index()));
            Frame { id, name_id: id, mapping_id, address: function.address.map_or(id, |entry| entry.0) }
        });

        self.intern(Interned {
            function_names: strings(labels.iter()),
            frames: frames.collect(),

            mapping_paths: strings(profile.modules.iter().map(|module| &module.name)),
            mappings: (0..profile.modules.len()).map(id_of).map(|id| Mapping { id, path_id: id }).collect(),
            ..Interned::default()
        })?;
        for (id, _) in profile.contexts.rows().filter(|(_, context)| !context.costs.is_zero()) {
            let mut frame_ids: Vec<u64> =
                profile.stack(id).map(|frame| id_of(frame.function.index())).collect();
            frame_ids.reverse();
            let stacks = vec![Callstack { id: id_of(id.index()), frame_ids }];
            self.intern(Interned { stacks, ..Interned::default() })?;
        }
        // Perfetto's samples have no weights, so a wait gets one for each tick of a clock that falls in it.
        let shown = profile.shown();
        let tick_ns = (profile.costs.waiting() == Some(shown))
            .then(|| (profile.total_cost() / MOST_TICKS).max(SHORTEST_TICK_NS));
        let times = |sample: &Sample| {
            let start = sample.time_us.saturating_mul(1000);
            let (tick_ns, length) = tick_ns.map_or((1, 1), |tick_ns| (tick_ns, sample.weight[shown]));
            (start.div_ceil(tick_ns).saturating_mul(tick_ns)..start.saturating_add(length))
                .step_by(tick_ns as usize)
        };
        let samples = sampling.samples.iter().filter(|sample| sample.weight[shown] > 0);
        for (sample, time_ns) in
            samples.flat_map(|sample| times(sample).map(move |time_ns| (sample, time_ns)))
        {
            let thread = &profile.threads[profile.contexts[sample.context].thread];
            let (pid, stack_id) = (profile.processes[thread.process].pid, id_of(sample.context.index()));
            self.packet(Packet {
                timestamp: Some(time_ns),
                sample: Some(PerfSample { pid, tid: thread.tid, stack_id }),
                sequence_flags: NEEDS_STATE,
                ..Packet::default()
            })?;
        }
        Ok(())
    }
}
