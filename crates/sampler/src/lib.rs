//! Stack sampling, triggers and findings.
//!
//! A [`Session`] follows a [`Scope`] of processes. Its owner gives it time with [`Session::run_until`], and
//! may ask for a [`whycpu_profile::Profile`] of any recent stretch as often as it likes: `inspect` asks once,
//! `watch` after each trigger, and a live view for each frame. Stacks are unwound and named as they arrive,
//! and their bytes are not kept. Nothing here prints.
//!
//! Each folder uses only those above it in this table.
//!
//! | folder | job |
//! | --- | --- |
//! | `code` | what a process has mapped: its files, and its language runtime |
//! | `unwind` | finds a stack's native frames |
//! | `stacks` | names the frames, and keeps the samples |
//! | `tasks` | the table of processes and threads |
//! | `source` | takes samples, with perf events or ptrace |
//! | `waiting` | finds where blocked threads and parked goroutines wait, and for what |
//! | `observe` | reads CPU times, states and cgroups from /proc, once in each *step* of the session |
//! | `findings` | draws conclusions, as pure functions of a profile |
//! | `report` | puts a profile together |
//! | `session` | runs them all in turn |

mod code;
mod doctor;
mod error;
mod findings;
mod keys;
mod observe;
mod options;
mod ranking;
mod report;
mod scope;
mod series;
mod session;
mod source;
mod stacks;
mod tasks;
mod unwind;
mod waiting;

pub use doctor::{Check, examine};
pub use error::{Error, Refusal};
pub use options::Options;
pub use ranking::Ranking;
pub use scope::Scope;
pub use session::{Condition, Pause, Session, Trigger};
pub use source::MAX_RATE_HZ;
