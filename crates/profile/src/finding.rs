//! Conclusions drawn from a measurement.

use serde::{Deserialize, Serialize};

/// A conclusion with its evidence.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    /// What sort of conclusion it is.
    pub kind: FindingKind,
    /// The conclusion, its evidence and what to change, in plain sentences.
    pub text: String,
}

/// The sorts of finding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FindingKind {
    /// A thread loops without making progress.
    Spinning,
    /// Most time goes to the kernel.
    KernelHeavy,
    /// Threads are born and end at a high rate.
    ThreadChurn,
    /// Most time goes to garbage collection.
    GcHeavy,
    /// A CPU quota holds the target back.
    Throttled,
    /// No quota applies.
    NoLimit,
    /// A quota may lie on a cgroup that cannot be seen from here.
    LimitNotVisible,
    /// Work runs outside the limit meant for it.
    LimitEscaped,
    /// The setting in force is a weight, which caps nothing.
    LimitNotACap,
    /// More threads are busy than the quota can feed.
    OversizedPool,
    /// Threads wait for a CPU.
    Contended,
    /// The hypervisor takes CPU time away.
    Steal,
    /// How the time after the trigger of `watch` differs from the time before.
    Changed,
    /// Threads wait for a lock.
    LockWait,
    /// Threads each wait for a lock that the next one holds.
    Deadlock,
    /// Threads are stuck in a call to a socket, a pipe, a child or the disk.
    Blocked,
    /// A sort that only a later release knows.
    #[serde(other)]
    Other,
}
