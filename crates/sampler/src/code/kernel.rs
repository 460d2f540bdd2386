//! The kernel's part of a stack.
//!
//! Listing the kernel's functions takes more CPU than all else in a typical run. So a sample in the kernel
//! gets one frame, and its real ones follow once such samples have shown that they matter.

use super::Stacks;
use crate::tasks::Key;
use whycpu_address::RunAddress;
use whycpu_profile::KERNEL_MODULE;
use whycpu_symbols::KernelNames;

/// The kernel matters with this many samples, if they are one in [`NOTABLE_SHARE`]; and with [`MANY`] anyway.
const FEW: usize = 5;
const NOTABLE_SHARE: usize = 25;
const MANY: usize = 100;

#[derive(Default)]
pub struct KernelFrames {
    /// Holds `None` once the kernel has been found to hide its addresses.
    names: Option<Option<KernelNames>>,
    /// The time, the thread and the addresses, innermost first, of the samples that have one frame for all.
    waiting: Vec<(u64, Key, Vec<u64>)>,
}

impl KernelFrames {
    pub fn forget(&mut self, before_ns: u64) {
        self.waiting.retain(|&(time_ns, ..)| time_ns >= before_ns);
    }
}

impl Stacks {
    /// Gives a sample the kernel's frames at `addresses`, now or later. They get no sites: a capture must not
    /// tell where the kernel lies.
    pub(super) fn add_kernel_frames(&mut self, time_ns: u64, thread: Key, addresses: &[u64]) {
        let KernelFrames { names, waiting } = &mut self.kernel;
        waiting.push((time_ns, thread, addresses.to_vec()));
        if names.is_none() && waiting.len() < (self.samples.len() / NOTABLE_SHARE).clamp(FEW, MANY) {
            return;
        }
        let Some(names) = names.get_or_insert_with(KernelNames::read) else { return waiting.clear() };
        for (time_ns, thread, addresses) in waiting.drain(..) {
            let sample =
                self.samples.iter_mut().rfind(|sample| (sample.time_ns, sample.thread) == (time_ns, thread));
            let Some(sample) = sample else { continue };
            let functions = addresses.iter().enumerate().rev().map(|(depth, address)| {
                let known = names.at(RunAddress(address.wrapping_sub((depth > 0).into())));
                self.names.by_name(KERNEL_MODULE, known.map_or(KERNEL_MODULE, |(_, name)| name)).function
            });
            let caller = self.paths.rows[sample.path.index()].caller;
            sample.path = self.paths.intern(caller, functions).unwrap_or(sample.path);
        }
    }
}
