//! The iseqs met so far, by the addresses of their instructions.

use super::classes::Classes;
use super::frames::ControlFrame;
use super::heap::Heap;
use super::iseq::{Header, Iseq, Owner, method_entry};
use super::layout::{Layout, frame};
use crate::code_ranges::CodeRanges;
use crate::pages::Pages;
use crate::runtime::Target;
use std::rc::Rc;
use std::sync::Arc;

/// How many freed iseqs one look-up may clear from the index of the heap.
const MAX_FREED: usize = 8;

pub(super) struct Iseqs {
    layout: Layout,
    classes: Classes,
    known: CodeRanges<Rc<Iseq>>,
    heap: Heap,
    /// The iseq that a live frame was last found to run. It shows the way to the others on the heap.
    latest: Option<u64>,
}

impl Iseqs {
    pub fn new(target: Arc<dyn Target>, layout: Layout) -> Self {
        let heap = Heap::new(target, layout.heap_page_bytes);
        Self { layout, classes: Classes::new(layout), known: CodeRanges::default(), heap, latest: None }
    }

    /// The iseq that a live `frame` runs. `None` for a method in C too.
    pub fn of_frame(&mut self, pages: &mut Pages, frame: &ControlFrame) -> Option<Rc<Iseq>> {
        let known = self.known.at(frame.counter).map(|it| it.1).filter(|it| it.header.iseq == frame.iseq);
        let iseq = match known.filter(|known| !known.awaits_class && known.is_current(pages)) {
            Some(known) => known.clone(),
            None => self
                .learn(pages, frame.iseq, frame.address, false)
                .filter(|it| !it.awaits_class)
                .or_else(|| {
                    // The frame's variables, which tell the class, are read later than the frame and may have gone.
                    Header::read(pages, frame.iseq)?;
                    self.heap.search(frame.iseq, pages.batch());
                    self.learn(pages, frame.iseq, frame.address, true)
                })?,
        };
        self.latest = Some(frame.iseq);
        Some(iseq)
    }

    /// The iseq that holds an `instruction` that the control frame at `frame` was running, and may since have left.
    pub fn holding(&mut self, pages: &mut Pages, instruction: u64, frame: u64) -> Option<Rc<Iseq>> {
        let holds = |iseq: &Rc<Iseq>| iseq.code.bytecode.contains(&instruction);
        if let Some((_, known)) = self.known.at(instruction).filter(|(_, it)| holds(it)) {
            // The last samples of a process are read after it has gone.
            if known.is_current(pages) || pages.byte(known.header.body, 0).is_none() {
                return Some(known.clone());
            }
        }
        let iseq = pages.pointer(frame, frame::ISEQ);
        (self.indexed(pages, instruction).and_then(|iseq| self.learn(pages, iseq, frame, false)))
            .or_else(|| self.learn(pages, iseq?, frame, false).filter(holds))
    }

    /// Does [`Self::holding`] after a search of the heap, which takes milliseconds.
    pub fn search(&mut self, pages: &mut Pages, instruction: u64, frame: u64) -> Option<Rc<Iseq>> {
        pages.byte(instruction, 0)?;
        self.heap.search(self.latest?, pages.batch());
        self.indexed(pages, instruction).and_then(|iseq| self.learn(pages, iseq, frame, true))
    }

    fn indexed(&mut self, pages: &mut Pages, instruction: u64) -> Option<u64> {
        for _ in 0..MAX_FREED {
            let (start, iseq) = self.heap.iseq_before(instruction)?;
            match Header::read(pages, iseq).filter(|header| header.bytecode.start == start) {
                Some(header) => return header.bytecode.contains(&instruction).then_some(iseq),
                None => self.heap.forget(start),
            }
        }
        None
    }

    /// Reads `iseq`, whose class the control frame at `frame` may tell. Without a class, it is given only if it
    /// `must` be.
    fn learn(&mut self, pages: &mut Pages, iseq: u64, frame: u64, must: bool) -> Option<Rc<Iseq>> {
        let header = Header::read(pages, iseq)?;
        let known =
            self.known.at(header.bytecode.start).map(|it| it.1).filter(|known| known.header == header);
        let mut owner = Owner::Unknown;
        if known.is_none_or(|known| known.awaits_class) {
            let in_frame = method_entry(pages, frame);
            owner = header.owner(pages, &self.layout, |method| [in_frame, self.heap.entry_of(method)]);
        }
        if owner == Owner::Unknown && (known.is_some() || !must) {
            return known.cloned();
        }
        let iseq = Rc::new(Iseq::read(pages, &self.layout, &mut self.classes, header, owner)?);
        self.known.insert(iseq.code.bytecode.clone(), iseq.clone());
        Some(iseq)
    }
}
