//! The fragments of one address space: translating them, linking them, and invalidating them.

mod connect;
mod dump;
mod entry_points;
mod hooks;
mod invalidate;
mod links;
mod lookup;
mod probes;
mod promote;
mod source;
mod translate;

pub use hooks::OBSERVE_SIGNALS;
pub use source::routine_of;

use crate::accounting::calls::LinkCache;
use crate::api::Options;
use crate::code::{Arrival, RoutineId};
use crate::instruction::Special;
use dump::Dumper;
use entry_points::EntryPointMap;
use invalidate::{Inbound, SpanIndex};
use links::Links;
use lookup::LookupChains;
use rustc_hash::FxHashMap;
use std::sync::LazyLock;
use whycpu_address::CacheAddress;
use whycpu_linux::shared::{Shared, SharedFile};
use whycpu_translator::layout::{CODE_BYTES, FRAGMENTS, HOOK_TABLE};
use whycpu_translator::{
    CacheOffset, CodeTables, EmulationId, Instrumentation, Measure, SiteId, SyscallHook, Translator,
};

/// The cache is given its pages in batches of this size.
const POPULATED_BYTES: u32 = 128 << 10;

/// In a virtual machine, asking takes tens of microseconds.
static HAS_RDTSCP: LazyLock<bool> =
    LazyLock::new(|| std::arch::x86_64::__cpuid(0x8000_0001).edx & 1 << 27 != 0);

/// The translator of one address space, and the memory that its output goes to.
pub struct FragmentCache {
    /// The part of the shared memory that the target runs.
    memory: Shared,
    pub translator: Translator<Arrival>,
    /// Where calls are logged, the last call that was made at each site.
    pub hints: Vec<LinkCache>,
    /// The instructions that the service carries out, by their `EmulationId`.
    specials: Vec<Special>,
    /// The site of each interpreted function, and of each that is entered without a call.
    script_sites: FxHashMap<(RoutineId, bool), SiteId>,
    entry_points: EntryPointMap,
    links: Links,
    lookup: LookupChains,
    /// For each fragment, the ways into it.
    inbound: Vec<Vec<Inbound>>,
    spans: SpanIndex,
    /// How much of the memory for fragments has been given its pages.
    populated: CacheOffset,
    dumper: Option<Dumper>,
}

impl FragmentCache {
    /// A cache in `memory`, which must be blank, and which the target has at `base`.
    pub fn new(memory: Shared, base: CacheAddress, options: &Options, measure: Measure) -> Self {
        let logs_values = !options.recorded().is_empty();
        let simulated_block_bytes =
            options.simulation.map(|simulation| simulation.i1.line_bytes.min(64) as u8);
        let instrumentation = Instrumentation {
            measure,
            timestamps: options.tracing.is_some(),
            simulated_block_bytes,
            logs_values,
        };
        let mut cache = Self {
            memory,
            translator: Translator::new(base, instrumentation, *HAS_RDTSCP),
            hints: Vec::new(),
            specials: Vec::new(),
            script_sites: FxHashMap::default(),
            entry_points: EntryPointMap::default(),
            links: Links::default(),
            lookup: LookupChains::default(),
            inbound: Vec::new(),
            spans: SpanIndex::default(),
            populated: FRAGMENTS,
            dumper: options.dump.clone().map(Dumper::new),
        };
        cache.publish();
        cache.hook(hooks::table(options));
        cache
    }

    #[inline]
    pub fn tables(&self) -> &CodeTables<Arrival> {
        &self.translator.tables
    }

    #[inline]
    pub fn instrumentation(&self) -> Instrumentation {
        self.translator.routines().instrumentation
    }

    #[inline]
    pub fn measure(&self) -> Measure {
        self.instrumentation().measure
    }

    pub fn special(&self, emulation: EmulationId) -> Special {
        self.specials[usize::from(emulation.0)]
    }

    /// Enters system calls, by their numbers, into the hook table.
    pub fn hook(&self, hooks: impl IntoIterator<Item = (i64, SyscallHook)>) {
        for (number, hook) in hooks {
            self.memory
                .write(HOOK_TABLE as usize + number as usize, &[self.translator.routines().hook_entry(hook)]);
        }
    }

    /// The same fragments in another process's `file`, whose code part `memory` maps.
    pub fn move_to(mut self, file: &SharedFile, memory: Shared) -> std::io::Result<Self> {
        for used in std::iter::once(HOOK_TABLE..HOOK_TABLE + 4096).chain(self.translator.used_ranges()) {
            file.copy(&self.memory, used.start as usize..used.end as usize)?;
        }
        self.memory = memory;
        self.lookup.fill_table(&self.memory);
        Ok(self)
    }

    /// The size of its fragments and entry stubs.
    pub fn code_bytes(&self) -> usize {
        (self.translator.unwritten_code().end - FRAGMENTS) as usize
    }

    /// The bytes of the instruction at `offset`.
    pub fn instruction_at(&self, offset: CacheOffset) -> [u8; 15] {
        let mut bytes = [0; 15];
        self.memory.read((offset as usize).min(CODE_BYTES - bytes.len()), &mut bytes);
        bytes
    }

    /// Copies the translator's output to where the target can run it.
    fn publish(&mut self) {
        // Pages are cheaper in batches, and the target then maps several with each fault.
        let code = self.translator.unwritten_code();
        if code.end > self.populated {
            let (start, end) =
                (code.start.max(self.populated) & !4095, code.end.next_multiple_of(POPULATED_BYTES));
            self.memory.populate(start as usize..end as usize);
            self.populated = end;
        }
        self.translator.write_output(|offset, bytes| self.memory.write(offset as usize, bytes));
    }
}
