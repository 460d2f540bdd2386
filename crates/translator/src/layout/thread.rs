//! A thread area: the part of the shared memory that one thread writes.
//!
//! A `usize` here is an offset from the start of the area. An `i32` is a field: a displacement from `r11`.

use super::{KIB, MIB};

/// The size of an area. Only the pages that are used take memory.
pub const AREA_BYTES: usize = 73 * MIB;
/// Where `r11` points, so that 256 bytes are in reach of an 8-bit displacement.
pub const ANCHOR: usize = 128;
/// The pages of `RETURNS`. Zeroing them makes the thread forget where its open calls return to.
pub const RETURN_PAGES: std::ops::Range<usize> = 0x1000..0x12000;
/// The log, a ring of chunks. In place of its first record, each holds the address of a free chunk, or 0.
pub const LOG_START: usize = 0x30000;
/// The size of a chunk of the log. A thread tells that one is full by the low 16 bits of [`LOG`].
pub const CHUNK_BYTES: usize = 64 * KIB;
/// How many chunks the ring has.
pub const CHUNKS: usize = 8;
/// A record is a value (usually the running total), a site and an operand, in 8, 4 and 4 bytes.
pub const RECORD_BYTES: usize = 16;
/// How often each site was passed. Only whycpu writes these.
pub const SITE_COUNTS: usize = MIB;
/// The edge counters, which translated code adds to.
pub const COUNTERS: usize = 16 * MIB;
/// For the simulator, the addresses that blocks have accessed. Each chunk of the log has a part of this, and the second
/// word of its place in the ring has that part's address. It lies over the last counters.
pub const ACCESS_LOG: usize = 26 * MIB;
/// The size of such a part.
pub const ACCESS_CHUNK_BYTES: usize = CHUNK_BYTES / RECORD_BYTES * whycpu_simulator::MAX_ACCESSES * 8;
const _: () = assert!(ACCESS_LOG + CHUNKS * ACCESS_CHUNK_BYTES <= COUNTERS + 8 * MAX_COUNTS as usize);
/// How many sites there is room for, and how many counters.
pub(crate) const MAX_COUNTS: u32 = (14 * MIB / 8) as u32;

// The spill fields lie below the anchor.
/// The address of the log's next record. It lies where a missing node has its key, and is no key.
pub const LOG: i32 = 8;
/// The program's address that an indirect branch or a return is going to.
pub const TARGET: i32 = 16;
/// The lookup tag of an indirect branch, or the number of an exit.
pub const TAG: i32 = 24;
/// The program's return address, during an indirect call or a PLT bypass.
pub(crate) const RETURN_ADDRESS: i32 = 32;
/// The number of the system call that is being made.
pub const SYSCALL_NUMBER: i32 = 40;
/// Where in the cache to go after that system call.
pub(crate) const AFTER_SYSCALL: i32 = 48;
/// Where in the cache to go once an exit has been dealt with.
pub const RESUME: i32 = 56;
/// The next node of the context tree to be made.
pub const FREE_NODE: i32 = 64;
/// The key of the node that is being searched for.
pub(crate) const SEARCH_KEY: i32 = 72;
/// The bucket that is being searched.
pub(crate) const SEARCH_BUCKET: i32 = 76;
/// How many more nodes the search may look at.
pub(crate) const SEARCH_STEPS: i32 = 80;
/// Unless it is a trace, the last call or jump that may have left its function; see `encode_branch`.
pub const BRANCH: i32 = 88;
/// In a trace, how far into its function the last call or jump lay.
pub(crate) const BRANCH_OFFSET: i32 = 96;
/// The `EXIT_` code of the exit that is being taken.
pub const EXIT_CODE: i32 = 104;
/// Two words for any shared routine to use.
pub(crate) const SCRATCH: i32 = 112;
/// All registers but `r11`, during an exit.
pub(crate) const SAVED_REGISTERS: i32 = 128;
/// The address of the innermost shadow frame, whenever `r10` is not: during an exit or a system call.
pub const TOP_FRAME: i32 = SAVED_REGISTERS + 8 * 10;
/// The address of the thread's doorbell.
pub const DOORBELL: i32 = 256;
/// The address of the control page.
pub const CONTROL: i32 = 264;
/// The signal frame that `rt_sigreturn` is leaving.
pub const SIGNAL_FRAME: i32 = 272;
/// The program's `r11` in that frame.
pub const SIGNAL_R11: i32 = 280;
/// In a trace, the time-stamp counter as the last exit began.
pub const EXIT_TIME: i32 = 288;
/// In a trace, the time-stamp counter as the thread went on after an exit.
pub const RESUME_TIME: i32 = 296;
/// The time-stamp counter as the last system call began.
pub const SYSCALL_TIME: i32 = 304;
/// Where in the cache to go after a hooked system call that turns out to need no exit.
pub(crate) const AFTER_HOOK: i32 = 312;
/// The signals that whycpu has blocked for a moment, and that a thread must unblock if it detaches itself.
pub const DEFERRED_SIGNALS: i32 = 320;
/// The `EXIT_` code for as long as the thread waits for the service, which answers by storing 0.
pub const PENDING_EXIT: i32 = 384;
/// Set while the thread sleeps on [`PENDING_EXIT`]. The service must not clear it: by then it may have been set
/// for the next exit.
pub const SLEEPING: i32 = 388;
/// The address of the next word of the [`ACCESS_LOG`].
pub const ACCESS_CURSOR: i32 = 448;
/// Not 0 while the thread is in a system call, so that [`TOP_FRAME`] can be trusted even if it never comes back.
pub const IN_KERNEL: i32 = 456;
/// The indices of a gather or scatter whose addresses are being logged.
pub(crate) const VECTOR_INDICES: i32 = 512;
/// Where calls are logged: the complement of each return address, by the low 16 bits of the stack pointer.
/// The odd offset keeps the processor from mistaking loads for recent stores to the stack.
pub(crate) const RETURNS: i32 = 0x1500;
/// The continuation that goes with each entry of [`RETURNS`].
pub(crate) const CONTINUATIONS: i32 = 0x12a80;

// The values of `EXIT_CODE`; see `ExitReason`. With 0, the thread rings its doorbell and does not wait.
pub(crate) const EXIT_LOG_FULL: u32 = 1;
pub(crate) const EXIT_LOOKUP_MISS: u32 = 2;
/// The reason is in the table of exits, under the number in [`TAG`].
pub const EXIT_NUMBERED: u32 = 3;
pub(crate) const EXIT_BEFORE_SYSCALL: u32 = 4;
pub(crate) const EXIT_AFTER_SYSCALL: u32 = 5;
/// A signal handler has returned.
pub const EXIT_AFTER_SIGNAL: u32 = 6;
pub(crate) const EXIT_TREE_FULL: u32 = 7;
pub(crate) const EXIT_UNEXPECTED_RETURN: u32 = 8;
pub(crate) const EXIT_STACK_SWITCH: u32 = 9;

/// Where the kernel's `ucontext_t` has `r11`.
pub const UCONTEXT_R11: i32 = 64;
/// Where it has `rip`.
pub const UCONTEXT_RIP: i32 = 168;
