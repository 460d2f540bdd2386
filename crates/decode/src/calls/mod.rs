//! Takes the decoder's events in order, and keeps a call stack for each thread. From those come the
//! calling contexts, the timeline and the listing.

mod chosen;
mod errors;
mod lister;
mod locations;
mod recovery;
mod routines;
mod stack;
mod threads;

pub(crate) use errors::Errors;
pub use lister::ListingDetails;

use crate::code::CodeMap;
use crate::input::{Input, Request};
use crate::perf::TraceScope;
use lister::{InstructionFlags, TraceLister, TracePosition};
use recovery::Desync;
use routines::RoutineTable;
use stack::StackSink;
use std::io::{self, Write};
use threads::Threads;
use whycpu_profile::{CallTree, Decoding, Profile};
use whycpu_pt::Task;
use whycpu_pt::flow::{Event, Note, Totals};
use whycpu_text::bytes;
use whycpu_text::listing::{Choices, Scale};

/// What is known of one trace of the current input.
#[derive(Clone, Debug, Default)]
struct TraceState {
    name: String,
    task: Task,
    /// The index of that task's stack, once the task has run an instruction.
    stack: Option<usize>,
    cr3: u64,
    lost_packets: (u32, u32),
    failure: Option<Desync>,
}

/// Turns the events of all traces into one profile, and lists them if asked to.
pub(crate) struct TraceProfiler<'a> {
    code: &'a CodeMap,
    choices: &'a Choices,
    sink: StackSink<'a>,
    threads: Threads,
    lister: Option<TraceLister<'a>>,
    traces: Vec<TraceState>,
    /// The trace that the listing shows now.
    listed: Option<usize>,
    now: TracePosition,
    /// The first time of all inputs.
    origin: Option<u64>,
    /// The latest time so far, counted from `origin`.
    latest: u64,
    /// Whether the timeline counts nanoseconds, and not instructions.
    is_timed: bool,
    errors: Errors,
    overflows: u64,
}

