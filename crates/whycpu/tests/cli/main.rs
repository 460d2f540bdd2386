//! Tests of the whycpu binary, one module a topic.

#[cfg(target_arch = "x86_64")]
mod decode;
mod inspect;
mod loads;
mod capture;
mod diff;
mod exports;
mod html;
mod output;
mod profiles;
mod report;
mod support;
mod watch;
