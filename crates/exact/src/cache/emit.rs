//! Turns a draft into code.

use super::assembler::{Assembler, Far, Offset, x86};
use super::books::{Books, Errand, Event};
use super::discover::{Decoded, Draft, End, Target, Treatment};
use super::doors::Approach;
use super::entrance::{Builder, Built, Entrance};
use super::escape::Escape;
use super::flow::Edge;
use super::layout::TAG_CALL;
use super::plan::{Probes, block_scratch, edge_scratch};
use super::region::{Chord, Mark, MarkKind, Meter, Origin, Point, Region};
use super::runtime::Runtime;
use super::sequences::{Payload, Scratch};
use crate::code::{Arrival, Place, Shape};
use crate::instruction::SYSTEM_CALL_BYTES;
use iced_x86::Instruction;

const RAX: u16 = 1;
const PAIR: u16 = 3;

/// A jump or call that leaves the region, yet to be aimed.
pub struct Exit {
    pub far: Far,
    pub address: u64,
    pub approach: Approach,
}

/// Emits the blocks of one region.
pub struct Emitter<'a> {
    pub code: &'a mut Assembler,
    pub runtime: &'a Runtime,
    pub books: &'a mut Books,
    pub draft: &'a Draft,
    pub place: &'a Place,
    /// Where the cache lies in the target.
    pub base: u64,
    pub region: &'a mut Region,
    pub region_id: u32,
    /// What a return into this region means.
    pub returning: Arrival,
    /// Those that lie just before their blocks, in order of block.
    pub entrances: &'a [(usize, Entrance)],
    pub progress: Progress,
}

/// What has been emitted.
#[derive(Default)]
pub struct Progress {
    /// Where each block starts.
    pub starts: Vec<Offset>,
    pub exits: Vec<Exit>,
    pub entrances: Vec<Built>,
    forward: Vec<(Far, usize)>,
    /// Taken branches that are counted on the way.
    counted: Vec<(Far, Edge, Target)>,
    point: Point,
}

impl Progress {
    pub fn of(blocks: usize) -> Self {
        Self { starts: Vec::with_capacity(blocks), forward: Vec::with_capacity(blocks), ..Self::default() }
    }
}

