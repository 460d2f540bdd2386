//! Counts a request as an allocator is entered. `layout/allocations.rs` explains the method.
//!
//! Each sequence overwrites `rax`, `rcx` and the flags, which no function that follows the ABI expects to be kept.

use crate::layout::{Gpr, SharedRoutines};
use crate::tables::SiteId;
use crate::x86::{Assembler, x86};

/// Where an allocator is told how many bytes are wanted.
#[derive(Clone, Copy, Debug)]
pub struct RequestedSize {
    /// The size, or that of an element.
    pub size: Gpr,
    /// The number of elements.
    pub elements: Option<Gpr>,
    /// A size that needs more bits than this counts as 0.
    pub bits: u8,
}

impl Assembler {
    /// Counts the request in the tree, unless another allocator has made it. The allocator's frame is the innermost,
    /// or if it `is_leaf`, the new one.
    pub fn count_request(&mut self, requested: RequestedSize, is_leaf: bool) {
        match is_leaf {
            true => self.put(x86!("lea rax, [r10 + {FRAME_BYTES}]")),
            false => self.put(x86!("mov rax, r10")),
        };
        self.put(x86!(
            "mov rcx, [r11 + {ALLOCATOR_FRAME}]",
            "cmp rcx, rax",
            "ja 9f",
            "cmp dword ptr [rcx + {FRAME_IN_ALLOCATOR}], -1",
            "{{disp32}} je 9f",
        ));
        let is_nested = self.rel32();
        self.put(x86!(
            "mov [r11 + {ALLOCATOR_FRAME}], rax",
            "mov dword ptr [rax + {FRAME_IN_ALLOCATOR}], -1"
        ));
        self.open_callers().load_requested_bytes(requested);
        self.put(x86!(
            "mov eax, [rax + {FRAME_NODE}]",
            "sub eax, {NODES}",
            "shr eax, 1",
            "inc qword ptr [r11 + rax + {HEAP_TOTALS}]",
            "add [r11 + rax + {HEAP_TOTALS} + 8], rcx",
            "inc qword ptr [r11 + {ALLOCATIONS}]",
            "add [r11 + {ALLOCATED_BYTES}], rcx",
        ));
        self.aim(is_nested, self.here());
    }

    /// Logs the size of the request. The log's reader tells whether another allocator has made it.
    pub fn log_request(&mut self, routines: &SharedRoutines, site: SiteId, requested: RequestedSize) {
        self.log_filled(routines, site, |code| {
            _ = code.load_requested_bytes(requested).put(x86!("mov [rax], rcx"))
        });
    }

    /// Makes the open nodes those of the callers of the frame in `rax`, which it keeps. `rcx` has the frame of the last
    /// request.
    fn open_callers(&mut self) -> &mut Self {
        self.put(x86!(
            "mov [r11 + {RDX}], rdx",
            "mov [r11 + {RBX}], rbx",
            "mov [r11 + {SCRATCH}], rsi",
            "mov rdx, [r11 + {ALLOCATIONS}]",
            "mov rbx, [r11 + {ALLOCATED_BYTES}]",
            "jmp 3f",
            // Closes the nodes of the frames that lay further in.
            "2: sub rcx, {FRAME_BYTES}",
            "mov esi, [rcx + {FRAME_OPEN_TOTALS}]",
            "mov dword ptr [rcx + {FRAME_OPEN_TOTALS}], 0",
            "add [r11 + rsi + {HEAP_TOTALS}], rdx",
            "add [r11 + rsi + {HEAP_TOTALS} + 8], rbx",
            "3: cmp rcx, rax",
            "ja 2b",
            "mov rcx, rax",
            "jmp 5f",
            // Going outwards, closes each frame's old node and opens its own, up to one that is open already.
            "4: mov byte ptr [rcx + {FRAME_IS_OPEN}], 1",
            "mov esi, [rcx + {FRAME_OPEN_TOTALS}]",
            "add [r11 + rsi + {HEAP_TOTALS}], rdx",
            "add [r11 + rsi + {HEAP_TOTALS} + 8], rbx",
            "mov esi, [rcx + {FRAME_NODE}]",
            "sub esi, {NODES}",
            "shr esi, 1",
            "mov [rcx + {FRAME_OPEN_TOTALS}], esi",
            "sub [r11 + rsi + {HEAP_TOTALS}], rdx",
            "sub [r11 + rsi + {HEAP_TOTALS} + 8], rbx",
            "5: sub rcx, {FRAME_BYTES}",
            "cmp byte ptr [rcx + {FRAME_IS_OPEN}], 0",
            "je 4b",
            "mov rdx, [r11 + {RDX}]",
            "mov rbx, [r11 + {RBX}]",
            "mov rsi, [r11 + {SCRATCH}]",
        ))
    }

    /// Sets `rcx` to the bytes that are asked for, and keeps `rax`. The program's `rcx` is spilled.
    fn load_requested_bytes(&mut self, RequestedSize { size, elements, bits }: RequestedSize) -> &mut Self {
        self.load_argument(size);
        let Some(elements) = elements else {
            let is_too_large = self.put(x86!("shr rcx, 2")).ending_in([bits]);
            return is_too_large.load_argument(size).put(x86!("je 9f", "mov ecx, 0"));
        };
        self.put(x86!("mov [r11 + {SCRATCH}], rax", "mov [r11 + {RDX}], rdx", "mov rax, rcx"));
        self.load_argument(elements).put(x86!("mul rcx", "mov rcx, rax", "shr rax, 2")).ending_in([bits]);
        self.put(x86!(
            "or rax, rdx",
            "mov rax, [r11 + {SCRATCH}]",
            "mov rdx, [r11 + {RDX}]",
            "je 9f",
            "mov ecx, 0"
        ))
    }
}
