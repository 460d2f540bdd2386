//! What a profile lacks, and how to get it.

use super::Extract;
use super::accounts::Accounts;
use crate::code::UNNAMED_CODE;
use crate::findings::{percent, seconds};
use whycpu_linux::perf::paranoid_level;
use whycpu_profile::{CUT_STACK, Profile, Sampler, Sampling, ThreadActivity};

/// Less than one part in this many is not worth a word.
const NEGLIGIBLE: u64 = 50;
/// Fewer samples than this may be missing by chance.
const FEW_SAMPLES: u64 = 25;

impl Extract<'_> {
    pub(super) fn caveats(&self, profile: &Profile, accounts: &Accounts) -> Vec<String> {
        let Some(sampling) = &profile.sampling else { return Vec::new() };
        let (samples, total_ns) = (sampling.samples.len() as u64, accounts.total_ns);
        let matters = |part: u64, whole: u64| part > whole / NEGLIGIBLE && part > 0;
        let estimated_ns: u64 = accounts.threads.iter().map(|account| account.tail_ns).sum();
        let (lost, cut) = (sampling.lost_samples.unwrap_or(0), samples - sampling.complete_stacks);
        let disturbed = self.session.source.pauses().disturbed_calls;
        let caveats = [
            self.session.shortcoming(),
            (lost > 0).then(|| format!("{lost} records were lost, beside {samples} samples kept; lower --rate, or raise `ulimit -l`.")),
            (cut > samples / 100).then(|| format!("{} of stacks could not be followed to their root, and stand under {CUT_STACK}.", percent(cut, samples))),
            self.unnamed_code(profile),
            self.members.iter().find_map(|key| self.session.tasks.members[key].python_shortcoming().cloned()),
            self.unreadable_files(profile),
            self.unsampled(sampling, accounts),
            (matters(estimated_ns, total_ns) && self.threads.len() > 1 && estimated_ns > total_ns / 5).then(|| {
                format!("{} of the time is that of threads that ended between two readings; its split among them is estimated, as is the entry of those that had no sample.", percent(estimated_ns, total_ns))
            }),
            (matters(accounts.unseen_ns, total_ns) && accounts.unseen_ns > 50_000_000).then(|| {
                format!("{} of CPU time belongs to threads or processes that came and went unseen; it counts only in the total.", seconds(accounts.unseen_ns))
            }),
            (disturbed > 0).then(|| format!("{disturbed} of the stops made a system call fail with EINTR, which ptrace cannot undo on this architecture.")),
        ];
        caveats.into_iter().flatten().collect()
    }

    /// CPU time that no sample stands for.
    fn unsampled(&self, sampling: &Sampling, accounts: &Accounts) -> Option<String> {
        let source = &self.session.source;
        let sampled_ns = sampling.samples.len() as u64 * source.period_ns();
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
                "ptrace samples a thread only when whycpu finds it running".to_owned()
            }
            None if !source.sees_kernel() && kernel_ns > missing_ns / 2 => format!(
                "time in the kernel is not sampled while kernel.perf_event_paranoid is {}; run as root, or `sudo sysctl \
                 kernel.perf_event_paranoid=1`",
                paranoid_level().unwrap_or(2)
            ),
            None if sampling.lost_samples > Some(0) => return None,
            None if !sampling.threads.iter().any(ThreadActivity::is_passing) => {
                "the kernel dropped them, as it does when whycpu cannot keep up; lower --rate".to_owned()
            }
            None => {
                "a thread that ends within one period gets no sample; raise --rate, or run as root".to_owned()
            }
        };
        Some(format!("The samples miss {} of the CPU time: {cause}.", percent(missing_ns, accounts.total_ns)))
    }

    fn unnamed_code(&self, profile: &Profile) -> Option<String> {
        let mut by_process = vec![0; profile.processes.len()];
        for context in
            profile.contexts.iter().filter(|context| profile.functions[context.function].name == UNNAMED_CODE)
        {
            by_process[profile.threads[context.thread].process.index()] += context.cost;
        }
        let unnamed: u64 = by_process.iter().sum();
        let (process, _) = profile.processes.iter().zip(by_process).max_by_key(|&(_, samples)| samples)?;
        if unnamed <= profile.total_cost() / NEGLIGIBLE {
            return None;
        }
        let has = |word: &str| profile.modules.iter().any(|module| module.name.starts_with(word));
        let remedy = if has("libjvm") || has("java") {
            format!(
                "Run `jcmd {} Compiler.perfmap` and measure again; for whole stacks, start Java with -XX:+PreserveFramePointer",
                process.pid
            )
        } else if has("node") || has("libnode") {
            "Start Node with --perf-basic-prof --interpreted-frames-native-stack, which NODE_OPTIONS may hold"
                .to_owned()
        } else if has("libcoreclr") {
            "Start .NET with DOTNET_PerfMapEnabled=1".to_owned()
        } else {
            "Have it write a perf map or a jitdump file".to_owned()
        };
        Some(format!(
            "{} of samples are in generated code that its runtime has not named. {remedy}.",
            percent(unnamed, profile.total_cost())
        ))
    }

    fn unreadable_files(&self, profile: &Profile) -> Option<String> {
        let costs = profile.module_costs();
        let unreadable =
            self.session.stacks.names.unreadable.iter().filter(|module| costs[module.index()] > 0);
        let mut names: Vec<&str> = unreadable.map(|&module| profile.modules[module].name.as_str()).collect();
        names.sort_unstable();
        (!names.is_empty()).then(|| {
            format!(
                "Functions in {} have no names: the file was out of reach, or gone too soon.",
                names.join(", ")
            )
        })
    }
}
