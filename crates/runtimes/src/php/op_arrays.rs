//! The op arrays met so far, and the search for the one that a sampled opline belongs to.

use super::layout::{Layout, frame};
use super::op_array::{Header, OpArray};
use crate::code_ranges::CodeRanges;
use crate::pages::Pages;
use std::ops::Range;
use std::rc::Rc;

/// OPcache puts an op array before its constants and oplines. It is sought this far before an opline.
const SEARCHED_BYTES: u64 = 16 << 10;
/// Searches may read this much at once, and this much more with each batch.
const MAX_CREDIT: u64 = 2 << 20;
const CREDIT_PER_BATCH: u64 = 8 << 10;
/// The fields of a block of the arena: where its used part ends, and the block before it.
const BLOCK_END: u64 = 0;
const PREVIOUS_BLOCK: u64 = 16;

pub(super) struct OpArrays {
    layout: Layout,
    known: CodeRanges<Rc<OpArray>>,
    /// The address of all that has looked like an op array in a search.
    candidates: CodeRanges<u64>,
    /// The bytes that searches may still read, as of the batch `credited`.
    credit: u64,
    credited: u64,
    /// The block at which the last search of the arena ran out of credit.
    next_block: Option<u64>,
}

impl OpArrays {
    pub fn new(layout: Layout) -> Self {
        let (known, candidates) = Default::default();
        Self { layout, known, candidates, credit: MAX_CREDIT, credited: 0, next_block: None }
    }

    /// The op array that lies at `address` now.
    pub fn at(&mut self, pages: &mut Pages, address: u64) -> Option<Rc<OpArray>> {
        let header = Header::read(pages, &self.layout, address)?;
        let known = self.known.at(header.oplines.start).map(|(_, known)| known);
        if let Some(known) = known.filter(|known| known.header == header && known.has_its_names(pages)) {
            return Some(known.clone());
        }
        let op_array = Rc::new(OpArray::read(pages, &self.layout, address, header)?);
        self.known.insert(op_array.header.oplines.clone(), op_array.clone());
        Some(op_array)
    }

    /// The op array of `opline`, if that has been met before.
    pub fn known(&self, pages: &mut Pages, opline: u64) -> Option<Rc<OpArray>> {
        self.known.at(opline).map(|(_, known)| known).filter(|known| known.holds(pages, opline)).cloned()
    }

    /// The op array of an `opline` that the frame at `frame` was running, and may since have left.
    pub fn holding(&mut self, pages: &mut Pages, opline: u64, frame: u64) -> Option<Rc<OpArray>> {
        if let Some(known) = self.known(pages, opline) {
            return Some(known);
        }
        let function = pages.pointer(frame, frame::FUNCTION);
        let found = function.and_then(|function| self.verified(pages, function, opline));
        found.or_else(|| self.candidate(pages, opline)).or_else(|| self.search(pages, opline))
    }

    fn verified(&mut self, pages: &mut Pages, address: u64, opline: u64) -> Option<Rc<OpArray>> {
        Header::read(pages, &self.layout, address).filter(|header| header.oplines.contains(&opline))?;
        self.at(pages, address)
    }

    fn candidate(&mut self, pages: &mut Pages, opline: u64) -> Option<Rc<OpArray>> {
        let address = *self.candidates.at(opline)?.1;
        self.verified(pages, address, opline)
    }

    /// Searches where OPcache would have put the op array, and then where the compiler does.
    fn search(&mut self, pages: &mut Pages, opline: u64) -> Option<Rc<OpArray>> {
        pages.byte(opline, 0)?;
        let batches = pages.batch() - std::mem::replace(&mut self.credited, pages.batch());
        self.credit = (self.credit + batches * CREDIT_PER_BATCH).min(MAX_CREDIT);
        self.scan(pages, opline.saturating_sub(SEARCHED_BYTES)..opline)?;
        loop {
            if let Some(found) = self.candidate(pages, opline) {
                return Some(found);
            }
            let block = self.next_block.take().or_else(|| pages.pointer(self.layout.arena, 0))?;
            let end = pages
                .word(block, BLOCK_END)
                .filter(|end| (1..MAX_CREDIT).contains(&end.wrapping_sub(block)))?;
            self.next_block = Some(block);
            self.scan(pages, block..end.max(block.saturating_add(1024)))?;
            self.next_block = pages.pointer(block, PREVIOUS_BLOCK);
            if self.next_block.is_none() {
                return self.candidate(pages, opline);
            }
        }
    }

    /// Notes the candidates in `range`. `None` if the credit does not cover it.
    fn scan(&mut self, pages: &mut Pages, range: Range<u64>) -> Option<()> {
        self.credit = self.credit.checked_sub(range.end - range.start)?;
        for address in range.step_by(8) {
            if let Some(header) = Header::read(pages, &self.layout, address) {
                self.candidates.insert(header.oplines, address);
            }
        }
        Some(())
    }
}
