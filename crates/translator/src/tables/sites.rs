//! Sites: the places in emitted code that write a log record, or count a call in the thread's tree.

use super::fragment::FragmentId;
use crate::decode::{FunctionKey, RepOperands};
use crate::layout::Gpr;
use whycpu_address::LinkAddress;
use whycpu_simulator::Access;

/// A site's index in [`CodeTables::sites`](super::CodeTables::sites). Log records and tree nodes carry it.
pub type SiteId = u32;

/// The site of every record of the time.
pub const SITE_TIMESTAMP: SiteId = 0;
/// The site of every record of a shadow frame.
pub const SITE_FRAME: SiteId = 1;
/// Where values are logged, the site of every record of a word.
pub const SITE_WORD: SiteId = 2;
/// The site of every record of a result, there.
pub const SITE_RESULT: SiteId = 3;
/// The site of every record of a string's bytes, there.
pub const SITE_TEXT: SiteId = 4;

/// A place that writes a log record, or counts a call in the thread's tree.
pub struct EventSite<A> {
    /// What has happened when a thread passes it.
    pub event: SiteEvent<A>,
    /// The potential of the code that follows it: what the running total lacks there.
    pub potential: i32,
    /// For the entry stub of a leaf fragment, the instructions on its path. They are charged for each call that the
    /// node has counted, and a call that leaves the path makes up the difference.
    pub leaf_cost: u16,
}

impl<A: Copy> EventSite<A> {
    /// The call of the interpreted function that it stands for, if it stands for one.
    pub fn script_function(&self) -> Option<A> {
        match self.event {
            SiteEvent::ScriptFunction(arrival) => Some(arrival),
            _ => None,
        }
    }
}

/// What has happened when a thread passes a site.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "each variant explains its fields")]
pub enum SiteEvent<A> {
    /// Control has come to another function. The record has the running total and the stack pointer.
    Arrival(A),
    /// This block begins. The record has the running total, or where calls are not logged, the innermost shadow frame.
    /// For the simulator, it also has the outcome of the block's branch.
    Block { fragment: FragmentId, block: u16 },
    /// The system call after this block has been made. The record has the running total and the call's number.
    SystemCall { fragment: FragmentId, block: u16 },
    /// The `rep` instruction at `address` begins. The record has `rcx`.
    RepStart { function: FunctionKey, address: LinkAddress, operands: RepOperands },
    /// The `rep` comparison that began last has ended, perhaps early. The record has what is left in `rcx`.
    RepEnd,
    /// The allocator that has just been entered is asked for memory. The record has the bytes.
    Request,
    /// For the simulator: a `rep` instruction is about to begin. The record has the address of one of its operands.
    RepOperand(Repeated),
    /// For the simulator: that instruction has ended. The record has where the operand that was logged last has got to.
    RepDone { function: FunctionKey, address: LinkAddress },
    /// The record has a word of the arguments or the result of the next call or return, and its index among them.
    Word,
    /// A call is about to return. The record has `rax`, which is the first such word, and the stack pointer.
    Result,
    /// The record is all filled with the next bytes of the string that the last word points to.
    Text,
    /// The record has the time of the next one, and how far into its function the last branch lay.
    Timestamp,
    /// A shadow frame is open at the next event. The record has its node and the low half of its address.
    Frame,
    /// For the simulator: the innermost shadow frame gets a callee before it has run a block. The record is as a block's.
    EmptyFrame,
    /// An interpreter has made a call. The key of its node has the site of the function in place of a branch.
    ScriptCall,
    /// No thread passes it. Its number stands for the interpreted function that this arrival leads to.
    ScriptFunction(A),
    /// The record has the low halves of an interpreter's frame and of its caller, and the site of its function.
    ScriptFrame,
    /// That frame has become the current one, perhaps as the evaluator was entered. The record has the running total.
    ScriptSwitch { is_entry: bool },
}

/// An operand of a `rep` instruction.
#[derive(Clone, Copy, Debug)]
pub struct Repeated {
    /// What each iteration does with it.
    pub access: Access,
    /// The register that holds its address.
    pub register: Gpr,
    /// Whether each iteration accesses it before any other.
    pub is_first: bool,
    /// Whether only the low half of the register counts.
    pub has_32_bits: bool,
}