impl Emitter<'_> {
    /// Without `probes`, every block logs itself.
    pub fn emit(mut self, probes: Option<&[Probes]>) -> Progress {
        for index in 0..self.draft.blocks.len() {
            self.block(index, probes.map(|probes| probes[index]));
        }
        for (far, edge, target) in std::mem::take(&mut self.progress.counted) {
            self.code.aim(far, self.code.here());
            if self.region.is_leaf() {
                let counter = self.counter_on(edge);
                self.code.spill_rax().leave_leaf().set_total(self.region.tree.increment(&edge));
                self.code.count(counter, 0, Scratch::Rax);
                self.code.restore_rax();
            } else {
                self.count(edge, edge_scratch(self.draft, target));
            }
            self.jump(target);
        }
        for &(far, block) in &self.progress.forward {
            self.code.aim(far, self.progress.starts[block]);
        }
        self.progress
    }

    fn block(&mut self, index: usize, probes: Option<Probes>) {
        let draft = self.draft;
        let block = &draft.blocks[index];
        self.progress.point = Point::start_of(index);
        if let Some(entrance) = self.entrance_before(index) {
            let (potential, flags_dead) = (self.region.potential(self.progress.point), block.flags_dead);
            let (code, books) = (&mut *self.code, &mut *self.books);
            let builder = Builder {
                code,
                runtime: self.runtime,
                books,
                entrance,
                potential,
                flags_dead,
                is_leaf: self.region.is_leaf(),
            };
            self.progress.entrances.push(builder.build());
        }
        self.progress.starts.push(self.code.here());
        let is_apart = matches!(block.end, End::SystemCall { .. } | End::Special(_) | End::Detour);
        let apart = draft.instructions.get(block.instructions.end).filter(|_| is_apart);
        if self.region.checked && !block.shares_check {
            let sharing = draft.blocks[index + 1..].iter().take_while(|next| next.shares_check).last();
            self.check(
                index,
                apart.map_or(sharing.unwrap_or(block).addresses.end, |apart| apart.instruction.next_ip()),
            );
        }
        let instructions = &draft.instructions[block.instructions.clone()];
        let transfers = !is_apart && !matches!(block.end, End::Next(_));
        let (body, last) = instructions.split_at(instructions.len() - usize::from(transfers));
        let (before, after) = body.split_at(probes.and(block.flag_killer).unwrap_or(0));
        self.instructions(before);
        match probes {
            Some(Probes { block: Some(edge), .. }) => self.count(edge, block_scratch(block)),
            None if self.region.counted => self.log_block(instructions.len()),
            _ => {}
        }
        self.instructions(after);

        let here = block.addresses.end;
        match (block.end, last.first()) {
            (End::Branch { taken, next }, Some(last)) => {
                self.branch(&last.instruction, block.is_inverted, taken, next, probes.unwrap_or_default());
            }
            (End::Call { next }, Some(last)) => self.call(last, next),
            (End::IndirectJump, Some(last)) => {
                self.note_origin(&last.instruction);
                self.load_target(last);
                let from = self.place.routine;
                let tag = self.books.tag(if draft.moves_stack {
                    Approach::Leap {
                        from,
                        may_return: draft.returns_by_jump && self.place.shape == Shape::Loose,
                    }
                } else {
                    Approach::Jump { from: Some(from) }
                });
                self.code.spill_rcx().find_gate(tag).put(x86!("jmp rax"));
            }
            (End::Return, _) if self.region.origin == (Origin::Leaf { keeps_return_address: true }) => {
                self.code.return_from_leaf()
            }
            (End::Return, Some(last)) => self.ret(&last.instruction),
            (End::Jump(target), Some(last)) if !self.follows(target) => {
                self.leaving(&last.instruction, target);
                let start = self.code.here();
                self.jump(target);
                self.hold(start, start, 0);
            }
            (End::Next(target @ Target::Outside(_)), _) if self.runtime.stamps => {
                self.code.note_origin(u32::MAX);
                self.go_on(target);
            }
            (End::Next(target) | End::Jump(target), _) => self.go_on(target),
            (End::SystemCall { next }, _) => {
                self.system_call(here, next);
            }
            (end, _) => {
                let errand = match (end, apart) {
                    (End::Special(special), Some(apart)) => {
                        Errand::Special { address: here, length: apart.instruction.len() as u8, special }
                    }
                    _ => Errand::Detour(here),
                };
                self.code.ask(self.books.errand(errand, Escape::to(here)), self.runtime.errand);
            }
        }
    }

    fn system_call(&mut self, address: u64, next: Target) {
        let (errand, charges) =
            (self.books.errand(Errand::Detour(address), Escape::to(address)), self.runtime.logs_calls);
        let own = i32::from(self.region.counted);
        let site = self.inflow(
            Event::SystemCall { region: self.region_id, block: self.progress.point.block },
            next,
            own,
        );
        self.region.system_calls.push((site, address));
        self.code.system_call(self.runtime, errand, site, address + SYSTEM_CALL_BYTES);
        if !charges {
            self.code.add_to_total(own - self.potential(next), Scratch::Nothing);
        }
        self.go_on(next);
    }

    fn potential(&self, target: Target) -> i32 {
        target.point().map_or(0, |point| self.region.potential(point))
    }

    fn check(&mut self, block: usize, end: u64) {
        let address = self.draft.blocks[block].addresses.start;
        if end > address {
            let errand = self
                .books
                .errand(Errand::Stale { region: self.region_id, block: block as u16 }, Escape::to(address));
            let start = self.code.here();
            let core = self.code.spill_pair().here();
            let bytes = self.draft.window.decoded(address, (end - address) as usize);
            self.code.check_unchanged(self.runtime, address, bytes, errand);
            self.hold(start, core, PAIR);
            self.code.restore_pair();
        }
    }

    fn count(&mut self, edge: Edge, scratch: Scratch) {
        let counter = self.counter_on(edge);
        self.code.count(counter, self.region.tree.increment(&edge), scratch);
    }

    fn counter_on(&mut self, edge: Edge) -> u32 {
        let counter = self.books.counter();
        self.add_chord(Chord {
            meter: Meter::Counter(counter),
            from: edge.from,
            to: edge.to,
            is_block: edge.length.is_some(),
        });
        counter
    }

    fn log_block(&mut self, length: usize) {
        let site = self.books.site(
            Event::Block { region: self.region_id, block: self.progress.point.block },
            -(length as i32),
        );
        self.code.log_in_place(self.runtime, site, Payload::Total);
        let from = 2 * self.progress.point.block;
        self.add_chord(Chord { meter: Meter::Site(site), from, to: from + 1, is_block: true });
    }

    fn add_chord(&mut self, chord: Chord) {
        self.progress.point.probed |= chord.is_block;
        self.region.chords.push(chord);
    }

    /// A site whose records each mean that control came in at `target`, after `instructions` more.
    fn inflow(&mut self, event: Event, target: Target, instructions: i32) -> u32 {
        let site = self.books.site(event, self.potential(target) - instructions);
        self.region.inflows.extend(target.point().map(|point| (Meter::Site(site), point)));
        site
    }

    fn instructions(&mut self, mut rest: &[Decoded]) {
        while let Some(first) = rest.first() {
            let plain =
                rest.iter().take_while(|decoded| matches!(decoded.treatment, Treatment::Copy)).count();
            if let Some(last) = rest[..plain].last() {
                let address = first.instruction.ip();
                self.copy(
                    self.draft.window.decoded(address, (last.instruction.next_ip() - address) as usize),
                );
                self.progress.point.done += plain as u16;
            } else {
                self.instruction(first);
            }
            rest = &rest[plain.max(1)..];
        }
    }

    fn instruction(&mut self, decoded: &Decoded) {
        let instruction = &decoded.instruction;
        let bytes = self.draft.window.decoded(instruction.ip(), instruction.len());
        let start = self.code.here();
        match decoded.treatment {
            Treatment::Copy => self.copy(bytes),
            Treatment::CopyNear(at) => {
                self.copy(bytes);
                let distance =
                    instruction.ip_rel_memory_address().wrapping_sub(self.base + u64::from(self.code.here()));
                self.code.overwrite(start + Offset::from(at), (distance as u32).to_le_bytes());
            }
            Treatment::Rewrite(_) => self.rewritten(decoded, start),
            Treatment::Repeat if !self.region.counted => self.copy(bytes),
            Treatment::Repeat => {
                let routine = self.place.routine;
                self.code.log_in_place(
                    self.runtime,
                    self.books.site(Event::RepStart(routine), 0),
                    Payload::Rcx,
                );
                let core = self.code.here();
                self.code.put(bytes);
                self.mark(core, self.code.here(), MarkKind::Repeat { lead: (core - start) as u8 });
                if instruction.rflags_modified() != 0 {
                    // A comparison may stop early.
                    self.code.log_in_place(
                        self.runtime,
                        self.books.site(Event::RepEnd(routine), 0),
                        Payload::Rcx,
                    );
                }
            }
        }
        self.progress.point.done += 1;
    }

    #[inline]
    fn copy(&mut self, bytes: &[u8]) {
        let start = self.code.here();
        self.code.put(bytes);
        match self.region.marks.last_mut() {
            Some(run)
                if run.kind == MarkKind::Copies
                    && run.start + Offset::from(run.length) == start
                    && run.point.block == self.progress.point.block =>
            {
                run.length += bytes.len() as u16;
            }
            _ => self.mark(start, self.code.here(), MarkKind::Copies),
        }
    }

    /// Emits the stand-in of an instruction whose code began at `start`.
    fn rewritten(&mut self, decoded: &Decoded, start: Offset) {
        if let Treatment::Rewrite(rewritten) = &decoded.treatment {
            let here = self.code.here();
            self.code.put(self.draft.rewriter.bytes(rewritten));
            let core = here + Offset::from(rewritten.core.start);
            let kind = MarkKind::Held { spilled: rewritten.spilled, lead: (core - start) as u8 };
            self.mark(core, here + Offset::from(rewritten.core.end), kind);
        }
    }

    fn mark(&mut self, start: Offset, end: Offset, kind: MarkKind) {
        self.region.marks.push(Mark {
            start,
            length: (end - start) as u16,
            point: self.progress.point,
            kind,
        });
    }

    /// Marks the code from `core` on as being before the instruction whose code began at `start`.
    fn hold(&mut self, start: Offset, core: Offset, spilled: u16) {
        self.mark(core, self.code.here(), MarkKind::Held { spilled, lead: (core - start) as u8 });
    }

    /// The entrance of the next block to be emitted, if it has one.
    fn entrance_before(&self, block: usize) -> Option<Entrance> {
        self.entrances.get(self.progress.entrances.len()).filter(|next| next.0 == block).map(|next| next.1)
    }

    fn follows(&self, target: Target) -> bool {
        let next = self.progress.starts.len();
        target == Target::Block(next) && self.entrance_before(next).is_none()
    }

    fn go_on(&mut self, target: Target) {
        if !self.follows(target) {
            self.jump(target);
        }
    }

    fn jump(&mut self, target: Target) {
        self.transfer(x86!("jmp 9f"), x86!("{{disp32}} jmp 9f"), target);
    }

    /// Emits a jump, in its `short` form if the target is known to be near.
    fn transfer(&mut self, short: &[u8], long: &[u8], target: Target) {
        match target {
            Target::Block(block) => match self.progress.starts.get(block) {
                Some(&start) if self.code.here() - start <= 126 => {
                    let near = self.code.put(short).near();
                    self.code.aim_near(near, start);
                }
                _ => self.progress.forward.push((self.code.put(long).far(), block)),
            },
            Target::Outside(address) => {
                let matters = self.place.may_own(address) || self.place.shape == Shape::Part;
                let from = matters.then_some(self.place.routine);
                self.exit(long, address, Approach::Jump { from });
            }
        }
    }

    fn exit(&mut self, instruction: &[u8], address: u64, approach: Approach) {
        let far = self.code.align_patchable(instruction.len() as u32).put(instruction).far();
        self.progress.exits.push(Exit { far, address, approach });
    }

    fn branch(
        &mut self,
        instruction: &Instruction,
        is_inverted: bool,
        taken: Target,
        next: Target,
        probes: Probes,
    ) {
        self.leaving(instruction, taken);
        let bytes = self.draft.window.decoded(instruction.ip(), instruction.len());
        let start = self.code.here();
        let (mut short, mut long) = (x86!("jmp 9f"), x86!("{{disp32}} jmp 9f"));
        let mut over = None;
        let forms;
        if instruction.is_jcc_short_or_near() {
            let condition = bytes[bytes.len() - if instruction.is_jcc_short() { 2 } else { 5 }] & 15
                ^ u8::from(is_inverted);
            forms = ([0x70 | condition, 0], [0x0f, 0x80 | condition, 0, 0, 0, 0]);
            (short, long) = (&forms.0, &forms.1);
        } else {
            // `loop` and `jrcxz` have no long form, so they lead to a jump.
            let near = self.code.put(bytes).near();
            self.hold(start, start, 0);
            over = Some(self.code.jump_near());
            self.code.bind(near);
        }
        match probes.taken {
            Some(edge) => self.progress.counted.push((self.code.put(long).far(), edge, taken)),
            None => self.transfer(short, long, taken),
        }
        match over {
            Some(over) => self.code.bind(over),
            None => self.hold(start, start, 0),
        }
        if let Some(edge) = probes.not_taken {
            self.count(edge, edge_scratch(self.draft, next));
        }
        self.go_on(next);
    }

    /// A real call keeps the processor's prediction of returns right. Its door gets the original return
    /// address in `rax`, or in `RETURN` by way of a gate.
    fn call(&mut self, decoded: &Decoded, next: Target) {
        let instruction = &decoded.instruction;
        self.note_origin(instruction);
        let start = self.code.here();
        if instruction.is_call_near() {
            let core = self.code.spill_rax().set(0, instruction.next_ip()).here();
            self.exit(x86!("call 9f"), instruction.near_branch64(), Approach::Call);
            self.hold(start, core, RAX);
        } else {
            self.load_target(decoded);
            self.code.spill_rcx().set(1, instruction.next_ip()).put(x86!("mov [r11 + {RETURN}], rcx"));
            let core = self.code.find_gate(TAG_CALL).here();
            self.code.put(x86!("call rax"));
            self.hold(start, core, PAIR);
        }
        if self.runtime.logs_calls {
            let site = self.inflow(Event::Arrival(self.returning), next, 0);
            self.code.logged_continuation(site);
        } else {
            self.code.continuation();
        }
        self.go_on(next);
    }

    fn load_target(&mut self, decoded: &Decoded) {
        let start = self.code.here();
        self.code.spill_rax();
        self.rewritten(decoded, start);
    }

    fn ret(&mut self, instruction: &Instruction) {
        let start = self.code.here();
        let core = self.code.spill_rax().here();
        self.code.put(x86!("mov rax, [rsp]"));
        self.hold(start, core, RAX);
        if instruction.op_count() > 0 {
            self.code.put(x86!("lea rsp, [rsp + 0x1000]")).with(instruction.immediate16().into());
        }
        let may_have_switched =
            (self.draft.moves_stack || self.draft.follows_leap) && instruction.op_count() == 0;
        self.code.jump().towards(if self.region.is_leaf() {
            self.runtime.ret_from_leaf
        } else if may_have_switched {
            self.runtime.ret_after_switch
        } else {
            self.runtime.ret
        });
    }

    fn leaving(&mut self, instruction: &Instruction, target: Target) {
        if matches!(target, Target::Outside(_)) {
            self.note_origin(instruction);
        }
    }

    fn note_origin(&mut self, instruction: &Instruction) {
        let offset = self.place.offset_of(instruction.ip());
        // A jump in a PLT stub keeps the origin of the call to it.
        if self.runtime.stamps && (offset.is_some() || !instruction.is_jmp_near_indirect()) {
            // After unwinding, the function that jumps is no longer the caller.
            let is_leap = self.draft.moves_stack && instruction.is_jmp_near_indirect();
            self.code.note_origin(offset.filter(|_| !is_leap).unwrap_or(u32::MAX));
        }
    }
}
