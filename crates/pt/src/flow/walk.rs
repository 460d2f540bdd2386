//! Walks from block to block as far as one packet shows.

use super::cursor::{FlowState, MAX_EVENTS, Walker};
use super::graph::{BasicBlock, CROSSES};
use super::returns::UNKNOWN_BLOCK;
use super::{Branch, BranchKind, Cause, Class, Event, Point};
use crate::packet::{Outcomes, Packet};

/// A walk without packets is searched for a loop once it is this long.
const FIRST_LOOP_CHECK: u32 = 16;

impl BasicBlock {
    /// Whether the flow cannot leave it without a packet.
    #[inline]
    fn needs_packet(&self) -> bool {
        !matches!(
            self.exit,
            Class::Other
                | Class::Jump
                | Class::Call
                | Class::CallToNext
                | Class::SwitchSpace
                | Class::Ptwrite
        )
    }
}

impl Walker<'_, '_> {
    /// Follows a TNT packet, and the short ones right after it. Leaves outcomes pending only if a return
    /// needs an earlier chunk.
    #[inline]
    pub(super) fn follow_outcomes(&mut self, mut outcomes: Outcomes) -> Result<(), Cause> {
        loop {
            if !self.wants_runs {
                self.follow_conditionals(&mut outcomes);
            }
            if outcomes.count == 0 {
                return Ok(());
            }
            let block = self.walk(|_, _| false)?;
            let taken = outcomes.bits >> (outcomes.count - 1) & 1 == 1;
            if block.exit == Class::Return && self.cursor.returns.needs_earlier() {
                self.cursor.pending = outcomes;
                return Ok(());
            }
            self.execute(self.at);
            match block.exit {
                Class::Conditional => self.take_edge(&block, taken),
                Class::Return => {
                    let (address, caller) =
                        self.cursor.returns.pop().filter(|_| taken).ok_or(Cause::BadReturn)?;
                    self.at = match caller {
                        UNKNOWN_BLOCK => self.graph.find(address, self.cursor.mode),
                        _ => self.graph.edge(caller, false) & !CROSSES,
                    };
                    self.report(BranchKind::Return, &block, self.here());
                }
                _ => {
                    let target = self.deferred_target()?;
                    self.take_indirect(&block, target);
                    continue;
                }
            }
            outcomes.count -= 1;
        }
    }

    /// The inner loop: conditional branches along known edges inside one routine.
    #[inline]
    fn follow_conditionals(&mut self, outcomes: &mut Outcomes) {
        let (blocks, mut at, mut instructions) = (&mut self.graph.blocks[..], self.at, 0);
        let (mut bits, mut count) = (outcomes.bits, outcomes.count);
        let (mut packets, has_room) = (self.packets.clone(), self.events.len() < MAX_EVENTS);
        loop {
            if count == 0 {
                let Some(more) = has_room.then(|| packets.short_outcomes()).flatten() else { break };
                (bits, count, self.packet_offset) = (more.bits, more.count, packets.offset() - 1);
            }
            let block = &mut blocks[at as usize];
            let next = block.next[(bits >> (count - 1) & 1) as usize];
            if block.exit != Class::Conditional || next >= CROSSES {
                break;
            }
            block.executions += 1;
            instructions += u64::from(block.instructions);
            (at, count) = (next, count - 1);
        }
        (self.at, self.packets, *outcomes) = (at, packets, Outcomes { bits, count });
        self.unreported += instructions;
    }

    /// Reads ahead to an indirect branch's TIP packet, which the processor may hold back until the TNT packet
    /// before it is full.
    fn deferred_target(&mut self) -> Result<u64, Cause> {
        loop {
            let before = self.packets.clone();
            match self.packets.next() {
                Some((_, Ok(Packet::Tip(ip)))) => {
                    return ip.expand(&mut self.cursor.last_ip).ok_or(Cause::NoAddress);
                }
                Some((_, Ok(packet))) if self.take_state(packet) => {}
                _ => {
                    self.packets = before;
                    return Err(Cause::Mismatch);
                }
            }
        }
    }

    /// Follows a TIP packet.
    #[inline]
    pub(super) fn follow_target(&mut self, target: u64) -> Result<(), Cause> {
        let block = self.walk(|_, _| false)?;
        self.execute(self.at);
        match block.exit {
            Class::Conditional => return Err(Cause::Mismatch),
            Class::Return => _ = self.cursor.returns.pop(),
            _ => {}
        }
        self.take_indirect(&block, target);
        Ok(())
    }

    /// Follows a FUP packet: stops before the instruction at `address`.
    pub(super) fn follow_to(&mut self, address: u64) -> Result<(), Cause> {
        if self.here().address == address {
            return Ok(());
        }
        let block = self.walk(|walker, block| {
            block.address == address || walker.graph.head(walker.at, address).is_some()
        })?;
        if block.address != address {
            let head = self.graph.head(self.at, address);
            self.execute(head.unwrap_or(self.at));
            self.at = self.graph.edge(head.ok_or(Cause::Mismatch)?, false) & !CROSSES;
        }
        Ok(())
    }

    /// Whether `address` lies within a few hundred blocks that need no packet.
    pub(super) fn can_reach(&mut self, address: u64) -> bool {
        let mut at = self.at;
        for _ in 0..FIRST_LOOP_CHECK * FIRST_LOOP_CHECK {
            let block = *self.graph.block(at);
            if block.address == address || self.graph.head(at, address).is_some() {
                return true;
            } else if block.needs_packet() || block.instructions == 0 {
                break;
            }
            at = self.graph.edge(at, matches!(block.exit, Class::Jump | Class::Call)) & !CROSSES;
        }
        false
    }

