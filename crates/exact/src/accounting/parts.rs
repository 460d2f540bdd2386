//! Keeps track of the parts that callgrind would write: one for each dump of a process, and one at its end.

use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::sync::Arc;
use whycpu_profile::{Id, Part, PartEnd, Process, Thread};

/// The parts of a run so far.
#[derive(Default)]
pub struct Parts {
    separates_threads: bool,
    processes: FxHashMap<Id<Process>, ProcessParts>,
}

#[derive(Default)]
struct ProcessParts {
    /// What the program has called each of its dumps.
    dumps: Vec<Option<Arc<str>>>,
    /// The living threads, by their number less one. As in Valgrind, a new thread takes the lowest free number.
    numbered: Vec<Option<Id<Thread>>>,
    pieces: Vec<Piece>,
    /// Whether it has executed another program, and so has no end.
    is_replaced: bool,
}

/// What one thread has counted for one part.
struct Piece {
    /// The row that its counts are kept under.
    row: Id<Thread>,
    thread_number: u32,
    /// The index of its dump. `None` while none has taken it.
    dump: Option<usize>,
}

impl Parts {
    pub fn new(separates_threads: bool) -> Self {
        Self { separates_threads, ..Self::default() }
    }

    pub fn start_thread(&mut self, process: Id<Process>, thread: Id<Thread>) {
        let numbered = &mut self.processes.entry(process).or_default().numbered;
        match numbered.iter_mut().find(|holder| holder.is_none()) {
            Some(free) => *free = Some(thread),
            None => numbered.push(Some(thread)),
        }
    }

    /// Notes a dump, and gives its index. It takes what the ended threads have left, unless threads are separate.
    pub fn dump(&mut self, process: Id<Process>, name: Option<Arc<str>>) -> usize {
        let parts = self.processes.entry(process).or_default();
        let index = parts.dumps.len();
        parts.dumps.push(name);
        if !self.separates_threads {
            parts.pieces.iter_mut().for_each(|piece| _ = piece.dump.get_or_insert(index));
        }
        index
    }

    /// Notes the row of each dump that `thread` took part in. Its own row has what it counted after the last.
    pub fn end_thread(&mut self, process: Id<Process>, thread: Id<Thread>, dumped: Vec<(usize, Id<Thread>)>) {
        let parts = self.processes.entry(process).or_default();
        let Some(index) = parts.numbered.iter().position(|&holder| holder == Some(thread)) else { return };
        parts.numbered[index] = None;
        let rows = dumped.into_iter().map(|(dump, row)| (Some(dump), row)).chain([(None, thread)]);
        parts.pieces.extend(rows.map(|(dump, row)| Piece { row, thread_number: index as u32 + 1, dump }));
    }

    /// `process` has executed another program. Valgrind drops what it had not dumped by then.
    pub fn replace(&mut self, process: Id<Process>) {
        self.processes.entry(process).or_default().is_replaced = true;
    }

    /// The parts in order of process, dump and thread.
    pub fn finish(self) -> Vec<Part> {
        let mut parts = BTreeMap::new();
        for (process, ProcessParts { dumps, pieces, is_replaced, .. }) in self.processes {
            for piece in pieces.into_iter().filter(|piece| piece.dump.is_some() || !is_replaced) {
                let index = piece.dump.unwrap_or(dumps.len());
                let thread = self.separates_threads.then_some(piece.thread_number);
                let part = parts.entry((process, index, thread)).or_insert_with(|| {
                    let request = |name: &Option<Arc<str>>| PartEnd::Dump(name.as_deref().map(Into::into));
                    let end = dumps.get(index).map_or(PartEnd::Exit, request);
                    Part { process, number: index as u32 + 1, end, thread, rows: Vec::new() }
                });
                part.rows.push(piece.row);
            }
        }
        parts.into_values().collect()
    }
}
