//! Simulates a stepped instruction from the registers around it.

use crate::instruction::program_counter;
use crate::program::Program;
use iced_x86::{ConditionCode, Decoder, DecoderOptions, InstructionInfoFactory};
use whycpu_linux::ptrace::{Registers, Tracee};
use whycpu_simulator::{Access, Branch, EventCounts, Repetition};
use whycpu_translator::Footprint;

const DIRECTION_FLAG: u64 = 1 << 10;

/// An instruction that is about to be stepped, and what it is going to access.
pub struct SimulatedStep {
    footprint: Footprint,
    accesses: Vec<(u64, Access)>,
    is_taken: bool,
}

impl SimulatedStep {
    /// For the instruction that `tracee` stands `before`. `None` unless the run is simulated.
    pub fn prepare(tracee: Tracee, program: &mut Program, before: &Registers) -> Option<Self> {
        program.run.options.simulation?;
        let (address, mut registers) = (program_counter(before), *before);
        let instruction = Decoder::with_ip(
            64,
            program.code.memory.read_some(address.0, &mut [0; 15]),
            address.0,
            DecoderOptions::NONE,
        )
        .decode();
        let linked = program.code.info_at(address).linked(address);
        let footprint = Footprint::of(&instruction, linked, &mut InstructionInfoFactory::new());
        let general = std::array::from_fn(|number| *registers.numbered(number as u8));
        let accesses = footprint.operands().flat_map(|operand| {
            let addresses =
                operand.addresses(&general, |number| tracee.vector_register(number).unwrap_or([0; 64]));
            addresses.into_iter().map(|address| (address, operand.access))
        });
        Some(Self {
            accesses: accesses.collect(),
            footprint,
            is_taken: holds(instruction.condition_code(), before.eflags),
        })
    }

    /// Simulates what thread `tid` has done between these registers: the instruction, or so many `iterations` of it.
    pub fn finish(
        &self,
        tid: u32,
        program: &mut Program,
        [before, after]: [&Registers; 2],
        iterations: Option<u64>,
    ) {
        let (address, fixed) = (program_counter(before), self.footprint.fixed);
        let info = program.code.info_at(address);
        let Some(profiler) = program.profilers.get_mut(&tid) else { return };
        let Some(simulator) = &mut profiler.simulator else { return };
        let mut counts = if iterations.is_some() { EventCounts::default() } else { fixed.fixed_events(1) };
        counts.add(simulator.fetch(address.0, fixed.length), 1);
        if let Some(iterations) = iterations {
            let repetition = Repetition {
                accesses: [0, 1].map(|operand| self.accesses.get(operand).copied()),
                iterations,
                is_backward: before.eflags & DIRECTION_FLAG != 0,
                is_last: after.rip != before.rip,
            };
            simulator.repeat(repetition, |events, times| counts.add(events, times));
        } else {
            self.accesses
                .iter()
                .for_each(|&(address, access)| counts.add(simulator.access(address, access), 1));
            let outcome = match self.footprint.branch {
                Branch::Indirect(_) => after.rip as u32,
                _ => self.is_taken.into(),
            };
            counts.add(simulator.branch(self.footprint.branch, outcome), 1);
        }
        profiler.count_simulated(info.routine, info.linked(address), &counts);
    }
}

/// Whether `condition` holds with these `flags`. Where the thread goes does not tell, if a branch leads to the next
/// instruction.
fn holds(condition: ConditionCode, flags: u64) -> bool {
    let [carry, parity, zero, sign, overflow] = [0, 2, 6, 7, 11].map(|bit| flags >> bit & 1 == 1);
    let less = sign != overflow;
    // The conditions come in pairs of opposites, in the order of their opcodes.
    let index = (condition as usize).saturating_sub(ConditionCode::o as usize);
    [overflow, carry, zero, carry || zero, sign, parity, less, less || zero][index / 2]
        == index.is_multiple_of(2)
}
