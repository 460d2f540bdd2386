//! How to sample.

use std::time::Duration;
use whycpu_profile::Sampler;

/// How to sample.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// Samples for each second that a thread runs. The default depends on the sampler.
    pub rate_hz: Option<u32>,
    /// The sampler to insist on. The default is the best that works.
    pub sampler: Option<Sampler>,
    /// How often CPU times, throttling and gauges are read.
    pub step: Duration,
    /// Whether the session may last for days. It then samples less often, never widens its sampling to the
    /// whole machine by choice, and waits for a name or a cgroup that has no process.
    pub standing: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self { rate_hz: None, sampler: None, step: Duration::from_millis(100), standing: false }
    }
}
