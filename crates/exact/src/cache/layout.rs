//! Where things lie in the memory that whycpu shares with a target.
//!
//! One file is mapped in two parts. The target can run the first and write the second:
//!
//! ```text
//! code:  system-call hooks | table of gates | owner | runtime and stubs | escapes | translated regions | escapes
//! data:  control | slot | slot | ...
//! ```
//!
//! Each thread has a slot. While it runs translated code, `r11` points into that and `r10` to its innermost frame
//! there, and the program's own two registers live in the slot. (A `gs` base would spare one, but a store and
//! load through it takes 7x as long.)

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

// The code part.
pub const HOOKS: u32 = 0;
pub const GATES: u32 = 64 * KIB as u32;
/// A gate's index is the low 16 bits of the target plus the tag of the jump.
pub const MAX_TAGS: u32 = (1 << 20) - (96 << 10);
/// Gates are found by their distance from here, so that an empty entry leads to the first routine.
pub const RUNTIME: u32 = 4 * MIB as u32;
/// A page for the robust futex that tells whether whycpu lives.
pub const OWNER: u32 = RUNTIME - 4 * KIB as u32;
pub const SITE_ESCAPES: u32 = 16 * MIB as u32;
pub const REGIONS: u32 = 32 * MIB as u32;
pub const CODE_BYTES: usize = 256 * MIB;

// The control page.
/// Non-zero while the service thread sleeps.
pub const ASLEEP: usize = 0;
/// How often a waiting thread looks for its answer before it sleeps.
pub const SPINS: usize = 64;
/// Zero where a sandbox forbids `futex`.
pub const MAY_SLEEP: usize = 68;
/// Zero where `rdtsc` may be a fault.
pub const HAS_CLOCK: usize = 72;
/// The CPU of the thread that rang last.
pub const RINGING_CPU: usize = 128;
/// A byte for each slot, set when its thread has something for the service.
pub const BELLS: usize = 136;
pub const CONTROL_BYTES: usize = 64 * KIB;
pub const MAX_SLOTS: usize = 1 << 15;

// A slot.
pub const SLOT_BYTES: usize = 65 * MIB;
/// Where `r11` points, so that 256 bytes are in reach of an 8-bit displacement.
pub const ANCHOR: usize = 128;
pub const RETURN_PAGES: std::ops::Range<usize> = 0x1000..0x12000;
pub const LOG_START: usize = 0x30000;
/// The log is a ring of chunks. The first record of each is the address of a free chunk, or 0.
pub const CHUNK_BYTES: usize = 64 * KIB;
pub const CHUNKS: usize = 8;
/// A record is the running total, a site and the stack pointer, in 8, 4 and 4 bytes.
pub const RECORD_BYTES: usize = 16;
/// How often each site was logged. Only whycpu writes these.
pub const HITS: usize = MIB;
pub const COUNTERS: usize = 16 * MIB;
pub const MAX_METERS: u32 = ((COUNTERS - HITS) / 8) as u32;

