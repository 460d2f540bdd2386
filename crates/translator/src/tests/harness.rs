//! A stand-in for the code cache: it has small functions translated, and keeps the output and its listing.

use crate::decode::{FlowGraph, SearchLimits};
use crate::inspect::EmittedCode;
use crate::layout::ROUTINES;
use crate::plan::{entry_node, exit_node};
use crate::*;
use iced_x86::{Instruction, Mnemonic};
use std::ops::Range;
use whycpu_address::{CacheAddress, LoadBias, RunAddress};

/// Where a function lies, unless it is moved.
pub const START: RunAddress = RunAddress(0x40_1000);
/// In reach of a 32-bit displacement from there.
pub const BASE: CacheAddress = CacheAddress(0x4000_0000);

/// One function. In the template that it is made from, `8b` is its start, and `9f` lies in the next function.
pub struct TestFunction {
    bytes: Vec<u8>,
    pub facts: FunctionFacts,
}

impl TestFunction {
    pub fn new(bytes: &[u8]) -> Self {
        Self::at(START, bytes)
    }

    pub fn at(start: RunAddress, bytes: &[u8]) -> Self {
        let facts = FunctionFacts {
            key: FunctionKey(start.0 as u32),
            kind: CodeKind::Function,
            bounds: start..start + bytes.len() as u64,
            bias: LoadBias(0),
            is_counted: true,
            is_changeable: false,
            is_evaluator: false,
        };
        Self { bytes: bytes.to_vec(), facts }
    }

    pub fn start(&self) -> RunAddress {
        self.facts.bounds.start
    }

    pub fn graph(&self) -> FlowGraph {
        let reach = RunAddress(0)..RunAddress::MAX;
        let limits = SearchLimits {
            function: &self.facts,
            reach,
            max_instructions: 1000,
            leaves_out: &|_| false,
            simulated_block_bytes: None,
        };
        let mut graph = FlowGraph::new();
        graph.discover(&mut &*self, &limits, self.start(), &[]);
        graph
    }
}

impl CodeSource for &TestFunction {
    fn read(&self, address: RunAddress, page: &mut [u8]) -> bool {
        for (byte, offset) in page.iter_mut().zip(0..) {
            *byte = self.bytes.get((address + offset - self.start()) as usize).copied().unwrap_or(0xcc);
        }
        true
    }

    fn covers(&self, address: RunAddress) -> bool {
        self.facts.bounds.contains(&address)
    }

    fn classify(&mut self, instruction: &Instruction, _: &[u8]) -> InstructionClass {
        let repeats = instruction.has_rep_prefix() || instruction.has_repne_prefix();
        match instruction.mnemonic() {
            Mnemonic::Syscall if instruction.len() == 2 => InstructionClass::SystemCall,
            Mnemonic::Cpuid => InstructionClass::Emulated(EmulationId(0)),
            _ if repeats && instruction.is_string_instruction() => InstructionClass::Repeated,
            _ => InstructionClass::Ordinary,
        }
    }
}

pub struct TestCache {
    pub translator: Translator<()>,
    /// Each piece of code that has been written, by its place. The first is the shared routines.
    pub written: Vec<(CacheOffset, Vec<u8>)>,
    pub listing: String,
}

impl TestCache {
    pub fn new(measure: Measure, timestamps: bool) -> Self {
        Self::with(Instrumentation { measure, timestamps, ..Instrumentation::default() })
    }

    pub fn simulating(measure: Measure) -> Self {
        Self::with(Instrumentation { measure, simulated_block_bytes: Some(64), ..Instrumentation::default() })
    }

    pub fn with(instrumentation: Instrumentation) -> Self {
        let translator = Translator::new(BASE, instrumentation, true);
        let mut cache = Self { translator, written: Vec::new(), listing: String::new() };
        cache.write();
        cache
    }

    pub fn for_contexts() -> Self {
        Self::new(Measure::Contexts, false)
    }

