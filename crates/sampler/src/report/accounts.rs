//! Each thread's CPU time in a stretch.
//!
//! The kernel forgets a thread's time when it ends, so what it used after its last reading is missing. Its
//! process still has that time, and so has the parent of a process that ended. Those remainders are exact,
//! and are shared out among the threads that ended, by their samples.

use super::extract::Extract;
use crate::keys::ProcessKey;
use crate::series::Times;
use crate::tasks::TargetThread;
use rustc_hash::FxHashMap;
use whycpu_profile::Sampler;

const A_WHILE_NS: u64 = 10_000_000;
/// So many samples tell a thread's share in the kernel, and so many that of the brief threads together.
const FEW_SAMPLES: u32 = 5;
const FEW_POOLED_SAMPLES: u32 = 20;

/// One thread's time.
#[derive(Clone, Copy, Default)]
pub struct Account {
    pub measured: Times,
    /// Its estimated time after its last reading.
    pub tail_ns: u64,
    pub kernel_share: f64,
}

pub struct Accounts {
    /// In the order of the profile's threads.
    pub threads: Vec<Account>,
    pub total_ns: u64,
    /// The part of the total that belongs to threads and processes that were never seen.
    pub unseen_ns: u64,
}

impl Extract<'_> {
    pub(super) fn accounts(&self) -> Accounts {
        let (tasks, since_ns) = (&self.tracker.tasks, self.time.start);
        let threads: Vec<&TargetThread> = self.threads.iter().map(|key| &*tasks.threads[key]).collect();
        let mut accounts: Vec<Account> = threads
            .iter()
            .map(|thread| Account {
                measured: thread.clock.usage.total_since(since_ns),
                ..Account::default()
            })
            .collect();
        let used = |key: &ProcessKey| (Some(*key), tasks.processes[key].clock.usage.total_since(since_ns));
        let reaped = self.tracker.reaped.usage.total_since(since_ns);
        // By process, or under `None` for the processes that were gone before they could be read.
        let mut remainders: FxHashMap<Option<ProcessKey>, Times> =
            self.processes.iter().map(used).chain([(None, reaped)]).collect();
        let known_ns: u64 = remainders.values().map(|times| times.cpu_ns).sum();
        let shares: FxHashMap<_, _> =
            remainders.iter().map(|(&key, times)| (key, times.kernel_share())).collect();
        let mut ended_threads: FxHashMap<Option<ProcessKey>, Vec<usize>> = FxHashMap::default();
        let sampled_shares = self.sampled_kernel_shares();
        for (row, (thread, account)) in threads.iter().zip(&mut accounts).enumerate() {
            remainders.entry(Some(thread.process)).and_modify(|left| *left = left.since(account.measured));
            let last_reading_ns = tasks.processes[&thread.process].clock.polled_ns;
            let pool = thread.ended_ns.is_none_or(|ended| ended <= last_reading_ns).then_some(thread.process);
            ended_threads.entry(pool).or_default().extend(thread.ended_ns.map(|_| row));
            let known_share = sampled_shares[row].or(account.measured.kernel_share());
            account.kernel_share =
                known_share.or(shares[&pool]).or(shares[&Some(thread.process)]).unwrap_or(0.0);
        }
        for (pool, rows) in ended_threads {
            let tails = self.share_out(
                remainders[&pool].cpu_ns,
                pool.is_some(),
                rows.iter().map(|&row| threads[row]),
            );
            rows.iter().zip(tails).for_each(|(&row, tail_ns)| accounts[row].tail_ns = tail_ns);
        }
        let charged_ns: u64 = accounts.iter().map(|account| account.measured.cpu_ns + account.tail_ns).sum();
        Accounts {
            threads: accounts,
            total_ns: known_ns.max(charged_ns),
            unseen_ns: known_ns.saturating_sub(charged_ns),
        }
    }

    /// Each of the ended threads' part of `remainder_ns`, which misses some of their time unless `is_whole`.
    fn share_out<'t>(
        &self,
        remainder_ns: u64,
        is_whole: bool,
        ended_threads: impl Iterator<Item = &'t TargetThread> + Clone,
    ) -> Vec<u64> {
        let period_ns = self.source.period_ns();
        let gap = |thread: &TargetThread| {
            thread.ended_ns.unwrap_or(0).saturating_sub(thread.clock.polled_ns.max(self.time.start))
        };
        let sampled = |thread: &TargetThread| u64::from(thread.clock.samples_since_poll) * period_ns;
        // Only perf tells of every thread. Otherwise the remainder may be that of threads that nobody saw, and
        // only a thread that has been running for a while is taken to have gone on to its end.
        let knows_all = self.source.sampler() == Sampler::Perf;
        let has_run_on = |thread: &TargetThread| {
            thread.clock.samples_since_poll > 1
                || (thread.clock.is_active && thread.clock.reading.cpu_ns > A_WHILE_NS)
        };
        let weight = |thread: &TargetThread| match (knows_all, has_run_on(thread)) {
            (true, _) => sampled(thread) + gap(thread).min(period_ns) / 2,
            (false, true) => gap(thread),
            (false, false) => sampled(thread),
        };
        // A thread's time on the CPU begins a little before the record of its birth, and ends after its last.
        let most = |thread: &TargetThread| gap(thread) + period_ns.min(1_000_000);
        if !is_whole && remainder_ns < ended_threads.clone().map(sampled).sum::<u64>() / 2 {
            return ended_threads.map(|thread| sampled(thread).min(most(thread))).collect();
        }
        let claim = |thread: &TargetThread| Claim {
            weight: weight(thread),
            most: if knows_all { most(thread) } else { most(thread).min(weight(thread)) },
        };
        divide(remainder_ns, &ended_threads.map(claim).collect::<Vec<_>>())
    }

    /// Each thread's share in the kernel, where samples tell. The kernel's ticks are coarser, and miss most of a brief
    /// thread; and a report must not show one share in its samples and another in its times.
    fn sampled_kernel_shares(&self) -> Vec<Option<f64>> {
        let mut counts = vec![(0u32, 0u32); self.threads.len()];
        for (thread, sample) in self.samples.iter().filter(|_| self.source.sees_kernel()) {
            let (in_kernel, all) = &mut counts[thread.index()];
            (*in_kernel, *all) = (*in_kernel + u32::from(sample.is_in_kernel), *all + 1);
        }
        let share = |(in_kernel, all): (u32, u32), fewest| {
            (all >= fewest).then(|| f64::from(in_kernel) / f64::from(all))
        };
        let is_brief = |row: usize| {
            counts[row].1 < FEW_SAMPLES && self.tracker.tasks.threads[&self.threads[row]].ended_ns.is_some()
        };
        let rows = 0..counts.len();
        let brief = rows.clone().filter(|&row| is_brief(row)).map(|row| counts[row]);
        let pooled = brief.fold((0, 0), |sum, count| (sum.0 + count.0, sum.1 + count.1));
        rows.map(|row| {
            if is_brief(row) { share(pooled, FEW_POOLED_SAMPLES) } else { share(counts[row], FEW_SAMPLES) }
        })
        .collect()
    }
}

