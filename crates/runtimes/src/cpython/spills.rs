//! Learns where in its own frame the evaluator keeps a pointer into the running code.
//!
//! A compiler may move the next instruction's address to the stack around a call, among stale ones of its
//! kind. So a slot is believed only if it agrees with the registers wherever those tell.

use super::code_table::{CodeTable, SampledInstruction};
use super::remote::Remote;

const MAX_SLOTS: usize = 256;
/// How many samples must agree with a slot before it is believed, and how many one that differs undoes.
const TRUST: i32 = 8;
const MAX_SCORE: i32 = 8 * TRUST;

/// A score for each word of the frame.
#[derive(Default)]
pub(super) struct Spills(Vec<i32>);

fn words(frame: &[u8]) -> impl Iterator<Item = u64> + Clone {
    frame.as_chunks().0.iter().take(MAX_SLOTS).map(|word| u64::from_ne_bytes(*word))
}

impl Spills {
    /// Learns from a `frame` whose registers said where it was.
    pub fn learn(&mut self, frame: &[u8], sampled: &SampledInstruction) {
        self.0.resize(self.0.len().max(words(frame).count()), 0);
        for (score, word) in self.0.iter_mut().zip(words(frame)) {
            let change = if sampled.code.header.bytecode.contains(&word) { 1 } else { -TRUST };
            *score = (*score + change).clamp(-MAX_SCORE, MAX_SCORE);
        }
    }

    /// Where the evaluator was, by its `frame` alone.
    pub fn locate(
        &self,
        remote: &mut Remote,
        codes: &mut CodeTable,
        frame: &[u8],
    ) -> Option<SampledInstruction> {
        let (_, best) =
            self.0.iter().zip(words(frame)).filter(|slot| *slot.0 >= TRUST).max_by_key(|slot| *slot.0)?;
        let found = codes.locate(remote, &[best])?;
        // The best slot may only hold the first instruction. The line is known if no two others differ on it.
        let bytecode = &found.code.header.bytecode;
        let inner = words(frame).filter(|word| (bytecode.start + 2..=bytecode.end).contains(word));
        let mut lines = inner.filter_map(|next| found.code.line(next - bytecode.start - 2));
        let line = lines.next().filter(|&line| lines.all(|other| other == line));
        Some(SampledInstruction { line, ..found })
    }
}
