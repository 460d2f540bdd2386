//! What translated code measures, which decides what it keeps in a thread area.

/// What translated code measures.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Instrumentation {
    /// How it follows blocks and calls.
    pub measure: Measure,
    /// Whether each record of a call, jump, return or system call comes with the time.
    pub timestamps: bool,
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