    fn write(&mut self) {
        self.translator.tables.new_detach_records.clear();
        self.translator.write_output(|offset, bytes| self.written.push((offset, bytes.to_vec())));
        self.written.retain(|(_, bytes)| !bytes.is_empty());
    }

    /// Translates `function` from its start, behind an entry stub if there is one.
    pub fn translate(&mut self, function: &TestFunction, stub: Option<EntryStub<()>>) -> Translation {
        let translation =
            self.translator
                .translate(&mut &*function, &function.facts, (), function.start(), stub, &|_| false);
        self.finish(&translation);
        translation
    }

    /// Lists and writes a fragment, whose exits it leads to exit stubs.
    pub fn finish(&mut self, translation: &Translation) {
        for (exit, link) in translation.exits.iter().zip(0..) {
            let stub = self.translator.add_exit_stub(link, exit.target, exit.kind);
            self.translator.aim(exit.jump, stub);
        }
        self.add_listing(&self.translator.list_translation(translation));
        self.write();
    }

    pub fn add_entry_stub(&mut self, stub: EntryStub<()>, to: EntryPoint) {
        let start = self.translator.unwritten_code().end;
        let entry = self.translator.add_entry_stub(stub, to);
        let route = match stub.route {
            EntryRoute::Direct(_) => "direct",
            EntryRoute::Lookup { .. } => "by lookup",
            EntryRoute::Bypass(_) => "by a PLT bypass",
        };
        let kind = format!("{:?}", stub.kind).replace("(())", "");
        self.add_listing(&format!("; {kind}, {route}\n{}", self.translator.list_entry_stub(start, &entry)));
        self.write();
    }

    /// Lists a part of what has been written.
    pub fn list_written(&mut self, range: Range<CacheOffset>) {
        let (start, bytes) = self
            .written
            .iter()
            .rfind(|(start, bytes)| (*start..start + bytes.len() as u32).contains(&range.start))
            .unwrap();
        let code = EmittedCode {
            tables: &self.translator.tables,
            routines: self.translator.routines(),
            base: BASE,
            start: range.start,
            bytes: &bytes[(range.start - start) as usize..(range.end - start) as usize],
            entries: &[],
            exits: &[],
        };
        self.add_listing(&code.list());
    }

    /// Leaves out `int3`, which is padding, and `cld`, which makes the blocks of some functions long.
    fn add_listing(&mut self, listing: &str) {
        self.listing += if self.listing.is_empty() { "" } else { "\n" };
        let lines =
            listing.split_inclusive('\n').filter(|line| !line.contains(" int3") && !line.contains(" cld"));
        self.listing.extend(lines);
    }

    /// The code of the shared routines, without the 16 bytes of data that come before `detach`.
    pub fn routine_ranges(&self) -> [Range<CacheOffset>; 2] {
        let routines = self.translator.routines();
        [ROUTINES..routines.detach.start - 16, routines.detach.start..routines.end]
    }
}

pub fn direct(address: RunAddress, kind: EntryKind<()>) -> EntryStub<()> {
    EntryStub { address, route: EntryRoute::Direct(0), kind, probe: None }
}

/// What the counters and the entry stub of `fragment` hold once it has run each of `paths`, a list of blocks from
/// its entry to a return, so many times.
pub fn counts_after(fragment: &Fragment, paths: &[(&[usize], u64)]) -> impl Fn(CountSource) -> u64 + use<> {
    let mut edges = Vec::new();
    for &(blocks, times) in paths {
        let following = blocks[1..].iter().copied().chain([fragment.blocks.len()]);
        for (&block, next) in blocks.iter().zip(following) {
            edges.push((entry_node(block), exit_node(block), times));
            edges.push((exit_node(block), entry_node(next), times));
        }
    }
    let (chords, entries) = (fragment.chords.clone(), paths.iter().map(|path| path.1).sum());
    move |source| match chords.iter().find(|chord| chord.source == source) {
        Some(chord) => {
            edges.iter().filter(|edge| (edge.0, edge.1) == (chord.from, chord.to)).map(|edge| edge.2).sum()
        }
        None => entries,
    }
}
