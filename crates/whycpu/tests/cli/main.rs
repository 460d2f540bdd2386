//! Tests of the whycpu binary, one module a topic.

mod aarch64;
mod capture;
mod costs;
mod counters;
#[cfg(target_arch = "x86_64")]
mod decode;
mod diff;
mod docs;
#[cfg(target_arch = "x86_64")]
mod dotnet;
#[cfg(target_arch = "x86_64")]
mod endurance;
mod exact;
mod exports;
#[cfg(target_arch = "x86_64")]
#[cfg(target_arch = "x86_64")]
mod gate;
mod generated_code;
mod guest;
mod history;
mod html;
mod imports;
mod inspect;
#[cfg(target_arch = "x86_64")]
mod java;
mod kept_captures;
mod limits;
mod loads;
mod machines;
#[cfg(target_arch = "x86_64")]
mod matching;
mod names;
#[cfg(target_arch = "x86_64")]
mod node;
mod output;
mod perf_samples;
#[cfg(target_arch = "x86_64")]
mod php;
mod planted;
mod profiles;
mod python;
mod report;
#[cfg(target_arch = "x86_64")]
mod ruby;
mod runtimes;
mod sampled_calls;
#[cfg(target_arch = "x86_64")]
mod scripts;
mod servers;
#[cfg(target_arch = "x86_64")]
mod stack_switches;
mod stacks;
mod sums;
mod support;
mod targets;
mod top;
mod trace_report;
mod user;
#[cfg(target_arch = "x86_64")]
mod valgrind;
mod waiting;
mod watch;
