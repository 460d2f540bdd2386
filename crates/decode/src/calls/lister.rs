//! Writes the events of a trace as lines of the call listing.

use super::locations::LocationWriter;
use crate::code::CodeMap;
use rustc_hash::FxHashMap;
use std::io::Write;
use std::rc::Rc;
use whycpu_address::RunAddress;
use whycpu_pt::flow::{Branch, BranchKind, Instruction, Note, Point, Run};
use whycpu_symbols::disassemble;
use whycpu_text::listing::{Choices, Class, Level, Listing, Row};
use whycpu_text::neutralise;

/// A cache of lines or of disassembly is emptied when it reaches this size.
pub(super) const MAX_CACHED: usize = 100_000;

/// What the listing of a trace can add.
#[derive(Clone, Copy, Debug, Default)]
pub struct ListingDetails {
    /// How many timing packets could not be used.
    pub lost_packets: bool,
    /// A line for every instruction.
    pub instructions: bool,
}

/// Where a trace has got to.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct TracePosition {
    pub instructions: u64,
    pub time: Option<u64>,
    /// The MTC and CYC packets that could not be used.
    pub lost: (u32, u32),
    pub cr3: u64,
}

/// The flags that a remark gives to the instructions before and after it.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct InstructionFlags {
    pub before: &'static str,
    pub after: &'static str,
}

/// An instruction's line, held until the next event tells its flags.
struct PendingLine {
    row: Row,
    text: Vec<u8>,
}

pub(super) struct TraceLister<'a> {
    pub listing: Listing<'a>,
    locations: LocationWriter<'a>,
    details: ListingDetails,
    /// How many instructions were listed. They are listed before the event that counts them.
    listed: u64,
    runs: FxHashMap<Run, Rc<[(Instruction, String)]>>,
    held: Option<PendingLine>,
    next_flag: &'static str,
    /// A time that a TSC packet stated, and that no line has shown.
    unshown: Option<Row>,
}

impl<'a> TraceLister<'a> {
    pub fn new(
        code: &'a CodeMap,
        choices: &'a Choices,
        details: ListingDetails,
        out: &'a mut dyn Write,
    ) -> Self {
        Self {
            listing: Listing::new(choices, out),
            locations: LocationWriter::new(code, choices),
            details,
            listed: 0,
            runs: FxHashMap::default(),
            held: None,
            next_flag: "",
            unshown: None,
        }
    }

    pub fn branch(&mut self, now: TracePosition, branch: &Branch, before: Level, after: Level) {
        let (class, lead) = match branch.kind {
            BranchKind::Call => (const { Class::of("call") }, ""),
            BranchKind::Return => (const { Class::of("return") }, ""),
            BranchKind::Jump => (const { Class::of("jump") }, ""),
            BranchKind::FarCall => (const { Class::of("fcall") }, ""),
            BranchKind::FarReturn => (const { Class::of("freturn") }, ""),
            BranchKind::Interrupt => (Class::REMARK, "interrupted "),
        };
        self.release(if lead.is_empty() { "" } else { " INT" });
        let (from, to) = (branch.from(), branch.to());
        let row =
            row(now, Some(from.address), class, Some(before.of_line(after, branch.kind == BranchKind::Jump)));
        self.line(&row, now, |locations, text| {
            if !lead.is_empty() {
                text.extend_from_slice(lead.as_bytes());
            }
            locations.push(text, from, now.cr3);
            text.extend_from_slice(b" -> ");
            locations.push(text, to, now.cr3);
        });
    }

    /// Writes the line `WORDS at LOCATION`.
    pub fn remark(
        &mut self,
        now: TracePosition,
        level: Option<Level>,
        words: &str,
        at: Point,
        flags: InstructionFlags,
    ) {
        self.release(flags.before);
        self.next_flag = flags.after;
        self.line(
            &row(now, Some(at.address).filter(|&it| it != 0), Class::REMARK, level),
            now,
            |locations, text| {
                let _ = write!(text, "{} at ", neutralise(words));
                locations.push(text, at, now.cr3);
            },
        );
    }

