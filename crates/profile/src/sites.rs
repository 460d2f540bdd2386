//! Costs by their place within a function: at an instruction or a line, and under a call that is made there.

use crate::{Costs, Function, Id, Location, Thread};
use std::fmt;
use std::num::NonZeroU64;
use whycpu_address::LinkAddress;

/// A place within a function: an instruction of native code, or a line of an interpreted function.
///
/// A large profile has millions, so it takes eight bytes, also as an `Option`. Lines are kept in a range of
/// addresses that no processor can map.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Position(NonZeroU64);

const FIRST_LINE: u64 = 1 << 63;

impl Position {
    /// The instruction at `address`.
    #[inline]
    pub fn at(address: LinkAddress) -> Self {
        Self(NonZeroU64::MIN.saturating_add(address.0))
    }

    /// A line of an interpreted function.
    #[inline]
    pub fn on_line(line: u32) -> Self {
        Self(NonZeroU64::MIN.saturating_add(FIRST_LINE + u64::from(line)))
    }

    /// The instruction's address, unless this is a line.
    #[inline]
    pub fn address(self) -> Option<LinkAddress> {
        self.line().is_none().then(|| LinkAddress(self.0.get() - 1))
    }

    /// The line, unless this is an instruction.
    #[inline]
    pub fn line(self) -> Option<u32> {
        (self.0.get() - 1).wrapping_sub(FIRST_LINE).try_into().ok()
    }

    /// For a line, its `location`: one function may have lines of one number in several files.
    #[inline]
    fn file_line(self, location: Option<Id<Location>>) -> Option<Id<Location>> {
        self.line().and(location)
    }

    /// The number that a capture stores for `position`.
    pub(crate) fn to_number(position: Option<Self>) -> u64 {
        position.map_or(0, |position| position.0.get())
    }

    /// The position that a capture's `number` stands for.
    pub(crate) fn from_number(number: u64) -> Option<Self> {
        NonZeroU64::new(number).map(Self)
    }
}

impl fmt::Debug for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line() {
            Some(line) => write!(f, "line {line}"),
            None => write!(f, "{:#x}", self.0.get() - 1),
        }
    }
}

/// A function's own costs at one position.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Site {
    /// The instruction or line.
    pub position: Position,
    /// What was spent there.
    pub costs: Costs,
    /// The thread that spent it, or `None` for all threads together.
    pub thread: Option<Id<Thread>>,
    /// The source position, innermost inlined function first.
    pub location: Option<Id<Location>>,
}

impl Site {
    /// The instruction at `address`, for all threads together, with no source position yet.
    #[inline]
    pub fn at(address: LinkAddress, costs: impl Into<Costs>) -> Self {
        Self { position: Position::at(address), costs: costs.into(), thread: None, location: None }
    }

    /// Sorts `sites`, and adds up those of one position and thread.
    pub fn merge(sites: &mut Vec<Self>) {
        let key = |site: &Self| (site.position, site.thread, site.position.file_line(site.location));
        sites.sort_by_key(key);
        sites.dedup_by(|site, kept| {
            let is_same = key(site) == key(kept);
            if is_same {
                kept.costs += &site.costs;
            }
            is_same
        });
    }
}

/// The calls that a function makes to one callee from one position, over all its contexts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CallSite {
    /// The call instruction, any byte of it in a sampled profile, or the line. `None` where that is unknown, as for
    /// a signal's handler.
    pub position: Option<Position>,
    /// The function called.
    pub callee: Id<Function>,
    /// Calls and tail jumps. Sampling does not count them.
    pub calls: u64,
    /// What was spent during those calls. Where the caller is entered again meanwhile, the inner call's costs belong
    /// to the inner call's sites alone. So a function's own costs and those of its call sites add up to its
    /// inclusive costs, and a function's call of itself costs nothing.
    pub inclusive: Costs,
    /// The thread that made them, or `None` for all threads together.
    pub thread: Option<Id<Thread>>,
    /// The source position, innermost inlined function first.
    pub location: Option<Id<Location>>,
}

impl CallSite {
    /// Sorts `sites`, and adds up those of one position, callee and thread.
    pub fn merge(sites: &mut Vec<Self>) {
        let key = |site: &Self| {
            (
                site.position,
                site.callee,
                site.thread,
                site.position.and_then(|it| it.file_line(site.location)),
            )
        };
        sites.sort_by_key(key);
        sites.dedup_by(|site, kept| {
            let is_same = key(site) == key(kept);
            if is_same {
                kept.calls = kept.calls.wrapping_add(site.calls);
                kept.inclusive += &site.inclusive;
            }
            is_same
        });
    }
}
