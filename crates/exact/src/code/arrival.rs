//! Transfers of control between functions.

use super::{Allocator, RoutineId};
use whycpu_address::LinkAddress;

/// How control gets to another function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BranchKind {
    Call,
    Jump,
    Return,
}

/// What the target of a transfer is to the function that holds it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Entry,
    Middle,
    /// A PLT stub or a split-off part, which is charged to the function that led to it.
    Transparent,
    /// Unnamed code. A jump within a frame enters it as a function; otherwise it is transparent.
    Unknown,
}

/// What the target of a transfer is to an interpreter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scripting {
    None,
    /// Its evaluator, or a part of that.
    Evaluator,
    /// A function that it interprets.
    Function,
}

/// The low bits of the link-time address of a call or jump.
///
/// Translated code carries it as a 32-bit constant. The function that branches supplies the other bits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BranchAddress(u32);

impl BranchAddress {
    /// For a transfer that no instruction of the caller made, such as one to a signal handler.
    pub const UNKNOWN: Self = Self(0);
    pub const BITS: u32 = 29;

    #[inline]
    pub fn of(address: LinkAddress) -> Self {
        Self(address.0 as u32 & ((1 << Self::BITS) - 1))
    }

    /// The address with these low bits that is nearest to `anchor`.
    pub fn near(self, anchor: LinkAddress) -> Option<LinkAddress> {
        let unused = u32::BITS - Self::BITS;
        let distance = (self.0.wrapping_sub(anchor.0 as u32) << unused).cast_signed() >> unused;
        (self != Self::UNKNOWN).then(|| LinkAddress(anchor.0.wrapping_add_signed(distance.into())))
    }
}

/// A transfer of control, as the accounting needs to know it.
#[derive(Clone, Copy, Debug)]
pub struct Arrival {
    /// The function that it leads to.
    pub routine: RoutineId,
    pub branch: BranchKind,
    pub role: Role,
    /// Whether `--only` selects that function.
    pub selected: bool,
    /// Whether the target lies in the range of addresses to count.
    pub counted: bool,
    /// Present if that function is an allocator.
    pub allocator: Option<Allocator>,
    /// Whether it is a jump out of a PLT stub or a named part. Such code may have pushed to the stack without a call.
    pub is_from_stub: bool,
    /// Whether it leads to a PLT stub, whose target then counts as called from `from`.
    pub is_to_plt: bool,
    /// The call or jump instruction.
    pub from: BranchAddress,
    pub scripting: Scripting,
}

impl Arrival {
    /// The allocator that it makes a request to, if it does.
    pub fn request(self) -> Option<Allocator> {
        self.allocator.filter(|_| self.role == Role::Entry && self.branch != BranchKind::Return)
    }

    /// Whether it calls an evaluator, which is then given a frame to run.
    pub fn enters_evaluator(self) -> bool {
        self.scripting == Scripting::Evaluator
            && self.role == Role::Entry
            && self.branch != BranchKind::Return
    }

    pub fn call_of(routine: RoutineId, selected: bool) -> Self {
        Self {
            routine,
            branch: BranchKind::Call,
            role: Role::Entry,
            selected,
            counted: true,
            allocator: None,
            is_from_stub: false,
            is_to_plt: false,
            from: BranchAddress::UNKNOWN,
            scripting: Scripting::None,
        }
    }
}

/// A call that has not returned.
#[derive(Clone, Copy, Debug)]
pub struct OpenCall {
    pub arrival: Arrival,
    /// The low half of the stack address that holds its return address.
    pub slot: u32,
    /// For an interpreted function, the low half of its frame's address. It has the slot of its evaluator.
    pub script_frame: Option<u32>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_branch_address_is_found_on_either_side_of_its_function() {
        let start = LinkAddress(0x7f00_2000_0010);
        for address in [start + 5, start - 0x100, start + 0xfff_0000] {
            assert_eq!(BranchAddress::of(address).near(start), Some(address));
        }
        assert_eq!(BranchAddress::UNKNOWN.near(start), None);
    }
}