// Fields of a slot, from its anchor.
/// Where a sequence keeps the program's register `number` while it uses that.
pub const fn spill(number: u8) -> i32 {
    8 * number as i32 - ANCHOR as i32
}
/// The registers that are always there, a bit each.
pub const TAKEN: u16 = 1 << 10 | 1 << 11;
pub const RAX: i32 = spill(0);
pub const RCX: i32 = spill(1);
pub const RDX: i32 = spill(2);
pub const RBX: i32 = spill(3);
pub const R10: i32 = spill(10);
pub const R11: i32 = spill(11);
// The word at 0 stays 0, so that a missing node matches no key.
/// The address of the next record.
pub const LOG: i32 = 8;
/// The target of an indirect transfer.
pub const KEY: i32 = 16;
/// The tag of an indirect transfer, or the number of an errand.
pub const TAG: i32 = 24;
/// The return address of a call on its way through a gate or a bypass.
pub const RETURN: i32 = 32;
/// The number of a system call, and where to go after it.
pub const NUMBER: i32 = 40;
pub const NEXT: i32 = 48;
/// Where to go once a request is answered.
pub const RESUME: i32 = 56;
/// The next node to be made.
pub const FREE: i32 = 64;
/// Scratch of the search for a node.
pub const WANTED: i32 = 72;
pub const BUCKET: i32 = 76;
pub const STEPS: i32 = 80;
pub const KEPT: i32 = 112;
/// In a trace, the offset of the last call or jump in its function.
pub const ORIGIN: i32 = 96;
/// The request that is about to be made.
pub const ASKED: i32 = 104;
/// All registers, during a request.
pub const ASIDE: i32 = 128;
/// The address of the innermost frame, whenever `r10` is not: in a request or a system call.
pub const TOP: i32 = ASIDE + 8 * 10;
/// The addresses of the thread's bell and of the control page.
pub const BELL: i32 = 256;
pub const CONTROL: i32 = 264;
/// The signal frame that is being left, and the `r11` in it.
pub const SIGNAL_FRAME: i32 = 272;
pub const SIGNAL_R11: i32 = 280;
/// In a trace, the time-stamp counter as the last request was made, and as the thread got on after it.
pub const PAUSED: i32 = 288;
pub const RESUMED: i32 = 296;
/// The time-stamp counter as the last system call began.
pub const BEGAN: i32 = 304;
/// Where to go after a hooked system call that turns out to need no request.
pub const UNREPORTED: i32 = 312;
/// The signals that whycpu has blocked for a moment.
pub const DEFERRED: i32 = 320;
/// The request that the thread waits on, or 0.
pub const HOLD: i32 = 384;
/// Set while it sleeps for that. The service must not clear it: by then it may be that of the next request.
pub const SLEEPING: i32 = 388;
/// Where calls are logged, by the low 16 bits of the stack pointer: the complement of a return address, and its place in the cache.
/// The odd offsets keep loads from being mistaken for stores to the stack or to each other.
pub const RETURNS: i32 = 0x1500;
pub const CONTINUATIONS: i32 = 0x12a80;

// The stack of open calls: 64 KiB, aligned in the target. Where calls are logged, there is only the first frame.
pub const FRAMES: i32 = 0xc0000 - ANCHOR as i32;
pub const FRAME_BYTES: i32 = 32;
pub const FIRST_FRAME: i32 = FRAMES + FRAME_BYTES;
pub const LAST_FRAME: i32 = FRAMES + (1 << 16);
/// The complement of the original return address, or 0.
pub const FRAME_RETURN: i32 = 0;
pub const FRAME_CONTINUATION: i32 = 8;
/// The node that runs in it.
pub const FRAME_NODE: i32 = 16;
/// The low half of the stack pointer just after the call.
pub const FRAME_SLOT: i32 = 20;
/// The running total: instructions that are yet to be charged, but for an offset that depends on the place in the code.
pub const TOTAL: i32 = 24;

// The tree of contexts. A node is known by its distance from the anchor, and starts with the next in its chain.
pub const NODES: u32 = 32 * MIB as u32;
pub const NODES_END: u32 = 48 * MIB as u32;
pub const NODE_BYTES: u32 = 32;
pub const NODE_KEY: u32 = 4;
/// The node that runs after a call to this one: itself, until whycpu finds that its context has another.
pub const NODE_TARGET: u32 = 8;
/// The head of the chain that it is in.
pub const NODE_BUCKET: u32 = 12;
pub const NODE_COST: u32 = 16;
pub const NODE_CALLS: u32 = 24;
/// From a node to the heads of its chains of children. Those of its neighbours lie among them, so a node
/// with many children has room for them, and one with few wastes none.
pub const BUCKETS: u32 = NODES_END - NODES;
pub const BUCKETS_OF_A_NODE: u32 = 4096;

// Requests.
pub const ASK_ROOM: u32 = 1;
pub const ASK_GATE: u32 = 2;
pub const ASK_ERRAND: u32 = 3;
pub const ASK_BEFORE_CALL: u32 = 4;
pub const ASK_AFTER_CALL: u32 = 5;
pub const ASK_AFTER_SIGNAL: u32 = 6;
pub const ASK_TREE_ROOM: u32 = 7;
pub const ASK_RETURN: u32 = 8;
pub const ASK_SWITCH: u32 = 9;

// What a thread has to restore as it escapes.
pub const SPILLED_RAX: u8 = 1;
pub const SPILLED_RCX: u8 = 2;
/// The stack holds a continuation in place of the return address, which is in `rax`.
pub const MID_CALL: u8 = 4;

// Tags below those of functions.
pub const TAG_CALL: u32 = 0;
pub const TAG_RETURN: u32 = 1;

/// The site of every record of the time.
pub const SITE_STAMP: u32 = 0;

// In the kernel's `ucontext_t`.
pub const CONTEXT_R11: i32 = 64;
pub const CONTEXT_RIP: i32 = 168;
