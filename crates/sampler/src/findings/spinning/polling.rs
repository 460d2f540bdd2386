//! A loop that only asks whether there is something to do, and gets nothing.

use crate::findings::attribution::{AppLine, Attribution};
use crate::findings::evidence::{Evidence, ranked};
use crate::findings::system_calls::{
    ACCEPTING_CALLS, CpuSample, MULTIPLEXING_CALLS, NamedCall, READING_CALLS, WRITING_CALLS, failure,
    usual_result,
};
use crate::findings::wording::{listed, share};
use crate::stacks::CallResult;
use rustc_hash::FxHashMap;
use whycpu_profile::{Function, KERNEL_MODULE};

/// System calls and functions of the C library that do nothing but wait, or ask whether to.
const WAITING_CALLS: &[&str] = &[
    "sched_yield",
    "nanosleep",
    "clock_nanosleep",
    "usleep",
    "pthread_spin_lock",
    "pthread_spin_trylock",
    "pthread_mutex_trylock",
    "sem_trywait",
    "clock_gettime",
    "gettimeofday",
    "time",
    "waitpid",
    "wait4",
    "waitid",
];
/// The share of the time that must go to polling.
const POLLING_SHARE: f64 = 0.6;
/// A line of the application polls, with all that libraries do for it, if this share of its time is in polling calls.
const POLLING_LINE: f64 = 0.2;
/// The same where a call is known to come back empty.
const FRUITLESS_LINE: f64 = 0.05;
/// A loop does real work if more of its sampled calls have moved data, or more of its samples follow a message.
const MOST_PRODUCTIVE: f64 = 0.25;
const MOST_HANDOFFS: f64 = 0.03;
/// Fewer calls cannot stand for the time in the kernel that was not sampled.
const FEWEST_CALLS: usize = 5;

/// Tells the samples that poll.
pub struct Polls<'a> {
    /// For each stack, its function that polls: of the C library, and of a language's.
    native: Vec<Option<&'a str>>,
    pub of_language: Vec<Option<&'a str>>,
    /// For each stack, its function that shows that a message has passed.
    handoffs: Vec<Option<&'a str>>,
    pub attribution: Attribution<'a>,
}

/// A loop that polls.
pub struct Polling {
    /// The function of the application, with its line.
    pub place: Option<String>,
    /// The evidence, as a clause.
    pub evidence: String,
}

/// The time under one line of the application.
#[derive(Default)]
struct LineTime {
    all: f64,
    polling: f64,
    in_other_calls: f64,
}

impl<'a> Polls<'a> {
    pub fn new(evidence: &Evidence<'a>) -> Self {
        let is_native = |function: &Function| {
            [WAITING_CALLS, MULTIPLEXING_CALLS]
                .iter()
                .any(|list| list.contains(&function.name.trim_start_matches('_')))
                && function.address.is_some()
                && evidence.profile.modules[function.module].name != KERNEL_MODULE
        };
        Self {
            native: evidence.outermost(is_native),
            of_language: evidence
                .outermost(|it| evidence.is_listed(it, |language| language.polling_functions)),
            handoffs: evidence.outermost(|it| evidence.is_listed(it, |language| language.handoff_functions)),
            attribution: evidence.attribution(),
        }
    }

    /// The function or system call in which `sample` asks for something to do, whatever the answer.
    pub fn asking<'s>(&'s self, sample: &'s CpuSample) -> Option<&'s str> {
        let call = sample.call.as_ref().filter(|call| call.is_one_of(&[WAITING_CALLS, MULTIPLEXING_CALLS]));
        let stack = sample.stack.index();
        self.of_language[stack].or(self.native[stack]).or(call.map(|call| &*call.name))
    }

