//! The part of the shared memory that the target can run.

use super::{KIB, MIB};

/// A place in the code cache, as its distance from the start.
pub type CacheOffset = u32;

/// A byte for each system-call number: 0, or the [`SharedRoutines::hook_entry`](super::SharedRoutines) of its hook.
pub const HOOK_TABLE: CacheOffset = 0;
/// The table for indirect-branch lookup. Each 32-bit entry is the distance from [`ROUTINES`] to a chain of entry
/// stubs, so that an empty one leads to the first routine, which reports the miss.
pub const LOOKUP_TABLE: CacheOffset = 64 * KIB as u32;
/// A page for the robust futex that tells whether whycpu lives.
pub const LIVENESS: CacheOffset = ROUTINES - 4 * KIB as u32;
/// The shared routines, followed by the exit stubs.
pub const ROUTINES: CacheOffset = 4 * MIB as u32;
/// A detach record for each site. Those for exits grow down from the end of the code.
pub const SITE_DETACH_TABLE: CacheOffset = 16 * MIB as u32;
/// The fragments and their entry stubs.
pub const FRAGMENTS: CacheOffset = 32 * MIB as u32;
/// The size of the whole part.
pub const CODE_BYTES: usize = 256 * MIB;

/// The lookup tag of indirect calls.
pub(crate) const TAG_CALL: u32 = 0;
/// The lookup tag of returns. Higher tags are those of indirect jumps.
pub(crate) const TAG_RETURN: u32 = 1;
/// As many tags as keep the lookup table below [`LIVENESS`].
pub(crate) const MAX_TAGS: u32 = (1 << 20) - (96 << 10);

/// The entry of the lookup table for an indirect branch with `tag` to `target`.
#[inline]
pub fn lookup_entry(tag: u32, target: whycpu_address::RunAddress) -> CacheOffset {
    LOOKUP_TABLE + 4 * (tag + u32::from(target.0 as u16))
}

// The bits of a detach record that say what the thread has to restore.
pub(crate) const RESTORE_RAX: u8 = 1;
pub(crate) const RESTORE_RCX: u8 = 2;
/// The stack holds a continuation in place of the return address, which is in `rax`.
pub(crate) const RESTORE_RETURN_ADDRESS: u8 = 4;
