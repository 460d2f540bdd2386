//! The code cache: runs the translator's output in the target, and reads back what that has counted.
//! `docs/translator.md` explains both, and defines their terms.
//!
//! The cache lies in memory that the target shares with whycpu (`mapping`). A thread that cannot go on in it waits
//! for a service thread in whycpu (`service`), which acts on the exit reason (`dispatch`): mostly by translating and
//! linking more code (`fragments`). Busy functions are translated again from their counts (`promotion`), and each
//! thread's counts go to the accounting (`thread`). The tracer can take a thread out at any moment (`recovery`).

mod space;
mod stop;

pub use space::{SharedSpace, Space};
pub use stop::{EndedCall, Recovered};

#[cfg(not(target_arch = "x86_64"))]
mod unsupported;
#[cfg(not(target_arch = "x86_64"))]
pub use unsupported::{CachePool, CodeCache};

#[cfg(target_arch = "x86_64")]
mod code_cache;
#[cfg(target_arch = "x86_64")]
mod dispatch;
#[cfg(target_arch = "x86_64")]
mod doorbell;
#[cfg(target_arch = "x86_64")]
mod fragments;
#[cfg(target_arch = "x86_64")]
mod mapping;
#[cfg(target_arch = "x86_64")]
mod markers;
#[cfg(target_arch = "x86_64")]
mod pool;
#[cfg(target_arch = "x86_64")]
mod promotion;
#[cfg(target_arch = "x86_64")]
mod recovery;
#[cfg(target_arch = "x86_64")]
mod script_functions;
#[cfg(target_arch = "x86_64")]
mod service;
#[cfg(target_arch = "x86_64")]
mod thread;
#[cfg(target_arch = "x86_64")]
pub use {code_cache::CodeCache, pool::CachePool};
