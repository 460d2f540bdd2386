//! The kernel reuses the ids of processes and threads, so a session gives each a key of its own.

/// Names a process for the whole session. Keys rise in the order of discovery, so a parent's is below its child's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ProcessKey(pub u64);

/// Names a thread for the whole session. Keys rise in the order of discovery.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ThreadKey(pub u64);
