//! The call listing: a line for each call and return, indented by depth.
//!
//! `decode` feeds a [`Listing`] as it goes, so the length of a trace does not matter. `render` feeds it the
//! calls that a profile holds.

mod choices;
mod digits;

pub use choices::{Choices, Level};
pub use digits::push_hex;

use crate::neutralise;
use std::io::{self, Write};

const COLUMNS: &str = "        REF#                 TIME        DELTA    INSNs @ ICLASS  LOCATION\n";
const FLUSH_BYTES: usize = 16 << 10;
/// The columns TIME and DELTA.
const TIME_WIDTH: usize = 21;
const DELTA_WIDTH: usize = 13;
/// Deeper lines state their depth.
const MAX_INDENT: u32 = 48;
const SECOND: u64 = 1_000_000_000;

/// What the times of rows count. Each holds the time of their 0.
#[derive(Clone, Copy, Debug)]
pub enum Scale {
    /// Time-stamp ticks of unknown length.
    Ticks(u64),
    /// Nanoseconds of a machine's clock.
    Nanoseconds(u64),
    /// Nanoseconds since 1970.
    WallClock(u64),
}

/// A word of the ICLASS column, padded to its width.
#[derive(Clone, Copy, Debug)]
pub struct Class([u8; 8]);

impl Class {
    /// The class of a line that is no instruction.
    pub const REMARK: Self = Self::of("-");

    /// The class with this `name` of up to seven letters.
    #[inline]
    pub const fn of(name: &str) -> Self {
        let mut padded = [b' '; 8];
        padded.split_at_mut(name.len()).0.copy_from_slice(name.as_bytes());
        Self(padded)
    }
}

/// The columns of a line before its location.
#[derive(Clone, Copy, Debug)]
pub struct Row {
    /// The running instruction number.
    pub instructions: Option<u64>,
    /// The time since the start.
    pub time: Option<u64>,
    /// The address that tells kernel from user code.
    pub address: Option<u64>,
    /// The instruction class.
    pub class: Class,
    /// Where in the stack it happens; `None` for a line that no function or depth filter hides.
    pub level: Option<Level>,
}

/// A listing being written.
pub struct Listing<'a> {
    choices: &'a Choices,
    out: &'a mut dyn Write,
    buffer: Vec<u8>,
    failure: Option<io::Error>,
    scale: Scale,
    /// The instruction number and the time of the last line.
    previous: (u64, Option<u64>),
    /// The time columns of the last line, if they show no time passing. Many lines in a row have the same.
    still_times: Option<[u8; TIME_WIDTH + DELTA_WIDTH]>,
    /// The heading of the current thread, and the one that was printed last.
    heading: String,
    shown_heading: String,
    needs_heading: bool,
    admits_thread: bool,
}

impl<'a> Listing<'a> {
    /// An empty listing.
    pub fn new(choices: &'a Choices, out: &'a mut dyn Write) -> Self {
        Self {
            choices,
            out,
            buffer: Vec::new(),
            failure: None,
            scale: Scale::Ticks(0),
            previous: (0, None),
            still_times: None,
            heading: String::new(),
            shown_heading: String::new(),
            needs_heading: false,
            admits_thread: true,
        }
    }

    /// Starts an input.
    pub fn begin(&mut self, title: &str, scale: Scale) {
        let _ = write!(self.buffer, "== {}\n{COLUMNS}", neutralise(title));
        (self.scale, self.previous, self.still_times) = (scale, (0, None), None);
        self.shown_heading.clear();
    }

    /// The next lines are of this thread. Its `heading`, unless empty, is printed before the first of them.
    pub fn switch(&mut self, heading: &str, is_admitted: bool) {
        heading.clone_into(&mut self.heading);
        (self.needs_heading, self.admits_thread) = (self.heading != self.shown_heading, is_admitted);
    }

