//! The iseqs met so far, by the addresses of their instructions.

use super::classes::Classes;
use super::iseq::{Header, Iseq, Owner};
use super::layout::Layout;
use crate::code_ranges::CodeRanges;
use crate::pages::Pages;
use crate::vm_stack::Code;
use std::rc::Rc;

pub(super) struct Iseqs {
    layout: Layout,
    classes: Classes,
    known: CodeRanges<Iseq>,
}

impl Iseqs {
    pub fn new(layout: Layout) -> Self {
        Self { layout, classes: Classes::new(layout), known: CodeRanges::default() }
    }

    /// The code that the live control frame at `frame` runs.
    pub fn of_frame(&mut self, pages: &mut Pages, frame: u64) -> Option<Rc<Code>> {
        self.learn(pages, frame, true)
    }

    /// The code that holds `instruction`. Bytecode does not point to its iseq, so one that is not known yet is sought in
    /// `frames`, which may have returned.
    pub fn holding(
        &mut self,
        pages: &mut Pages,
        instruction: u64,
        frames: impl Iterator<Item = u64>,
    ) -> Option<Rc<Code>> {
        let holds = |code: &Rc<Code>| code.bytecode.contains(&instruction);
        if let Some((_, Iseq { code, header, .. })) = self.known.at(instruction) {
            // The last samples of a process are read after it has gone.
            let is_gone = pages.byte(header.body, 0).is_none();
            if is_gone || Header::of_body(pages, header.body).as_ref() == Some(header) {
                return Some(code.clone()).filter(holds);
            }
        }
        frames.filter_map(|frame| self.learn(pages, frame, false)).find(holds)
    }

    fn learn(&mut self, pages: &mut Pages, frame: u64, is_live: bool) -> Option<Rc<Code>> {
        let header = Header::of_frame(pages, frame)?;
        let known =
            self.known.at(header.bytecode.start).map(|it| it.1).filter(|known| known.header == header);
        let mut owner = Owner::Unknown;
        if known.is_none_or(|known| known.awaits_class) {
            owner = header.owner(pages, &self.layout, frame);
        }
        if owner == Owner::Unknown && (known.is_some() || !is_live) {
            return known.map(|known| known.code.clone());
        }
        let iseq = Iseq::read(pages, &self.layout, &mut self.classes, header, owner)?;
        let code = iseq.code.clone();
        self.known.insert(code.bytecode.clone(), iseq);
        Some(code)
    }
}
