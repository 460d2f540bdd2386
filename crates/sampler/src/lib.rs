//! Stack sampling, triggers and findings.
//!
//! A [`Session`] follows a [`Scope`] of processes. Its owner gives it time with [`Session::run_until`], and
//! may ask for a [`whycpu_profile::Profile`] of any recent stretch as often as it likes: `inspect` asks once,
//! `watch` after each trigger, and a live view for each frame. Stacks are unwound and named as they arrive,
//! and their bytes are not kept.
//!
//! `source` takes samples, `code` names them, `observe` reads what /proc and the cgroups tell, `report` puts
//! a profile together, and `findings` draws conclusions as pure functions of it. Nothing here prints.

mod code;
mod doctor;
mod findings;
mod observe;
mod ranking;
mod report;
mod scope;
mod series;
mod session;
mod source;
mod tasks;
mod trigger;

pub use doctor::{Check, examine};
pub use ranking::Ranking;
pub use scope::Scope;
pub use session::{Options, Pause, Session};
pub use source::{MAX_RATE_HZ, Refusal};
pub use trigger::{Condition, Trigger};

use whycpu_linux::target::TargetError;

/// Why a session cannot start or go on.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// There is nothing to measure, or it is not ours to look at.
    #[error(transparent)]
    Target(#[from] TargetError),
    /// The sampler that was asked for does not work here.
    #[error("{0}. Without --sampler, whycpu takes the best one that works")]
    Refused(#[from] Refusal),
    /// A call that every system has failed.
    #[error(transparent)]
    Io(#[from] std::io::Error),
}
