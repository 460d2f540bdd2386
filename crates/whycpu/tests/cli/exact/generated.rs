//! Random programs, on which the engines must agree. Each ends with a hash of its registers as its status.

use super::*;
use crate::support::Outcome;
use std::fmt::Write;

const FUNCTIONS: u64 = 6;
const BLOCKS: u64 = 12;
const REGISTERS: [&str; 6] = ["rax", "rcx", "rdx", "rsi", "r10", "r11"];

struct Dice(u64);

impl Dice {
    fn below(&mut self, bound: u64) -> u64 {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) % bound
    }

    fn pick<'a>(&mut self, choices: &[&'a str]) -> &'a str {
        choices[self.below(choices.len() as u64) as usize]
    }

    /// Some instructions set the flags, some read them, and some do neither.
    fn instruction(&mut self) -> String {
        let (one, other, number) = (self.pick(&REGISTERS), self.pick(&REGISTERS), self.below(1000));
        // A return address counts by its distance from the start, which does not move with the program.
        let settle = format!("lea r14, [rip + _start]; sub {one}, r14");
        match self.below(24) {
            0 | 1 => {
                format!("{} {one}, {other}", self.pick(&["add", "sub", "cmp", "adc", "cmovs", "mov", "xchg"]))
            }
            2 => format!("lea {one}, [{other} + 4 * {one} + {number}]"),
            3 => format!("add {one}, {number}"),
            4 => format!("inc {one}"),
            5 => format!("adc [rip + data], {one}"),
            6 => format!("mov {one}, [rip + data]"),
            7 => format!("mov [rsp - 16], {one}; mov {other}, [rsp - 16]"),
            8 => "cmc".to_owned(),
            9 | 10 => format!("push {one}; jp 2f; inc qword ptr [rsp]; 2: pop {other}"),
            11 | 12 => format!(
                "push rbp; mov rbp, rsp; sub rsp, 24; mov [rbp - 8], {one}; test {one}, 6; jz 2f; not qword ptr [rbp - 8]; 2: mov {other}, [rbp - 8]; leave"
            ),
            13 => format!("mov {one}, [rsp]; {settle}"),
            14 => format!("push rbp; mov rbp, rsp; mov {one}, [rbp + 8]; pop rbp; {settle}"),
            15 => format!("lea {one}, [rsp + 8]; mov {one}, [{one} - 8]; {settle}"),
            _ => format!("add {one}, {other}"),
        }
    }

    /// The last function calls no other, and mostly returns early.
    fn leaf_ending(&mut self) -> String {
        self.pick(&["", "ret", "js 1f; ret; 1:"]).to_owned()
    }

    /// Calls go to later functions only, and jumps back spend fuel, so every program ends.
    fn ending(&mut self, function: u64, block: u64) -> String {
        let ahead = format!(".L{function}_{}", block + 1 + self.below(BLOCKS - block));
        let back = format!(".L{function}_{}", self.below(block + 1));
        let callee = format!("f{}", function + 1 + self.below(FUNCTIONS - function));
        let condition = self.pick(&["s", "ns", "c", "nc", "p", "np", "l"]);
        match self.below(14) {
            0..=3 => format!("j{condition} {ahead}"),
            4 | 5 => format!("dec r15; jg {back}"),
            6 | 7 => format!("call {callee}"),
            8 => format!("lea r14, [rip + {callee}]; call r14"),
            9 => format!("lea r14, [rip + {ahead}]; j{condition} 1f; jmp r14; 1:"),
            10 => format!("j{condition} {callee}"),
            11 => format!("j{condition} 1f; ret; 1:"),
            12 => format!("jmp {ahead}"),
            _ => String::new(),
        }
    }
}

fn generate(seed: u64) -> String {
    let mut dice = Dice(seed);
    let mut text =
        String::from(".intel_syntax noprefix; .data; data: .quad 1; .text; .globl _start; _start:\n");
    REGISTERS.iter().for_each(|register| writeln!(text, "mov {register}, {}", dice.below(1 << 30)).unwrap());
    text += "mov ebx, 8; 1: mov r15d, 12; call f0; dec ebx; jnz 1b; mov rdi, [rip + data]\n";
    REGISTERS.iter().for_each(|register| writeln!(text, "imul rdi, rdi, 31; add rdi, {register}").unwrap());
    text += "and edi, 127; mov eax, 231; syscall\n";
    for function in 0..=FUNCTIONS {
        writeln!(text, ".type f{function}, @function; f{function}:").unwrap();
        for block in 0..BLOCKS {
            writeln!(text, ".L{function}_{block}:").unwrap();
            (0..dice.below(4)).for_each(|_| writeln!(text, "{}", dice.instruction()).unwrap());
            let ending = if function < FUNCTIONS { dice.ending(function, block) } else { dice.leaf_ending() };
            writeln!(text, "{ending}").unwrap();
        }
        writeln!(text, ".L{function}_{BLOCKS}: ret; .size f{function}, . - f{function}").unwrap();
    }
    text
}

#[test]
fn the_engines_agree_on_generated_programs() {
    let sandbox = Sandbox::new();
    for seed in 0..30 {
        std::fs::write(sandbox.path("random.s"), generate(seed)).unwrap();
        let linking = if seed % 2 == 0 { "-static" } else { "-static-pie" };
        Outcome::of(sandbox.command("cc").args(["-nostdlib", linking, "-o", "random", "random.s"]))
            .expect_status(0);
        let native = Outcome::of(&mut sandbox.command(sandbox.path("random"))).status.unwrap();
        let options: &[&str] = if seed % 3 == 0 { &["--only", "f0"] } else { &[] };
        println!("seed {seed}");
        agree(&sandbox, options, &["./random"], native);
    }
}
