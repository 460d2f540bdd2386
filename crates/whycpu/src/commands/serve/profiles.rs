//! CPU profiles on request, of the targets that were named at the start and of no others.

use crate::sampling::Sampled;
use anyhow::{Context, Result};
use hyper::StatusCode;
use std::sync::Arc;
use std::time::Duration;
use whycpu_linux::process::Identity;
use whycpu_linux::target::Selector;
use whycpu_profile::Sampler;
use whycpu_sampler::{Options, Scope};

/// As in Go's `net/http/pprof`.
const DEFAULT_SECONDS: u64 = 30;
const MAX_SECONDS: u64 = 120;
/// A scraper starts its next request as the last one ends, so even one of them overlaps itself.
const MAX_AT_ONCE: usize = 4;

/// The status and the text with which a request is turned down.
pub type Rejection = (StatusCode, String);

/// The targets that may be profiled.
#[derive(Default)]
pub struct Profiler {
    targets: Vec<NamedTarget>,
    /// Each [`ProfileJob`] holds a clone, so that the count of references tells how many there are.
    jobs: Arc<()>,
}

struct NamedTarget {
    /// What the command line called it.
    word: String,
    selector: Selector,
    /// For a PID, the process that had it at the start. A later one with that PID was not named.
    pinned: Option<Identity>,
}

/// One profile that has been granted.
pub struct ProfileJob {
    selector: Selector,
    pub duration: Duration,
    _place: Arc<()>,
}

impl Profiler {
    /// Adds the target that the command line calls `word`. A PID must be in use, and a name need not be yet.
    pub fn add(&mut self, word: String, selector: Selector) -> Result<()> {
        let process = matches!(selector, Selector::Pid(_)).then(|| selector.one()).transpose()?;
        let pinned = process.map(|process| process.identity()).transpose()?;
        let selector = pinned.map_or(selector, |process| Selector::Pid(process.pid));
        self.targets.push(NamedTarget { word, selector, pinned });
        Ok(())
    }

    pub fn is_enabled(&self) -> bool {
        !self.targets.is_empty()
    }

    /// The job for a `query` such as `seconds=10&target=nginx`.
    pub fn grant(&self, query: &str) -> Result<ProfileJob, Rejection> {
        let values = |key| form_urlencoded::parse(query.as_bytes()).filter(move |(name, _)| name == key);
        let reject = |status, text: &str| (status, format!("{text}\n"));
        if !self.is_enabled() {
            return Err(reject(
                StatusCode::NOT_FOUND,
                "Profiles are off. Start whycpu serve with --profile TARGET.",
            ));
        }
        let seconds = values("seconds").next().map_or(Some(DEFAULT_SECONDS), |(_, text)| text.parse().ok());
        let Some(seconds @ 1..=MAX_SECONDS) = seconds else {
            return Err(reject(
                StatusCode::BAD_REQUEST,
                &format!("seconds must be from 1 to {MAX_SECONDS}."),
            ));
        };
        let words: Vec<_> = values("target").map(|(_, word)| word).collect();
        if !words.iter().all(|word| self.targets.iter().any(|target| target.word == *word)) {
            return Err(reject(
                StatusCode::NOT_FOUND,
                "That target was not named when whycpu serve started.",
            ));
        }
        if Arc::strong_count(&self.jobs) > MAX_AT_ONCE {
            return Err(reject(
                StatusCode::TOO_MANY_REQUESTS,
                &format!("{MAX_AT_ONCE} profiles are under way."),
            ));
        }
        let chosen = self
            .targets
            .iter()
            .filter(|target| words.is_empty() || words.iter().any(|word| target.word == *word));
        let present = chosen.filter(|target| target.may_run()).map(|target| target.selector.clone());
        let selector = Selector::all_of(present.collect())
            .ok_or_else(|| reject(StatusCode::SERVICE_UNAVAILABLE, "The target has ended."))?;
        Ok(ProfileJob { selector, duration: Duration::from_secs(seconds), _place: self.jobs.clone() })
    }
}

impl NamedTarget {
    fn may_run(&self) -> bool {
        self.pinned.is_none_or(|process| process.open().is_some_and(|process| process.is_alive()))
    }
}

impl ProfileJob {
    /// Samples for its duration, or until the target ends or whycpu is interrupted, and gives the pprof file.
    pub fn run(self) -> Result<Vec<u8>> {
        // A request from the network must never stop a thread, as the ptrace sampler does.
        let options = Options { sampler: Some(Sampler::Perf), standing: true, ..Options::default() };
        let mut sampled = Sampled::observe(Scope::Live(self.selector), options)?;
        sampled.session.first_pid().context("no process of the target is running")?;
        sampled.run_until(Some(self.duration.as_nanos() as u64))?;
        let mut file = Vec::new();
        whycpu_render::write_cpu_pprof(&sampled.session.profile(0), &mut file)?;
        Ok(file)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_chooses_only_among_the_named_targets_and_within_the_bounds() {
        let mut profiler = Profiler::default();
        let status =
            |profiler: &Profiler, query| profiler.grant(query).err().map(|(status, _)| status.as_u16());
        assert_eq!(status(&profiler, ""), Some(404));
        for word in ["web app", "db"] {
            profiler.add(word.into(), Selector::from_word(word)).unwrap();
        }
        for query in ["seconds=0", "seconds=121", "seconds=-1", "seconds=1.5", "seconds="] {
            assert_eq!(status(&profiler, query), Some(400), "{query}");
        }
        for query in ["target=other", "target=db&target=other", "target="] {
            assert_eq!(status(&profiler, query), Some(404), "{query}");
        }
        let grant = |query| profiler.grant(query).unwrap();
        let jobs = ["", "pid=7&seconds=120", "target=web%20app", "target=db"].map(grant);
        assert_eq!(
            jobs.each_ref().map(|job| (job.selector.to_string(), job.duration.as_secs())),
            [("web app and db", 30), ("web app and db", 120), ("web app", 30), ("db", 30)]
                .map(|(target, seconds)| (target.to_owned(), seconds))
        );
        assert_eq!(status(&profiler, ""), Some(429));
        drop(jobs);
        assert_eq!(status(&profiler, ""), None);
    }
}
