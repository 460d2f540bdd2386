//! Finds the interpreter of an address space, and the code of its evaluator.

use super::{Arrival, Code, CodeInfo, RoutineId, Scripting, target};
use iced_x86::{Decoder, DecoderOptions};
use std::ops::Range;
use std::sync::Arc;
use whycpu_address::{LinkAddress, LoadBias, RunAddress};
use whycpu_runtimes::Interpreter;
use whycpu_symbols::Image;

/// An interpreter whose functions are counted.
pub struct CountedInterpreter {
    pub reader: Interpreter,
    image: Arc<Image>,
    bias: LoadBias,
    /// The evaluator, and then the parts that the compiler has split off it.
    evaluator: Vec<Range<LinkAddress>>,
    /// The function that frees a code object, once that is known.
    deallocator: Option<RunAddress>,
}

impl CountedInterpreter {
    /// The interpreter in `image` if it has one, or why that cannot be counted.
    pub(super) fn find(pid: u32, image: &Arc<Image>, bias: LoadBias) -> Option<Result<Self, String>> {
        let entry = image.function_at(Interpreter::evaluator_in(image)?)?;
        let reader = match Interpreter::new(target::open(pid)?, image, bias) {
            Ok(reader) => reader,
            Err(unsupported) => return Some(Err(unsupported.to_string())),
        };
        let (evaluator, dispatches) = with_parts(image, entry);
        Some(match dispatches || !reader.inlines_calls() {
            true => Ok(Self { reader, image: Arc::clone(image), bias, evaluator, deallocator: None }),
            false => Err("this build has the tail-calling interpreter".to_owned()),
        })
    }

    pub(super) fn is_evaluator(&self, address: RunAddress) -> bool {
        self.evaluator.iter().any(|part| part.contains(&self.bias.linked(address)))
    }

    /// Whether its evaluator lies in a `range` that has changed. It is found again if it is still there.
    pub(super) fn is_lost_with(&self, range: &Range<RunAddress>) -> bool {
        self.evaluator.first().is_some_and(|evaluator| range.contains(&self.bias.loaded(evaluator.start)))
    }

    /// Whether the function at `address` is the one that frees a code object.
    pub fn frees_code(&mut self, address: RunAddress) -> bool {
        let is_own = |address| self.image.is_entry(self.bias.linked(address));
        if self.deallocator.is_none() && is_own(address) {
            self.deallocator = self.reader.refresh().code_deallocator().filter(|&found| is_own(found));
        }
        self.deallocator == Some(address)
    }
}

impl Code {
    /// The routine of the evaluator, if there is one.
    pub fn evaluator(&mut self) -> Option<RoutineId> {
        let interpreter = self.interpreter.as_ref()?;
        let entry = interpreter.bias.loaded(interpreter.evaluator.first()?.start);
        Some(self.info_at(entry).routine)
    }

    /// The call of the function that the interpreter's `frame` runs, if that is a function's.
    pub fn script_call(&mut self, frame: u64) -> Option<Arrival> {
        let running = self.interpreter.as_mut()?.reader.function(frame)?;
        let mut routines = self.registry.routines();
        let routine = routines.in_script(&running.function, running.line);
        let call = Arrival::call_of(routine, routines.is_selected(routine));
        Some(Arrival { counted: running.is_call, scripting: Scripting::Function, ..call })
    }

    /// Whether the evaluator of `place` gets to `address` by the indirect jump that it has just made.
    pub fn dispatches(&self, place: &CodeInfo, address: RunAddress) -> bool {
        place.is_evaluator && self.interpreter.as_ref().is_some_and(|it| it.is_evaluator(address))
    }
}

/// The function at `entry` with the parts that it jumps to, and whether any has an indirect jump.
fn with_parts(image: &Image, entry: Range<LinkAddress>) -> (Vec<Range<LinkAddress>>, bool) {
    let (mut parts, mut done, mut has_indirect_jump) = (vec![entry], 0, false);
    while let Some(Range { start, end }) = parts.get(done).cloned() {
        let bytes = image.bytes_at(start).and_then(|bytes| bytes.get(..(end - start) as usize));
        for instruction in Decoder::with_ip(64, bytes.unwrap_or_default(), start.0, DecoderOptions::NONE) {
            has_indirect_jump |= instruction.is_jmp_near_indirect();
            let target = LinkAddress(instruction.near_branch64());
            if (instruction.is_jmp_near() || instruction.is_jcc_near())
                && !parts.iter().any(|part| part.contains(&target))
            {
                parts.extend(image.function_at(target).filter(|part| !image.is_entry(part.start)));
            }
        }
        done += 1;
    }
    (parts, has_indirect_jump)
}
