//! Who jumps where, so that a jump can be aimed when its target is translated, and turned away when that changes.
//!
//! A door is the target of direct jumps or calls. While it is shut, they lead to a stub that asks for it.
//! A gate is the target of indirect ones, found in a table.

use super::assembler::{Far, Offset};
use super::layout::{GATES, RUNTIME};
use crate::code::RoutineId;
use rustc_hash::FxHashMap;
use std::sync::atomic::Ordering;
use whycpu_linux::shared::Shared;

const NO_LINK: u32 = u32::MAX;
const MAX_BYPASSES: usize = 4;

/// How control comes to an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Approach {
    Call,
    Return,
    /// `from` is left out where it is a whole function, and the target is known to be another's.
    Jump {
        from: Option<RoutineId>,
    },
    /// An indirect jump from code that may have switched or unwound the stack.
    Leap {
        from: RoutineId,
        /// Whether it may be a return within loose code, as from the JVM's interpreter to a compiled method.
        may_return: bool,
    },
}

pub struct Door {
    pub address: u64,
    pub approach: Approach,
    pub entrance: Option<Offset>,
    pub stub: Option<Offset>,
    last_link: u32,
}

struct Gate {
    address: u64,
    start: Offset,
    /// Its jump to the gate that is tried next.
    onward: Far,
}

#[derive(Default)]
pub struct Doors {
    pub doors: Vec<Door>,
    by_target: FxHashMap<(u64, Approach), u32>,
    /// Each jump, and the one before it to the same door.
    links: Vec<(Far, u32)>,
    /// By index in the table. The last gate is tried first.
    chains: FxHashMap<u32, Vec<Gate>>,
    /// By door to a PLT stub, the targets that its entrance leads straight to.
    bypasses: FxHashMap<u32, Vec<u64>>,
}

impl Doors {
    pub fn door(&mut self, address: u64, approach: Approach) -> u32 {
        *self.by_target.entry((address, approach)).or_insert_with(|| {
            self.doors.push(Door { address, approach, entrance: None, stub: None, last_link: NO_LINK });
            self.doors.len() as u32 - 1
        })
    }

    pub fn link(&mut self, door: u32, far: Far) {
        let before = std::mem::replace(&mut self.doors[door as usize].last_link, self.links.len() as u32);
        self.links.push((far, before));
    }

    /// Aims every jump to `door` at `target`.
    fn aim(&self, memory: &Shared, door: u32, target: Offset) {
        let mut link = self.doors[door as usize].last_link;
        while let Some(&(far, before)) = self.links.get(link as usize) {
            patch(memory, far, target);
            link = before;
        }
    }

    pub fn open(&mut self, memory: &Shared, door: u32, entrance: Offset) {
        self.doors[door as usize].entrance = Some(entrance);
        self.aim(memory, door, entrance);
    }

    pub fn shut(&mut self, memory: &Shared, door: u32, stub: Offset) {
        self.doors[door as usize].entrance = None;
        self.aim(memory, door, stub);
        self.bypasses.remove(&door);
    }

    /// The targets that `door` leads straight to.
    pub fn bypassed(&self, door: u32) -> &[u64] {
        self.bypasses.get(&door).map_or(&[], Vec::as_slice)
    }

    /// Tells whether there was room for it.
    pub fn add_bypass(&mut self, door: u32, target: u64) -> bool {
        let targets = self.bypasses.entry(door).or_default();
        let has_room = targets.len() < MAX_BYPASSES;
        targets.extend(has_room.then_some(target));
        has_room
    }

    pub fn find_gate(&self, tag: u32, address: u64) -> Option<Offset> {
        let chain = self.chains.get(&index_of(tag, address))?;
        chain.iter().find(|gate| gate.address == address).map(|gate| gate.start)
    }

    /// Puts a gate first in its chain, in place of any other to `address`.
    pub fn add_gate(&mut self, memory: &Shared, tag: u32, address: u64, start: Offset, onward: Far) {
        self.remove_gate(memory, tag, address);
        let index = index_of(tag, address);
        let chain = self.chains.entry(index).or_default();
        patch(memory, onward, chain.last().map_or(RUNTIME, |gate| gate.start));
        chain.push(Gate { address, start, onward });
        set_first(memory, index, start);
    }

    /// Enters every chain into a blank table.
    pub fn fill_table(&self, memory: &Shared) {
        for (&index, chain) in &self.chains {
            chain.last().inspect(|gate| set_first(memory, index, gate.start));
        }
    }

    pub fn remove_gate(&mut self, memory: &Shared, tag: u32, address: u64) {
        let index = index_of(tag, address);
        let Some(chain) = self.chains.get_mut(&index) else { return };
        let Some(position) = chain.iter().position(|gate| gate.address == address) else { return };
        chain.remove(position);
        let after = position.checked_sub(1).map_or(RUNTIME, |after| chain[after].start);
        match chain.get(position) {
            Some(before) => patch(memory, before.onward, after),
            None => set_first(memory, index, after),
        }
    }
}

fn index_of(tag: u32, address: u64) -> u32 {
    tag + u32::from(address as u16)
}

fn set_first(memory: &Shared, index: u32, gate: Offset) {
    memory.half_word((GATES + 4 * index) as usize).store(gate - RUNTIME, Ordering::Release);
}

/// Changes a jump that threads may be running. Its distance lies in one aligned word.
fn patch(memory: &Shared, far: Far, target: Offset) {
    let at = far.0 as usize - 4;
    let word = memory.word(at);
    let mut bytes = word.load(Ordering::Relaxed).to_le_bytes();
    bytes[at % 8..][..4].copy_from_slice(&target.wrapping_sub(far.0).to_le_bytes());
    word.store(u64::from_le_bytes(bytes), Ordering::Release);
}
