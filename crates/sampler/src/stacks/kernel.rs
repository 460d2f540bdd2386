//! The kernel's part of a stack.
//!
//! Listing the kernel's functions takes more CPU than all else in a typical run. So a sample in the kernel
//! gets one frame, and its real ones follow once such samples have shown that they matter.

use super::store::SampleStore;
use super::symbolizer::Symbolizer;
use crate::keys::ThreadKey;
use whycpu_address::RunAddress;
use whycpu_profile::KERNEL_MODULE;
use whycpu_symbols::KernelNames;

/// The kernel matters with this many samples, if they are one in [`NOTABLE_SHARE`]; and with [`MANY`] anyway.
const FEW: usize = 5;
const NOTABLE_SHARE: usize = 25;
const MANY: usize = 100;

/// The names of the kernel's functions, and the samples that wait for them.
#[derive(Default)]
pub struct KernelFrames {
    /// `None` until they are read, and `Some(None)` if the kernel hides its addresses.
    names: Option<Option<KernelNames>>,
    /// The time, the thread and the addresses, innermost first, of the samples that have one frame for all.
    waiting: Vec<(u64, ThreadKey, Vec<u64>)>,
}

impl KernelFrames {
    /// Gives a stored sample the kernel's frames at `addresses`, now or later. They get no positions: a capture must
    /// not tell where the kernel lies.
    pub fn add(
        &mut self,
        time_ns: u64,
        thread: ThreadKey,
        addresses: &[u64],
        store: &mut SampleStore,
        symbols: &mut Symbolizer,
    ) {
        let Self { names, waiting } = self;
        waiting.push((time_ns, thread, addresses.to_vec()));
        if names.is_none() && waiting.len() < (store.samples.len() / NOTABLE_SHARE).clamp(FEW, MANY) {
            return;
        }
        let Some(names) = names.get_or_insert_with(KernelNames::read) else { return waiting.clear() };
        for (time_ns, thread, addresses) in waiting.drain(..) {
            let index = store.samples.iter().rposition(|it| (it.time_ns, it.thread) == (time_ns, thread));
            let Some(index) = index else { continue };
            let frames = addresses.iter().enumerate().map(|(depth, &address)| {
                // A caller's address is that of its next instruction, which may lie in the next function.
                let known = names.at(RunAddress(address) - u64::from(depth > 0));
                symbols.by_name(KERNEL_MODULE, known.map_or(KERNEL_MODULE, |(_, name)| name))
            });
            if let Some(stack) = store.intern(store.samples[index].stack.parent, &frames.collect::<Vec<_>>())
            {
                store.samples[index].stack = stack;
            }
        }
    }

    pub fn forget(&mut self, before_ns: u64) {
        self.waiting.retain(|&(time_ns, ..)| time_ns >= before_ns);
    }
}