struct Claim {
    weight: u64,
    most: u64,
}

/// Divides `amount` by the weights of `claims`. What one of them has no room for goes to the others.
fn divide(mut amount: u64, claims: &[Claim]) -> Vec<u64> {
    let room = |index: usize| claims[index].most as f64 / claims[index].weight as f64;
    let mut tightest_first: Vec<usize> =
        (0..claims.len()).filter(|&index| claims[index].weight > 0).collect();
    tightest_first.sort_by(|&a, &b| room(a).total_cmp(&room(b)));
    let mut weights: u64 = claims.iter().map(|claim| claim.weight).sum();
    let mut parts = vec![0; claims.len()];
    for index in tightest_first {
        let Claim { weight, most } = claims[index];
        parts[index] = most.min((u128::from(amount) * u128::from(weight) / u128::from(weights)) as u64);
        (amount, weights) = (amount - parts[index], weights - weight);
    }
    parts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_brief_thread_cannot_have_used_goes_to_the_others() {
        let claims = [(1, 100), (8, 10), (0, 100), (2, 100)].map(|(weight, most)| Claim { weight, most });
        assert_eq!(divide(100, &claims), [30, 10, 0, 60]);
        assert_eq!(divide(11, &claims), [1, 8, 0, 2]);
        assert_eq!(divide(1000, &claims), [100, 10, 0, 100]);
    }
}
