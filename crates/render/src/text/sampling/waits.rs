//! The threads whose waiting is split between several places, which the state of a thread cannot show.

use crate::rank::{largest, ranked};
use crate::term::{share, shorten};
use crate::text::blame::NAME_WIDTH;
use rustc_hash::FxHashMap;
use whycpu_profile::{Function, Id, Ownership, Profile, Thread};

/// A place with less than one part in this many of a thread's waiting is left out.
const NOTABLE: u64 = 10;
const MOST_THREADS: usize = 2;
const MOST_PLACES: usize = 3;

/// A function of the application, and what it has called.
type WaitPlace = (Id<Function>, Option<Id<Function>>);

/// A sentence for each of the threads that wait most, among those that do so in several places.
pub(super) fn splits(profile: &Profile) -> Vec<String> {
    let Some(waiting) = profile.costs.waiting().filter(|&cost| cost != profile.shown()) else {
        return Vec::new();
    };
    let mut by_thread: FxHashMap<Id<Thread>, Vec<_>> = FxHashMap::default();
    for (id, context) in profile.contexts.rows().filter(|(_, context)| context.costs[waiting] > 0) {
        by_thread.entry(context.thread).or_default().push((id, context.costs[waiting]));
    }
    by_thread.retain(|&thread, waits| waits.len() > 1 && !profile.threads[thread].is_goroutine());
    if by_thread.is_empty() {
        return Vec::new();
    }
    let ownership = Ownership::of(profile);
    let place = |context| -> Option<WaitPlace> {
        let functions = profile.stack(context).map(|it| it.function);
        let callees = std::iter::once(None).chain(profile.stack(context).map(|it| Some(it.function)));
        functions.zip(callees).find(|&(function, _)| ownership.is_application(function))
    };
    let split = |(thread, waits): (Id<Thread>, Vec<(_, u64)>)| {
        let total: u64 = waits.iter().map(|&(_, time)| time).sum();
        let mut places = ranked(
            waits.into_iter().filter_map(|(context, time)| Some((place(context)?, time))),
            MOST_PLACES,
        );
        places.retain(|&(_, time)| time >= total / NOTABLE);
        (places.len() > 1).then_some((thread, total, places))
    };
    let name = |function: Id<Function>| shorten(&profile.functions[function].name, NAME_WIDTH / 2);
    let longest =
        largest(by_thread.into_iter().filter_map(split), MOST_THREADS, |&(thread, total, _)| (total, thread));
    let sentence = |(thread, total, places): (Id<Thread>, u64, Vec<(WaitPlace, u64)>)| {
        let parts = places.into_iter().map(|((function, callee), time)| {
            let callee = callee.map_or(String::new(), |callee| format!("{} from ", name(callee)));
            format!("{} in {callee}{}", share(time, total), name(function))
        });
        format!("Thread {} waits {}.", profile.thread_label(thread), parts.collect::<Vec<_>>().join(", "))
    };
    longest.into_iter().map(sentence).collect()
}
