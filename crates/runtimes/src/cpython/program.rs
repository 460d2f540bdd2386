//! Tells the interpreter under another name from a program that has it inside, and functions of its own.

use iced_x86::{Decoder, DecoderOptions, Mnemonic, Register};
use whycpu_address::LinkAddress;
use whycpu_symbols::{Image, disassemble};

/// The most that a `main` takes which only passes its arguments on, and that the code before it takes.
const MAX_BYTES: u64 = 64;

/// Whether `image` is a program whose `main` does nothing but run the interpreter.
pub(super) fn is_only_interpreter(image: &Image) -> bool {
    let callees = || {
        let main = image.function_at(image.symbol("main").or_else(|| unnamed_main(image))?)?;
        let length = Some(main.end - main.start).filter(|&length| length <= MAX_BYTES)?;
        let code = image.bytes_at(main.start)?.get(..length as usize)?;
        let instructions = disassemble(std::env::consts::ARCH, main.start, code).into_iter();
        Some(
            instructions
                .filter(|it| it.is_call || it.target.is_some())
                .map(|it| it.target)
                .collect::<Vec<_>>(),
        )
    };
    image.symbol("Py_BytesMain").is_some_and(|interpreter| callees() == Some(vec![Some(interpreter)]))
}

/// The function that the first instructions of an x86-64 program hand to the C library.
fn unnamed_main(image: &Image) -> Option<LinkAddress> {
    let entry = image.entry_point();
    let code = image.bytes_at(entry)?.get(..MAX_BYTES as usize).filter(|_| cfg!(target_arch = "x86_64"))?;
    let mut instructions = Decoder::with_ip(64, code, entry.0, DecoderOptions::NONE).into_iter();
    let load = instructions.find(|it| it.op0_register().full_register() == Register::RDI)?;
    let is_relative = load.mnemonic() == Mnemonic::Lea;
    Some(LinkAddress(if is_relative { load.ip_rel_memory_address() } else { load.try_immediate(1).ok()? }))
}
