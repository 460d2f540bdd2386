//! Disassembles the program's code and its translation, for people and for the snapshot tests.

use super::names::{field_name, place_name};
use crate::decode::FlowGraph;
use crate::emit::{DirectExit, EmittedEntry};
use crate::layout::{CODE_BYTES, CacheOffset, LIVENESS, LOOKUP_TABLE, SharedRoutines};
use crate::tables::CodeTables;
use crate::x86::Rel32;
use iced_x86::{Decoder, DecoderOptions, Formatter, Instruction, IntelFormatter, OpKind, Register};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use whycpu_address::CacheAddress;

/// The instructions of `graph` in order of address, each on a line.
pub fn list_original(graph: &FlowGraph) -> String {
    let with_terminators = graph.blocks.iter().flat_map(|block| {
        let end = block.instructions.end + usize::from(block.terminator.is_after_block());
        graph.instructions.get(block.instructions.start..end).unwrap_or_default()
    });
    let by_address: BTreeMap<_, _> = with_terminators.map(|decoded| (decoded.address(), decoded)).collect();
    by_address
        .iter()
        .map(|(address, decoded)| format!("{address:#x}  {}\n", text_of(&decoded.instruction)))
        .collect()
}

/// Emitted code, and what is needed to name all that it refers to.
pub struct EmittedCode<'a, A> {
    pub tables: &'a CodeTables<A>,
    pub routines: &'a SharedRoutines,
    pub base: CacheAddress,
    pub start: CacheOffset,
    pub bytes: &'a [u8],
    pub entries: &'a [EmittedEntry],
    /// Its direct exits, which are shown by the program's addresses that they go to.
    pub exits: &'a [DirectExit],
}

impl<A: Copy> EmittedCode<'_, A> {
    /// Each instruction on a line. One that stands for the program's has the address of that as a comment.
    pub fn list(&self) -> String {
        let decoder =
            Decoder::with_ip(64, self.bytes, self.base.0 + u64::from(self.start), DecoderOptions::NONE);
        let instructions: Vec<Instruction> = decoder.into_iter().collect();
        let labels = self.labels(&instructions);
        let mut listing = String::new();
        for instruction in &instructions {
            let offset = (CacheAddress(instruction.ip()) - self.base) as CacheOffset;
            if let Some(label) = labels.get(&offset) {
                let _ = writeln!(listing, "{label}:");
            }
            let text = self.text_with_names(instruction, &labels);
            let _ = match self
                .tables
                .fragment_at(offset)
                .and_then(|(_, fragment)| fragment.native_position(offset))
            {
                Some(position) => writeln!(listing, "    {text:<56} ; {:#x}", position.address),
                None => writeln!(listing, "    {text}"),
            };
        }
        listing
    }

    /// Names the routines and entry stubs among `instructions`, and numbers the other places that they refer to.
    fn labels(&self, instructions: &[Instruction]) -> BTreeMap<CacheOffset, String> {
        let own = self.start..self.start + self.bytes.len() as CacheOffset;
        let routines =
            own.clone().filter_map(|offset| Some((offset, place_name(self.routines, offset)?.to_owned())));
        let entries = self.entries.iter().map(|entry| (entry.start, "entry".to_owned()));
        let mut labels: BTreeMap<_, _> = routines.chain(entries).collect();
        let inner = instructions.iter().filter(|instruction| self.patched_target(instruction).is_none());
        let targets = inner.filter_map(|instruction| self.target_of(instruction));
        let unnamed: BTreeSet<_> =
            targets.filter(|target| own.contains(target) && !labels.contains_key(target)).collect();
        labels.extend(unnamed.into_iter().zip(1..).map(|(target, number)| (target, format!("L{number}"))));
        labels
    }

    /// What `instruction` leads to, if it is a jump that the code cache patches.
    fn patched_target(&self, instruction: &Instruction) -> Option<String> {
        let is_own =
            |jump: Rel32| self.base + jump.offset().into() + 4 == CacheAddress(instruction.next_ip());
        let is_in_chain = self.entries.iter().filter_map(|entry| entry.next_in_chain).any(is_own);
        let exit = self.exits.iter().find(|exit| is_own(exit.jump));
        exit.map(|exit| format!("<{:#x}>", exit.target)).or(is_in_chain.then(|| "<next in chain>".to_owned()))
    }

    /// The place in the cache that `instruction` jumps to, or has as its RIP-relative operand.
    fn target_of(&self, instruction: &Instruction) -> Option<CacheOffset> {
        let address = match instruction.op0_kind() {
            OpKind::NearBranch64 => instruction.near_branch64(),
            _ if instruction.is_ip_rel_memory_operand() => instruction.ip_rel_memory_address(),
            _ => return None,
        };
        Some(CacheAddress(address) - self.base)
            .filter(|&offset| offset < CODE_BYTES as u64)
            .map(|offset| offset as u32)
    }

    fn name_of(&self, target: CacheOffset, labels: &BTreeMap<CacheOffset, String>) -> String {
        let fragment =
            self.tables.fragment_at(target).filter(|(_, fragment)| fragment.code.contains(&target));
        match (labels.get(&target).map(String::as_str).or(place_name(self.routines, target)), fragment) {
            (Some(name), _) => name.to_owned(),
            (_, Some((id, fragment))) => format!("fragment_{id}+{:#x}", target - fragment.code.start),
            _ if (LOOKUP_TABLE..LIVENESS).contains(&target) => {
                format!("LOOKUP_TABLE+{}", target - LOOKUP_TABLE)
            }
            _ => format!("cache+{target:#x}"),
        }
    }

    fn text_with_names(&self, instruction: &Instruction, labels: &BTreeMap<CacheOffset, String>) -> String {
        let mut text = text_of(instruction);
        let target = self
            .patched_target(instruction)
            .or_else(|| Some(self.name_of(self.target_of(instruction)?, labels)));
        let address = target.or_else(|| {
            let registers = [instruction.memory_base(), instruction.memory_index()].into_iter();
            let names =
                registers.filter(|&register| register != Register::None).map(|named| format!("{named:?}+"));
            let scale_is_one = instruction.memory_index_scale() == 1;
            field_name(instruction)
                .filter(|_| scale_is_one)
                .map(|field| names.collect::<String>().to_lowercase() + &field)
        });
        let operand = match (text.find('['), text.find(']'), text.rfind(' ')) {
            (Some(open), Some(close), _) => Some(open + 1..close),
            (_, _, space) => space.map(|space| space + 1..text.len()),
        };
        if let Some((address, operand)) = address.zip(operand) {
            text.replace_range(operand, &address);
        }
        text
    }
}

/// In Intel syntax, with numbers as C writes them.
fn text_of(instruction: &Instruction) -> String {
    let mut formatter = IntelFormatter::new();
    let options = formatter.options_mut();
    options.set_hex_prefix("0x");
    options.set_hex_suffix("");
    options.set_uppercase_hex(false);
    options.set_space_after_operand_separator(true);
    options.set_branch_leading_zeros(false);
    options.set_show_branch_size(false);
    options.set_signed_immediate_operands(true);
    let mut text = String::new();
    formatter.format(instruction, &mut text);
    text
}
