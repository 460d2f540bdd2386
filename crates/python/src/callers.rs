//! Remembers who called whom, for the Python frames that a sample's registers do not tell.

use crate::Entry;
use crate::codes::Position;
use crate::frames::{Activation, Frame};
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// All is forgotten after this many frames, so that memory stays flat in a long run.
const MAX_FRAMES: usize = 200_000;

#[derive(Default)]
pub(crate) struct Callers {
    threads: FxHashMap<u32, Looks>,
    /// Where a function was last seen: its activation, and its index there.
    sightings: FxHashMap<Key, (Activation, usize)>,
    frames_learnt: usize,
}

/// A thread's stack when it was last read, and the time before.
#[derive(Default)]
struct Looks {
    batch: u64,
    last: Vec<Activation>,
    earlier: Vec<Activation>,
}

#[derive(PartialEq, Eq, Hash)]
struct Key {
    tid: u32,
    /// How many activations lie under this one.
    level: usize,
    code: u64,
    /// The address of the frame, which differs with the callers under it; or `None` for any.
    frame: Option<u64>,
}

impl Callers {
    pub fn is_current(&self, tid: u32, batch: u64) -> bool {
        self.threads.get(&tid).is_some_and(|looks| looks.batch == batch)
    }

    pub fn levels(&self, tid: u32) -> usize {
        self.threads.get(&tid).map_or(0, |looks| looks.last.len())
    }

    pub fn learn(&mut self, tid: u32, batch: u64, stack: Vec<Activation>) {
        if self.frames_learnt > MAX_FRAMES {
            *self = Self::default();
        }
        for (level, activation) in stack.iter().enumerate() {
            for (index, Frame { address, position }) in activation.iter().enumerate() {
                for frame in [Some(*address), None] {
                    let key = Key { tid, level, code: position.code.header.address, frame };
                    self.sightings.insert(key, (activation.clone(), index));
                }
            }
        }
        self.frames_learnt += 1 + stack.iter().map(|activation| activation.len()).sum::<usize>();
        let looks = self.threads.entry(tid).or_default();
        looks.batch = batch;
        if !stack.is_empty() {
            looks.earlier = std::mem::replace(&mut looks.last, stack);
        }
    }

    /// Adds the frames of one activation, innermost first. `sampled` is where its `registers` say that it was.
    pub fn add_activation(
        &self,
        tid: u32,
        level: usize,
        sampled: Option<Position>,
        registers: &[u64],
        entries: &mut Vec<Entry>,
    ) {
        let Some(Looks { last, earlier, .. }) = self.threads.get(&tid) else { return };
        let [last, earlier] = [last, earlier].map(|stack| stack.get(level).map_or(&[][..], |frames| frames));
        let callers = match &sampled {
            Some(sampled) => self.last_seen(tid, level, sampled, registers).unwrap_or_else(|| {
                // The frames that were there both before and after the sample were there during it.
                let is_same = |(a, b): &(&Frame, &Frame)| a.address == b.address && a.runs(&b.position);
                let lasting = earlier.iter().zip(last).take_while(is_same);
                &last[..lasting.take_while(|(frame, _)| !frame.runs(sampled)).count()]
            }),
            None => last,
        };
        let positions = sampled.iter().chain(callers.iter().rev().map(|frame| &frame.position));
        let shown = positions.filter(|position| !position.code.is_trampoline());
        entries.extend(shown.map(|position| Entry::Python(position.code.clone(), position.line)));
    }

    fn last_seen(&self, tid: u32, level: usize, sampled: &Position, registers: &[u64]) -> Option<&[Frame]> {
        let code = sampled.code.header.address;
        let mut frames = registers.iter().copied().map(Some).chain([None]);
        let (activation, index) =
            frames.find_map(|frame| self.sightings.get(&Key { tid, level, code, frame }))?;
        activation[*index].runs(sampled).then_some(&activation[..*index])
    }
}

impl Frame {
    fn runs(&self, other: &Position) -> bool {
        Arc::ptr_eq(&self.position.code, &other.code)
    }
}
