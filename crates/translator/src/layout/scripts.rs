//! Where a thread follows the frames of an interpreter, whose functions are contexts as native ones are.
//!
//! The *evaluator* is the native function that runs bytecode. It is entered with the thread's state and a frame, and
//! may then run other frames without a native call. So at each of its indirect jumps, which is how it gets to the next
//! bytecode, translated code compares the state's current frame with the one that it saw last.

use super::KIB;

/// Where an interpreter keeps what translated code reads. Each is an offset in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InterpreterLayout {
    /// In a thread's state: its current frame, or a record that holds that.
    pub current_frame: u32,
    /// In that record, if there is one: the current frame.
    pub in_record: Option<u32>,
    /// In a frame: its caller.
    pub previous: u32,
    /// In a frame: its code object.
    pub code: u32,
    /// In a frame: a byte that tells who owns it. With it comes the value for a frame that only marks the evaluator's entry.
    pub owner: Option<(u32, u8)>,
    /// In a code object: 32-bit fields that never change, and tell it from another that later has its address.
    pub identity: [u32; 3],
}

/// The address of the thread's state in the interpreter, or 0 while that is unknown.
pub const SCRIPT_STATE: i32 = 464;
/// The slot of the evaluator's call that ends what is known of that state. It may be freed afterwards.
pub const SCRIPT_STATE_SLOT: i32 = 472;
/// Not 0 if whycpu has failed to find the state, and is not to be asked again.
pub const SCRIPT_STATE_IS_LOST: i32 = 476;
/// The interpreter's frame that is being looked at.
pub const SCRIPT_FRAME: i32 = 480;
/// During an exit, the key that is missing from the table of functions, or 0 if the frames have to be read.
pub const SCRIPT_KEY: i32 = 488;
/// Where in the cache to go once the frames have been followed.
pub(crate) const AFTER_SCRIPT: i32 = 496;
/// The site of the function that the frame runs.
pub(crate) const SCRIPT_FUNCTION: i32 = 504;

/// In a shadow frame: the negated low half of the address of the interpreter's frame that it stands for. It is 0 in the
/// evaluator's own, and means nothing in those of other functions.
pub const FRAME_SCRIPT: i32 = 44;
/// Where calls are logged, a [`FRAME_SCRIPT`] that fits no frame, so that the current one is logged.
pub const NO_SCRIPT_FRAME: u32 = 1;

/// From the start of the control page: the table of functions, which all threads share. A code object's address selects
/// a set of entries. Each has a negated key, and the site of the function or 0 for code that is no function.
pub const SCRIPT_FUNCTIONS: usize = 64 * KIB;
/// The size of an entry.
pub const SCRIPT_ENTRY_BYTES: usize = 16;
/// The entries of a set.
pub const SCRIPT_WAYS: usize = 4;
/// The size of the table.
pub const SCRIPT_FUNCTIONS_BYTES: usize = (SCRIPT_WAYS * SCRIPT_ENTRY_BYTES) << 16;

/// Where in that table the set lies that holds `key`, whose low half is that of the code object's address.
pub fn script_set(key: u64) -> usize {
    usize::from((key >> 8) as u16) * SCRIPT_WAYS * SCRIPT_ENTRY_BYTES
}
