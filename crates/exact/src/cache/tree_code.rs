//! The code by which a thread follows its own calling contexts; see `tree` for the data.
//!
//! No sequence changes a flag unless it is told that it may.

use super::assembler::{Assembler, Far, Near, Offset, x86};
use super::layout::{BUCKETS, BUCKETS_OF_A_NODE};
use super::runtime::Runtime;

/// A stub that has the thread's tree searched or extended, and then tries again.
pub struct Finder {
    start: Offset,
    retry: Far,
    site: u32,
}

/// From a node to the head of the chain that holds its child for `site`.
pub fn bucket_of(site: u32) -> u32 {
    BUCKETS + 4 * (site % BUCKETS_OF_A_NODE)
}

/// What a node holds to say which site made it. The low half leads to its bucket.
fn key_of(site: u32) -> u32 {
    (site / BUCKETS_OF_A_NODE) << 16 | (bucket_of(site) - BUCKETS)
}

pub fn site_of(key: u32) -> u32 {
    (key >> 16) * BUCKETS_OF_A_NODE + (key & 0xffff) / 4
}

impl Assembler {
    /// Goes where nothing falls through, shortly before the sequence that it serves.
    pub fn finder(&mut self, runtime: &Runtime, site: u32) -> Finder {
        let start = self.here();
        self.put(x86!("mov dword ptr [r11 + {WANTED}], 0x1000")).with(key_of(site));
        let retry = self.put(x86!("lea rax, [rip + 0x1000]")).far();
        self.jump().towards(runtime.find_child);
        Finder { start, retry, site }
    }

    /// Just after a call: begins a frame above the innermost, and replaces the continuation on the stack with
    /// the original return address in `rax`. Overwrites that.
    pub fn begin_frame(&mut self) -> &mut Self {
        self.put(x86!(
            "pop qword ptr [r10 + {FRAME_BYTES} + {FRAME_CONTINUATION}]",
            "push rax",
            "not rax",
            "mov [r10 + {FRAME_BYTES} + {FRAME_RETURN}], rax",
            "mov [r10 + {FRAME_BYTES} + {FRAME_SLOT}], esp",
        ))
    }

    /// Jumps if the innermost frame's return address is on top of the stack. Overwrites `rcx`.
    pub fn jump_if_stack_is_bare(&mut self) -> Near {
        self.put(x86!("mov ecx, [r10 + {FRAME_SLOT}]", "not ecx", "lea ecx, [rsp + rcx + 1]"))
            .jump_if_rcx_is_zero()
    }

    /// Jumps if the stack pointer lies above the innermost frame's return address, by up to 16 MiB. Overwrites `rcx`.
    pub fn jump_if_frame_is_left(&mut self) -> Near {
        self.put(x86!(
            "mov ecx, [r10 + {FRAME_SLOT}]",
            "not ecx",
            "lea ecx, [rsp + rcx]",
            "bswap ecx",
            "movzx ecx, cl"
        ))
        .jump_if_rcx_is_zero()
    }

    /// Where `finder` comes back to.
    pub fn retry(&mut self, finder: &Finder) -> &mut Self {
        self.aim(finder.retry, self.here());
        self
    }

    /// Makes sure that the frame that was begun is not the last. Overwrites the flags if it may, or else `rcx`.
    pub fn need_frame(&mut self, finder: &Finder, flags_dead: bool) -> &mut Self {
        let full = self
            .put(if flags_dead {
                x86!("test r10w, r10w", "je 9f")
            } else {
                x86!("movzx ecx, r10w", "jrcxz 9f")
            })
            .near();
        self.aim_near(full, finder.start);
        self
    }

    /// Counts a call from the innermost frame's node, and sets `eax` to the child that counted it. Overwrites
    /// the flags if it may, or else `rcx`.
    pub fn follow_link(&mut self, finder: &Finder, flags_dead: bool) -> &mut Self {
        let key = key_of(finder.site);
        self.put(x86!("mov eax, [r10 + {FRAME_NODE}]", "mov eax, [r11 + rax + 0x1000]"))
            .with(bucket_of(finder.site));
        if flags_dead {
            self.put(x86!("cmp dword ptr [r11 + rax + {NODE_KEY}], 0x1000")).with(key);
            let other = self.put(x86!("jne 9f")).near();
            self.aim_near(other, finder.start);
            self.put(x86!("inc qword ptr [r11 + rax + {NODE_CALLS}]"));
        } else {
            self.put(x86!("mov ecx, [r11 + rax + {NODE_KEY}]", "lea ecx, [rcx + 0x1000]"))
                .with(key.wrapping_neg());
            let (found, other) = (self.jump_if_rcx_is_zero(), self.jump_near());
            self.aim_near(other, finder.start);
            self.bind(found);
            self.put(x86!(
                "mov rcx, [r11 + rax + {NODE_CALLS}]",
                "lea rcx, [rcx + 1]",
                "mov [r11 + rax + {NODE_CALLS}], rcx"
            ));
        }
        self
    }

