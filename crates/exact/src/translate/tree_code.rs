//! The code by which a thread follows its own calling contexts; see `tree` for the data.
//!
//! "The trio" is `rax`, `rcx` and `rdx`. No sequence changes a flag unless it is told that it may.

use super::assembler::{Assembler, Far, Offset, x86};
use super::layout::{BUCKETS, NODE_BUCKETS};
use super::runtime::Runtime;

/// A stub that has the thread's tree searched or extended, and then tries again.
pub struct Finder {
    start: Offset,
    retry: Far,
    key: u32,
}

/// What a node holds to say which site made it: the site, and where its parent keeps such children.
fn key_of(site: u32) -> u32 {
    site << 8 | (NODE_BUCKETS + 4 * (site % BUCKETS))
}

pub fn site_of(key: u32) -> u32 {
    key >> 8
}

impl Assembler {
    pub fn spill_rdx(&mut self) -> &mut Self {
        self.put(x86!("mov [r11 + {RDX}], rdx"))
    }

    pub fn restore_trio(&mut self) -> &mut Self {
        self.restore_pair().put(x86!("mov rdx, [r11 + {RDX}]"))
    }

    /// Goes where nothing falls through, shortly before the sequence that it serves. Site 0 only makes room.
    pub fn finder(&mut self, runtime: &Runtime, site: u32) -> Finder {
        let (start, key) = (self.here(), key_of(site));
        let retry = self.set(1, key.into()).put(x86!("lea rdx, [rip + 0x1000]")).far();
        self.jump().towards(runtime.find_child);
        Finder { start, retry, key }
    }

    /// Sets `rdx` to the top frame. With `needs_room`, there is space for another above it. Overwrites `rcx`.
    pub fn top_frame(&mut self, finder: &Finder, needs_room: bool) {
        self.aim(finder.retry, self.here());
        self.put(x86!("mov rdx, [r11 + {TOP}]"));
        if needs_room {
            let full = self.put(x86!("movzx ecx, dx")).jump_if_rcx_is_zero();
            self.aim_near(full, finder.start);
        }
    }

    /// Counts a call from the node of the frame in `rdx`, and sets `ecx` to the node that it leads to.
    /// Overwrites `rdx`.
    pub fn follow_link(&mut self, finder: &Finder, flags_dead: bool) {
        self.put(x86!("mov edx, [rdx + {FRAME_NODE}]", "mov edx, [r11 + rdx + 1]"))
            .ending_in([finder.key as u8]);
        if flags_dead {
            let other = self
                .put(x86!("cmp dword ptr [r11 + rdx + {NODE_KEY}], 0x1000"))
                .with(finder.key)
                .put(x86!("jne 9f"))
                .near();
            self.aim_near(other, finder.start);
            self.put(x86!("inc qword ptr [r11 + rdx + {NODE_CALLS}]"));
        } else {
            self.put(x86!("mov ecx, [r11 + rdx + {NODE_KEY}]", "lea ecx, [rcx + 0x1000]"))
                .with(finder.key.wrapping_neg());
            let (found, other) = (self.jump_if_rcx_is_zero(), self.jump_near());
            self.aim_near(other, finder.start);
            self.bind(found);
            self.put(x86!(
                "mov rcx, [r11 + rdx + {NODE_CALLS}]",
                "lea rcx, [rcx + 1]",
                "mov [r11 + rdx + {NODE_CALLS}], rcx"
            ));
        }
        self.put(x86!("mov ecx, [r11 + rdx + {NODE_TARGET}]", "mov rdx, [r11 + {TOP}]"));
    }

    /// Just after a call: opens a frame for node `ecx` above the one in `rdx`, and replaces the continuation
    /// on the stack with the original return address in `rax`. Leaves the caller's node in `eax`.
    pub fn push_frame(&mut self) -> &mut Self {
        self.put(x86!(
            "mov [rdx + {FRAME_BYTES} + {FRAME_NODE}], ecx",
            "pop qword ptr [rdx + {FRAME_BYTES} + {FRAME_CONTINUATION}]",
            "push rax",
            "not rax",
            "mov [rdx + {FRAME_BYTES} + {FRAME_RETURN}], rax",
            "mov [rdx + {FRAME_BYTES} + {FRAME_SLOT}], esp",
            "mov eax, [rdx + {FRAME_NODE}]",
            "lea rdx, [rdx + {FRAME_BYTES}]",
            "mov [r11 + {TOP}], rdx",
        ))
    }

    /// Gives the frame in `rdx` to node `ecx`. Leaves the node that had it in `eax`.
    pub fn replace_node(&mut self) -> &mut Self {
        self.put(x86!("mov eax, [rdx + {FRAME_NODE}]", "mov [rdx + {FRAME_NODE}], ecx"))
    }

