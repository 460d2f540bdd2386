//! Follows a call through the thread's tree of calling contexts.
//!
//! Each sequence may overwrite `rcx`, and the flags where `flags_dead` is set.

use crate::layout::{CacheOffset, Gpr, SharedRoutines, bucket_of_site, encode_branch, key_of_site};
use crate::tables::SiteId;
use crate::x86::{Assembler, Rel32, x86};
use whycpu_address::LinkAddress;

/// Out-of-line code for a call whose node is not first in its bucket, or that has no room for a frame. It has the
/// `find_child` routine put that right, and then tries again.
pub struct NodeMissStub {
    start: CacheOffset,
    retry: Rel32,
    site: SiteId,
    is_tail_call: bool,
}

impl Assembler {
    /// Must go where nothing falls through, shortly before the sequence that it serves. Overwrites `rax`.
    pub fn node_miss_stub(
        &mut self,
        routines: &SharedRoutines,
        site: SiteId,
        is_tail_call: bool,
    ) -> NodeMissStub {
        let start = self.here();
        self.put(x86!("mov dword ptr [r11 + {SEARCH_KEY}], 0x1000")).with(key_of_site(site));
        let retry = self.put(x86!("lea rax, [rip + 0x1000]")).rel32();
        self.jump().towards(if is_tail_call { routines.find_tail_callee } else { routines.find_callee });
        NodeMissStub { start, retry, site, is_tail_call }
    }

    /// Makes `stub` come back here.
    pub fn retry_from_here(&mut self, stub: &NodeMissStub) -> &mut Self {
        self.aim(stub.retry, self.here());
        self
    }

    /// Goes to `stub` if the shadow stack is full.
    pub fn check_room_for_frame(&mut self, stub: &NodeMissStub, flags_dead: bool) -> &mut Self {
        match flags_dead {
            true => self.put(x86!("test r10w, r10w", "je 9f")),
            false => self.put(x86!("movzx ecx, r10w", "jrcxz 9f")),
        };
        let full = self.rel8();
        self.aim_short(full, stub.start);
        self
    }

    /// Counts a call or tail jump in the node for `BRANCH` and the site of `stub`, and sets `rax` to that node.
    ///
    /// All calls from one context share a parent, however that context was entered. A tail jump is a child of the
    /// frame's own node, since the call that led there stays in progress.
    pub fn count_call(&mut self, stub: &NodeMissStub, flags_dead: bool) -> &mut Self {
        let key = u64::from(key_of_site(stub.site)) << 32;
        self.put(x86!("mov eax, [r10 + {FRAME_NODE}]"));
        if !stub.is_tail_call {
            self.follow_redirection();
        }
        if flags_dead {
            self.load_constant(Gpr::RCX, key);
            self.put(x86!("add rcx, [r11 + {BRANCH}]", "add al, cl", "mov eax, [r11 + rax + 0x1000]"));
            self.with(bucket_of_site(stub.site));
            let other = self.put(x86!("cmp rcx, [r11 + rax + {NODE_KEY}]", "jne 9f")).rel8();
            self.aim_short(other, stub.start);
            return self.put(x86!("inc qword ptr [r11 + rax + {NODE_CALLS}]"));
        }
        self.put(x86!(
            "mov [r11 + {RDX}], rdx",
            "mov rdx, [r11 + {BRANCH}]",
            "lea ecx, [rax + rdx]",
            "mov al, cl",
            "mov eax, [r11 + rax + 0x1000]"
        ));
        self.with(bucket_of_site(stub.site)).load_constant(Gpr::RCX, key);
        self.put(x86!(
            "lea rdx, [rdx + rcx + 1]",
            "mov rcx, [r11 + rax + {NODE_KEY}]",
            "not rcx",
            "lea rcx, [rcx + rdx]",
            "mov rdx, [r11 + {RDX}]"
        ));
        let found = self.jump_if_rcx_is_zero();
        self.jump().towards(stub.start);
        self.bind(found);
        self.put(x86!(
            "mov rcx, [r11 + rax + {NODE_CALLS}]",
            "lea rcx, [rcx + 1]",
            "mov [r11 + rax + {NODE_CALLS}], rcx"
        ))
    }

    /// From the node in `eax` to the one that stands in for it.
    pub fn follow_redirection(&mut self) -> &mut Self {
        self.put(x86!("mov eax, [r11 + rax + {NODE_TARGET}]"))
    }

    /// For a tail call: gives the innermost frame to the node in `rax`. Charges the running total to the node that
    /// had it and to the caller's frame, as a return would. Overwrites `rax`.
    pub fn replace_node(&mut self, flags_dead: bool) -> &mut Self {
        self.put(x86!(
            "mov ecx, [r10 + {FRAME_NODE}]",
            "mov [r10 + {FRAME_NODE}], rax",
            "mov rax, [r10 + {FRAME_TOTAL}]"
        ));
        if flags_dead {
            return self.put(x86!(
                "add [r11 + rcx + {NODE_COST}], rax",
                "add [r10 - {FRAME_BYTES} + {FRAME_TOTAL}], rax"
            ));
        }
        self.put(x86!(
            "mov [r11 + {RDX}], rdx",
            "mov rdx, [r11 + rcx + {NODE_COST}]",
            "lea rdx, [rax + rdx]",
            "mov [r11 + rcx + {NODE_COST}], rdx",
            "mov rdx, [r10 - {FRAME_BYTES} + {FRAME_TOTAL}]",
            "lea rdx, [rax + rdx]",
            "mov [r10 - {FRAME_BYTES} + {FRAME_TOTAL}], rdx",
            "mov rdx, [r11 + {RDX}]",
        ))
    }

    /// Notes which call or jump is about to be taken, for the entry stub that it leads to.
    pub fn note_branch(&mut self, address: Option<LinkAddress>) {
        self.put(x86!("mov qword ptr [r11 + {BRANCH}], 0x1000")).with(address.map_or(0, encode_branch));
    }
}
