//! Tables of samples, and the findings on what a target does that each must give.

use super::*;
use crate::stacks::{CallResult, SampledCall};
use CallResult::{Failed, Positive, Zero};
use FindingKind::*;
use whycpu_profile::{
    self as model, Id, KERNEL_MODULE, LinkAddress, Position, RawSample, Sampling, Stack, StackFrame, Stacks,
    StepUsage, ThreadActivity,
};

const SECOND: u64 = 1_000_000_000;

/// So many samples of a stack, outermost first, each at this system call. A name that starts with `k:` is the kernel's,
/// and one with `c:` a library's.
type Samples = (u64, &'static str, Option<SampledCall>);

/// A second of one thread that never blocks, with 100 samples a second.
struct Case {
    samples: Vec<Samples>,
    thread: &'static str,
    kernel_percent: u64,
    /// Over how many instructions the samples of a stack are spread.
    sites: u64,
    behaviour: Behaviour,
}

fn case(kernel_percent: u64, samples: &[Samples]) -> Case {
    let behaviour = Behaviour { changed_registers: vec![Some(9)], sees_kernel: true, ..Behaviour::default() };
    Case { samples: samples.to_vec(), thread: "app", kernel_percent, sites: 100, behaviour }
}

/// The same for a user who may not sample the kernel.
fn unprivileged(kernel_percent: u64, samples: &[Samples]) -> Case {
    let mut case = case(kernel_percent, samples);
    case.behaviour.sees_kernel = false;
    case
}

fn call(result: Option<CallResult>, is_on_socket: bool) -> Option<SampledCall> {
    Some(SampledCall { result, is_on_socket: Some(is_on_socket), ..SampledCall::default() })
}

impl Case {
    fn profile(&mut self) -> Profile {
        let mut profile = Profile::default();
        profile.run.duration_ns = Some(SECOND);
        let process = profile.processes.add(model::Process::default());
        let thread = profile.threads.add(model::Thread { process, tid: 7, name: self.thread.into() });
        let [own, library, kernel] =
            [("app", Some("/srv/app")), ("libc.so.6", Some("/usr/lib/libc.so.6")), (KERNEL_MODULE, None)]
                .map(|(name, path)| {
                    profile.modules.add(model::Module {
                        name: name.into(),
                        path: path.map(Into::into),
                        ..Default::default()
                    })
                });
        let (mut stacks, mut samples) = (Stacks::default(), Vec::new());
        for &(count, names, call) in &self.samples {
            let frames = names.split(' ').map(|word| {
                let (module, name) = match word.split_once(':') {
                    Some((place, name)) => (if place == "k" { kernel } else { library }, name),
                    None => (own, word),
                };
                let known = profile.functions.rows().find(|(_, it)| it.name == name).map(|(id, _)| id);
                let new = model::Function::new(name.into(), module, Some(LinkAddress(0)));
                StackFrame {
                    function: known.unwrap_or_else(|| profile.functions.add(new)),
                    position: None,
                    location: None,
                }
            });
            let mut frames: Vec<_> = frames.collect();
            let (leaf, parent) = (frames.pop().unwrap(), stacks.extend(None, frames));
            for index in 0..count {
                let step =
                    StackFrame { position: Some(Position::at(LinkAddress(index % self.sites))), ..leaf };
                let time_us = 10_000 * samples.len() as u64;
                self.behaviour.calls.extend(call.map(|call| ((thread, time_us), call)));
                samples.push(RawSample { time_us, thread, stack: Stack { parent, step }, weight: 1.into() });
            }
        }
        let kernel_ns = SECOND / 100 * self.kernel_percent;
        let (user_ns, kernel_ns) = (Some(SECOND - kernel_ns), Some(kernel_ns));
        let threads =
            vec![ThreadActivity { last_seen_ns: SECOND, user_ns, kernel_ns, ..ThreadActivity::new(thread) }];
        profile.sampling =
            Some(Sampling { threads, rate_hz: 100, cpu_ns: Some(SECOND), ..Sampling::default() });
        profile.derive_from_samples(&stacks.rows, samples);
        profile
    }

    #[track_caller]
    fn expect(mut self, kinds: &[FindingKind], words: &str) {
        expect(&of(&self.profile(), &self.behaviour, &Limits::default()), kinds, words);
    }

    fn with_registers(mut self, changed: u8, sites: u64) -> Self {
        (self.behaviour.changed_registers, self.sites) = (vec![Some(changed)], sites);
        self
    }

    fn with_faults(mut self) -> Self {
        self.behaviour.faults.insert(Id::new(0), 400_000);
        self
    }
}

#[track_caller]
fn expect(findings: &[Finding], kinds: &[FindingKind], words: &str) {
    assert_eq!(findings.iter().map(|finding| finding.kind).collect::<Vec<_>>(), kinds, "{findings:#?}");
    assert!(findings.first().is_none_or(|first| first.text.contains(words)), "{findings:#?}");
}

#[test]
fn a_tight_loop_spins_if_its_registers_stand_still() {
    let looping = || case(0, &[(100, "main wait", None)]);
    looping().with_registers(1, 3).expect(&[Spinning], "3 instructions of wait");
    looping().with_registers(7, 3).expect(&[], "");
    looping().with_registers(1, 100).expect(&[], "");
    case(0, &[(60, "wait", None), (40, "wait is_ready", None)])
        .with_registers(1, 2)
        .expect(&[Spinning], "100% of its samples fall on 4 instructions, 60% on those of wait,");
}

#[test]
fn a_thread_that_runs_half_the_time_spins_only_if_a_hypervisor_withholds_the_rest() {
    let mut looping = case(0, &[(50, "wait", None)]).with_registers(1, 3);
    let mut profile = looping.profile();
    profile.sampling.as_mut().unwrap().threads[0].user_ns = Some(SECOND / 2);
    expect(&of(&profile, &looping.behaviour, &Limits::default()), &[], "");
    let limits = Limits { machine_busy_ns: Some(SECOND / 2), stolen_ns: SECOND / 2, ..Limits::default() };
    assert_eq!(of(&profile, &looping.behaviour, &limits)[0].kind, Spinning);
}

#[test]
fn a_thread_that_naps_on_a_busy_machine_does_not_spin() {
    for (stack, slices, spins) in
        [("c:nanosleep", 100, true), ("c:nanosleep", 9000, false), ("c:sched_yield", 9000, true)]
    {
        let mut looping = case(0, &[(20, stack, call(None, false))]);
        let mut profile = looping.profile();
        let thread = &mut profile.sampling.as_mut().unwrap().threads[0];
        (thread.user_ns, thread.waiting_ns) = (Some(SECOND / 5), Some(SECOND / 5 * 4));
        looping.behaviour.slices.insert(Id::new(0), slices);
        expect(
            &of(&profile, &looping.behaviour, &Limits::default()),
            if spins { &[Spinning] } else { &[] },
            "",
        );
    }
}

#[test]
fn a_loop_of_calls_spins_if_they_bring_nothing() {
    let looping = |result| {
        [
            (40, "serve c:epoll_wait k:[kernel]", call(None, false)),
            (45, "serve on_input c:__libc_read k:[kernel]", call(None, true)),
            (15, "serve on_input c:__libc_read", call(Some(result), true)),
        ]
    };
    case(85, &looping(Zero)).expect(&[Spinning], "in on_input: it never blocks, and 100% of its time goes to calls of read and epoll_wait, where read returns 0");
    case(85, &looping(Failed(11))).expect(&[Spinning], "read fails with EAGAIN");
    case(85, &looping(Positive)).expect(&[], "");
    unprivileged(80, &[looping(Zero)[2], (5, "serve", None)]).expect(&[Spinning], "in on_input");
    unprivileged(80, &[looping(Positive)[2], (5, "serve", None)]).expect(&[], "");
    unprivileged(70, &[(1, "serve c:epoll_wait", call(Some(Positive), false)), (30, "serve", None)])
        .expect(&[], "");
    case(10, &[(10, "work c:recv", call(Some(Failed(11)), true)), (90, "work crunch", None)]).expect(&[], "");
}

#[test]
fn a_select_spins_unless_messages_pass() {
    let selecting = (85, "main.wait c:runtime.selectgo", None);
    case(0, &[selecting, (15, "main.wait", None)]).expect(&[Spinning], "in main.wait");
    case(0, &[selecting, (15, "main.wait c:runtime.selectgo c:runtime.recv", None)]).expect(&[], "");
}

#[test]
fn time_in_the_kernel_is_split_by_cause_with_or_without_its_names() {
    let (writing, words) =
        (call(None, false), "of that, 75% in write from log_byte and 25% in page faults from fill.");
    let named = [
        (50, "log_byte c:put k:do_syscall_64 k:__x64_sys_write", writing),
        (10, "log_byte c:put k:do_syscall_64", writing),
        (20, "fill c:memset k:asm_exc_page_fault", None),
    ];
    case(80, &named).expect(&[KernelHeavy], words);
    let hidden = [
        (60, "log_byte c:__GI___libc_write c:__syscall_cancel k:[kernel]", writing),
        (20, "fill k:[kernel]", None),
    ];
    case(80, &hidden).with_faults().expect(&[KernelHeavy], words);
    case(80, &hidden).expect(&[KernelHeavy], "25% in page faults or interrupts");
    case(40, &hidden).expect(&[], "");
    unprivileged(80, &[(9, "find c:stat", call(Some(Failed(2)), false))])
        .expect(&[KernelHeavy], "100% in stat (which fails with ENOENT) from find.");
    unprivileged(80, &[(9, "fill", None)])
        .with_registers(9, 1)
        .with_faults()
        .expect(&[KernelHeavy], "400000 page faults a second, probably in fill.");
}

#[test]
fn traffic_on_sockets_is_a_finding_only_byte_by_byte() {
    let sending = |is_tiny| {
        case(
            80,
            &[(80, "reply c:write k:[kernel]", call(None, true).map(|call| SampledCall { is_tiny, ..call }))],
        )
    };
    sending(false).expect(&[], "");
    sending(true).expect(&[KernelHeavy], "100% in write from reply");
}

#[test]
fn one_thread_that_lives_in_the_kernel_is_found_beside_others_and_with_its_own_calls() {
    let mut reading = case(90, &[(90, "load c:read k:[kernel]", call(None, false))]);
    let mut profile = reading.profile();
    let thread = profile.threads.add(model::Thread { process: Id::new(0), tid: 8, name: "other".into() });
    let other = ThreadActivity { user_ns: Some(SECOND), kernel_ns: Some(0), ..ThreadActivity::new(thread) };
    profile.sampling.as_mut().unwrap().threads.push(other);
    let words =
        "90% of the CPU time of thread 7 (app) is spent in the kernel: of that, 100% in read from load";
    expect(&of(&profile, &reading.behaviour, &Limits::default()), &[KernelHeavy], words);
}

#[test]
fn garbage_is_traced_to_who_allocates() {
    let allocating = (20, "main.render c:runtime.mallocgc", None);
    case(0, &[(80, "c:runtime.gcDrain", None), allocating])
        .expect(&[GcHeavy], "allocation is by main.render");
    case(0, &[(10, "c:runtime.gcDrain", None), allocating]).expect(&[], "");
    Case { thread: "GC Thread#0", ..case(0, &[(100, "c:trim_queue", None)]) }
        .expect(&[GcHeavy], "GC Thread#0.");
}

#[test]
fn the_time_after_a_trigger_is_compared_with_that_before_the_rise() {
    for (percents, words) in [
        (
            [20, 20, 20, 20, 100, 100, 100, 100, 100, 100],
            "from 0.2 cores before the spike to 1 after the trigger: rebuild gained 1 cores. The rise began 0.3 s",
        ),
        (
            [20, 20, 20, 20, 100, 100, 100, 10, 10, 10],
            "from 0.2 to 1 cores 0.3 s before the trigger, and was 0.1 after it: rebuild",
        ),
        ([100; 10], "Use was 1 cores before the trigger and 1 after it: rebuild gained"),
    ] {
        let mut profile = case(0, &[(40, "main serve", None), (60, "main rebuild", None)]).profile();
        let sampling = profile.sampling.as_mut().unwrap();
        (sampling.step_ns, sampling.triggered_ns) = (SECOND / 10, Some(SECOND / 10 * 7));
        let usage = (0..).zip(percents).map(|(step, percent)| StepUsage {
            step,
            user_us: 1000 * percent,
            kernel_us: 0,
        });
        sampling.threads[0].usage = usage.collect();
        expect(&of(&profile, &Behaviour::default(), &Limits::default()), &[Changed], words);
    }
}