    /// From the node in `eax` to the one that runs after a call to it.
    pub fn redirect(&mut self) -> &mut Self {
        self.put(x86!("mov eax, [r11 + rax + {NODE_TARGET}]"))
    }

    /// Keeps the node in `eax` in the frame that was begun, which a leaf may yet open.
    pub fn enter_leaf(&mut self) -> &mut Self {
        self.put(x86!("mov [r10 + {FRAME_BYTES} + {FRAME_NODE}], eax"))
    }

    /// Returns from a leaf that cannot have changed its return address.
    pub fn return_from_leaf(&mut self) {
        self.spill_rax().put(x86!(
            "pop rax",
            "push qword ptr [r10 + {FRAME_BYTES} + {FRAME_CONTINUATION}]",
            "ret"
        ));
    }

    /// Opens the frame of a leaf. Overwrites `rax`.
    pub fn leave_leaf(&mut self) -> &mut Self {
        self.put(x86!("mov eax, [r10 + {FRAME_BYTES} + {FRAME_NODE}]")).redirect().open_frame()
    }

    /// Makes the frame that was begun the innermost, with node `eax`.
    pub fn open_frame(&mut self) -> &mut Self {
        self.put(x86!("lea r10, [r10 + {FRAME_BYTES}]", "mov [r10 + {FRAME_NODE}], eax"))
    }

    /// Gives the innermost frame to node `eax`, and charges the node that had it. Overwrites the pair.
    pub fn replace_node(&mut self, flags_dead: bool) -> &mut Self {
        self.put(x86!("mov ecx, [r10 + {FRAME_NODE}]", "mov [r10 + {FRAME_NODE}], eax"));
        if flags_dead {
            return self.put(x86!("mov rax, [r10 + {TOTAL}]", "add [r11 + rcx + {NODE_COST}], rax"));
        }
        self.put(x86!(
            "mov [r11 + {RDX}], rdx",
            "mov rdx, [r11 + rcx + {NODE_COST}]",
            "mov rax, [r10 + {TOTAL}]",
            "lea rax, [rax + rdx]",
            "mov [r11 + rcx + {NODE_COST}], rax",
            "mov rdx, [r11 + {RDX}]",
        ))
    }

    pub fn set_total(&mut self, total: i32) -> &mut Self {
        self.put(x86!("mov qword ptr [r10 + {TOTAL}], 0x1000")).with(total.cast_unsigned())
    }

    /// Where a return from a frame comes back to. Leaves below the stack what a native call would have.
    pub fn continuation(&mut self) {
        self.put(x86!("mov [rsp - 8], rax", "mov rax, [r11 + {RAX}]"));
    }
}

