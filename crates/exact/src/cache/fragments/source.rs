//! Tells the translator about the target's code.

use crate::code::{Arrival, BranchKind, Code, CodeInfo, RoutineId, RoutineKind};
use crate::instruction::{Kind, Special, classify};
use iced_x86::Instruction;
use whycpu_address::RunAddress;
use whycpu_translator::{
    CodeKind, CodeSource, EmulationId, FiberSwitchDetector, FunctionFacts, FunctionKey, InstructionClass,
    Instrumentation, SwitchEnd,
};

#[inline]
pub fn key_of(routine: RoutineId) -> FunctionKey {
    FunctionKey(routine.index() as u32)
}

#[inline]
pub fn routine_of(key: FunctionKey) -> RoutineId {
    RoutineId::new(key.0 as usize)
}

/// What the translator needs to know of the code at `place`, and what a return into that code means.
pub fn describe(code: &Code, place: &CodeInfo) -> (FunctionFacts, Arrival) {
    let function = FunctionFacts {
        key: key_of(place.routine),
        kind: match place.kind {
            RoutineKind::Function => CodeKind::Function,
            RoutineKind::Part => CodeKind::Part,
            RoutineKind::Unnamed => CodeKind::Unnamed,
        },
        bounds: place.bounds.clone(),
        bias: place.bias,
        is_counted: place.counted,
        is_changeable: place.changeable,
        is_evaluator: place.is_evaluator,
    };
    // A return never comes to the start of a function, so any other address will do.
    (function, code.arrival(BranchKind::Return, place, RunAddress::MAX))
}

/// The code of one function, as it lies in the target's memory.
pub struct TargetCode<'a> {
    code: &'a Code,
    place: &'a CodeInfo,
    /// The instructions that the service carries out, by their `EmulationId`. There are a few dozen at most.
    specials: &'a mut Vec<Special>,
    /// Present if the service carries out each switch of fibers.
    fiber_switch: Option<FiberSwitchDetector>,
}

impl<'a> TargetCode<'a> {
    pub fn new(
        code: &'a Code,
        place: &'a CodeInfo,
        specials: &'a mut Vec<Special>,
        measured: Instrumentation,
    ) -> Self {
        // Logs do not tell in which order threads took turns with a fiber.
        let exits_at_switches = measured.logs_calls() && place.kind == RoutineKind::Function;
        Self { code, place, specials, fiber_switch: exits_at_switches.then(FiberSwitchDetector::default) }
    }

    fn emulated(&mut self, special: Special) -> InstructionClass {
        let index = self.specials.iter().position(|&known| known == special).unwrap_or_else(|| {
            self.specials.push(special);
            self.specials.len() - 1
        });
        InstructionClass::Emulated(EmulationId(index as u8))
    }
}

impl CodeSource for TargetCode<'_> {
    fn read(&self, address: RunAddress, page: &mut [u8]) -> bool {
        self.code.memory.read(address.0, page).is_ok()
    }

    #[inline]
    fn covers(&self, address: RunAddress) -> bool {
        self.place.covers(address)
    }

    #[inline]
    fn classify(&mut self, instruction: &Instruction, bytes: &[u8]) -> InstructionClass {
        let kind = classify(instruction, bytes, self.code, self.place);
        if let Kind::Special(special) = kind {
            return self.emulated(special);
        }
        match (self.fiber_switch.as_mut().and_then(|detector| detector.follow(instruction)), kind) {
            (Some(SwitchEnd::Return), _) => self.emulated(Special::FiberReturn),
            (Some(SwitchEnd::Jump(register)), _) => self.emulated(Special::FiberJump(register.0)),
            (None, Kind::SystemCall) => InstructionClass::SystemCall,
            (None, Kind::Repeat { .. }) => InstructionClass::Repeated,
            (None, Kind::Restartable) => InstructionClass::SingleStepped,
            (None, _) => InstructionClass::Ordinary,
        }
    }
}
