//! Markers that tell `whycpu exact` what to count on the calling thread, and on those that it starts. The codes
//! are those of `whycpu.h`.
#![allow(unsafe_code)]

use core::marker::PhantomData;

/// Switches the counting on; see `--start-off`.
#[inline(always)]
pub fn on() {
    request(0, "");
}

/// Switches the counting off.
#[inline(always)]
pub fn off() {
    request(1, "");
}

/// Begins a named region, which ends when the result is dropped. A name has at most 256 bytes.
///
/// ```
/// let _parsing = whycpu_markers::region("parse");
/// ```
#[inline(always)]
pub fn region(name: &str) -> Region {
    request(2, name);
    Region(PhantomData)
}

/// An open region. It belongs to its thread, and must end before those around it.
#[derive(Debug)]
#[must_use = "the region ends when this is dropped"]
pub struct Region(PhantomData<*const ()>);

impl Drop for Region {
    #[inline(always)]
    fn drop(&mut self) {
        request(3, "");
    }
}

#[inline(always)]
fn request(code: usize, text: &str) {
    let _request = [0x5743_0000 + code, text.as_ptr().expose_provenance(), text.len(), 0, 0, 0];
    // SAFETY: the rotations add up to two full turns, so the instructions change nothing but the flags.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        core::arch::asm!(
            "rol rdi, 3", "rol rdi, 13", "rol rdi, 61", "rol rdi, 51", "xchg rbx, rbx",
            in("rax") &_request, out("rdx") _, options(nostack),
        );
    }
    // SAFETY: as above.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        core::arch::asm!(
            "ror x12, x12, #3", "ror x12, x12, #13", "ror x12, x12, #51", "ror x12, x12, #61", "orr x10, x10, x10",
            in("x4") &_request, out("x3") _, options(nostack),
        );
    }
}
