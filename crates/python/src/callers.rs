//! Remembers who called whom, for the Python frames that a sample's registers do not tell.

use crate::codes::Sampled;
use crate::frames::{Activation, Frame};
use crate::{Code, Entry};
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// All is forgotten after this many frames, so that memory stays flat in a long run.
const MAX_FRAMES: usize = 200_000;
/// A frame is taken to have been there between looks too once this many in a row have found it, or all so far
/// and at least the lesser number.
const LASTING_LOOKS: (u32, u32) = (8, 32);

#[derive(Default)]
pub(crate) struct Callers {
    threads: FxHashMap<u32, Looks>,
    /// Where a function was last seen: its activation, and its index there.
    sightings: FxHashMap<Key, (Activation, usize)>,
    frames_learnt: usize,
}

/// A thread's stack when it was last read.
#[derive(Default)]
struct Looks {
    batch: u64,
    count: u32,
    last: Vec<Activation>,
    /// For each of those frames, outermost first, how many looks in a row have found it.
    ages: Vec<u32>,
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
        self.frames_learnt += 1 + frames_of(&stack).count();
        let looks = self.threads.entry(tid).or_default();
        looks.batch = batch;
        if !stack.is_empty() {
            let is_same = |(a, b): &(&Frame, &Frame)| a.address == b.address && a.runs(&b.position.code);
            looks.ages.truncate(frames_of(&looks.last).zip(frames_of(&stack)).take_while(is_same).count());
            looks.ages.resize(frames_of(&stack).count(), 0);
            looks.ages.iter_mut().chain([&mut looks.count]).for_each(|age| *age = age.saturating_add(1));
            looks.last = stack;
        }
    }

    /// Adds the frames of one activation, innermost first. `sampled` is where its `registers` say that it was.
    pub fn add_activation(
        &self,
        tid: u32,
        level: usize,
        sampled: Option<&Sampled>,
        registers: &[u64],
        entries: &mut Vec<Entry>,
    ) {
        let Some(looks) = self.threads.get(&tid) else { return };
        let Some(Sampled { code, line, .. }) = sampled else {
            return entries.extend(looks.activation(level).iter().rev().map(Frame::entry));
        };
        let seen = self.last_seen(tid, level, code, registers).and_then(<[Frame]>::split_last);
        // To leave a caller out misleads less than to make one up.
        let callers = seen.map_or_else(|| looks.lasting(level, code), |(_, callers)| callers);
        if !code.is_trampoline() {
            entries.push(Entry::Python(code.clone(), line.or_else(|| seen?.0.position.line)));
        }
        entries.extend(callers.iter().rev().map(Frame::entry));
    }

    /// The frame in which `code` was last seen, after its callers.
    fn last_seen(&self, tid: u32, level: usize, code: &Arc<Code>, registers: &[u64]) -> Option<&[Frame]> {
        let mut frames = registers.iter().copied().map(Some).chain([None]);
        let key = |frame| Key { tid, level, code: code.header.address, frame };
        let (activation, index) = frames.find_map(|frame| self.sightings.get(&key(frame)))?;
        activation[*index].runs(code).then_some(&activation[..=*index])
    }
}

impl Looks {
    fn activation(&self, level: usize) -> &[Frame] {
        self.last.get(level).map_or(&[], |frames| frames)
    }

    /// The frames at `level` that are always there, up to one that runs `code`.
    fn lasting(&self, level: usize, code: &Arc<Code>) -> &[Frame] {
        let enough = self.count.clamp(LASTING_LOOKS.0, LASTING_LOOKS.1);
        // A thread's first frame lasts as long as its stack.
        let lasting = self.ages.partition_point(|&age| age >= enough).max(1);
        let outer = frames_of(&self.last[..level.min(self.last.len())]).count();
        let frames = self.activation(level).iter().take(lasting.saturating_sub(outer));
        &self.activation(level)[..frames.take_while(|frame| !frame.runs(code)).count()]
    }
}

fn frames_of(stack: &[Activation]) -> impl Iterator<Item = &Frame> {
    stack.iter().flat_map(|activation| activation.iter())
}

impl Frame {
    fn runs(&self, code: &Arc<Code>) -> bool {
        Arc::ptr_eq(&self.position.code, code)
    }

    fn entry(&self) -> Entry {
        Entry::Python(self.position.code.clone(), self.position.line)
    }
}
