//! Steps out of the code that PCRE compiles a regular expression to.
//!
//! A pattern is one function, with no frame pointer and no table. Its prologue tells the size of its frame:
//!
//! ```text
//! push rbx; push r15; push r14; push r13; push rbp; mov rbx, rdi; sub rsp, SIZE
//! ```

use crate::pages::{PAGE, Pages};
use crate::pushes::{R13, R14, R15, RBP, RBX, native_caller};
use whycpu_symbols::{GeneratedFrame, Registers};

const PUSHED: [u8; 5] = [RBX, R15, R14, R13, RBP];
/// The prologue up to the opcode of its `sub`.
const PROLOGUE: &[u8] = b"\x53\x41\x57\x41\x56\x41\x55\x55\x48\x89\xfb\x48";
const MAX_PAGES: u64 = 128;

/// The registers of the caller of a `frame` that has `frame_bytes`.
pub(super) fn caller(frame: &GeneratedFrame, frame_bytes: u64) -> Option<Registers> {
    let words = PUSHED.len() as u64 + frame_bytes / 8;
    // Its subroutines keep their return addresses on top of the frame.
    let in_body = [words, words + 1, words + 2].into_iter();
    in_body.chain(0..=PUSHED.len() as u64).find_map(|words| native_caller(frame, words, &PUSHED))
}

/// What the last prologue that begins at or before `address` subtracts from the stack pointer.
pub(super) fn frame_bytes(pages: &mut Pages, address: u64) -> Option<u64> {
    let mut end = address.checked_add(1)?;
    for _ in 0..MAX_PAGES {
        let start = end.checked_sub(1)? & !(PAGE as u64 - 1);
        let code = pages.copy(start, end - start + PROLOGUE.len() as u64 - 1)?;
        if let Some(offset) = memchr::memmem::rfind(&code, PROLOGUE) {
            let subtraction = start + (offset + PROLOGUE.len()) as u64;
            return match pages.byte(subtraction, 0)? {
                0x83 => pages.byte(subtraction, 2).map(u64::from),
                0x81 => pages.int(subtraction, 2).map(u64::from),
                _ => None,
            };
        }
        end = start;
    }
    None
}
