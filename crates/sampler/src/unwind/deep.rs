//! Follows a stack that is deeper than the kernel copies, through the thread's live memory.
//!
//! The thread has run on since its sample. So the live stack is believed only if it still holds the return
//! addresses of the copy's outer frames, and only while it keeps leading to the same callers from there.

use rustc_hash::{FxHashMap, FxHashSet, FxHasher};
use std::hash::{Hash, Hasher};
use whycpu_address::RunAddress;
use whycpu_linux::process::Memory;
use whycpu_symbols::{Ending, UnwoundFrame};

/// The usual limit on the size of a stack.
const MAX_STACK_BYTES: usize = 8 << 20;
const FIRST_READ_BYTES: usize = 256 << 10;
/// How many of the copy's outermost frames must still be in place.
const PROOF_FRAMES: usize = 16;
/// Once the callers beyond the end of a copy have changed, they must stay the same this many times to be believed.
const CONFIRMATIONS: u8 = 8;
const MAX_ENTRIES: usize = 4096;

/// What has been found beyond the ends of one process's truncated copies.
#[derive(Default)]
pub struct DeepStacks {
    /// By the outermost copied frame: a hash of the frames beyond it, and how many more times those must be seen.
    known: FxHashMap<(RunAddress, RunAddress), (u64, u8)>,
    /// By thread, where its stack was last found to end.
    tops: FxHashMap<u32, u64>,
}

/// A copy of a stack that ended too soon.
pub struct TruncatedCopy<'a> {
    pub tid: u32,
    /// The stack pointer, at which it begins.
    pub start: RunAddress,
    pub bytes: &'a [u8],
}

impl DeepStacks {
    /// Replaces `frames`, which `unwind` found in `copy`, by the whole stack, and tells whether it could.
    pub fn extend(
        &mut self,
        memory: &Memory,
        copy: &TruncatedCopy,
        frames: &mut Vec<UnwoundFrame>,
        mut unwind: impl FnMut(&[u8], &mut Vec<UnwoundFrame>) -> Ending,
    ) -> bool {
        let expected = self.tops.get(&copy.tid).and_then(|top| top.checked_sub(copy.start.0));
        let mut length = expected.map_or(FIRST_READ_BYTES, |bytes| bytes as usize).min(MAX_STACK_BYTES);
        let mut whole = Vec::new();
        loop {
            length = length.max(copy.bytes.len() + 1);
            let Some(stack) = joined(memory, copy, frames, length) else { return false };
            match unwind(&stack, &mut whole) {
                Ending::Root => break,
                Ending::StackEnded if stack.len() == length && length < MAX_STACK_BYTES => length *= 4,
                _ => return false,
            }
        }
        if self.known.len().max(self.tops.len()) > MAX_ENTRIES {
            *self = Self::default();
        }
        self.tops.extend(whole.last().map(|root| (copy.tid, root.stack_pointer.0.saturating_add(512))));
        let is_steady = frames.last().is_some_and(|last_copied| {
            self.is_steady(last_copied, whole.get(frames.len()..).unwrap_or_default())
        });
        if is_steady {
            *frames = whole;
        }
        is_steady
    }

    /// Notes the frames found `beyond` the `last_copied` one, and tells whether they can be believed.
    fn is_steady(&mut self, last_copied: &UnwoundFrame, beyond: &[UnwoundFrame]) -> bool {
        let mut hasher = FxHasher::default();
        beyond.iter().for_each(|frame| frame.address.hash(&mut hasher));
        let callers = hasher.finish();
        let (known, missing) =
            self.known.entry((last_copied.address, last_copied.stack_pointer)).or_insert((callers, 0));
        *missing = if std::mem::replace(known, callers) == callers {
            missing.saturating_sub(1)
        } else {
            CONFIRMATIONS
        };
        *missing == 0
    }
}

/// The copy followed by the live stack, up to `length` bytes, if the two agree where they overlap.
fn joined(memory: &Memory, copy: &TruncatedCopy, frames: &[UnwoundFrame], length: usize) -> Option<Vec<u8>> {
    let callers = frames.get(1..).unwrap_or_default();
    let proof = &callers[callers.len().saturating_sub(PROOF_FRAMES)..];
    // A return address lies just below its caller's stack pointer, or on AArch64 anywhere in the callee's frame.
    let first = frames.len().checked_sub(proof.len() + 1)?;
    let start =
        (frames[first].stack_pointer.0.checked_sub(copy.start.0)? as usize).min(copy.bytes.len()) & !7;
    let mut stack = vec![0; length];
    let read = memory.read_some(copy.start.0.checked_add(start as u64)?, &mut stack[start..]).len();
    stack.truncate(start + read);
    let return_addresses: FxHashSet<u64> =
        proof.iter().map(|frame| frame.address.0.wrapping_add(1)).collect();
    let (copied, live) =
        (copy.bytes[start..].as_chunks::<8>().0, stack.get(start..copy.bytes.len())?.as_chunks::<8>().0);
    let is_intact = |(copied, live): (&[u8; 8], &[u8; 8])| {
        copied == live || !return_addresses.contains(&u64::from_ne_bytes(*copied))
    };
    copied.iter().zip(live).all(is_intact).then(|| {
        stack[..copy.bytes.len()].copy_from_slice(copy.bytes);
        stack
    })
}
