//! At every instruction of a real run, the stack must be the one that its calls and returns built.

use super::Workshop;
use crate::elf::u64_at;
use crate::{Code, Ending, Image, Registers, Unwinder, disassemble};
use std::sync::Arc;
use whycpu_address::RunAddress;
use whycpu_os::process::Mapping;

/// For each register of a perf sample, its place in `gregset_t`.
const PERF_ORDER: [usize; 17] = [13, 11, 14, 12, 9, 8, 10, 15, 16, 0, 1, 2, 3, 4, 5, 6, 7];

/// The share of instructions at which the walk gives the true callers and reaches the root, and at which it
/// gives others and still claims to.
fn right_and_wrong(compiler: &str, place: &str) -> (f64, f64) {
    let shop = Workshop::new();
    let output = shop.run(&format!("{compiler} $S/stepped.c -lm -pthread -o a; ./a {place}"));
    let (maps, rest) = output.split_at(output.iter().position(|&byte| byte == 0).unwrap());
    let open = |mapping: Mapping| match mapping.path.to_str()? {
        "[vdso]" => Some((Arc::new(Image::own_vdso()?), mapping)),
        path => {
            (mapping.executable && mapping.has_file()).then(|| shop.image(path)).map(|image| (image, mapping))
        }
    };
    let images: Vec<_> =
        maps.split(|&byte| byte == b'\n').filter_map(Mapping::parse).filter_map(open).collect();
    let code_at = |address: RunAddress| match images.iter().find(|(_, mapping)| mapping.contains(address.0)) {
        Some((image, at)) => {
            Code::Image(image, image.link_address(at.offset).unwrap() + address.0 - at.start)
        }
        None => Code::Unmapped,
    };

    let (mut unwinder, mut frames, mut rest) = (Unwinder::default(), Vec::new(), &rest[1..]);
    // Each open call's return address, and where on the stack that lies.
    let mut calls: Vec<(RunAddress, RunAddress)> = Vec::new();
    let (mut steps, mut right, mut wrong, mut outer_frames) = (0, 0, 0, None);
    while let Some(size) = u64_at(rest, 17 * 8) {
        let registers = Registers::from_perf(&PERF_ORDER.map(|index| u64_at(rest, 8 * index).unwrap()));
        let stack;
        (stack, rest) = rest[18 * 8..].split_at(size as usize);
        let (address, stack_pointer) = (registers.instruction_pointer(), registers.stack_pointer());
        calls.retain(|call| call.1 >= stack_pointer);

        let ending = unwinder.unwind(code_at, registers, stack, &mut frames);
        if calls.is_empty() {
            outer_frames = None;
        } else {
            let callers = frames[1..].iter().map(|frame| frame.address + 1).take(calls.len());
            let is_same = callers.eq(calls.iter().rev().map(|call| call.0))
                && frames.len() - calls.len() == *outer_frames.get_or_insert(frames.len() - calls.len());
            steps += 1;
            right += usize::from(is_same && ending == Ending::Root);
            wrong += usize::from(!is_same && ending == Ending::Root);
            if let (false, Code::Image(image, linked)) = (is_same && ending == Ending::Root, code_at(address))
            {
                eprintln!(
                    "{ending:?} after {} frames from {linked:#x} in {}",
                    frames.len(),
                    image.name(linked)
                );
            }
        }
        let Code::Image(image, linked) = code_at(address) else { panic!("{address:#x} is in no image") };
        let bytes = image.bytes_at(linked).unwrap();
        let instruction = &disassemble("x86_64", address, &bytes[..bytes.len().min(15)])[0];
        if instruction.is_call {
            calls.push((address + instruction.length as u64, stack_pointer - 8));
        }
    }
    assert!(steps > 2000, "{steps}");
    (right as f64 / steps as f64, wrong as f64 / steps as f64)
}

#[test]
fn stacks_are_right_at_every_instruction() {
    for compiler in ["cc -O2", "cc -O0", "cc -O2 -static -s", "cc -O2 -g -fno-asynchronous-unwind-tables"] {
        assert_eq!(right_and_wrong(compiler, "main"), (1.0, 0.0), "{compiler}");
    }
    for place in ["thread", "handler", "fiber"] {
        assert_eq!(right_and_wrong("cc -O2", place), (1.0, 0.0), "{place}");
    }
}

#[test]
#[ignore = "needs musl-tools"]
fn stacks_are_right_in_musl_which_has_no_tables() {
    for compiler in ["musl-gcc -O2", "musl-gcc -O2 -static", "musl-gcc -O2 -static -s"] {
        for place in ["main", "thread", "handler"] {
            let (right, wrong) = right_and_wrong(compiler, place);
            assert!(right >= 0.99 && wrong == 0.0, "{compiler} in {place}: {right} right, {wrong} wrong");
        }
    }
}
