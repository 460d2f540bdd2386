//! The three kinds of code address, as types that cannot be mixed up.
//!
//! Addresses come from a target, so their arithmetic wraps and never panics.

use serde::{Deserialize, Serialize};
use std::fmt;
use std::ops::{Add, AddAssign, Sub};

/// Any kind of address, for code that treats all alike, such as a disassembler.
pub trait Address: Copy + Add<u64, Output = Self> {
    /// The address with this number.
    fn from_raw(raw: u64) -> Self;
    /// Its number.
    fn raw(self) -> u64;
}

macro_rules! address {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(transparent)]
        #[repr(transparent)]
        pub struct $name(pub u64);

        impl $name {
            /// The highest address.
            pub const MAX: Self = Self(u64::MAX);

            /// The address `bytes` further on, unless that wraps.
            #[inline]
            pub fn checked_add(self, bytes: u64) -> Option<Self> {
                self.0.checked_add(bytes).map(Self)
            }

            /// The address `bytes` further on, or [`Self::MAX`].
            #[inline]
            pub fn saturating_add(self, bytes: u64) -> Self {
                Self(self.0.saturating_add(bytes))
            }
        }

        impl Address for $name {
            #[inline]
            fn from_raw(raw: u64) -> Self {
                Self(raw)
            }

            #[inline]
            fn raw(self) -> u64 {
                self.0
            }
        }

        impl Add<u64> for $name {
            type Output = Self;

            #[inline]
            fn add(self, bytes: u64) -> Self {
                Self(self.0.wrapping_add(bytes))
            }
        }

        impl AddAssign<u64> for $name {
            #[inline]
            fn add_assign(&mut self, bytes: u64) {
                *self = *self + bytes;
            }
        }

        impl Sub<u64> for $name {
            type Output = Self;

            #[inline]
            fn sub(self, bytes: u64) -> Self {
                Self(self.0.wrapping_sub(bytes))
            }
        }

        /// The distance in bytes.
        impl Sub for $name {
            type Output = u64;

            #[inline]
            fn sub(self, start: Self) -> u64 {
                self.0.wrapping_sub(start.0)
            }
        }

        impl fmt::LowerHex for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::LowerHex::fmt(&self.0, f)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{self:#x}")
            }
        }
    };
}

address! {
    /// Where the program's own code or data lies in a running process.
    RunAddress
}

address! {
    /// Where code lies in its file's own address space, as `objdump` shows it. It is the same in every process.
    LinkAddress
}

address! {
    /// Where translated code or one of its tables lies in the target's code cache.
    CacheAddress
}

/// How far the loader has moved a module from its link-time addresses. Generated code has a bias of 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct LoadBias(pub u64);

impl LoadBias {
    /// The bias of a module whose address `linked` lies at `loaded`.
    #[inline]
    pub fn between(linked: LinkAddress, loaded: RunAddress) -> Self {
        Self(loaded.0.wrapping_sub(linked.0))
    }

    /// Where the module's file has what the process has at `address`.
    #[inline]
    pub fn linked(self, address: RunAddress) -> LinkAddress {
        LinkAddress(address.0.wrapping_sub(self.0))
    }

    /// Where the process has what the module's file has at `address`.
    #[inline]
    pub fn loaded(self, address: LinkAddress) -> RunAddress {
        RunAddress(address.0.wrapping_add(self.0))
    }
}