    /// Runs up to and including the next instruction of class `exit`, if no packet is needed to get there.
    pub(super) fn follow_through(&mut self, exit: Class) -> Result<(), Cause> {
        let block = self.walk(|_, block| block.exit == exit)?;
        if block.exit == exit {
            self.take_direct(&block);
        }
        Ok(())
    }

    /// Follows a TIP.PGD packet to the branch that left the traced code, and gives where that led.
    pub(super) fn follow_out(&mut self, target: Option<u64>) -> Result<Point, Cause> {
        let block = self.walk(|walker, block| match (block.exit, target) {
            (Class::Jump | Class::Call, Some(target)) => walker.graph.target(walker.at) == target,
            (Class::Jump | Class::Call, None) => walker.leaves_filter(walker.graph.target(walker.at)),
            (exit, target) => exit == Class::SwitchSpace && target.is_none(),
        })?;
        self.execute(self.at);
        let (kind, target) = match block.exit {
            Class::Call => (BranchKind::Call, self.graph.target(self.at)),
            Class::IndirectCall => (BranchKind::Call, target.unwrap_or(0)),
            Class::Return => (BranchKind::Return, target.unwrap_or(0)),
            Class::FarReturn => (BranchKind::FarReturn, target.unwrap_or(0)),
            _ => return Ok(Point { address: block.end(), ..block.start() }),
        };
        self.at = self.graph.find(target, self.cursor.mode);
        self.report(kind, &block, self.here());
        Ok(self.here())
    }

    fn leaves_filter(&self, target: u64) -> bool {
        let filters = &self.trace.config.filters;
        self.errata.skl014 && !filters.is_empty() && !filters.iter().any(|range| range.contains(&target))
    }

    /// Runs blocks up to the first that needs a packet or that `stops` it, and gives that one, not yet run.
    #[inline(always)]
    fn walk(&mut self, mut stops: impl FnMut(&mut Self, &BasicBlock) -> bool) -> Result<BasicBlock, Cause> {
        // Brent's method: a loop comes back to the block that was marked at the last power of two.
        let (mut steps, mut marked) = (0u32, UNKNOWN_BLOCK);
        loop {
            let block = *self.graph.block(self.at);
            if block.needs_packet() || stops(self, &block) {
                return Ok(block);
            } else if block.instructions == 0 {
                return Err(self.graph.fault(self.at));
            } else if self.at == marked {
                return Err(Cause::EndlessLoop);
            }
            steps += 1;
            if steps >= FIRST_LOOP_CHECK && steps.is_power_of_two() {
                marked = self.at;
            }
            self.take_direct(&block);
        }
    }

    #[inline(always)]
    fn take_direct(&mut self, block: &BasicBlock) {
        self.execute(self.at);
        if block.exit == Class::Call {
            self.cursor.returns.push(block.end(), self.at);
            self.at = self.graph.edge(self.at, true) & !CROSSES;
            self.report(BranchKind::Call, block, self.here());
        } else {
            self.take_edge(block, block.exit == Class::Jump);
            if block.exit == Class::SwitchSpace {
                self.land(self.here().address);
            }
        }
    }

    #[inline(always)]
    fn take_edge(&mut self, block: &BasicBlock, taken: bool) {
        let edge = self.graph.edge(self.at, taken);
        self.at = edge & !CROSSES;
        if edge >= CROSSES {
            self.report(BranchKind::Jump, block, self.here());
        }
    }

    #[inline(always)]
    fn take_indirect(&mut self, block: &BasicBlock, target: u64) {
        let kind = match block.exit {
            Class::IndirectCall => {
                self.cursor.returns.push(block.end(), self.at);
                BranchKind::Call
            }
            Class::Return => BranchKind::Return,
            Class::FarCall => {
                self.cursor.left_at = Some(block.end());
                BranchKind::FarCall
            }
            Class::FarReturn | Class::EnterGuest => BranchKind::FarReturn,
            _ => BranchKind::Jump,
        };
        self.land(target);
        if kind != BranchKind::Jump || self.here().routine != block.routine {
            self.report(kind, block, self.here());
        }
    }

    /// An interrupt leads from the current instruction to `target`.
    pub(super) fn take_interrupt(&mut self, target: u64) {
        let before = BasicBlock { length: 0, last_length: 0, ..*self.graph.block(self.at) };
        self.land(target);
        (self.cursor.flow, self.cursor.left_at) = (FlowState::On, Some(before.address));
        self.report(BranchKind::Interrupt, &before, self.here());
    }

    #[inline(always)]
    pub(super) fn execute(&mut self, id: u32) {
        if self.wants_runs {
            self.report_run(id);
        }
        let block = &mut self.graph.blocks[id as usize];
        block.executions += 1;
        self.unreported += u64::from(block.instructions);
    }

    #[inline(never)]
    fn report_run(&mut self, id: u32) {
        self.report_time();
        self.events.push(Event::Run(self.graph.run(id, self.cursor.speculative)));
    }

    #[inline(always)]
    fn report(&mut self, kind: BranchKind, from: &BasicBlock, to: Point) {
        self.report_time();
        if self.unreported > u32::MAX.into() {
            self.report_instructions();
        }
        self.events.push(Event::Branch(Branch {
            from: from.end().wrapping_sub(from.last_length.into()),
            to: to.address,
            routines: [from.routine, to.routine],
            instructions: std::mem::take(&mut self.unreported) as u32,
            length: from.last_length,
            kind,
        }));
    }
}
