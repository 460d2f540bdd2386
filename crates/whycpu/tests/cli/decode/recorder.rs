//! Makes the trace of a real program by single-stepping it.

use crate::support::{Outcome, Sandbox};
use whycpu_pt::Encoder;
use whycpu_pt::flow::{Class, Code, CodeRange, Instruction, Point, Run};
use whycpu_pt::sideband::{Mapping, Sideband};

pub const PID: u32 = 77;

pub struct Recorded {
    pub instructions: Vec<Instruction>,
    pub mappings: Vec<Mapping>,
}

struct Bytes(u64, [u8; 16]);

impl Code for Bytes {
    fn range_at(&self, _: u32, _: u64) -> CodeRange<'_> {
        CodeRange { start: self.0, bytes: &self.1, ..CodeRange::default() }
    }
}

impl Recorded {
    /// Runs `detours.cpp`, and leaves its trace in `run.pt` and `run.sideband`.
    pub fn detours(sandbox: &Sandbox) -> Self {
        let program = sandbox.compile("detours.cpp", &["-Wl,-z,lazy"]);
        let steps =
            Outcome::of(sandbox.command(sandbox.compile("step.c", &[])).arg(program)).expect_status(0);
        let hex = |text: &str| u64::from_str_radix(text, 16).unwrap();
        let mut recorded = Self { instructions: Vec::new(), mappings: Vec::new() };
        for line in steps.stdout.lines() {
            match line.split_whitespace().collect::<Vec<_>>()[..] {
                ["map", range, "r-xp", offset, _, _, path] if path.starts_with('/') => {
                    let (address, end) =
                        range.split_once('-').map(|(start, end)| (hex(start), hex(end))).unwrap();
                    let (offset, length, path) = (hex(offset), end - address, path.into());
                    recorded.mappings.push(Mapping { pid: PID, cr3: 0x5000, address, offset, length, path });
                }
                ["step", address, bytes] => {
                    let code = Bytes(hex(address), u128::from_str_radix(bytes, 16).unwrap().to_le_bytes());
                    let start = Point { address: code.0, routine: 0 };
                    let run = Run { start, space: 0, bitness: 64, instructions: 1, speculative: false };
                    recorded.instructions.extend(run.decode(&code));
                }
                _ => {}
            }
        }
        // A `rep` instruction stops after each iteration.
        recorded.instructions.dedup();
        let mut sideband = Sideband { mappings: recorded.mappings.clone(), ..Sideband::default() };
        sideband.config.timing.nominal_ratio = 10;
        std::fs::write(sandbox.path("run.sideband"), sideband.to_string()).unwrap();
        std::fs::write(sandbox.path("run.pt"), recorded.encode(0..recorded.instructions.len(), 1000))
            .unwrap();
        recorded
    }

    /// The trace of a stretch of instructions, of which the first of all runs at `start`, and each takes a tick.
    pub fn encode(&self, stretch: std::ops::Range<usize>, start: u64) -> Vec<u8> {
        let mut encoder = Encoder::default();
        encoder.time(start + stretch.start as u64);
        encoder.enable(self.instructions[stretch.start].address);
        for index in stretch.clone() {
            let (instruction, next) = (self.instructions[index], self.instructions.get(index + 1));
            let next = next.map_or(0, |next| next.address);
            if matches!(instruction.class, Class::Call | Class::IndirectCall) {
                encoder.call(instruction.end());
            }
            match instruction.class {
                Class::Conditional => encoder.conditional(next != instruction.end()),
                Class::IndirectCall | Class::IndirectJump => encoder.indirect(next),
                Class::Return => {
                    encoder.time(start + index as u64 + 1);
                    encoder.ret(next);
                }
                Class::FarCall => {
                    encoder.disable();
                    (next != 0).then(|| encoder.enable(next));
                }
                _ => {}
            }
        }
        self.instructions.get(stretch.end).inspect(|next| encoder.interrupt(next.address));
        encoder.take()
    }

    /// What `--ips` should print.
    pub fn addresses(&self) -> String {
        self.instructions.iter().map(|instruction| format!("{:016x}\n", instruction.address)).collect()
    }
}
