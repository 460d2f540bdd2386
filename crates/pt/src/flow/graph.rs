//! The basic blocks that one thread has met, with their execution counts.

use super::instruction::{Class, InstructionReader};
use super::{Cause, Code, CodeRange, Point, Run, Totals};
use rustc_hash::FxHashMap;

/// A block takes no more instructions once it is this long, so that its length fits a byte.
const MAX_BLOCK_BYTES: u8 = 240;
/// Set in an edge that leads into another routine.
pub(super) const CROSSES: u32 = 1 << 31;
/// An edge that has not been followed yet.
const UNFOLLOWED: u32 = u32::MAX;

/// Instructions up to a branch. Two of these fill a cache line.
#[derive(Clone, Copy, Debug)]
#[repr(align(32))]
pub(super) struct BasicBlock {
    pub address: u64,
    pub executions: u64,
    /// The ids of the fall-through block and of the direct branch's target.
    pub next: [u32; 2],
    pub routine: u32,
    /// 0 where there is no instruction to decode.
    pub instructions: u8,
    pub length: u8,
    pub last_length: u8,
    /// The class of its last instruction.
    pub exit: Class,
}

impl BasicBlock {
    #[inline]
    pub fn start(&self) -> Point {
        Point { address: self.address, routine: self.routine }
    }

    #[inline]
    pub fn end(&self) -> u64 {
        self.address.wrapping_add(self.length.into())
    }
}

/// The address space and the execution mode in which a block was decoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Mode {
    pub space: u32,
    pub bitness: u8,
}

/// The facts of a block that the decoder's inner loop does not need.
#[derive(Clone, Copy, Debug)]
struct BlockDetails {
    target: u64,
    range: u32,
    mode: Mode,
    fault: Cause,
}

pub(super) struct BlockGraph<'a> {
    pub blocks: Vec<BasicBlock>,
    code: &'a dyn Code,
    details: Vec<BlockDetails>,
    ranges: Vec<CodeRange<'a>>,
    by_address: FxHashMap<(u64, Mode), u32>,
    /// By block and address: a block for the instructions before that address, where an interrupt cut it short.
    heads: FxHashMap<(u32, u64), Option<u32>>,
    /// The offsets of every block's instructions, block after block.
    offsets: Vec<u8>,
    totals: Totals,
    lists_executions: bool,
}

impl<'a> BlockGraph<'a> {
    pub fn new(code: &'a dyn Code, lists_executions: bool) -> Self {
        Self {
            blocks: Vec::new(),
            code,
            details: Vec::new(),
            ranges: Vec::new(),
            by_address: FxHashMap::default(),
            heads: FxHashMap::default(),
            offsets: Vec::new(),
            totals: Totals::default(),
            lists_executions,
        }
    }

