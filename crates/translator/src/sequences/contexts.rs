//! Follows a call through the thread's tree of calling contexts.
//!
//! Where `flags_dead` is set, a sequence overwrites the flags. Otherwise it overwrites `rcx`.

use crate::layout::{CacheOffset, SharedRoutines, bucket_of_site, key_of_site};
use crate::tables::SiteId;
use crate::x86::{Assembler, Rel32, x86};

/// Out-of-line code for a call whose node is not first in its bucket, or that has no room for a frame. It has the
/// `find_child` routine put that right, and then tries again.
pub struct NodeMissStub {
    start: CacheOffset,
    retry: Rel32,
    site: SiteId,
}

impl Assembler {
    /// Must go where nothing falls through, shortly before the sequence that it serves. Overwrites `rax`.
    pub fn node_miss_stub(&mut self, routines: &SharedRoutines, site: SiteId) -> NodeMissStub {
        let start = self.here();
        self.put(x86!("mov dword ptr [r11 + {SEARCH_KEY}], 0x1000")).with(key_of_site(site));
        let retry = self.put(x86!("lea rax, [rip + 0x1000]")).rel32();
        self.jump().towards(routines.find_child);
        NodeMissStub { start, retry, site }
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

    /// Counts a call in the running node's child for the site of `stub`, and sets `eax` to that child.
    pub fn count_call(&mut self, stub: &NodeMissStub, flags_dead: bool) -> &mut Self {
        let key = key_of_site(stub.site);
        self.put(x86!("mov eax, [r10 + {FRAME_NODE}]", "mov eax, [r11 + rax + 0x1000]"));
        self.with(bucket_of_site(stub.site));
        if flags_dead {
            self.put(x86!("cmp dword ptr [r11 + rax + {NODE_KEY}], 0x1000")).with(key);
            let other = self.put(x86!("jne 9f")).rel8();
            self.aim_short(other, stub.start);
            self.put(x86!("inc qword ptr [r11 + rax + {NODE_CALLS}]"))
        } else {
            self.put(x86!("mov ecx, [r11 + rax + {NODE_KEY}]", "lea ecx, [rcx + 0x1000]"))
                .with(key.wrapping_neg());
            let (found, other) = (self.jump_if_rcx_is_zero(), self.jump_short());
            self.aim_short(other, stub.start);
            self.bind(found);
            self.put(x86!(
                "mov rcx, [r11 + rax + {NODE_CALLS}]",
                "lea rcx, [rcx + 1]",
                "mov [r11 + rax + {NODE_CALLS}], rcx"
            ))
        }
    }

    /// From the node in `eax`, which has counted a call, to the node that runs after it.
    pub fn follow_redirection(&mut self) -> &mut Self {
        self.put(x86!("mov eax, [r11 + rax + {NODE_TARGET}]"))
    }

    /// For a tail call: gives the innermost frame to the node in `eax`, and charges the running total to the node
    /// that had it. Overwrites both `rax` and `rcx`.
    pub fn replace_node(&mut self, flags_dead: bool) -> &mut Self {
        self.put(x86!("mov ecx, [r10 + {FRAME_NODE}]", "mov [r10 + {FRAME_NODE}], eax"));
        if flags_dead {
            return self.put(x86!("mov rax, [r10 + {FRAME_TOTAL}]", "add [r11 + rcx + {NODE_COST}], rax"));
        }
        self.put(x86!(
            "mov [r11 + {RDX}], rdx",
            "mov rdx, [r11 + rcx + {NODE_COST}]",
            "mov rax, [r10 + {FRAME_TOTAL}]",
            "lea rax, [rax + rdx]",
            "mov [r11 + rcx + {NODE_COST}], rax",
            "mov rdx, [r11 + {RDX}]",
        ))
    }
}
