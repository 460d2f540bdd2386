//! Does numbered jobs on several threads, and hands out the results in order.

use std::collections::BTreeMap;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;

/// How many results for each thread may be under way or waiting.
const AHEAD: usize = 3;

struct Queue<T> {
    /// The first job that no thread has begun.
    next: usize,
    /// The first job that must wait until an earlier result has been taken.
    limit: usize,
    end: usize,
    done: BTreeMap<usize, T>,
}

impl<T> Queue<T> {
    fn claim(&mut self) -> Option<usize> {
        let job = (self.next < self.limit.min(self.end)).then_some(self.next)?;
        self.next += 1;
        Some(job)
    }
}

struct SharedQueue<T> {
    queue: Mutex<Queue<T>>,
    changed: Condvar,
}

impl<T> SharedQueue<T> {
    fn lock(&self) -> MutexGuard<'_, Queue<T>> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Does jobs, or waits for others to, until `is_over`.
    fn work_until(&self, mut work: impl FnMut(usize) -> T, is_over: impl Fn(&Queue<T>) -> bool) {
        let mut queue = self.lock();
        while queue.end > 0 && !is_over(&queue) {
            if let Some(job) = queue.claim() {
                drop(queue);
                let result = work(job);
                queue = self.lock();
                queue.done.insert(job, result);
                self.changed.notify_all();
            } else {
                queue = self.changed.wait(queue).unwrap_or_else(PoisonError::into_inner);
            }
        }
    }
}

/// Ends the work for every thread when it is dropped, by an error or a panic too.
struct Halt<'a, T>(&'a SharedQueue<T>);

impl<T> Drop for Halt<'_, T> {
    fn drop(&mut self) {
        self.0.lock().end = 0;
        self.0.changed.notify_all();
    }
}

/// Calls `work` for each of `jobs` with one of `states`, a thread for each, and `take` with each result in
/// order. The calling thread has the first state, and works whenever it has nothing to take.
pub(super) fn in_order<S: Send, T: Send, E>(
    states: &mut [S],
    jobs: usize,
    work: impl Fn(&mut S, usize) -> T + Sync,
    mut take: impl FnMut(&mut S, T) -> Result<(), E>,
) -> Result<(), E> {
    let window = if states.len() == 1 { 1 } else { AHEAD * states.len() };
    let queue = Mutex::new(Queue { next: 0, limit: window, end: jobs, done: BTreeMap::new() });
    let (shared, work) = (&SharedQueue { queue, changed: Condvar::new() }, &work);
    let Some((own, others)) = states.split_first_mut() else { return Ok(()) };
    thread::scope(|scope| {
        let _halt = Halt(shared);
        for state in others.iter_mut().take(jobs.saturating_sub(1)) {
            // A thread that cannot be had only makes the work slower.
            let _ = thread::Builder::new().spawn_scoped(scope, move || {
                let _halt = Halt(shared);
                shared.work_until(|job| work(state, job), |_| false);
            });
        }
        for wanted in 0..jobs {
            shared.work_until(|job| work(own, job), |queue| queue.done.contains_key(&wanted));
            let Some(result) = shared.lock().done.remove(&wanted) else { break };
            take(own, result)?;
            shared.lock().limit += 1;
            shared.changed.notify_all();
        }
        Ok(())
    })
}