impl Runtime {
    /// Brings the `WANTED` child of the running node to the front of its chain, making it if need be, and
    /// jumps to `rax`. Where there is no room for a node or a frame, asks for some. Keeps the other registers.
    pub(super) fn find_child(&mut self, code: &mut Assembler, ask: Offset) {
        self.find_child = code.here();
        code.put(x86!(
            "mov [r11 + {RESUME}], rax",
            "mov [r11 + {KEPT}], rcx",
            "mov [r11 + {RDX}], rdx",
            "mov [r11 + {RBX}], rbx",
            "movzx ecx, r10w",
            "jrcxz 7f",
            "mov ebx, [r11 + {WANTED}]",
            "movzx eax, bx",
            "not ebx",
            "mov edx, [r10 + {FRAME_NODE}]",
            "lea eax, [rax + rdx + {BUCKETS}]",
            "mov [r11 + {BUCKET}], eax",
            // A second node for the same call does less harm than a long search.
            "mov dword ptr [r11 + {STEPS}], 100",
            // `eax` is the field that leads to the next candidate. A node's own is its first.
            "2: mov edx, [r11 + rax]",
            "mov ecx, edx",
            "jrcxz 5f",
            "mov ecx, [r11 + rdx + {NODE_KEY}]",
            "lea ecx, [rcx + rbx + 1]",
            "jrcxz 3f",
            "mov eax, edx",
            "mov ecx, [r11 + {STEPS}]",
            "jrcxz 5f",
            "lea ecx, [rcx - 1]",
            "mov [r11 + {STEPS}], ecx",
            "jmp 2b",
            "7: jmp 6f",
            "3: mov ecx, [r11 + rdx]",
            "mov [r11 + rax], ecx",
            "4: mov eax, [r11 + {BUCKET}]",
            "mov ecx, [r11 + rax]",
            "mov [r11 + rdx], ecx",
            "mov [r11 + rax], edx",
            "mov rcx, [r11 + {KEPT}]",
            "mov rdx, [r11 + {RDX}]",
            "mov rbx, [r11 + {RBX}]",
            "jmp qword ptr [r11 + {RESUME}]",
            "5: mov edx, [r11 + {FREE}]",
            "movzx ecx, dx",
            "jrcxz 6f",
            "not ebx",
            "mov [r11 + rdx + {NODE_KEY}], ebx",
            "mov [r11 + rdx + {NODE_TARGET}], edx",
            "mov ecx, [r11 + {BUCKET}]",
            "mov [r11 + rdx + {NODE_BUCKET}], ecx",
            "lea ecx, [rdx + {NODE_BYTES}]",
            "mov [r11 + {FREE}], ecx",
            "jmp 4b",
            "6: mov rcx, [r11 + {KEPT}]",
            "mov rdx, [r11 + {RDX}]",
            "mov rbx, [r11 + {RBX}]",
            "mov dword ptr [r11 + {ASKED}], {ASK_TREE_ROOM}",
        ));
        code.jump().towards(ask);
    }

    /// The stack holds original return addresses, so that unwinders work and a thread can go native at any
    /// time. If the one in `rax` is the innermost frame's, this closes the frame and swaps in its continuation
    /// for the length of one `ret`, which the processor then predicts. `rax` is the same afterwards.
    pub(super) fn return_from_frame(&mut self, code: &mut Assembler, ask: Offset) {
        // After a switch of stacks, the same return address may be another fiber's.
        self.ret_after_switch = code.here();
        let same_stack = code.spill_rcx().jump_if_stack_is_bare();
        let elsewhere = code.put(x86!("mov dword ptr [r11 + {ASKED}], {ASK_SWITCH}")).jump_near();
        let unexpected = code.here();

        code.put(x86!("mov dword ptr [r11 + {ASKED}], {ASK_RETURN}"));
        code.bind(elsewhere);
        code.put(x86!("mov [r11 + {KEY}], rax")).restore_pair().jump().towards(ask);

        code.align(64);
        self.ret = code.here();
        code.spill_rcx();
        code.bind(same_stack);
        code.put(x86!("mov rcx, [r10 + {FRAME_RETURN}]", "lea rcx, [rcx + rax + 1]"));
        let (expected, other) = (code.jump_if_rcx_is_zero(), code.jump_near());
        code.aim_near(other, unexpected);
        code.bind(expected);
        code.put(x86!(
            "mov ecx, [r10 + {FRAME_NODE}]",
            "mov rax, [r11 + rcx + {NODE_COST}]",
            "mov rcx, [r10 + {TOTAL}]",
            "lea rax, [rax + rcx]",
            "mov ecx, [r10 + {FRAME_NODE}]",
            "mov [r11 + rcx + {NODE_COST}], rax",
            "mov rax, [rsp]",
            "mov rcx, [r10 + {FRAME_CONTINUATION}]",
            "mov [rsp], rcx",
            "lea r10, [r10 - {FRAME_BYTES}]",
            "mov rcx, [r11 + {RCX}]",
            "ret"
        ));
        self.return_from_leaf(code, unexpected);
    }

    /// The same for a frame that was only begun, and so has nothing to charge.
    fn return_from_leaf(&mut self, code: &mut Assembler, unexpected: Offset) {
        code.align(32);
        self.ret_from_leaf = code.here();
        code.spill_rcx()
            .put(x86!("mov rcx, [r10 + {FRAME_BYTES} + {FRAME_RETURN}]", "lea rcx, [rcx + rax + 1]"));
        let expected = code.jump_if_rcx_is_zero();
        code.put(x86!("lea r10, [r10 + {FRAME_BYTES}]")).set_total(0).jump().towards(unexpected);
        code.bind(expected);
        code.put(x86!("mov rcx, [r10 + {FRAME_BYTES} + {FRAME_CONTINUATION}]", "mov [rsp], rcx"))
            .restore_rcx()
            .put(x86!("ret"));
    }
}
