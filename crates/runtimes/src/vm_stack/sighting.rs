//! A frame that a read of the live stack has found, with its callers of that moment.

use super::code::Frame;
use std::cell::Cell;
use std::rc::Rc;

/// How many callers may be taken from a sighting at another address.
const MAX_MOVED: usize = 16;

pub(super) struct Sighting {
    pub frame: Frame,
    pub caller: Option<Rc<Sighting>>,
    /// A hash of the addresses and functions of the frame and of all its callers.
    pub chain: u64,
    /// The address of the last frame that it was seen to call.
    pub callee: Cell<u64>,
}

/// The callers that a sighting gives to a sampled frame, up to the next one that the sample holds.
pub(super) struct Path<'a> {
    pub start: &'a Sighting,
    pub callers: Vec<&'a Sighting>,
    /// That next frame, as it was seen.
    pub end: Option<&'a Sighting>,
}

impl Path<'_> {
    /// The frame that its end has called.
    pub fn last(&self) -> &Frame {
        &self.callers.last().unwrap_or(&self.start).frame
    }
}

impl Sighting {
    fn callers(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(self.caller.as_deref(), |it| it.caller.as_deref())
    }

    /// Its callers, each with the address that it would have if this frame lay at `address`.
    fn moved_to(&self, address: u64) -> impl Iterator<Item = (u64, &Self)> {
        let distance = address.wrapping_sub(self.frame.address);
        let count = if distance == 0 { usize::MAX } else { MAX_MOVED };
        self.callers().take(count).map(move |it| (it.frame.address.wrapping_add(distance), it))
    }

    /// Whether its caller or its callee lay at `address`.
    pub fn is_next_to(&self, address: u64) -> bool {
        self.callee.get() == address || self.caller.as_ref().is_some_and(|it| it.frame.address == address)
    }

    /// Its path if it lay at `address`, provided that this leads to `outer`, or without one, to the root.
    pub fn path(&self, address: u64, outer: Option<&Frame>) -> Option<Path<'_>> {
        let Some(outer) = outer else {
            let whole = || Path { start: self, callers: self.callers().collect(), end: None };
            return (address == self.frame.address).then(whole);
        };
        let is_outer = |(_, (address, it)): &(usize, (u64, &Self))| outer.is_at(*address, &it.frame.code);
        let (count, (_, end)) = self.moved_to(address).enumerate().find(is_outer)?;
        Some(Path { start: self, callers: self.callers().take(count).collect(), end: Some(end) })
    }

    /// Does [`Self::path`] through its nearest caller for which `others` has a sighting at the same address, and goes
    /// on along that.
    pub fn joined<'a, Others: Iterator<Item = &'a Self>>(
        &'a self,
        address: u64,
        outer: Option<&Frame>,
        others: impl Fn(&Frame) -> Others,
    ) -> Option<Path<'a>> {
        let callees = std::iter::once(self).chain(self.callers());
        let mut calls = self.moved_to(address).zip(callees).take(MAX_MOVED).enumerate();
        calls.find_map(|(last, ((address, caller), callee))| {
            if callee.frame.code.is_callback_of(&caller.frame.code) {
                return None;
            }
            let mut joints = others(&caller.frame).filter(|it| it.frame.is_at(address, &caller.frame.code));
            let Path { callers, end, .. } = joints.find_map(|joint| joint.path(address, outer))?;
            Some(Path { start: self, callers: self.callers().take(last + 1).chain(callers).collect(), end })
        })
    }
}
