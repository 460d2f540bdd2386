//! What a machine's processes are using at one moment. No capture holds it.

/// The machine over one short stretch of time.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct MachineLoad {
    /// How many CPUs it has.
    pub cpus: u32,
    /// The cores that were busy.
    pub busy: Option<f64>,
    /// The cores that the hypervisor gave to someone else.
    pub stolen: Option<f64>,
    /// How many processes can be seen.
    pub process_count: usize,
    /// The busiest of them, busiest first.
    pub processes: Vec<ProcessLoad>,
}

/// One process over that stretch.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ProcessLoad {
    /// Its id.
    pub pid: u32,
    /// When it started, which tells it from a later process with the same id.
    pub started_ns: u64,
    /// Its name.
    pub name: String,
    /// Its command line. A kernel thread has none.
    pub command: String,
    /// How many threads it has.
    pub threads: u32,
    /// The cores that it used.
    pub cores: f64,
    /// Its CPU time since it started.
    pub total_ns: u64,
    /// The tightest quota of its cgroup and that one's ancestors, in CPUs. Only read while it runs.
    pub quota_cpus: Option<f64>,
    /// The share of periods in which a quota throttled it. For a quota that is hidden, the share of time.
    pub throttled: Option<f64>,
}
