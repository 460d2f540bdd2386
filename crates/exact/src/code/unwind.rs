//! Reading the callers of a thread whose calls were not seen: at an attach, or on another goroutine's stack.

use super::Code;
use super::{Arrival, BranchAddress, OpenCall};
use whycpu_address::RunAddress;
use whycpu_linux::ptrace::Registers;
use whycpu_symbols::{self as symbols, Ending};

/// Most stacks are short, so the copy grows only when it has to.
const COPY_SIZES: [usize; 4] = [2 << 10, 16 << 10, 256 << 10, 8 << 20];

impl Code {
    /// The open calls of a thread with these registers, outermost first.
    pub fn open_calls(&mut self, registers: &Registers) -> Vec<OpenCall> {
        let walked = self.walk(registers);
        let caller_pointers = walked.iter().skip(1).map(|caller| caller.stack_pointer.0.wrapping_sub(8));
        let outermost = walked.last().map(|frame| frame.stack_pointer);
        let slots: Vec<u64> = caller_pointers.chain(outermost.map(|it| it.0)).collect();
        let mut from = BranchAddress::UNKNOWN;
        let open_call = |(frame, slot): (&symbols::UnwoundFrame, u64)| {
            let arrival = Arrival { from, ..self.found_at(frame.address) };
            from = self.call_ending_at(frame.address);
            OpenCall { arrival, slot: slot as u32, script_frame: None }
        };
        walked.iter().zip(slots).rev().map(open_call).collect()
    }

    /// The call whose last byte is `last`. Where its start cannot be told, that byte stands for it.
    fn call_ending_at(&mut self, last: RunAddress) -> BranchAddress {
        let Some(contents) = self.known_area(last).map(|index| self.contents(index)) else {
            return BranchAddress::UNKNOWN;
        };
        let last = contents.bias.linked(last);
        BranchAddress::of(
            contents.image.and_then(|image| symbols::start_of_call(&image, last + 1)).unwrap_or(last),
        )
    }

    /// Whether `address` may be a return address in a file's code.
    pub fn follows_call(&mut self, address: RunAddress) -> bool {
        let contents = self.area(address).map(|index| self.contents(index));
        contents.is_some_and(|it| {
            it.image.is_some_and(|image| symbols::follows_call(&image, it.bias.linked(address)))
        })
    }

    fn walk(&mut self, registers: &Registers) -> Vec<symbols::UnwoundFrame> {
        let mut unwinder = self.unwinder.take().unwrap_or_default();
        let mut frames = Vec::new();
        let mut sizes = COPY_SIZES.into_iter().peekable();
        while let Some(&size) = sizes.peek() {
            let mut buffer = vec![0; size];
            let stack = self.memory.read_some(registers.stack_pointer(), &mut buffer);
            let unopened = std::cell::Cell::new(None);
            let code_at = |address| match self.known_area(address) {
                Some(index) => match &self.mappings[index].contents {
                    Some(super::Contents { image: Some(image), bias, .. }) => {
                        symbols::Code::Image(image, bias.linked(address))
                    }
                    Some(_) => symbols::Code::Generated,
                    None => {
                        unopened.set(Some(index));
                        symbols::Code::Unmapped
                    }
                },
                None => symbols::Code::Unmapped,
            };
            let start = symbols::Registers::from_ptrace(&registers.words());
            let ending = unwinder.unwind(code_at, start, stack, &mut frames);
            match unopened.get() {
                Some(index) => drop(self.contents(index)),
                None if ending == Ending::StackEnded && stack.len() == size => drop(sizes.next()),
                None => break,
            }
        }
        self.unwinder = Some(unwinder);
        frames
    }
}
