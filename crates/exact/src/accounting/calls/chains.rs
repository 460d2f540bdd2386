//! One thread's call sites, with the calls and the inclusive costs of each.
//!
//! A frame is opened by a call, and may then be handed on by tail jumps. All those are in progress until it returns.
//! They are the frame's *chain*: a list of call sites, known by its last row. Whatever a frame costs is added to that
//! one row, and reaches the earlier ones when the table is read.

use crate::accounting::costs::{Amounts, CallSiteTotal, add};
use crate::code::{BranchAddress, NO_ROUTINE, RoutineId};
use rustc_hash::FxHashMap;
use whycpu_profile::{Id, Thread};

/// Past this many rows, a new tail jump follows its frame's call directly, so that there is a bounded number.
const MAX_ROWS: usize = 1 << 20;

/// A row of [`Chains`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct ChainId(u32);

impl ChainId {
    /// The chain of a frame that no call site has led to.
    pub const EMPTY: Self = Self(0);
}

/// A call or tail jump, and the chain that it continues.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct ChainEdge {
    pub outer: ChainId,
    pub caller: RoutineId,
    pub from: BranchAddress,
    /// `NO_ROUTINE` while the thread is in a PLT stub, where the callee is not known yet.
    pub callee: RoutineId,
}

/// What taking an [`ChainEdge`] leads to.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Taken {
    /// The row that counts the call.
    pub counted: ChainId,
    /// The frame's chain from then on. It differs if the jump goes back to a function that is in the chain.
    pub running: ChainId,
}

struct Row {
    edge: ChainEdge,
    calls: u64,
    gross: Amounts,
}

pub struct Chains {
    /// The first stands for the empty chain. A row comes after those of its chain.
    rows: Vec<Row>,
    index: FxHashMap<ChainEdge, Taken>,
}

impl Chains {
    pub(super) fn new() -> Self {
        let edge = ChainEdge {
            outer: ChainId::EMPTY,
            caller: NO_ROUTINE,
            from: BranchAddress::UNKNOWN,
            callee: NO_ROUTINE,
        };
        Self { rows: vec![Row { edge, calls: 0, gross: Amounts::default() }], index: FxHashMap::default() }
    }

    #[inline]
    pub(super) fn take(&mut self, edge: ChainEdge) -> Taken {
        self.index.get(&edge).copied().unwrap_or_else(|| self.add_row(edge))
    }

    #[cold]
    fn add_row(&mut self, edge: ChainEdge) -> Taken {
        let first = || self.outward(edge.outer).last().map(|(first, _)| first);
        if let Some(outer) =
            (self.rows.len() >= MAX_ROWS).then(first).flatten().filter(|&it| it != edge.outer)
        {
            return self.take(ChainEdge { outer, ..edge });
        }
        let counted = ChainId(self.rows.len() as u32);
        let earlier = self.outward(edge.outer).find(|(_, earlier)| earlier.callee == edge.callee);
        let taken = Taken { counted, running: earlier.map_or(counted, |(row, _)| row) };
        self.rows.push(Row { edge, calls: 0, gross: Amounts::default() });
        self.index.insert(edge, taken);
        taken
    }

    /// The rows of `chain`, from its last jump back to its call.
    #[inline]
    pub(super) fn outward(&self, chain: ChainId) -> impl Iterator<Item = (ChainId, ChainEdge)> {
        let row = |id: ChainId| (id != ChainId::EMPTY).then(|| (id, self.rows[id.0 as usize].edge));
        std::iter::successors(row(chain), move |(_, edge)| row(edge.outer))
    }

    /// The call or jump to a PLT stub with which `chain` ends, if it does.
    #[inline]
    pub(super) fn unresolved(&self, chain: ChainId) -> Option<ChainEdge> {
        self.outward(chain).next().map(|(_, edge)| edge).filter(|edge| edge.callee == NO_ROUTINE)
    }

    #[inline]
    pub(super) fn count_calls(&mut self, row: ChainId, calls: u64) {
        add(&mut self.rows[row.0 as usize].calls, calls);
    }

    /// The inclusive costs of every call site in `chain`, to add to.
    #[inline]
    pub fn gross_mut(&mut self, chain: ChainId) -> &mut Amounts {
        &mut self.rows[chain.0 as usize].gross
    }

    /// Gives what was counted since the last time. The ids stay valid.
    pub(super) fn drain(&mut self, thread: Id<Thread>) -> Vec<CallSiteTotal> {
        let mut totals = Vec::new();
        for index in (1..self.rows.len()).rev() {
            let row = &mut self.rows[index];
            let (calls, gross) = (std::mem::take(&mut row.calls), std::mem::take(&mut row.gross));
            let ChainEdge { outer, caller, from, callee } = row.edge;
            *self.gross_mut(outer) += &gross;
            if callee != NO_ROUTINE && (calls > 0 || !gross.is_zero()) {
                totals.push(CallSiteTotal { caller, from, callee, thread: Some(thread), calls, gross });
            }
        }
        totals
    }
}
