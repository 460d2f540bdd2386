//! The Firefox Profiler's processed profile. Samples keep their times. Any other cost becomes the weight of
//! a sample for each context, so that the call tree and the flame graph show it exactly.

use crate::Error;
use crate::origin::Origin;
use fxprof_processed_profile as fx;
use std::io::{self, BufWriter, Write};
use std::time::Duration;
use whycpu_profile::Profile;

const HEAVIEST_SAMPLE: u64 = i32::MAX as u64;
/// Ten million of the heaviest samples, which is more than the viewer can open.
const MOST_COUNTED: u64 = HEAVIEST_SAMPLE * 10_000_000;
/// Weighted samples have no time, so they are laid out one after the other at this distance.
const SPACING_NS: u64 = 1_000_000;

pub(crate) fn write(profile: &Profile, out: &mut dyn Write) -> Result<(), Error> {
    if profile.total_cost() > MOST_COUNTED {
        return Err(Error::Unsuited(
            "the total is more than the Firefox Profiler can count; use pprof".into(),
        ));
    }
    let rate_hz = profile.sampling.as_ref().map_or(0, |sampling| u64::from(sampling.rate_hz));
    let interval = 1_000_000_000u64.checked_div(rate_hz).unwrap_or(SPACING_NS);
    let started = Duration::from_nanos(profile.run.started_unix_ns.unwrap_or(0));
    let mut file = fx::Profile::new(
        &format!("{} ({})", profile.run.target, profile.shown_cost().plural),
        fx::ReferenceTimestamp::from_duration_since_unix_epoch(started),
        fx::SamplingInterval::from_nanos(interval),
    );
    file.set_symbolicated(true);
    let threads = add_threads(&mut file, profile);
    let stacks = add_stacks(&mut file, profile, &threads);
    let at = fx::Timestamp::from_nanos_since_reference;

    if let Some(sampling) = &profile.sampling {
        let cpu_ns = if profile.costs.waiting() == Some(profile.shown()) { 0 } else { interval };
        for sample in &sampling.samples {
            let (thread, stack) = (profile.contexts[sample.context].thread, stacks[sample.context.index()]);
            let (time, cpu) = (at(sample.time_us.saturating_mul(1000)), fx::CpuDelta::from_nanos(cpu_ns));
            for weight in pieces(sample.weight[profile.shown()]) {
                file.add_sample(threads[thread.index()], time, Some(stack), cpu, weight);
            }
        }
    } else {
        let mut clocks = vec![0; threads.len()];
        for (context, &stack) in profile.contexts.iter().zip(&stacks) {
            let (thread, clock) = (threads[context.thread.index()], &mut clocks[context.thread.index()]);
            for weight in pieces(context.costs[profile.shown()]) {
                file.add_sample(
                    thread,
                    at(*clock),
                    Some(stack),
                    fx::CpuDelta::from_nanos(SPACING_NS),
                    weight,
                );
                *clock += SPACING_NS;
            }
        }
    }
    let mut out = BufWriter::new(out);
    serde_json::to_writer(&mut out, &file).map_err(io::Error::from)?;
    Ok(out.flush()?)
}

/// `amount` as weights that a sample can have.
fn pieces(amount: u64) -> impl Iterator<Item = i32> {
    (0..amount.div_ceil(HEAVIEST_SAMPLE))
        .map(move |piece| (amount - piece * HEAVIEST_SAMPLE).min(HEAVIEST_SAMPLE) as i32)
}

fn add_threads(file: &mut fx::Profile, profile: &Profile) -> Vec<fx::ThreadHandle> {
    let zero = fx::Timestamp::from_nanos_since_reference(0);
    let processes: Vec<_> =
        profile.processes.iter().map(|process| file.add_process(&process.name, process.pid, zero)).collect();
    let threads = profile.threads.rows().map(|(id, thread)| {
        let is_main = profile.is_main_thread(id);
        let handle = file.add_thread(processes[thread.process.index()], thread.tid, zero, is_main);
        file.set_thread_name(handle, &thread.name);
        handle
    });
    threads.collect()
}

fn add_stacks(
    file: &mut fx::Profile,
    profile: &Profile,
    threads: &[fx::ThreadHandle],
) -> Vec<fx::StackHandle> {
    use fx::CategoryColor::{Blue, Green, Orange, Yellow};
    // In the order of `Origin`.
    let categories = [("Application", Yellow), ("Library", Blue), ("Kernel", Orange), ("Generated", Green)]
        .map(|(name, colour)| file.add_category(name, colour));
    let frames =
        profile.functions.iter().zip(Origin::of_functions(profile)).map(|(function, origin)| fx::FrameInfo {
            frame: fx::Frame::Label(file.intern_string(&function.label())),
            category_pair: categories[origin as usize].into(),
            flags: fx::FrameFlags::empty(),
        });
    let frames: Vec<_> = frames.collect();
    let mut stacks: Vec<fx::StackHandle> = Vec::with_capacity(profile.contexts.len());
    for context in profile.contexts.iter() {
        let thread = threads[context.thread.index()];
        let frame = file.intern_frame(thread, frames[context.function.index()].clone());
        stacks.push(file.intern_stack(thread, context.parent.map(|parent| stacks[parent.index()]), frame));
    }
    stacks
}
