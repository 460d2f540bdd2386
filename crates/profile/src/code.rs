//! The program's code: modules, functions and source positions.
//!
//! Addresses are link-time ones, as `objdump` shows them. Generated code has its run-time addresses.

use crate::{CallSite, Cost, Costs, Id, LinkAddress, Position, RunAddress, Site};
use serde::{Deserialize, Serialize};
use std::borrow::Cow;

/// The module of the code that a runtime generated.
pub const JIT_MODULE: &str = "[jit]";

/// Follows the name of an inlined function.
pub const INLINED_MARK: &str = " [inlined]";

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
    pub base: Option<RunAddress>,
}

/// A function, native or interpreted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Function {
    /// The demangled name, or `module+0xADDRESS` where there is none.
    pub name: String,
    /// The module that holds it.
    pub module: Id<Module>,
    /// Its entry point. Interpreted functions have none.
    pub address: Option<LinkAddress>,
    /// Its length in bytes, where known.
    pub size: Option<u64>,
    /// Its own costs at each position that has some, sorted by position. In a trace they cost nothing, and give the
    /// source line of its entry.
    #[serde(skip)]
    pub sites: Vec<Site>,
    /// The calls that it makes, sorted by position.
    #[serde(skip)]
    pub call_sites: Vec<CallSite>,
    /// Machine code around the sites, sorted by address, so that a report can disassemble it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub code: Vec<CodeRun>,
    /// Whether it stands for the inlined copies of a function; see [`crate::Profile::split_inlined`].
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_inlined: bool,
}

impl Function {
    /// A function with no sites or code yet.
    pub fn new(name: String, module: Id<Module>, address: Option<LinkAddress>) -> Self {
        let (sites, call_sites, code) = Default::default();
        Self { name, module, address, size: None, sites, call_sites, code, is_inlined: false }
    }

    /// Whether it has a site or a call site.
    pub fn has_sites(&self) -> bool {
        !self.sites.is_empty() || !self.call_sites.is_empty()
    }

    /// The source positions of its sites, then of its call sites.
    pub fn locations(&self) -> impl Iterator<Item = Id<Location>> {
        let sites = self.sites.iter().map(|site| site.location);
        sites.chain(self.call_sites.iter().map(|site| site.location)).flatten()
    }

    /// Its name for a table or a graph, marked if it is inlined.
    pub fn label(&self) -> Cow<'_, str> {
        if self.is_inlined {
            format!("{}{INLINED_MARK}", self.name).into()
        } else {
            self.name.as_str().into()
        }
    }

    /// How much of its own `cost` is known by position.
    pub fn cost_of_sites(&self, cost: Id<Cost>) -> u64 {
        self.sites.iter().fold(0, |sum, site| sum.saturating_add(site.costs[cost]))
    }

    /// The source position of the instruction at `offset` from the entry point, where it is known.
    pub fn location_at(&self, offset: u64) -> Option<Id<Location>> {
        self.location_of(Position::at(self.address? + offset))
    }

    /// The source position of a site or call site at `position`.
    pub fn location_of(&self, position: Position) -> Option<Id<Location>> {
        match self.sites.binary_search_by_key(&position, |site| site.position) {
            Ok(at) => self.sites[at].location,
            Err(_) => {
                let at = self.call_sites.binary_search_by_key(&Some(position), |site| site.position).ok()?;
                self.call_sites[at].location
            }
        }
    }

    /// Forgets the costs of its calls. Their source lines stay, as sites of no cost, for a listing of the calls.
    pub(crate) fn drop_call_sites(&mut self) {
        let located = self.call_sites.drain(..).filter(|call| call.location.is_some());
        self.sites.extend(located.filter_map(|call| {
            Some(Site {
                position: call.position?,
                costs: Costs::default(),
                thread: None,
                location: call.location,
            })
        }));
        self.merge_sites();
    }

    /// Sorts the sites and call sites, and adds up those that are alike.
    pub fn merge_sites(&mut self) {
        Site::merge(&mut self.sites);
        CallSite::merge(&mut self.call_sites);
    }
}

/// Whole instructions that lie next to each other.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CodeRun {
    /// The address of the first byte.
    pub address: LinkAddress,
    /// The machine code.
    pub bytes: Vec<u8>,
}

/// A capture has a great many, so it stores each as a pair with no names.
impl Serialize for CodeRun {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.address, serde_bytes::Bytes::new(&self.bytes)).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for CodeRun {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (address, bytes): (_, serde_bytes::ByteBuf) = Deserialize::deserialize(deserializer)?;
        Ok(Self { address, bytes: bytes.into_vec() })
    }
}

/// A source file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourceFile {
    /// The path in the debug information.
    pub path: String,
    /// Its contents. `None` unless the user asked to keep them: captures get shared.
    pub text: Option<String>,
}

impl SourceFile {
    /// Its name, without the folders.
    pub fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or(&self.path)
    }
}

/// A line of source.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
pub struct Location {
    /// The file.
    pub file: Id<SourceFile>,
    /// The line, from 1.
    pub line: u32,
    /// Set when the line lies in an inlined function.
    pub inlined: Option<Inlined>,
}

/// A capture has a great many, so it stores their fields with no names.
impl Serialize for Location {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.file, self.line, self.inlined.as_ref().map(|it| (&it.name, it.call))).serialize(serializer)
    }
}

/// The inlined function that a [`Location`] lies in.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
pub struct Inlined {
    /// Its demangled name.
    pub name: String,
    /// Where it was called. That row comes earlier in the table.
    pub call: Id<Location>,
}
