//! What the samples and times of a profile lack, and how to get it.

use super::accounts::Accounts;
use super::extract::Extract;
use super::naming;
use crate::findings::{busy_waits, percent, seconds};
use whycpu_linux::perf::{Rights, paranoid_level};
use whycpu_profile::{Profile, Sampler, Sampling, ThreadActivity};

/// Less time than this, or than a fiftieth of all, is not worth a word.
const NOTABLE_NS: u64 = 50_000_000;
/// Fewer samples than this may be missing by chance.
const FEW_SAMPLES: u64 = 25;

impl Extract<'_> {
    pub(super) fn caveats(&self, profile: &Profile, accounts: &Accounts) -> Vec<String> {
        let Some(sampling) = &profile.sampling else { return Vec::new() };
        let mut processes = self.processes.iter().map(|key| &self.tracker.tasks.processes[key]);
        let caveats = [
            self.source.shortcoming(),
            busy_waits(profile),
            lost(sampling, self.samples.len()),
            naming::cut_stacks(profile, sampling),
            naming::unnamed_generated_code(profile),
            naming::interpreter(profile),
            naming::stripped_file(profile),
            processes.find_map(|process| process.space.runtime_caveat().cloned()),
            naming::unreadable_files(profile, &self.recorder.namer.symbols.unreadable),
            self.processes.iter().find_map(|key| self.tracker.tasks.processes[key].gauges.shortcoming()),
            self.unsampled(sampling, accounts),
            estimated(accounts),
            unseen(accounts),
            self.unseen_waits(),
            self.disturbed(),
        ];
        caveats.into_iter().flatten().collect()
    }

    fn disturbed(&self) -> Option<String> {
        let calls = Some(self.source.pauses().disturbed_calls).filter(|&calls| calls > 0)?;
        Some(format!(
            "{calls} of the stops ended a system call early, as a signal would, and it could not be finished."
        ))
    }

    /// CPU time that no sample stands for.
    fn unsampled(&self, sampling: &Sampling, accounts: &Accounts) -> Option<String> {
        let source = &self.source;
        let sampled_ns = self.samples.len() as u64 * source.period_ns();
        let missing_ns = accounts.total_ns.saturating_sub(sampled_ns);
        if sampling.sampler == Sampler::Proc
            || missing_ns < (accounts.total_ns / 5).max(FEW_SAMPLES * source.period_ns())
        {
            return None;
        }
        let kernel_ns: u64 = sampling.threads.iter().filter_map(|thread| thread.kernel_ns).sum();
        let cause = match source.gap() {
            Some(gap) => format!("some threads could not be sampled ({gap})"),
            None if sampling.sampler == Sampler::Ptrace => {
                "ptrace seldom catches a thread that runs in short bursts; perf events do".to_owned()
            }
            None if !source.sees_kernel() && kernel_ns > missing_ns / 2 => format!(
                "time in the kernel is not sampled while kernel.perf_event_paranoid is {}; {}",
                paranoid_level().unwrap_or(2),
                Rights::own().remedy(1)
            ),
            None if sampling.lost_samples > Some(0) => return None,
            None if !sampling.threads.iter().any(ThreadActivity::is_passing) => {
                "the kernel dropped them, as it does when whycpu cannot keep up; lower --rate".to_owned()
            }
            None if source.lacks_rights_for_brief_threads() => format!(
                "a thread that ends within one period gets no sample; raise --rate, or to sample whole CPUs, {}",
                Rights::own().remedy(0)
            ),
            None => "a thread that ends within one period gets no sample; raise --rate".to_owned(),
        };
        Some(format!("The samples miss {} of the CPU time: {cause}.", percent(missing_ns, accounts.total_ns)))
    }
}

fn lost(sampling: &Sampling, kept: usize) -> Option<String> {
    let lost = sampling.lost_samples.filter(|&lost| lost > 0)?;
    Some(format!("{lost} records were lost, beside {kept} samples kept; lower --rate, or raise `ulimit -l`."))
}

fn estimated(accounts: &Accounts) -> Option<String> {
    let estimated_ns: u64 = accounts.threads.iter().map(|account| account.tail_ns).sum();
    (accounts.threads.len() > 1 && estimated_ns > accounts.total_ns / 5).then(|| {
        format!(
            "{} of the time is that of threads that ended between two readings; its split among them is \
             estimated, as is the entry of those that had no sample.",
            percent(estimated_ns, accounts.total_ns)
        )
    })
}

fn unseen(accounts: &Accounts) -> Option<String> {
    (accounts.unseen_ns > NOTABLE_NS.max(accounts.total_ns / 50)).then(|| {
        format!(
            "{} of CPU time belongs to threads or processes that came and went unseen; it counts only in the \
             total.",
            seconds(accounts.unseen_ns)
        )
    })
}
