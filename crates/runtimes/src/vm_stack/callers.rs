//! Remembers who called whom, by reading the live stack after each sample.
//!
//! A read finds a function under one of its callers as often as a sample does. So a sample gets the callers under which
//! its function was last seen at its address, and their shares are right on average.

use super::code::Frame;
use crate::pages::Pages;
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::cell::Cell;
use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::rc::Rc;

/// All is forgotten at this many sightings, so that memory stays flat in a long run.
const MAX_SIGHTINGS: usize = 20_000;
const MAX_THREADS: usize = 4096;
/// How many different chains of callers are kept for one function.
const MAX_CHAINS: usize = 32;
/// How many callers may be taken from a sighting at another address.
const MAX_MOVED: usize = 16;
/// Frames that are further apart lie in different blocks of memory, and their addresses tell no order.
const MAX_DISTANCE: u64 = 1 << 20;

/// Which way a stack grows.
#[derive(Clone, Copy)]
pub(crate) enum Growth {
    Up,
    Down,
}

pub(crate) struct Callers {
    growth: Growth,
    threads: FxHashMap<u32, LiveStack>,
    /// By the id of its code, where a function was seen, latest first.
    sightings: FxHashMap<u64, VecDeque<Rc<Sighting>>>,
    count: usize,
}

struct Sighting {
    frame: Frame,
    caller: Option<Rc<Sighting>>,
    /// A hash of the addresses and functions of the frame and of all its callers.
    chain: u64,
    /// The address of the last frame that it was seen to call.
    callee: Cell<u64>,
}

/// A thread's stack when it was last read.
#[derive(Default)]
struct LiveStack {
    batch: Option<u64>,
    /// Outermost first.
    frames: Vec<Rc<Sighting>>,
    /// How many of them the read before had found too.
    lasting: usize,
}

impl Callers {
    pub fn new(growth: Growth) -> Self {
        Self { growth, threads: FxHashMap::default(), sightings: FxHashMap::default(), count: 0 }
    }

    /// Notes the frames of `tid`, which `read` gives innermost first.
    pub fn learn(&mut self, tid: u32, pages: &mut Pages, read: impl FnOnce(&mut Pages) -> Vec<Frame>) {
        if self.count > MAX_SIGHTINGS || self.threads.len() > MAX_THREADS {
            *self = Self::new(self.growth);
        }
        let live = self.threads.entry(tid).or_default();
        // Samples that have waited would otherwise all get the callers of one moment.
        if live.batch == Some(pages.batch()) {
            pages.refresh();
        }
        live.batch = Some(pages.batch());
        let frames = read(pages);
        let pairs = || live.frames.iter().map(|it| &it.frame).zip(frames.iter().rev());
        let lasting = pairs().take_while(|(old, new)| old.is(new)).count();
        let unchanged = pairs().take(lasting).take_while(|(old, new)| old.line == new.line).count();
        live.lasting = lasting;
        live.frames.truncate(unchanged);
        for frame in frames.into_iter().rev().skip(unchanged) {
            let caller = live.frames.last().cloned();
            caller.iter().for_each(|caller| caller.callee.set(frame.address));
            let chain =
                FxBuildHasher.hash_one((caller.as_ref().map(|it| it.chain), frame.address, frame.code.id));
            let known = self.sightings.entry(frame.code.id).or_default();
            let replaced = known.iter().position(|it| it.chain == chain).unwrap_or(MAX_CHAINS - 1);
            let replaced = known.remove(replaced);
            self.count += usize::from(replaced.is_none());
            let callee =
                replaced.filter(|it| it.chain == chain).map(|it| it.callee.clone()).unwrap_or_default();
            let sighting = Rc::new(Sighting { frame, caller, chain, callee });
            known.push_front(sighting.clone());
            live.frames.push(sighting);
        }
    }

    pub fn has_read(&self, tid: u32) -> bool {
        self.threads.contains_key(&tid)
    }