    /// The loop, if `samples` are those of one that polls. `unsampled` is its time in the kernel that they miss, in samples.
    pub fn judge(&self, samples: &[&CpuSample], unsampled: f64) -> Option<Polling> {
        let calls: Vec<&NamedCall> = samples.iter().filter_map(|sample| sample.call.as_ref()).collect();
        if self.does_work(samples, &calls) {
            return None;
        }
        let fruitless = fruitless(&calls);
        let of_each_call = if calls.len() >= FEWEST_CALLS { unsampled / calls.len() as f64 } else { 0.0 };
        let weight = |sample: &CpuSample| if sample.call.is_some() { 1.0 + of_each_call } else { 1.0 };
        let empty_call = |sample: &CpuSample| {
            fruitless
                .iter()
                .find(|(name, _)| sample.call.as_ref().is_some_and(|call| call.name == *name))
                .map(|it| it.0)
        };
        let polls: Vec<Option<&str>> =
            samples.iter().map(|it| empty_call(it).or_else(|| self.asking(it))).collect();
        let named = || samples.iter().zip(&polls).filter_map(|(&sample, poll)| Some((sample, (*poll)?)));
        let least = if fruitless.is_empty() { POLLING_LINE } else { FRUITLESS_LINE };
        let whole = samples.len() as f64 + unsampled;
        // Most busy threads are cleared here, before the costly look at whose code each frame is.
        if named().map(|(sample, _)| weight(sample)).sum::<f64>() < least * POLLING_SHARE * whole {
            return None;
        }
        let mut lines: FxHashMap<Option<AppLine>, LineTime> = FxHashMap::default();
        for (sample, poll) in samples.iter().zip(&polls) {
            let line = lines.entry(self.attribution.places(sample.stack).next()).or_default();
            line.all += weight(sample);
            match (poll, &sample.call) {
                (Some(_), _) => line.polling += weight(sample),
                (None, Some(_)) => line.in_other_calls += weight(sample),
                (None, None) => {}
            }
        }
        let polling = lines.iter().map(|(place, line)| {
            let has_line = place.is_some_and(|place| place.line.is_some());
            let only_polls =
                has_line && line.polling >= least * line.all && line.in_other_calls <= line.polling / 10.0;
            if only_polls { line.all } else { line.polling }
        });
        let polling: f64 = polling.sum();
        if polling < POLLING_SHARE * whole {
            return None;
        }
        let names = ranked(named().map(|(sample, name)| (name, weight(sample))));
        let notable = names.iter().take(3).filter(|(_, weight)| *weight >= names[0].1 / 10.0);
        let calls = listed(notable.map(|(name, _)| (*name).to_owned()))?;
        let answer = fruitless.first().map_or("which return at once".to_owned(), |&(name, result)| {
            let subject = if calls == name { "which".to_owned() } else { format!("where {name}") };
            format!(
                "{subject} {}",
                failure(result).unwrap_or("returns 0, as after the other end has closed".into())
            )
        });
        let blamed = named().filter(|&(_, name)| fruitless.first().is_none_or(|&(first, _)| first == name));
        Some(Polling {
            place: self
                .attribution
                .responsible(blamed.map(|(it, _)| (it.stack, weight(it))))
                .map(|it| it.label),
            evidence: format!("{} of its time goes to calls of {calls}, {answer}", share(polling, whole)),
        })
    }

    fn does_work(&self, samples: &[&CpuSample], calls: &[&NamedCall]) -> bool {
        let ended = || calls.iter().filter(|call| call.facts.result.is_some());
        let productive =
            ended().filter(|call| call.facts.result == Some(CallResult::Positive) && moves_data(call));
        let handoffs = samples.iter().filter(|sample| self.handoffs[sample.stack.index()].is_some());
        productive.count() as f64 > MOST_PRODUCTIVE * ended().count() as f64
            || handoffs.count() as f64 > MOST_HANDOFFS * samples.len() as f64
    }
}

fn moves_data(call: &NamedCall) -> bool {
    call.is_one_of(&[READING_CALLS, WRITING_CALLS, ACCEPTING_CALLS])
}

/// The names of the `calls` that could bring something and usually do not, the commonest first, with what they return.
fn fruitless<'c>(calls: &[&'c NamedCall]) -> Vec<(&'c str, CallResult)> {
    let judge = |(name, _): (&'c str, f64)| {
        let mut namesakes = calls.iter().copied().filter(|call| call.name == name).peekable();
        let could_move_data = moves_data(namesakes.peek()?);
        let result = usual_result(namesakes)?;
        let is_empty = match result {
            CallResult::Failed(error) => could_move_data || i32::from(error) == libc::ETIMEDOUT,
            CallResult::Zero => READING_CALLS.contains(&name),
            CallResult::Positive => false,
        };
        is_empty.then_some((name, result))
    };
    ranked(calls.iter().map(|call| (&*call.name, 1.0))).into_iter().filter_map(judge).collect()
}