    /// Adds the running total to the cost of node `eax`. Overwrites `rcx` and `rdx`.
    pub fn charge(&mut self, flags_dead: bool) -> &mut Self {
        self.put(x86!("mov rcx, [r11 + {TOTAL}]"));
        if flags_dead {
            return self.put(x86!("add [r11 + rax + {NODE_COST}], rcx"));
        }
        self.put(x86!(
            "mov rdx, [r11 + rax + {NODE_COST}]",
            "lea rcx, [rcx + rdx]",
            "mov [r11 + rax + {NODE_COST}], rcx"
        ))
    }

    /// Starts the running total afresh, at a place where it is short by `potential`.
    pub fn reset_total(&mut self, potential: i32) -> &mut Self {
        self.put(x86!("mov qword ptr [r11 + {TOTAL}], 0x1000")).with(potential.wrapping_neg() as u32)
    }
}

impl Runtime {
    /// Brings the child with key `ecx` to the front of its chain in the running node, making it if need be,
    /// and jumps to `rdx`. Where there is no room for a node or a frame, asks for some. Keeps `rax`.
    pub(super) fn find_child(&mut self, code: &mut Assembler, ask: Offset) {
        self.find_child = code.here();
        code.put(x86!(
            "mov [r11 + {RESUME}], rdx",
            "mov [r11 + {KEPT}], rax",
            "mov [r11 + {RBX}], rbx",
            "mov ebx, ecx",
            "not ebx",
            "movzx eax, cl",
            "mov rdx, [r11 + {TOP}]",
            "movzx ecx, dx",
            "jrcxz 7f",
            "mov edx, [rdx + {FRAME_NODE}]",
            "lea eax, [rax + rdx]",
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
            "mov rax, [r11 + {KEPT}]",
            "mov rbx, [r11 + {RBX}]",
            "jmp qword ptr [r11 + {RESUME}]",
            "5: mov edx, [r11 + {FREE}]",
            "movzx ecx, dx",
            "jrcxz 6f",
            "not ebx",
            "mov [r11 + rdx + {NODE_KEY}], ebx",
            "mov [r11 + rdx + {NODE_TARGET}], edx",
            "mov ecx, [r11 + {BUCKET}]",
            "mov [r11 + rdx + {NODE_PARENT}], ecx",
            "lea ecx, [rdx + {NODE_BYTES}]",
            "mov [r11 + {FREE}], ecx",
            "jmp 4b",
            "6: mov rax, [r11 + {KEPT}]",
            "mov rbx, [r11 + {RBX}]",
            "mov dword ptr [r11 + {ASKED}], {ASK_TREE_ROOM}",
        ));
        code.jump().towards(ask);
    }

    /// The stack holds original return addresses, so that unwinders work and a thread can go native at any
    /// time. If the one in `rax` is the top frame's, this closes the frame and swaps in its continuation for
    /// the length of one `ret`, which the processor then predicts. `rax` is the same afterwards.
    pub(super) fn return_from_frame(&mut self, code: &mut Assembler, ask: Offset) {
        // After a switch of stacks, the same return address may be another fiber's.
        self.ret_after_switch = code.here();
        code.spill_rcx().spill_rdx();
        code.put(x86!(
            "mov rdx, [r11 + {TOP}]",
            "mov ecx, [rdx + {FRAME_SLOT}]",
            "not ecx",
            "lea ecx, [rsp + rcx + 1]"
        ));
        let same_stack = code.jump_if_rcx_is_zero();
        let elsewhere = code.put(x86!("mov dword ptr [r11 + {ASKED}], {ASK_SWITCH}")).jump_near();
        let unexpected = code.here();
        code.put(x86!("mov dword ptr [r11 + {ASKED}], {ASK_RETURN}"));
        code.bind(elsewhere);
        code.put(x86!("mov [r11 + {KEY}], rax")).restore_trio().jump().towards(ask);

        code.align(32);
        self.ret = code.here();
        code.spill_rcx().spill_rdx().put(x86!("mov rdx, [r11 + {TOP}]"));
        code.bind(same_stack);
        code.put(x86!("mov rcx, [rdx + {FRAME_RETURN}]", "lea rcx, [rcx + rax + 1]"));
        let (expected, other) = (code.jump_if_rcx_is_zero(), code.jump_near());
        code.aim_near(other, unexpected);
        code.bind(expected);
        code.put(x86!(
            "mov [r11 + {KEY}], rax",
            "mov rcx, [rdx + {FRAME_CONTINUATION}]",
            "mov [rsp], rcx",
            "mov eax, [rdx + {FRAME_NODE}]",
            "lea rdx, [rdx - {FRAME_BYTES}]",
            "mov [r11 + {TOP}], rdx",
        ));
        code.charge(false).put(x86!(
            "mov rcx, [r11 + {RCX}]",
            "mov rdx, [r11 + {RDX}]",
            "mov rax, [r11 + {KEY}]",
            "ret"
        ));
    }
}
