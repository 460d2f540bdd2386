//! The program's code: modules, functions, and the cost at each address.
//!
//! Addresses are link-time ones, as `objdump` shows them. Generated code has its run-time addresses.

use crate::{Id, KERNEL_MODULE, Profile, Thread};
use serde::{Deserialize, Serialize};

/// The module of the code that a runtime generated.
pub const JIT_MODULE: &str = "[jit]";

/// An executable, a library, or a region such as `[vdso]`, `[jit]` or `[kernel]`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Module {
    /// The file name without its folder, or the region's name in brackets.
    pub name: String,
    /// The path as the target saw it.
    pub path: Option<String>,
    /// The GNU build id in hexadecimal.
    pub build_id: Option<String>,
    /// Where the first process that loaded it had its lowest address.
    pub base: Option<u64>,
}

/// A function, native or interpreted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Function {
    /// The demangled name, or `module+0xADDRESS` where there is none.
    pub name: String,
    /// The module that holds it.
    pub module: Id<Module>,
    /// Its entry point. Interpreted functions have none.
    pub address: Option<u64>,
    /// Its length in bytes, where known.
    pub size: Option<u64>,
    /// The cost at each address that has one, sorted by address. In a trace they cost nothing, and give the
    /// source lines of its entry and its calls.
    #[serde(with = "crate::capture::sites")]
    pub sites: Vec<Site>,
    /// Machine code around the sites, sorted by address, so that a report can disassemble it.
    pub code: Vec<CodeRun>,
}

impl Function {
    /// A function with no sites or code yet.
    pub fn new(name: String, module: Id<Module>, address: Option<u64>) -> Self {
        Self { name, module, address, size: None, sites: Vec::new(), code: Vec::new() }
    }

    /// The cost that is known by address.
    pub fn cost_of_sites(&self) -> u64 {
        self.sites.iter().map(|site| site.cost).sum()
    }

    /// The source position of the instruction at `offset` from the entry point, where it is known.
    pub fn location_at(&self, offset: u64) -> Option<Id<Location>> {
        let address = self.address?.checked_add(offset)?;
        self.sites[self.sites.binary_search_by_key(&address, |site| site.address).ok()?].location
    }

    /// Sorts the sites, and adds up those of one address and thread.
    pub fn merge_sites(&mut self) {
        Site::merge(&mut self.sites);
    }
}

impl Profile {
    /// The module that holds `function`.
    pub fn module_of(&self, function: Id<Function>) -> &Module {
        &self.modules[self.functions[function].module]
    }

    /// Whether `function` is the kernel's.
    pub fn is_in_kernel(&self, function: Id<Function>) -> bool {
        self.module_of(function).name == KERNEL_MODULE
    }
}

/// The cost of one instruction, or of one line of an interpreted function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Site {
    /// The instruction's address; the line number in an interpreted function.
    pub address: u64,
    /// Executions or samples.
    pub cost: u64,
    /// The thread that the cost belongs to, or `None` for all threads together.
    pub thread: Option<Id<Thread>>,
    /// The source position, innermost inlined function first.
    pub location: Option<Id<Location>>,
}

impl Site {
    /// Sorts `sites`, and adds up those of one address and thread.
    pub fn merge(sites: &mut Vec<Self>) {
        sites.sort_by_key(|site| (site.address, site.thread));
        sites.dedup_by(|site, kept| {
            let is_same = (site.address, site.thread) == (kept.address, kept.thread);
            if is_same {
                kept.cost = kept.cost.saturating_add(site.cost);
            }
            is_same
        });
    }
}

/// Whole instructions that lie next to each other.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CodeRun {
    /// The address of the first byte.
    pub address: u64,
    /// The machine code.
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
}

/// A source file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourceFile {
    /// The path in the debug information.
    pub path: String,
    /// Its contents. `None` unless the user asked to keep them: captures get shared.
    pub text: Option<String>,
}

/// A line of source.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Location {
    /// The file.
    pub file: Id<SourceFile>,
    /// The line, from 1.
    pub line: u32,
    /// Set when the line lies in an inlined function.
    pub inlined: Option<Inlined>,
}

/// The inlined function that a [`Location`] lies in.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Inlined {
    /// Its demangled name.
    pub name: String,
    /// Where it was called. That row comes earlier in the table.
    pub call: Id<Location>,
}
