//! The address of every instruction, one a line.

use crate::code::CodeMap;
use rustc_hash::FxHashMap;
use std::io::{self, Write};
use whycpu_pt::flow::{Event, Run};
use whycpu_text::listing::push_hex;

/// The cache starts afresh at this size.
const MAX_RUNS: usize = 200_000;

#[derive(Default)]
pub(crate) struct AddressWriter(FxHashMap<Run, Vec<u8>>);

impl AddressWriter {
    pub fn write(&mut self, code: &CodeMap, events: &[Event], out: &mut dyn Write) -> io::Result<()> {
        if self.0.len() > MAX_RUNS {
            self.0.clear();
        }
        for event in events {
            let Event::Run(run) = *event else { continue };
            out.write_all(self.0.entry(run).or_insert_with(|| {
                let mut lines = Vec::new();
                for instruction in run.decode(code) {
                    push_hex(&mut lines, instruction.address, 16);
                    lines.push(b'\n');
                }
                lines
            }))?;
        }
        Ok(())
    }
}