impl<'a> TraceProfiler<'a> {
    pub fn new(
        code: &'a CodeMap,
        inputs: &[Input],
        choices: &'a Choices,
        listing: Option<(ListingDetails, &'a mut dyn Write)>,
        request: &Request,
    ) -> Self {
        let traces = || inputs.iter().flat_map(|input| input.traces.iter().map(move |trace| (input, trace)));
        let origin = traces().filter_map(|(input, trace)| Some(input.time(trace.first_ticks()?))).min();
        let (routines, tree) = (RoutineTable::new(code, choices), CallTree::default());
        Self {
            code,
            choices,
            sink: StackSink { routines, tree, root: choices.root(), now: 0, lost_deep_stack: false },
            threads: Threads::new(request.timeline, request.sites),
            lister: listing.map(|(details, out)| TraceLister::new(code, choices, details, out)),
            traces: Vec::new(),
            listed: None,
            now: TracePosition::default(),
            origin,
            latest: 0,
            is_timed: origin.is_some() && inputs.iter().all(|input| input.timebase.is_some()),
            errors: Errors::default(),
            overflows: 0,
        }
    }

    /// Starts on `input`, whose events follow.
    pub fn begin(&mut self, input: &Input) {
        self.traces = (0..input.traces.len())
            .map(|index| TraceState { name: input.trace_name(index), ..TraceState::default() })
            .collect();
        (self.now, self.listed) = (TracePosition::default(), None);
        self.threads.begin();
        if let Some(lister) = &mut self.lister {
            let (scale, unit): (fn(u64) -> Scale, _) = match input.timebase {
                Some(_) => (Scale::Nanoseconds, "seconds"),
                None => (Scale::Ticks, "time-stamp ticks"),
            };
            lister.pause(true);
            let title = format!("{} ({}, times in {unit})", input.name, bytes(input.bytes()));
            lister.listing.begin(&title, scale(self.origin.unwrap_or(0)));
        }
    }

    /// Takes the next events of the input's trace number `trace`.
    pub fn take(&mut self, input: &Input, trace: usize, mut events: &[Event]) -> io::Result<()> {
        (self.now.cr3, self.now.lost) = (self.traces[trace].cr3, self.traces[trace].lost_packets);
        while let Some(&event) = events.first() {
            let taken = match event {
                Event::Time { .. } | Event::Task(_) | Event::Paging(_) => {
                    self.take_state(input, trace, event);
                    1
                }
                Event::Note(note @ Note::Frequency(_)) => {
                    if let Some(lister) = &mut self.lister {
                        lister.note(self.now, self.sink.root, note);
                    }
                    1
                }
                Event::Branch(_) if self.traces[trace].failure.is_none() => {
                    self.take_branches(input, trace, events)
                }
                _ => {
                    self.take_other(input, trace, event);
                    1
                }
            };
            events = &events[taken..];
        }
        self.threads.bound_contexts(&mut self.sink);
        self.threads.bound_timeline(self.traces[trace].stack, &self.sink);
        self.lister.as_mut().map_or(Ok(()), |lister| lister.listing.check())
    }

    fn take_state(&mut self, input: &Input, trace: usize, event: Event) {
        let state = &mut self.traces[trace];
        match event {
            Event::Time { ticks: 0, lost, .. } => (self.now.lost, state.lost_packets) = (lost, lost),
            Event::Time { ticks, is_exact, lost } => {
                let time = input.time(ticks);
                let time =
                    time.saturating_sub(*self.origin.get_or_insert(time)).max(self.now.time.unwrap_or(0));
                (self.now.time, self.now.lost, state.lost_packets) = (Some(time), lost, lost);
                self.latest = self.latest.max(time);
                if self.is_timed {
                    self.sink.now = time;
                }
                if is_exact
                    && self.listed == Some(trace)
                    && let (Some(lister), Some(stack)) = (&mut self.lister, state.stack)
                {
                    lister.time(self.now, self.threads.stack(stack).level(&self.sink));
                }
            }
            Event::Task(task) if (task.pid, task.tid) != (state.task.pid, state.task.tid) => {
                (state.task, state.stack, self.listed) = (task, None, None);
            }
            Event::Paging(cr3) => (state.cr3, self.now.cr3) = (cr3, cr3),
            _ => {}
        }
    }

    /// The index of the stack of the thread that runs in `trace`. Also switches the listing to that thread.
    fn running_stack(&mut self, input: &Input, trace: usize) -> usize {
        let state = &mut self.traces[trace];
        let profile = &mut self.sink.routines.profile;
        let stack = *state.stack.get_or_insert_with(|| self.threads.find(profile, input, trace, state.task));
        if let Some(lister) = self.lister.as_mut().filter(|_| self.listed.replace(trace) != Some(trace)) {
            let thread = &profile.threads[self.threads.stack(stack).thread];
            let heading = match (thread.tid, input.scopes[trace]) {
                (0, label) => label.to_string(),
                (tid, TraceScope::Cpu(cpu)) => format!("thread {tid} {} on CPU {cpu}", thread.name),
                (tid, _) => format!("thread {tid} {}", thread.name),
            };
            lister.pause(false);
            lister.listing.switch(heading.trim_end(), self.choices.admits_thread(thread.tid, &thread.name));
        }
        stack
    }

    /// Takes the branches that `events` starts with, and gives their number.
    fn take_branches(&mut self, input: &Input, trace: usize, events: &[Event]) -> usize {
        let stack = self.running_stack(input, trace);
        let (stack, sink) = (self.threads.stack(stack), &mut self.sink);
        let branches = events
            .iter()
            .map_while(|event| if let Event::Branch(branch) = event { Some(branch) } else { None });
        let mut taken = 0;
        for branch in branches {
            let instructions = u64::from(branch.instructions);
            taken += 1;
            self.now.instructions += instructions;
            sink.now += if self.is_timed { 0 } else { instructions };
            stack.charge(sink, instructions);
            let before = self.lister.as_ref().map(|_| stack.level(sink));
            if stack.branch(sink, branch)
                && let (Some(lister), Some(before)) = (&mut self.lister, before)
            {
                let after = stack.level(sink);
                lister.branch(self.now, branch, before, after);
            }
        }
        taken
    }

    fn take_other(&mut self, input: &Input, trace: usize, event: Event) {
        let index = self.running_stack(input, trace);
        let arrival = match event {
            Event::Branch(branch) => Some(branch.to()),
            Event::Continued(at) | Event::Enabled(at) | Event::Resynced(at) => Some(at),
            _ => None,
        };
        let has_failed = self.traces[trace].failure.is_some();
        match arrival {
            Some(at) if has_failed && self.sink.routines.get(at.routine).is_missing => return,
            Some(at) if has_failed => return self.recover(trace, index, at),
            _ => {}
        }
        let (stack, sink) = (self.threads.stack(index), &mut self.sink);
        let (words, at, flags) = match event {
            Event::Ran(instructions) => {
                self.now.instructions += instructions;
                sink.now += if self.is_timed { 0 } else { instructions };
                return stack.charge(sink, instructions);
            }
            Event::Run(run) => {
                if let Some(lister) = &mut self.lister {
                    lister.run(self.now, stack.level(sink), run);
                }
                return;
            }
            Event::Continued(at) => return stack.settle_in(sink, at),
            Event::Note(note) => return self.note(index, note),
            Event::Error { offset, at, cause } => return self.fail(trace, offset, at, cause),
            Event::Resynced(at) => return self.recover(trace, index, at),
            Event::Enabled(at) => {
                let flag = if stack.resumes_at(at.address) { " RES" } else { " ENA" };
                stack.resume(sink, at);
                ("enabled", at, InstructionFlags { before: "", after: flag })
            }
            Event::Disabled { .. } if has_failed => return,
            Event::Disabled { at, interrupted } => {
                stack.leave(at.address);
                let (words, before) =
                    if interrupted { ("interrupted", " INT DIS") } else { ("disabled", " DIS") };
                (words, at, InstructionFlags { before, after: "" })
            }
            _ => return,
        };
        if let Some(lister) = &mut self.lister {
            lister.remark(self.now, Some(stack.level(sink)), words, at, flags);
        }
    }

    fn note(&mut self, stack: usize, note: Note) {
        let stack = self.threads.stack(stack);
        stack.has_aborted |= note == Note::Aborted;
        if matches!(note, Note::Overflow | Note::Gap) {
            self.overflows += 1;
            stack.cut(&self.sink);
        }
        if let Some(lister) = &mut self.lister {
            lister.note(self.now, stack.level(&self.sink), note);
        }
    }

    /// The profile of all inputs. The caller fills in its `run`.
    pub fn finish(mut self, Totals { calls, returns, executions }: Totals) -> io::Result<Profile> {
        if let Some(mut lister) = self.lister {
            lister.pause(true);
            lister.listing.finish()?;
        }
        self.threads.store_call_sites(&mut self.sink.routines.profile);
        let StackSink { routines, tree, lost_deep_stack, .. } = self.sink;
        let mut profile = routines.finish(&executions);
        let (errors, caveats) = self.errors.finish();
        profile.caveats = caveats;
        profile.caveats.extend(lost_deep_stack.then(|| {
            "A thread had over a million open calls, which were given up; their inclusive costs are too low.".into()
        }));
        let decoding = Decoding { calls, returns, overflows: self.overflows, errors, ..Decoding::default() };
        profile.caveats.extend(errors::missing_instructions(&decoding));
        profile.caveats.extend(self.choices.unmatched(&profile, self.origin.is_some()));
        profile.decoding = Some(decoding);
        profile.run.duration_ns = self.is_timed.then_some(self.latest);
        tree.store(&mut profile);
        self.threads.store_timeline(&mut profile, self.is_timed);
        Ok(profile)
    }
}