    /// The frames of `tid` when it was last read, innermost first.
    pub(super) fn live(&self, tid: u32) -> Vec<Frame> {
        self.live_sightings(tid).iter().rev().map(|it| it.frame.clone()).collect()
    }

    fn live_sightings(&self, tid: u32) -> &[Rc<Sighting>] {
        self.threads.get(&tid).map_or(&[], |live| &live.frames)
    }

    /// The `sampled` frame and its callers, up to the `outer` one that the sample holds too.
    pub(super) fn starting_with(&self, tid: u32, sampled: &Frame, outer: Option<&Frame>) -> Vec<Frame> {
        let live = self.live_sightings(tid);
        let seen = || self.sightings.get(&sampled.code.id).into_iter().flatten();
        let same = live.iter().chain(seen()).filter(|it| it.frame.is(sampled));
        // In a call or a return, one of the two registers changes before the other.
        let is_adjacent = |it: &&Rc<Sighting>| {
            it.callee.get() == sampled.address
                || it.callers().next().is_some_and(|it| it.address == sampled.address)
        };
        let found = (same.chain(seen().filter(is_adjacent)))
            .find_map(|it| Some((it, until(it.callers().cloned(), outer)?)))
            .or_else(|| seen().find_map(|it| Some((it, until(it.moved_to(sampled.address, live)?, outer)?))));
        let (is_entry, mut frames) = match found {
            Some((sighting, callers)) => (sighting.frame.is_entry, callers),
            None => (false, self.lasting(tid, sampled.address, outer)),
        };
        frames.insert(0, Frame { is_entry, ..sampled.clone() });
        frames
    }

    /// The frames outside the one at `address` that were there both before the sample and after it, up to `outer`.
    /// To leave a caller out misleads less than to make one up.
    pub(super) fn lasting(&self, tid: u32, address: u64, outer: Option<&Frame>) -> Vec<Frame> {
        let Some(live) = self.threads.get(&tid) else { return Vec::new() };
        let is_outside = |frame: &&Frame| match self.growth {
            Growth::Up => frame.address.wrapping_sub(address) > MAX_DISTANCE,
            Growth::Down => address.wrapping_sub(frame.address) > MAX_DISTANCE,
        };
        let lasting = live.frames[..live.lasting].iter().map(|it| &it.frame);
        let mut frames: Vec<Frame> = lasting.take_while(is_outside).cloned().collect();
        // The innermost one may have been at any line.
        frames.last_mut().into_iter().for_each(|frame| frame.line = None);
        until(frames.into_iter().rev(), outer).unwrap_or_default()
    }
}

impl Sighting {
    fn callers(&self) -> impl Iterator<Item = &Frame> {
        std::iter::successors(self.caller.as_deref(), |it| it.caller.as_deref()).map(|it| &it.frame)
    }

    /// Its callers if it lay at `address`, provided that they would then join the `live` stack.
    fn moved_to<'a>(&'a self, address: u64, live: &'a [Rc<Self>]) -> Option<impl Iterator<Item = Frame>> {
        let distance = address.wrapping_sub(self.frame.address);
        let moved = move || {
            self.callers().map(move |it| Frame { address: it.address.wrapping_add(distance), ..it.clone() })
        };
        let joint = |(index, frame)| Some((index, live.iter().rfind(|it| it.frame.is(&frame))?));
        let (last, joint) = moved().take(MAX_MOVED).enumerate().find_map(joint)?;
        Some(moved().take(last + 1).chain(joint.callers().cloned()))
    }
}

/// The `frames` before `outer`, if that is among them. Without an `outer` one, all.
pub(super) fn until(frames: impl Iterator<Item = Frame>, outer: Option<&Frame>) -> Option<Vec<Frame>> {
    let mut inner = Vec::new();
    for frame in frames {
        if outer.is_some_and(|outer| outer.is(&frame)) {
            return Some(inner);
        }
        inner.push(frame);
    }
    outer.is_none().then_some(inner)
}
