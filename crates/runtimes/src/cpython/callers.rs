//! Remembers who called whom, for the Python frames that a sample's registers do not tell.

use super::code::CodeObject;
use super::code_table::SampledInstruction;
use super::frames::{Activation, PythonFrame};
use crate::runtime::{MixedFrame, NativeStack};
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// All is forgotten after this many frames, so that memory stays flat in a long run.
const MAX_FRAMES: usize = 200_000;
/// A frame is *lasting*, and taken to be there between reads too, once all reads of its thread so far have found it.
/// These are the fewest and the most reads in a row that it takes.
const LASTING_READS: (u32, u32) = (8, 32);
/// How many of the innermost live frames are sought in the copy of a cut stack.
const MAX_SOUGHT: usize = 16;

/// What reading the threads' live stacks has shown so far.
#[derive(Default)]
pub(super) struct Callers {
    threads: FxHashMap<u32, LiveStack>,
    /// Where a function was last seen: its activation, and its index there.
    sightings: FxHashMap<SightingKey, (Activation, usize)>,
    frames_learnt: usize,
}

/// A thread's stack when it was last read.
#[derive(Default)]
struct LiveStack {
    batch: u64,
    /// Whether that read found any frame.
    has_frames: bool,
    /// How many reads have found any frame.
    count: u32,
    /// The activations that the last of those found, outermost first.
    last: Vec<Activation>,
    /// For each of those frames, outermost first, how many reads in a row have found it.
    ages: Vec<u32>,
}

#[derive(PartialEq, Eq, Hash)]
struct SightingKey {
    tid: u32,
    /// How many activations lie under this one.
    level: usize,
    code: u64,
    /// The address of the frame, which differs with the callers under it; or `None` for any.
    frame: Option<u64>,
}

impl Callers {
    /// Whether the stack of `tid` has been read in `batch`.
    pub fn is_current(&self, tid: u32, batch: u64) -> bool {
        self.threads.get(&tid).is_some_and(|live| live.batch == batch)
    }

    /// How many activations `tid` had when last read.
    pub fn levels(&self, tid: u32) -> usize {
        self.threads.get(&tid).map_or(0, |live| live.last.len())
    }

    /// Notes the `stack` that was just read.
    pub fn learn(&mut self, tid: u32, batch: u64, stack: Vec<Activation>) {
        if self.frames_learnt > MAX_FRAMES {
            *self = Self::default();
        }
        for (level, activation) in stack.iter().enumerate() {
            for (index, PythonFrame { address, code, .. }) in activation.iter().enumerate() {
                for frame in [Some(*address), None] {
                    let key = SightingKey { tid, level, code: code.header.address, frame };
                    self.sightings.insert(key, (activation.clone(), index));
                }
            }
        }
        self.frames_learnt += 1 + frames_of(&stack).count();
        let live = self.threads.entry(tid).or_default();
        (live.batch, live.has_frames) = (batch, !stack.is_empty());
        if live.has_frames {
            let is_same = |(a, b): &(&PythonFrame, &PythonFrame)| a.address == b.address && a.runs(&b.code);
            live.ages.truncate(frames_of(&live.last).zip(frames_of(&stack)).take_while(is_same).count());
            live.ages.resize(frames_of(&stack).count(), 0);
            live.ages.iter_mut().chain([&mut live.count]).for_each(|age| *age = age.saturating_add(1));
            live.last = stack;
        }
    }

