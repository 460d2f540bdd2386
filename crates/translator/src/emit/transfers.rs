//! Emits the instructions that end a block: jumps, branches, calls, returns and system calls.

use super::blocks::{DirectExit, FragmentEmitter};
use crate::decode::{CodeKind, DecodedInstruction, Successor};
use crate::layout::{CacheOffset, Gpr, RegisterSet, TAG_CALL};
use crate::plan::{BlockCounters, MayClobber};
use crate::tables::{DetachRecord, ExitReason, SiteEvent, Tier, TransferKind};
use crate::x86::x86;
use whycpu_address::RunAddress;

/// How far back from its start a two-byte jump reaches.
const SHORT_JUMP_REACH: u32 = 126;

impl<A: Copy> FragmentEmitter<'_, A> {
    pub(super) fn fall_through(&mut self, next: Successor) {
        if matches!(next, Successor::Outside(_)) && self.routines.instrumentation.timestamps {
            self.code.note_branch_offset(None);
        }
        self.go_on(next);
    }

    pub(super) fn direct_jump(&mut self, decoded: &DecodedInstruction, target: Successor) {
        if !self.comes_next(target) {
            self.note_offset_if_leaving(decoded, target);
            let start = self.code.here();
            self.jump(target);
            self.mark_replaced(start, start, RegisterSet::EMPTY);
        }
    }

    pub(super) fn branch(
        &mut self,
        decoded: &DecodedInstruction,
        is_inverted: bool,
        taken: Successor,
        next: Successor,
        counters: BlockCounters,
    ) {
        self.note_offset_if_leaving(decoded, taken);
        let bytes = self.graph.reader.decoded(decoded.address()..decoded.next_address());
        let start = self.code.here();
        let take = |emitter: &mut Self, short: &[u8], long: &[u8]| match counters.taken {
            Some(edge) => {
                let jump = emitter.code.put(long).rel32();
                emitter.emitted.counted_branches.push((jump, edge, taken, emitter.emitted.branch))
            }
            None => emitter.transfer(short, long, taken),
        };
        if let Some(condition) = self.condition_of(decoded) {
            // The lowest bit of a condition inverts it.
            let condition = condition ^ u8::from(is_inverted);
            take(self, &[0x70 | condition, 0], &[0x0f, 0x80 | condition, 0, 0, 0, 0]);
            self.mark_replaced(start, start, RegisterSet::EMPTY);
        } else {
            // `loop` and `jrcxz` have no long form, so they lead to a jump.
            let is_taken = self.code.put(bytes).rel8();
            self.mark_replaced(start, start, RegisterSet::EMPTY);
            let is_not_taken = self.code.jump_short();
            self.code.bind(is_taken);
            take(self, x86!("jmp 9f"), x86!("{{disp32}} jmp 9f"));
            self.code.bind(is_not_taken);
        }
        if let Some(edge) = counters.not_taken {
            self.count(edge, MayClobber::before(self.graph, next));
        }
        self.go_on(next);
    }

    /// The condition of a `jcc`, which is the low four bits of its opcode.
    pub(super) fn condition_of(&self, decoded: &DecodedInstruction) -> Option<u8> {
        let bytes = self.graph.reader.decoded(decoded.address()..decoded.next_address());
        let from_end = if decoded.instruction.is_jcc_short() { 2 } else { 5 };
        decoded.instruction.is_jcc_short_or_near().then(|| bytes[bytes.len() - from_end] & 15)
    }

    /// A real `call` keeps the processor's prediction of returns right. The entry stub gets the program's return
    /// address in `rax`, or after a lookup in `RETURN_ADDRESS`.
    pub(super) fn call(&mut self, decoded: &DecodedInstruction, next: Successor) {
        self.note_offset(decoded);
        let (start, return_address) = (self.code.here(), decoded.next_address().0);
        self.note_branch();
        if decoded.instruction.is_call_near() {
            let core = self.code.spill_rax().load_constant(Gpr::RAX, return_address).here();
            self.direct_exit(
                x86!("call 9f"),
                RunAddress(decoded.instruction.near_branch64()),
                TransferKind::Call,
            );
            self.mark_replaced(start, core, RegisterSet::of(Gpr::RAX));
        } else {
            self.load_target(decoded, start);
            self.code.load_constant(Gpr::RCX, return_address);
            let core = self.code.put(x86!("mov [r11 + {RETURN_ADDRESS}], rcx")).look_up(TAG_CALL).here();
            self.code.put(x86!("call rax"));
            self.mark_replaced(start, core, RegisterSet::RAX_RCX);
        }
        if self.routines.instrumentation.logs_calls() {
            let site = self.add_inflow_site(SiteEvent::Arrival(self.on_return), next, 0);
            self.code.logged_continuation(site);
        } else {
            self.code.continuation();
        }
        // If the call is the function's last instruction, it is a return that leads to the next one.
        self.emitted.branch = None;
        self.go_on(next);
    }

    pub(super) fn indirect_jump(&mut self, decoded: &DecodedInstruction) {
        self.note_offset(decoded);
        let start = self.code.here();
        self.note_branch();
        self.load_target(decoded, start);
        let from = self.function.key;
        let tag = self.tables.tag(if self.graph.moves_stack {
            let may_return = self.graph.returns_by_jump && self.function.kind == CodeKind::Unnamed;
            TransferKind::NonLocalJump { from, may_return }
        } else {
            TransferKind::Jump { from: Some(from) }
        });
        self.code.look_up(tag).put(x86!("jmp rax"));
    }

    pub(super) fn ret(&mut self, decoded: &DecodedInstruction) {
        if self.fragment.tier == (Tier::Leaf { keeps_return_address: true }) {
            return self.code.return_from_leaf();
        }
        let start = self.code.here();
        let core = self.code.spill_rax().here();
        self.code.put(x86!("mov rax, [rsp]"));
        self.mark_replaced(start, core, RegisterSet::of(Gpr::RAX));
        let pops_arguments = decoded.instruction.op_count() > 0;
        if pops_arguments {
            self.code.put(x86!("lea rsp, [rsp + 0x1000]")).with(decoded.instruction.immediate16().into());
        }
        self.code.jump().towards(if self.fragment.is_leaf() {
            self.routines.ret_from_leaf
        } else if let Some(script) = self.routines.script.filter(|_| self.function.is_evaluator) {
            script.ret
        } else if (self.graph.moves_stack || self.graph.follows_stack_switch) && !pops_arguments {
            self.routines.ret_after_switch
        } else {
            self.routines.ret
        });
    }

    pub(super) fn system_call(&mut self, decoded: &DecodedInstruction, next: Successor) {
        let address = decoded.address();
        let exit = self.tables.add_exit(ExitReason::BeforeSystemCall(address), DetachRecord::at(address));
        let own = i32::from(self.fragment.is_counted);
        let event = SiteEvent::SystemCall { fragment: self.id, block: self.emitted.point.block };
        let site = self.add_inflow_site(event, next, own);
        self.fragment.system_calls.push((site, address));
        self.code.system_call(self.routines, exit, site, decoded.next_address());
        // Where calls are logged, the log's reader does this.
        if !self.routines.instrumentation.logs_calls() {
            self.code.add_to_total(own - self.potential(next), MayClobber::Nothing);
        }
        self.go_on(next);
    }

    /// Spills `rax` and `rcx`, and sets `rax` to the target of an indirect call or jump whose code began at `start`.
    fn load_target(&mut self, decoded: &DecodedInstruction, start: CacheOffset) {
        self.code.spill_rax();
        self.rewritten(decoded, start);
        self.code.spill_rcx();
        if self.routines.instrumentation.simulates() {
            self.code.log_target();
        }
    }

    /// Whether control gets to `successor` by falling through.
    fn comes_next(&self, successor: Successor) -> bool {
        let next = self.fragment.starts.len();
        successor == Successor::Block(next) && self.entry_stub_before(next).is_none()
    }

    fn go_on(&mut self, successor: Successor) {
        if !self.comes_next(successor) {
            self.jump(successor);
        }
    }

    pub(super) fn jump(&mut self, successor: Successor) {
        self.transfer(x86!("jmp 9f"), x86!("{{disp32}} jmp 9f"), successor);
    }

    /// Emits a jump, in its `short` form if it is known to reach.
    fn transfer(&mut self, short: &[u8], long: &[u8], successor: Successor) {
        match successor {
            Successor::Block(block) => match self.fragment.starts.get(block) {
                Some(&start) if self.code.here() - start <= SHORT_JUMP_REACH => {
                    let jump = self.code.put(short).rel8();
                    self.code.aim_short(jump, start);
                }
                _ => self.emitted.jumps.push((self.code.put(long).rel32(), block)),
            },
            Successor::Outside(address) => {
                let source_matters = self.function.may_own(address) || self.function.kind == CodeKind::Part;
                let from = source_matters.then_some(self.function.key);
                if self.function.kind != CodeKind::Function || !self.function.bounds.contains(&address) {
                    self.note_branch();
                }
                self.direct_exit(long, address, TransferKind::Jump { from });
            }
        }
    }

    fn direct_exit(&mut self, instruction: &[u8], target: RunAddress, kind: TransferKind) {
        let jump = self.code.align_patchable(instruction.len() as u32).put(instruction).rel32();
        self.emitted.exits.push(DirectExit { jump, target, kind });
    }

    fn note_offset_if_leaving(&mut self, decoded: &DecodedInstruction, successor: Successor) {
        if matches!(successor, Successor::Outside(_)) {
            self.note_offset(decoded);
        }
    }

    /// Notes the instruction that ends the block as the call site of what is entered next. A trace has its own way.
    fn note_branch(&mut self) {
        if !self.routines.instrumentation.timestamps {
            self.code.note_branch(self.emitted.branch.map(|address| self.function.bias.linked(address)));
        }
    }

    /// In a trace, notes where in its function a call or jump lies.
    fn note_offset(&mut self, decoded: &DecodedInstruction) {
        if !self.routines.instrumentation.timestamps {
            return;
        }
        let offset = self.function.offset_of(decoded.address());
        match decoded.instruction.is_jmp_near_indirect() {
            // The jump in a PLT stub keeps the offset of the call to it.
            true if offset.is_none() => {}
            // After unwinding, the function that jumps is no longer the caller.
            true if self.graph.moves_stack => self.code.note_branch_offset(None),
            _ => self.code.note_branch_offset(offset),
        }
    }
}
