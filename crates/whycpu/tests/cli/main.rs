//! Tests of the whycpu binary, one module a topic.

#[cfg(target_arch = "x86_64")]
mod decode;
mod inspect;
mod loads;
mod output;
mod support;
mod watch;