    /// Adds the frames of one activation, innermost first. `sampled` is where its `registers` say that it was.
    pub fn add_activation(
        &self,
        tid: u32,
        level: usize,
        sampled: Option<&SampledInstruction>,
        registers: &[u64],
        mixed: &mut Vec<MixedFrame>,
    ) {
        let Some(live) = self.threads.get(&tid) else { return };
        let Some(SampledInstruction { code, line, .. }) = sampled else {
            return mixed.extend(live.activation(level).iter().rev().map(PythonFrame::mixed));
        };
        let seen = self.last_seen(tid, level, code, registers).and_then(<[PythonFrame]>::split_last);
        if !code.is_trampoline() {
            mixed.push(code.frame_at(line.or_else(|| seen?.0.line)));
        }
        if let Some((_, callers)) = seen {
            mixed.extend(callers.iter().rev().map(PythonFrame::mixed));
        } else if let Some((innermost, outer)) = live.lasting(level, code).split_last() {
            // To leave a caller out misleads less than to make one up. The innermost lasting frame was doing
            // something else when it was read, so its line is unknown.
            mixed.push(innermost.code.frame_at(None));
            mixed.extend(outer.iter().rev().map(PythonFrame::mixed));
        }
    }

    /// Adds the frames of a thread whose native `stack` was cut before any evaluator, innermost first.
    ///
    /// The evaluator's place still lies somewhere in the registers or the copy, among stale ones. So a live frame is
    /// believed if it is lasting, or if the sample points into its code or that of a callee.
    pub fn add_under_cut(&self, stack: &NativeStack, mixed: &mut Vec<MixedFrame>) {
        let Some(live) = self.threads.get(&stack.tid).filter(|live| live.has_frames) else { return };
        let frames: Vec<_> = frames_of(&live.last).collect();
        let copied = stack.bytes.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word));
        let words = copied.chain(stack.registers.iter().flatten().copied());
        let mut innermost = frames.iter().enumerate().skip(live.lasting_count()).rev().take(MAX_SOUGHT);
        let sampled =
            innermost.find(|(_, it)| words.clone().any(|word| it.code.header.bytecode.contains(&word)));
        let count = sampled.map_or(live.lasting_count(), |(index, _)| index + 1);
        let Some((last, outer)) = frames[..count.min(frames.len())].split_last() else { return };
        // A frame that was calling another when it was read was on another line then.
        mixed.push(last.code.frame_at(last.line.filter(|_| count == frames.len())));
        mixed.extend(outer.iter().rev().map(|frame| frame.mixed()));
    }

    /// The frame in which `code` was last seen, after its callers.
    fn last_seen(
        &self,
        tid: u32,
        level: usize,
        code: &Arc<CodeObject>,
        registers: &[u64],
    ) -> Option<&[PythonFrame]> {
        let mut frames = registers.iter().copied().map(Some).chain([None]);
        let key = |frame| SightingKey { tid, level, code: code.header.address, frame };
        let (activation, index) = frames.find_map(|frame| self.sightings.get(&key(frame)))?;
        activation[*index].runs(code).then_some(&activation[..=*index])
    }
}

impl LiveStack {
    fn activation(&self, level: usize) -> &[PythonFrame] {
        self.last.get(level).map_or(&[], |frames| frames)
    }

    /// How many of the outermost frames are lasting.
    fn lasting_count(&self) -> usize {
        let enough = self.count.clamp(LASTING_READS.0, LASTING_READS.1);
        // A thread's first frame lasts as long as its stack.
        self.ages.partition_point(|&age| age >= enough).max(1)
    }

    /// The lasting frames at `level`, up to one that runs `code`.
    fn lasting(&self, level: usize, code: &Arc<CodeObject>) -> &[PythonFrame] {
        let outer = frames_of(&self.last[..level.min(self.last.len())]).count();
        let frames = self.activation(level).iter().take(self.lasting_count().saturating_sub(outer));
        &self.activation(level)[..frames.take_while(|frame| !frame.runs(code)).count()]
    }
}

fn frames_of(stack: &[Activation]) -> impl Iterator<Item = &PythonFrame> {
    stack.iter().flat_map(|activation| activation.iter())
}

impl PythonFrame {
    fn runs(&self, code: &Arc<CodeObject>) -> bool {
        Arc::ptr_eq(&self.code, code)
    }

    fn mixed(&self) -> MixedFrame {
        self.code.frame_at(self.line)
    }
}
