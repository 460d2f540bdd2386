//! The costs that `exact` counts, and their names.

use whycpu_profile::{Cost, CostTable, Id, Simulation, Unit};
use whycpu_simulator::Event;

/// A cost that `exact` always counts. Its number is its id in the profile, where the simulator's events follow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CostKind {
    Instructions,
    /// Until the profile is finished, this has only the cycles of `rep` instructions.
    EstimatedCycles,
    SystemCalls,
    RepBytes,
    Allocations,
    AllocatedBytes,
}

impl CostKind {
    pub const ALL: [Self; 6] = [
        Self::Instructions,
        Self::EstimatedCycles,
        Self::SystemCalls,
        Self::RepBytes,
        Self::Allocations,
        Self::AllocatedBytes,
    ];

    /// The table of costs for a profile.
    pub fn table(simulation: Option<Simulation>) -> CostTable {
        let describe = |kind| match kind {
            Self::Instructions => Cost::instructions(),
            Self::EstimatedCycles => Cost::estimated_cycles(),
            Self::SystemCalls => Cost::new("syscalls", Unit::Count, "system call", "system calls"),
            Self::RepBytes => Cost::new("rep_bytes", Unit::Bytes, "byte moved by rep", "bytes moved by rep"),
            Self::Allocations => Cost::new("allocations", Unit::Count, "allocation", "allocations"),
            Self::AllocatedBytes => {
                Cost::new("allocated_bytes", Unit::Bytes, "allocated byte", "allocated bytes")
            }
        };
        let events = simulation.map_or(&[][..], |simulation| Event::counted(simulation.is_detailed));
        let simulated = events.iter().copied().map(cost_of_event);
        CostTable::of(Self::ALL.map(describe).into_iter().chain(simulated)).unwrap_or_default()
    }

    #[inline]
    pub fn id(self) -> Id<Cost> {
        Id::new(self as usize)
    }
}

/// The id in the profile of a simulated cost.
#[inline]
pub fn id_of_event(event: Event) -> Id<Cost> {
    Id::new(CostKind::ALL.len() + event as usize)
}

fn cost_of_event(event: Event) -> Cost {
    let (name, singular, ending) = match event {
        Event::Read => ("reads", "read", "s"),
        Event::Write => ("writes", "write", "s"),
        Event::Branch => ("branches", "branch", "es"),
        Event::SlowCycle => ("slow_cycles", "slow-instruction cycle", "s"),
        Event::Misprediction => ("mispredictions", "misprediction", "s"),
        Event::I1Miss => ("i1_misses", "instruction cache miss", "es"),
        Event::D1Miss => ("d1_misses", "cache miss", "es"),
        Event::LlMiss => ("ll_misses", "last-level cache miss", "es"),
        Event::RandomD1Miss => ("random_d1_misses", "random cache miss", "es"),
        Event::RandomLlMiss => ("random_ll_misses", "random last-level cache miss", "es"),
        Event::NewPage => ("new_pages", "new page", "s"),
        Event::D1WriteMiss => ("d1_write_misses", "write miss", "es"),
        Event::LlInstructionMiss => ("ll_instruction_misses", "last-level instruction miss", "es"),
        Event::LlWriteMiss => ("ll_write_misses", "last-level write miss", "es"),
        Event::IndirectBranch => ("indirect_branches", "indirect branch", "es"),
        Event::IndirectMisprediction => ("indirect_mispredictions", "indirect misprediction", "s"),
    };
    Cost::new(name, Unit::Count, singular, &format!("{singular}{ending}"))
}
