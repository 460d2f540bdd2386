//! A run in the parts that callgrind writes, each to a file of its own.
//!
//! Until they are joined, a thread has a row for each part that it ran in.

use crate::{Context, Id, Process, Profile, Table, Thread};
use rustc_hash::FxHashMap;

/// What one process counted between two dumps.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Part {
    /// The process.
    pub process: Id<Process>,
    /// Which of its parts this is, from 1.
    pub number: u32,
    /// What ended the part.
    pub end: PartEnd,
    /// Valgrind's number for the thread, if each has parts of its own.
    pub thread: Option<u32>,
    /// The rows that its contexts, sites and call sites belong to.
    pub rows: Vec<Id<Thread>>,
}

/// What ends a [`Part`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PartEnd {
    /// The program has asked for a dump, perhaps under a name.
    Dump(Option<String>),
    /// The process has ended.
    Exit,
}

impl Profile {
    /// Calls `visit` with each part, and a profile of just its counts. The parts share their other tables.
    ///
    /// # Errors
    /// The first of `visit`.
    pub fn for_each_part<E>(mut self, mut visit: impl FnMut(&Part, &Self) -> Result<(), E>) -> Result<(), E> {
        let parts = self.exact.take().map(|exact| exact.parts).unwrap_or_default();
        let mut part_of_row = vec![None; self.threads.len()];
        for (index, part) in parts.iter().enumerate() {
            part.rows.iter().for_each(|row| part_of_row[row.index()] = Some(index));
        }
        let part_of = |row: Option<Id<Thread>>| part_of_row[row?.index()];
        let mut counts = Vec::from_iter(parts.iter().map(|_| (Table::default(), vec![], vec![], vec![])));
        let mut moved: Vec<Option<(usize, Id<Context>)>> = Vec::with_capacity(self.contexts.len());
        for context in std::mem::take(&mut self.contexts) {
            let parent = context.parent.and_then(|parent| Some(moved[parent.index()]?.1));
            let part = part_of(Some(context.thread));
            moved.push(part.map(|part| (part, counts[part].0.add(Context { parent, ..context }))));
        }
        for call in std::mem::take(&mut self.folded_calls) {
            if let Some((part, from)) = moved[call.from.index()] {
                counts[part].1.push(call.moved(|id| moved[id.index()].map_or(from, |(_, id)| id)));
            }
        }
        for (index, function) in self.functions.iter_mut().enumerate() {
            for site in std::mem::take(&mut function.sites) {
                let Some(part) = part_of(site.thread) else { continue };
                counts[part].2.push((index, site));
            }
            for site in std::mem::take(&mut function.call_sites) {
                let Some(part) = part_of(site.thread) else { continue };
                counts[part].3.push((index, site));
            }
        }
        for (part, (contexts, folded_calls, sites, call_sites)) in parts.iter().zip(counts) {
            (self.contexts, self.folded_calls) = (contexts, folded_calls);
            self.functions.iter_mut().for_each(|it| (it.sites, it.call_sites) = Default::default());
            sites.into_iter().for_each(|(index, site)| self.functions[Id::new(index)].sites.push(site));
            for (index, site) in call_sites {
                self.functions[Id::new(index)].call_sites.push(site);
            }
            visit(part, &self)?;
        }
        Ok(())
    }

    /// Makes one whole of the parts, in which each thread has one row.
    pub fn join_parts(&mut self) {
        self.exact.iter_mut().for_each(|exact| exact.parts.clear());
        let mut rows = FxHashMap::default();
        let joined = std::mem::take(&mut self.threads).into_iter().map(|thread| {
            *rows.entry((thread.process, thread.tid)).or_insert_with(|| self.threads.add(thread))
        });
        let joined: Vec<Id<Thread>> = joined.collect();
        let mut paths = FxHashMap::default();
        let mut moved: Vec<Id<Context>> = Vec::with_capacity(self.contexts.len());
        for context in std::mem::take(&mut self.contexts) {
            let path @ (parent, thread, function) = (
                context.parent.map(|it| moved[it.index()]),
                joined[context.thread.index()],
                context.function,
            );
            let id = *paths
                .entry(path)
                .or_insert_with(|| self.contexts.add(Context::new(parent, thread, function)));
            self.contexts[id].costs += &context.costs;
            self.contexts[id].calls += context.calls;
            moved.push(id);
        }
        self.folded_calls.iter_mut().for_each(|call| *call = call.moved(|id| moved[id.index()]));
        let join = |thread: &mut Option<Id<Thread>>| *thread = thread.map(|row| joined[row.index()]);
        for function in self.functions.iter_mut() {
            function.sites.iter_mut().for_each(|site| join(&mut site.thread));
            function.call_sites.iter_mut().for_each(|site| join(&mut site.thread));
            function.merge_sites();
        }
    }
}