    pub fn note(&mut self, now: TracePosition, level: Level, note: Note) {
        self.release("");
        let (level, words) = match note {
            Note::Transaction => (Some(level), "transaction".into()),
            Note::Committed => (Some(level), "committed".into()),
            Note::Aborted => (Some(level), "aborted".into()),
            Note::Packet(packet) => (Some(level), packet.to_string()),
            Note::Overflow => (None, "overflow: the processor lost packets".into()),
            Note::Gap => (None, "gap: the recorder lost data".into()),
            Note::Stopped => (None, "stopped".into()),
            Note::Frequency(ratio) => (None, format!("frequency {}.{} GHz", ratio / 10, ratio % 10)),
        };
        self.line(&row(now, None, Class::REMARK, level), now, |_, text| {
            text.extend_from_slice(words.as_bytes())
        });
    }

    /// A TSC packet stated the time. It gets a line of its own if no other comes before the next one.
    pub fn time(&mut self, now: TracePosition, level: Level) {
        if let Some(earlier) = self.unshown.take() {
            self.release("");
            self.listing.line(&earlier, |text| text.extend_from_slice(b"time"));
        }
        self.unshown =
            Some(row(now, None, Class::REMARK, Some(level))).filter(|_| !self.details.instructions);
    }

    /// A line for each instruction.
    pub fn run(&mut self, now: TracePosition, level: Level, run: Run) {
        self.listed = self.listed.max(now.instructions);
        for (instruction, text) in self.disassembly(run).iter() {
            self.release("");
            self.listed += 1;
            let (address, flag) = (instruction.address, std::mem::take(&mut self.next_flag));
            let row = row(
                TracePosition { instructions: self.listed, ..now },
                Some(address),
                Class::of(instruction.class.name()),
                Some(level),
            );
            if self.listing.indent(&row).is_some() {
                let mut line = Vec::with_capacity(128);
                self.locations.push(&mut line, Point { address, ..run.start }, now.cr3);
                let _ = write!(line, ": {text}{}{flag}", if run.speculative { " TSX" } else { "" });
                self.held = Some(PendingLine { row, text: line });
            }
        }
    }

    /// Ends the lines of a thread or an input.
    pub fn pause(&mut self, ends_input: bool) {
        self.release("");
        self.unshown = None;
        if ends_input {
            self.listed = 0;
        }
    }

    fn disassembly(&mut self, run: Run) -> Rc<[(Instruction, String)]> {
        if self.runs.len() > MAX_CACHED {
            self.runs.clear();
        }
        let code = self.locations.code;
        let architecture = match run.bitness {
            64 => "x86_64",
            32 => "i386",
            _ => "i8086",
        };
        let describe = |instruction: Instruction| {
            let bytes = instruction.bytes(code, run.space);
            let hex: Vec<String> = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
            let text = disassemble(architecture, RunAddress(instruction.address), &bytes)
                .into_iter()
                .next()
                .map(|it| it.text);
            (instruction, format!("{:20}  {}", hex.join(" "), text.unwrap_or_default()))
        };
        self.runs.entry(run).or_insert_with(|| run.decode(code).map(describe).collect()).clone()
    }

    #[inline]
    fn release(&mut self, flags: &str) {
        if let Some(PendingLine { row, text }) = self.held.take() {
            self.listing.line(&row, |line| line.extend(text.iter().chain(flags.as_bytes())));
        }
    }

    #[inline]
    fn line(
        &mut self,
        row: &Row,
        now: TracePosition,
        location: impl FnOnce(&mut LocationWriter, &mut Vec<u8>),
    ) {
        self.unshown = None;
        self.listing.line(row, |text| {
            location(&mut self.locations, text);
            if self.details.lost_packets && now.lost != (0, 0) {
                let _ = write!(text, " [lost {} MTC, {} CYC]", now.lost.0, now.lost.1);
            }
        });
    }
}

fn row(now: TracePosition, address: Option<u64>, class: Class, level: Option<Level>) -> Row {
    Row { instructions: Some(now.instructions), time: now.time, address, class, level }
}
