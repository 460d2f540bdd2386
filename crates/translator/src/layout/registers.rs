//! The general registers, and where a thread area keeps the program's values of them.

use super::thread::{ANCHOR, SAVED_REGISTERS};
use std::ops::{BitOr, BitOrAssign};

/// A general register, by its number in the instruction encoding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gpr(pub u8);

#[allow(missing_docs, reason = "the names are the registers' own")]
impl Gpr {
    pub const RAX: Self = Self(0);
    pub const RCX: Self = Self(1);
    pub const RDX: Self = Self(2);
    pub const RBX: Self = Self(3);
    pub const RSP: Self = Self(4);
    pub const RBP: Self = Self(5);
    pub const RSI: Self = Self(6);
    pub const RDI: Self = Self(7);
    pub const R8: Self = Self(8);
    pub const R9: Self = Self(9);
    pub const R10: Self = Self(10);
    pub const R11: Self = Self(11);
    pub const R12: Self = Self(12);
    pub const R13: Self = Self(13);
}

impl Gpr {
    /// Those that pass a function its integers and pointers, in order.
    pub const ARGUMENTS: [Self; 6] = [Self::RDI, Self::RSI, Self::RDX, Self::RCX, Self::R8, Self::R9];

    /// All sixteen, in order.
    pub fn all() -> impl Iterator<Item = Self> {
        (0..16).map(Self)
    }

    /// The register that `register` is, or is a part of, unless it is no general register.
    #[inline]
    pub(crate) fn containing(register: iced_x86::Register) -> Option<Self> {
        register.is_gpr().then(|| Self(register.full_register().number() as u8))
    }

    /// The field that holds the program's value while added code uses the register.
    pub const fn spill_field(self) -> i32 {
        8 * self.0 as i32 - ANCHOR as i32
    }

    /// The field in which the exit routine saves whatever the register holds.
    pub(crate) const fn saved_field(self) -> i32 {
        SAVED_REGISTERS + 8 * self.0 as i32
    }

    /// The field that holds the program's value while the thread waits in the exit routine.
    #[inline]
    pub fn field_during_exit(self) -> i32 {
        if RegisterSet::STOLEN.contains(self) { self.spill_field() } else { self.saved_field() }
    }
}

/// A set of general registers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RegisterSet(u16);

impl RegisterSet {
    /// No register.
    pub const EMPTY: Self = Self(0);
    /// The two that translated code keeps for itself.
    pub const STOLEN: Self = Self::of(Gpr::R10).with(Gpr::R11);
    /// The two that most sequences borrow.
    pub(crate) const RAX_RCX: Self = Self::of(Gpr::RAX).with(Gpr::RCX);

    /// The set that has only `register`.
    pub const fn of(register: Gpr) -> Self {
        Self(1 << register.0)
    }

    /// This set and `register`.
    pub const fn with(self, register: Gpr) -> Self {
        Self(self.0 | 1 << register.0)
    }

    /// Whether `register` is in it.
    #[inline]
    pub fn contains(self, register: Gpr) -> bool {
        self.0 & 1 << register.0 != 0
    }

    /// Its registers, in order.
    pub fn iter(self) -> impl Iterator<Item = Gpr> {
        Gpr::all().filter(move |&register| self.contains(register))
    }
}

impl BitOr for RegisterSet {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign<Gpr> for RegisterSet {
    fn bitor_assign(&mut self, register: Gpr) {
        *self = self.with(register);
    }
}

// The spill fields that templates name.
pub(crate) const RAX: i32 = Gpr::RAX.spill_field();
pub(crate) const RCX: i32 = Gpr::RCX.spill_field();
pub(crate) const RDX: i32 = Gpr::RDX.spill_field();
pub(crate) const RBX: i32 = Gpr::RBX.spill_field();
pub(crate) const R10: i32 = Gpr::R10.spill_field();
pub(crate) const R11: i32 = Gpr::R11.spill_field();
