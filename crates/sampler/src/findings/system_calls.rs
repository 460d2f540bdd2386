//! The samples on the CPU, each with the system call that it fell in.

use super::evidence::{Evidence, on_cpu, ranked};
use crate::stacks::{CallResult, SampledCall};
use rustc_hash::FxHashMap;
use std::borrow::Cow;
use whycpu_linux::machine::{error_name, system_call_name};
use whycpu_profile::{Id, Stack, Thread};

pub const READING_CALLS: &[&str] = &["read", "readv", "recv", "recvfrom", "recvmsg", "recvmmsg"];
pub const WRITING_CALLS: &[&str] =
    &["write", "writev", "send", "sendto", "sendmsg", "sendmmsg", "sendfile", "sendfile64"];
pub const ACCEPTING_CALLS: &[&str] = &["accept", "accept4"];
/// The calls that wait for any of several descriptors.
pub const MULTIPLEXING_CALLS: &[&str] = &[
    "epoll_wait",
    "epoll_pwait",
    "epoll_pwait2",
    "epollwait",
    "EpollWait",
    "poll",
    "ppoll",
    "select",
    "pselect",
    "pselect6",
];
/// How the names of the kernel's entry points for system calls begin.
const KERNEL_ENTRIES: &[&str] = &["__x64_sys_", "__arm64_sys_", "__do_sys_"];
/// What libraries put before and after a call's name in that of its wrapper.
const WRAPPER_PREFIXES: &[&str] = &["GI_", "libc_", "syscall.", "runtime.", "golang.org/x/sys/unix."];
const WRAPPER_SUFFIXES: &[&str] = &[".abi0", "_nocancel"];
/// A call's wrapper is among so many of the innermost frames in user mode.
const WRAPPER_DEPTH: usize = 6;

/// A sample on the CPU.
pub struct CpuSample<'a> {
    pub thread: Id<Thread>,
    pub stack: Id<Stack>,
    pub is_in_kernel: bool,
    pub call: Option<NamedCall<'a>>,
}

/// A system call that a sample fell in, or just after.
pub struct NamedCall<'a> {
    pub name: Cow<'a, str>,
    pub facts: SampledCall,
}

impl NamedCall<'_> {
    pub fn is_one_of(&self, lists: &[&[&str]]) -> bool {
        lists.iter().any(|list| list.contains(&&*self.name))
    }
}

/// The samples of the threads that are `wanted`.
pub fn cpu_samples<'a>(evidence: &Evidence<'a>, wanted: impl Fn(Id<Thread>) -> bool) -> Vec<CpuSample<'a>> {
    let Evidence { profile, sampling, behaviour, .. } = *evidence;
    let entry = |name: &'a str| KERNEL_ENTRIES.iter().find_map(|start| name.strip_prefix(start));
    let entries =
        evidence.outermost(|function| KERNEL_ENTRIES.iter().any(|start| function.name.starts_with(start)));
    let in_kernel = |stack: Id<Stack>| entries[stack.index()].and_then(entry);
    let samples = || {
        let all = on_cpu(sampling)
            .map(|(sample, stack)| (profile.contexts[sample.context].thread, sample.time_us, stack));
        all.filter(|&(thread, ..)| wanted(thread))
    };
    // On its way in and out, a call has no entry point on its stack. It is named as other samples of its wrapper are.
    let pairs = samples().filter_map(|(.., stack)| Some((in_kernel(stack)?, wrapper(evidence, stack)?)));
    let pairs = ranked(pairs.map(|pair| (pair, 1.0))).into_iter().rev();
    let by_wrapper: FxHashMap<&str, &str> = pairs.map(|((call, wrapper), _)| (wrapper, call)).collect();
    let describe = |(thread, time_us, stack): (Id<Thread>, u64, Id<Stack>)| {
        let facts = behaviour.calls.get(&(thread, time_us)).copied();
        let name = in_kernel(stack).map(Cow::from).or_else(|| {
            let wrapper = facts.map(|_| wrapper(evidence, stack))?;
            let learnt = wrapper.and_then(|wrapper| by_wrapper.get(wrapper).copied()).map(Cow::from);
            let numbered = || Some(system_call_name(facts?.number?.into()).into());
            learnt.or_else(numbered).or(Some(wrapper.unwrap_or("an unnamed system call").into()))
        });
        let is_in_kernel = profile.is_in_kernel(sampling.stacks[stack].step.function);
        CpuSample {
            thread,
            stack,
            is_in_kernel,
            call: name.map(|name| NamedCall { name, facts: facts.unwrap_or_default() }),
        }
    };
    samples().map(describe).collect()
}

/// The plain name of the function that made the system call on `stack`, looking past those that make any call.
fn wrapper<'a>(evidence: &Evidence<'a>, stack: Id<Stack>) -> Option<&'a str> {
    let profile = evidence.profile;
    let in_user_mode =
        evidence.sampling.stacks.steps(stack).filter(|frame| !profile.is_in_kernel(frame.function));
    let mut names =
        in_user_mode.take(WRAPPER_DEPTH).map(|frame| profile.functions[frame.function].name.as_str());
    let is_general = |name: &str| {
        let last = name.trim_end_matches(".abi0").rsplit('.').next().unwrap_or(name);
        name.contains("+0x") || last.contains("Syscall") || last.contains("syscall_c") || last == "sccp"
    };
    let name =
        names.find(|name| !is_general(name)).filter(|name| !name.starts_with('['))?.trim_start_matches('_');
    let name = WRAPPER_PREFIXES
        .iter()
        .fold(name, |name, start| name.trim_start_matches(start).trim_start_matches('_'));
    Some(WRAPPER_SUFFIXES.iter().fold(name, |name, end| name.trim_end_matches(end)))
}

/// What most of `calls` that had ended returned.
pub fn usual_result<'c>(calls: impl Iterator<Item = &'c NamedCall<'c>>) -> Option<CallResult> {
    let results = ranked(calls.filter_map(|call| Some((call.facts.result?, 1.0))));
    let (result, count) = *results.first()?;
    (count >= 2.0 && 4.0 * count >= 3.0 * results.iter().map(|(_, count)| count).sum::<f64>())
        .then_some(result)
}

/// `fails with EAGAIN`, if `result` is a failure.
pub fn failure(result: CallResult) -> Option<String> {
    let CallResult::Failed(number) = result else { return None };
    Some(format!("fails with {}", error_name(number.into())))
}