    pub fn code(&self) -> &'a dyn Code {
        self.code
    }

    #[inline]
    pub fn block(&self, id: u32) -> &BasicBlock {
        &self.blocks[id as usize]
    }

    /// Where the block's direct branch leads.
    pub fn target(&self, id: u32) -> u64 {
        self.details[id as usize].target
    }

    /// Why a block has no instructions.
    pub fn fault(&self, id: u32) -> Cause {
        self.details[id as usize].fault
    }

    pub fn run(&self, id: u32, speculative: bool) -> Run {
        let (block, Mode { space, bitness }) = (self.block(id), self.details[id as usize].mode);
        Run { start: block.start(), space, bitness, instructions: block.instructions, speculative }
    }

    /// The block that starts at `address`.
    #[inline]
    pub fn find(&mut self, address: u64, mode: Mode) -> u32 {
        match self.by_address.get(&(address, mode)) {
            Some(&id) => id,
            None => self.add(address, mode, None),
        }
    }

    /// The block that follows `id`, with [`CROSSES`] set if it lies in another routine.
    #[inline]
    pub fn edge(&mut self, id: u32, taken: bool) -> u32 {
        match self.block(id).next[usize::from(taken)] {
            UNFOLLOWED => self.link(id, taken),
            edge => edge,
        }
    }

    /// The part of block `id` before `address`, if one of its later instructions starts there.
    pub fn head(&mut self, id: u32, address: u64) -> Option<u32> {
        let (block, details) = (*self.block(id), self.details[id as usize]);
        let length =
            u8::try_from(address.wrapping_sub(block.address)).ok().filter(|&it| it < block.length)?;
        if let Some(&head) = self.heads.get(&(id, address)) {
            return head;
        }
        let head = self.build(block.address, details.mode, details.range, length);
        let head = (self.block(head).length == length).then_some(head);
        self.heads.insert((id, address), head);
        head
    }

    /// Forgets every block, and keeps the counts.
    pub fn clear(&mut self) {
        let totals = self.take_totals();
        *self = Self { totals, ..Self::new(self.code, self.lists_executions) };
    }

    pub fn take_totals(&mut self) -> Totals {
        let mut totals = std::mem::take(&mut self.totals);
        let mut offsets = if self.lists_executions { &self.offsets[..] } else { &[] };
        totals.executions.reserve(offsets.len());
        for block in &self.blocks {
            let offsets = offsets.split_off(..usize::from(block.instructions)).unwrap_or_default();
            match block.exit {
                _ if block.executions == 0 => continue,
                Class::Call | Class::CallToNext | Class::IndirectCall => totals.calls += block.executions,
                Class::Return => totals.returns += block.executions,
                _ => {}
            }
            let at =
                |&offset: &u8| Point { address: block.address.wrapping_add(offset.into()), ..block.start() };
            totals.executions.extend(offsets.iter().map(|offset| (at(offset), block.executions)));
        }
        totals.merge_executions();
        totals
    }

    #[cold]
    fn link(&mut self, id: u32, taken: bool) -> u32 {
        let (block, BlockDetails { target, range, mode, .. }) = (*self.block(id), self.details[id as usize]);
        let address = if taken { target } else { block.end() };
        let known = self.by_address.get(&(address, mode)).copied();
        let next = known.unwrap_or_else(|| self.add(address, mode, Some(range)));
        let edge = if self.block(next).routine == block.routine { next } else { next | CROSSES };
        self.blocks[id as usize].next[usize::from(taken)] = edge;
        edge
    }

    #[cold]
    fn add(&mut self, address: u64, mode: Mode, likely_range: Option<u32>) -> u32 {
        let range = likely_range.filter(|&it| self.ranges[it as usize].addresses().contains(&address));
        let range = range.unwrap_or_else(|| {
            self.ranges.push(self.code.range_at(mode.space, address));
            self.ranges.len() as u32 - 1
        });
        let rest = self.ranges[range as usize].end.map_or(u64::MAX, |end| end.wrapping_sub(address));
        let id = self.build(address, mode, range, rest.clamp(1, MAX_BLOCK_BYTES.into()) as u8);
        self.by_address.insert((address, mode), id);
        id
    }

    /// Decodes instructions up to a branch, or until they fill `limit` bytes.
    fn build(&mut self, address: u64, mode: Mode, range: u32, limit: u8) -> u32 {
        let holder = &self.ranges[range as usize];
        let mut details = BlockDetails { target: 0, range, mode, fault: Cause::NoCode };
        let mut block = BasicBlock {
            address,
            executions: 0,
            next: [UNFOLLOWED; 2],
            routine: holder.routine,
            instructions: 0,
            length: 0,
            last_length: 0,
            exit: Class::Other,
        };
        for instruction in InstructionReader::new(self.code, holder, mode.space, mode.bitness, address) {
            let Ok(instruction) = instruction.map_err(|cause| details.fault = cause) else { break };
            self.offsets.push(block.length);
            block.instructions += 1;
            block.length = block.length.saturating_add(instruction.length);
            (block.last_length, block.exit, details.target) =
                (instruction.length, instruction.class, instruction.target);
            if block.exit != Class::Other || block.length >= limit {
                break;
            }
        }
        self.blocks.push(block);
        self.details.push(details);
        self.blocks.len() as u32 - 1
    }
}
