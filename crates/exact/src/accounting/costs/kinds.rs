//! The table of costs, and a value for each.

use std::ops::{AddAssign, Index, Sub};
use whycpu_profile::{Cost, CostTable, Costs, Id, Unit};

/// A cost that `exact` counts. Its number is its id in the profile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CostKind {
    Instructions,
    SystemCalls,
    RepBytes,
}

impl CostKind {
    pub const ALL: [Self; 3] = [Self::Instructions, Self::SystemCalls, Self::RepBytes];

    /// The table of costs for a profile.
    pub fn table() -> CostTable {
        let describe = |kind| match kind {
            Self::Instructions => Cost::instructions(),
            Self::SystemCalls => Cost::new("syscalls", Unit::Count, "system call", "system calls"),
            Self::RepBytes => Cost::new("rep_bytes", Unit::Bytes, "byte moved by rep", "bytes moved by rep"),
        };
        CostTable::of(Self::ALL.map(describe)).unwrap_or_default()
    }

    #[inline]
    pub fn id(self) -> Id<Cost> {
        Id::new(self as usize)
    }
}

/// A value for each kind of cost. Unlike a profile's [`Costs`] it never allocates, so it suits running sums.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Amounts([u64; CostKind::ALL.len()]);

impl Amounts {
    /// Adds to one cost. A wrapped `amount` takes away.
    #[inline]
    pub fn add(&mut self, kind: CostKind, amount: u64) {
        add(&mut self.0[kind as usize], amount);
    }

    #[inline]
    pub fn instructions(self) -> u64 {
        self[CostKind::Instructions]
    }

    #[inline]
    pub fn is_zero(self) -> bool {
        self == Self::default()
    }
}

impl Index<CostKind> for Amounts {
    type Output = u64;

    #[inline]
    fn index(&self, kind: CostKind) -> &u64 {
        &self.0[kind as usize]
    }
}

impl AddAssign for Amounts {
    #[inline]
    fn add_assign(&mut self, more: Self) {
        CostKind::ALL.into_iter().for_each(|kind| self.add(kind, more[kind]));
    }
}

impl Sub for Amounts {
    type Output = Self;

    fn sub(self, less: Self) -> Self {
        Self(CostKind::ALL.map(|kind| self[kind].wrapping_sub(less[kind])))
    }
}

impl From<Amounts> for Costs {
    fn from(amounts: Amounts) -> Self {
        CostKind::ALL.into_iter().map(|kind| (kind.id(), amounts[kind])).collect()
    }
}

/// Counts come from memory that the target can write to, so they may overflow.
#[inline]
pub fn add(total: &mut u64, count: u64) {
    *total = total.wrapping_add(count);
}
