//! Checks that the call before a return address leads to the frame below it.
//!
//! A return address that was read from live memory, after the thread had moved on, mostly fails this check.

use super::Code;
use crate::elf::flow::{self, Flow};
use crate::image::Image;
use rustc_hash::FxHashMap;
use whycpu_address::LinkAddress;

/// How many tail calls are followed: in a row, and out of one function.
const MAX_TAIL_CALLS: u8 = 3;
const MAX_EXITS: usize = 16;
/// A longer function is taken to have a tail call to anywhere.
const MAX_SCANNED_BYTES: u64 = 64 << 10;
const MAX_KNOWN: usize = 100_000;

/// An image's serial number, and a link-time address in it.
type ImageAddress = (u32, LinkAddress);

/// Remembers, for the target of a call and the start of a function, whether one leads to the other.
#[derive(Default)]
pub(super) struct CallChecker(FxHashMap<(ImageAddress, Option<ImageAddress>), bool>);

impl CallChecker {
    /// Whether the call that returns to `caller` may have led to `callee`.
    pub fn fits(&mut self, caller: Code, callee: Code) -> bool {
        match caller {
            Code::Image(image, next) => match flow::call_before(image.elf(), next) {
                Some(Flow::Call(Some(target))) => self.leads_to(Code::Image(image, target), callee),
                call => call.is_some(),
            },
            Code::Generated => true,
            Code::Unmapped => false,
        }
    }

    /// Whether a call to `target` may be running `callee` in its frame.
    pub fn leads_to(&mut self, target: Code, callee: Code) -> bool {
        let Code::Image(image, target) = target else { return matches!(target, Code::Generated) };
        let callee = match callee {
            Code::Image(other, address) => match other.function_at(address) {
                Some(function) => Some((other.serial, function.start)),
                None => return true,
            },
            _ => None,
        };
        if self.0.len() > MAX_KNOWN {
            self.0.clear();
        }
        let known = self.0.entry(((image.serial, target), callee));
        *known.or_insert_with(|| reaches(image, target, callee, MAX_TAIL_CALLS))
    }
}

fn reaches(image: &Image, target: LinkAddress, callee: Option<ImageAddress>, tail_calls: u8) -> bool {
    let Some(function) = image.function_at(target) else { return image.bytes_at(target).is_some() };
    if callee == Some((image.serial, function.start)) || function.end - function.start > MAX_SCANNED_BYTES {
        return true;
    }
    // Go's compiler makes indirect jumps only for the cases of a `switch`.
    let is_compiled_go = image.go().and_then(|go| go.function_at(target)).is_some_and(|go| !go.is_assembly());
    let mut exits = Vec::new();
    for (_, flow) in flow::within(image.elf(), function.clone()) {
        match flow {
            Flow::Jump(None) if !is_compiled_go => return true,
            Flow::Jump(Some(exit)) | Flow::Branch(exit) if !function.contains(&exit) => exits.push(exit),
            _ => {}
        }
    }
    exits.sort_unstable();
    exits.dedup_by_key(|exit| image.function_at(*exit));
    tail_calls > 0
        && exits.into_iter().take(MAX_EXITS).any(|exit| reaches(image, exit, callee, tail_calls - 1))
}