    /// Whether the filters let a line through, and how far it is indented.
    #[inline]
    pub fn indent(&self, row: &Row) -> Option<u32> {
        let Choices { from, to, depth: limit, .. } = *self.choices;
        let time = row.time.unwrap_or(0);
        let depth = row.level.map_or(Some(0), |level| Some(level.depth.saturating_sub(level.base?)))?;
        let is_in_time = from.is_none_or(|from| from <= time) && to.is_none_or(|to| time <= to);
        (self.admits_thread && is_in_time && limit.is_none_or(|limit| depth < limit)).then_some(depth)
    }

    /// Writes a line, unless it is filtered out. `location` appends the rest of it, made safe for a terminal.
    #[inline]
    pub fn line(&mut self, row: &Row, location: impl FnOnce(&mut Vec<u8>)) {
        let Some(depth) = self.indent(row) else { return };
        self.start_line(row, depth);
        location(&mut self.buffer);
        self.buffer.push(b'\n');
        if self.buffer.len() >= FLUSH_BYTES {
            self.flush();
        }
    }

    /// Whether all lines so far could be written.
    ///
    /// # Errors
    /// The first failure of the destination.
    pub fn check(&mut self) -> io::Result<()> {
        self.failure.take().map_or(Ok(()), Err)
    }

    /// Writes what is left.
    ///
    /// # Errors
    /// The destination fails.
    pub fn finish(mut self) -> io::Result<()> {
        self.flush();
        self.check()
    }

    fn flush(&mut self) {
        if self.failure.is_none() {
            self.failure = self.out.write_all(&self.buffer).err();
        }
        self.buffer.clear();
    }

    fn start_line(&mut self, row: &Row, depth: u32) {
        if std::mem::take(&mut self.needs_heading) && !self.heading.is_empty() {
            let _ = writeln!(self.buffer, "-- {}", neutralise(&self.heading));
            self.shown_heading.clone_from(&self.heading);
        }
        let (instructions_before, time_before) = self.previous;
        self.previous = (row.instructions.unwrap_or(0), row.time);
        let run = row.instructions.map(|count| count.saturating_sub(instructions_before));
        digits::push_number(&mut self.buffer, row.instructions, 12);
        match &self.still_times {
            Some(columns) if row.time == time_before => self.buffer.extend_from_slice(columns),
            _ => self.push_times(row.time, time_before),
        }
        let text = &mut self.buffer;
        digits::push_number(text, run, 9);
        let privilege = row.address.map_or(b'?', |address| if address >> 63 == 1 { b'K' } else { b'U' });
        text.extend_from_slice(&[b' ', privilege, b' ']);
        text.extend_from_slice(&row.class.0);
        text.extend_from_slice(&[b' '; 2 * MAX_INDENT as usize]);
        text.truncate(text.len() - 2 * MAX_INDENT.saturating_sub(depth) as usize);
        if depth > MAX_INDENT {
            text.push(b'[');
            digits::push_decimal(text, depth);
            text.extend_from_slice(b"] ");
        }
    }

    fn push_times(&mut self, time: Option<u64>, before: Option<u64>) {
        let (text, is_ticks) = (&mut self.buffer, matches!(self.scale, Scale::Ticks(_)));
        let start = text.len();
        match (time, self.scale, self.choices.absolute) {
            (Some(time), Scale::WallClock(zero), true) => {
                digits::push_time_of_day(text, zero.saturating_add(time), TIME_WIDTH)
            }
            (time, Scale::Ticks(zero) | Scale::Nanoseconds(zero) | Scale::WallClock(zero), absolute) => {
                let time = time.map(|time| time.saturating_add(if absolute { zero } else { 0 }));
                digits::push_time(text, time, is_ticks, TIME_WIDTH);
            }
        }
        let elapsed = time.map(|time| time.saturating_sub(before.unwrap_or(time)));
        digits::push_time(text, elapsed, is_ticks, DELTA_WIDTH);
        self.still_times = text[start..].try_into().ok().filter(|_| time == before);
    }
}
