//! Exact instruction and call counts by binary translation or single-stepping.
