//! Templates: machine code that is assembled when whycpu is compiled.
//!
//! Emitting an instruction is then a copy of a few bytes, and no encoder runs. The price is the crate's one
//! `unsafe` block, since only `asm!` gives access to the compiler's assembler.

/// The machine code of some instructions in Intel syntax, which may use the constants of `layout` that are listed
/// here. The label `9` is the end of the template. An operand that is filled in later is written as `0x1000` for
/// 32 bits, `1` for 8 bits, or `9f` for a jump.
macro_rules! x86 {
    ($($line:literal),+ $(,)?) => {
        x86!(@with [$($line),+]
            RAX RCX RDX RBX R10 R11
            LOG TARGET TAG RETURN_ADDRESS SYSCALL_NUMBER AFTER_SYSCALL RESUME FREE_NODE SEARCH_KEY SEARCH_BUCKET
            SEARCH_STEPS BRANCH BRANCH_OFFSET EXIT_CODE SCRATCH SAVED_REGISTERS TOP_FRAME DOORBELL CONTROL SIGNAL_FRAME
            SIGNAL_R11 EXIT_TIME RESUME_TIME SYSCALL_TIME AFTER_HOOK DEFERRED_SIGNALS PENDING_EXIT SLEEPING
            IN_KERNEL ACCESS_CURSOR ACCESS_LOG RETURNS CONTINUATIONS ANCHOR LOG_START RECORD_BYTES UCONTEXT_R11 UCONTEXT_RIP
            SERVICE_ASLEEP SPINS MAY_SLEEP HAS_CLOCK LAST_EXIT_CPU
            FRAME_BYTES FRAME_RETURN FRAME_CONTINUATION FRAME_NODE FRAME_LOGGED FRAME_SP FRAME_TOTAL
            NODE_BYTES NODE_KEY NODE_TARGET NODE_BUCKETS NODE_COST NODE_CALLS BUCKETS BUCKETS_OF_A_NODE
            ALLOCATOR_FRAME ALLOCATIONS ALLOCATED_BYTES FRAME_IS_OPEN FRAME_IN_ALLOCATOR FRAME_OPEN_TOTALS HEAP_TOTALS NODES
            TEXT AFTER_TEXT TEXT_IS_WANTED READABLE_PAGES
            SCRIPT_STATE SCRIPT_STATE_SLOT SCRIPT_STATE_IS_LOST SCRIPT_FRAME SCRIPT_KEY SCRIPT_FUNCTION SCRIPT_FUNCTIONS
            AFTER_SCRIPT FRAME_SCRIPT NO_SCRIPT_FRAME
            EXIT_LOG_FULL EXIT_LOOKUP_MISS EXIT_NUMBERED EXIT_BEFORE_SYSCALL EXIT_AFTER_SYSCALL EXIT_AFTER_SIGNAL
            EXIT_TREE_FULL EXIT_UNEXPECTED_RETURN EXIT_STACK_SWITCH
            TAG_RETURN CODE_BYTES SITE_DETACH_TABLE RESTORE_RAX RESTORE_RCX RESTORE_RETURN_ADDRESS)
    };
    (@with [$($line:literal),+] $($name:ident)+) => {{
        #[cfg(test)]
        $crate::x86::USED_TEMPLATES.with_borrow_mut(|used| used.insert((file!(), line!())));
        #[allow(unsafe_code)]
        // SAFETY: the instructions go to read-only data and do not run here. The two labels bound them.
        let bytes: &'static [u8] = unsafe {
            let (start, end): (*const u8, *const u8);
            std::arch::asm!(
                // `asm!` rejects an operand that is not used, so a comment uses them all.
                concat!("/*", $(" {", stringify!($name), "}",)+ " */"),
                ".pushsection .rodata", "8:", $($line),+, "9:", ".popsection",
                "lea {start}, [rip + 8b]", "lea {end}, [rip + 9b]",
                start = out(reg) start, end = out(reg) end,
                $($name = const $crate::layout::$name,)+
                options(pure, nomem, nostack, preserves_flags),
            );
            std::slice::from_raw_parts(start, end.addr() - start.addr())
        };
        bytes
    }};
}
pub(crate) use x86;

#[cfg(test)]
thread_local! {
    /// The file and line of each template that this thread has used, so that a test can tell that it has seen all.
    pub static USED_TEMPLATES: std::cell::RefCell<std::collections::BTreeSet<(&'static str, u32)>> =
        Default::default();
}
