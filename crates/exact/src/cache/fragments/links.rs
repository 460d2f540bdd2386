//! The direct branches between fragments, by their targets. While a target is not linked, its branches lead to an
//! exit stub. Linking patches them to lead to its entry stub, and unlinking patches them back.

use rustc_hash::FxHashMap;
use std::sync::atomic::Ordering;
use whycpu_address::RunAddress;
use whycpu_linux::shared::Shared;
use whycpu_translator::{CacheOffset, LinkId, Rel32, TransferKind};

const NO_JUMP: u32 = u32::MAX;
/// How many different callees of one PLT stub get a bypass.
const MAX_BYPASSES: usize = 4;

/// The target of some direct branches.
pub struct LinkTarget {
    pub address: RunAddress,
    pub kind: TransferKind,
    /// Its entry stub, while it is linked.
    pub entry: Option<CacheOffset>,
    /// Emitted when it is first needed.
    pub exit_stub: Option<CacheOffset>,
    /// The head of its list in [`Links::jumps`].
    last_jump: u32,
}

#[derive(Default)]
pub struct Links {
    targets: Vec<LinkTarget>,
    ids: FxHashMap<(RunAddress, TransferKind), LinkId>,
    /// Each branch, and the index of the one before it to the same target.
    jumps: Vec<(Rel32, u32)>,
    /// For the calls to a PLT stub, the callees that have a bypass.
    bypasses: FxHashMap<LinkId, Vec<RunAddress>>,
}

impl Links {
    pub fn target(&self, link: LinkId) -> &LinkTarget {
        &self.targets[link as usize]
    }

    pub fn target_mut(&mut self, link: LinkId) -> &mut LinkTarget {
        &mut self.targets[link as usize]
    }

    /// Notes a branch of this `kind` to `address`, and gives its link.
    pub fn add_jump(&mut self, address: RunAddress, kind: TransferKind, jump: Rel32) -> LinkId {
        let link = *self.ids.entry((address, kind)).or_insert_with(|| {
            self.targets.push(LinkTarget { address, kind, entry: None, exit_stub: None, last_jump: NO_JUMP });
            self.targets.len() as LinkId - 1
        });
        let before = std::mem::replace(&mut self.targets[link as usize].last_jump, self.jumps.len() as u32);
        self.jumps.push((jump, before));
        link
    }

    pub fn link(&mut self, memory: &Shared, link: LinkId, entry: CacheOffset) {
        self.target_mut(link).entry = Some(entry);
        self.patch_all(memory, link, entry);
    }

    pub fn unlink(&mut self, memory: &Shared, link: LinkId, exit_stub: CacheOffset) {
        self.target_mut(link).entry = None;
        self.patch_all(memory, link, exit_stub);
        self.bypasses.remove(&link);
    }

    /// The callees that the calls of `link` can get to without their PLT stub.
    pub fn bypassed(&self, link: LinkId) -> &[RunAddress] {
        self.bypasses.get(&link).map_or(&[], Vec::as_slice)
    }

    /// Notes one more such callee, and tells whether there was room for it.
    pub fn add_bypass(&mut self, link: LinkId, callee: RunAddress) -> bool {
        let callees = self.bypasses.entry(link).or_default();
        let has_room = callees.len() < MAX_BYPASSES;
        callees.extend(has_room.then_some(callee));
        has_room
    }

    fn patch_all(&self, memory: &Shared, link: LinkId, destination: CacheOffset) {
        let mut index = self.target(link).last_jump;
        while let Some(&(jump, before)) = self.jumps.get(index as usize) {
            patch(memory, jump, destination);
            index = before;
        }
    }
}

/// Changes a jump that threads may be running. Its displacement lies in one aligned word, so one store does it.
pub fn patch(memory: &Shared, jump: Rel32, destination: CacheOffset) {
    let at = jump.offset() as usize;
    let word = memory.word(at);
    let mut bytes = word.load(Ordering::Relaxed).to_le_bytes();
    bytes[at % 8..][..4].copy_from_slice(&jump.bytes_for(destination));
    word.store(u64::from_le_bytes(bytes), Ordering::Release);
}
