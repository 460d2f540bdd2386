//! What translated code measures, which decides what it keeps in a thread area.

/// What translated code measures.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Instrumentation {
    /// How it follows blocks and calls.
    pub measure: Measure,
    /// Whether each record of a call, jump, return or system call comes with the time.
    pub timestamps: bool,
    /// Set if each block also logs itself, its accesses and its branch for the simulator. It is the most bytes that a
    /// block may then have, which is no more than a line of the instruction cache.
    pub simulated_block_bytes: Option<u8>,
    /// Whether, where calls are logged, some may be with their arguments and results.
    pub logs_values: bool,
}

/// How translated code follows blocks and calls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Measure {
    /// It counts edges, and each thread adds up calls and costs in its own tree of contexts. This is the fastest.
    #[default]
    Contexts,
    /// It counts edges, and logs calls and returns in order.
    CallLog,
    /// It logs every block too, and the log's reader chooses which ones count.
    BlockLog,
}

impl Instrumentation {
    /// Whether blocks log what the simulator needs.
    #[inline]
    pub fn simulates(self) -> bool {
        self.simulated_block_bytes.is_some()
    }

    /// Whether the addresses for the simulator bypass the caches. Between two dies of one processor they then reach the
    /// reader three times as fast (14 against 4.5 GB/s on Zen 3). A log of calls is also read between fences, so not there.
    #[inline]
    pub fn streams_accesses(self) -> bool {
        self.simulates() && !self.logs_calls()
    }

    /// Whether calls and returns go to the log, and not into the thread's tree.
    #[inline]
    pub fn logs_calls(self) -> bool {
        self.measure != Measure::Contexts
    }

    /// Whether the record of a call or jump has `BRANCH` in place of the high half of the running total, which stays
    /// small where each block is logged.
    #[inline]
    pub fn logs_branches(self) -> bool {
        self.measure == Measure::BlockLog && !self.timestamps
    }
}
