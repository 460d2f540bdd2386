//! Brings the counts of threads in translated code up to date for a marker.
//!
//! A thread that keeps a tree of contexts must be stopped for that, which only the tracer can do. One that logs its
//! blocks need not be, unless the marker changes what it counts.

use super::code_cache::CodeCache;
use crate::accounting::ThreadProfiler;
use crate::accounting::markers::{ClientRequest, Marker, Notice};
use crate::program::Program;
use std::time::Duration;
use whycpu_address::RunAddress;
use whycpu_translator::Measure;

/// Collecting counts costs time for each marker, and logging blocks for each block. After this many markers, the
/// second is taken to be cheaper.
const MARKERS_BEFORE_LOGGING_BLOCKS: u32 = 400;
/// How long the service waits, for each thread, between two looks at the selected functions.
const WATCH_INTERVAL: Duration = Duration::from_micros(5);

/// Whether the marker that thread `tid` has described at `request` must be left to the tracer. That also puts it in
/// order with the ends of other threads.
pub fn needs_tracer(measure: Measure, program: &Program, tid: u32, request: RunAddress) -> bool {
    let is_multithreaded =
        |profiler: &&ThreadProfiler| profiler.is_multithreaded || program.profilers.len() > 1;
    let profiler = program
        .profilers
        .get(&tid)
        .filter(is_multithreaded)
        .filter(|profiler| profiler.calls.recorder.is_none());
    let memory = &program.code.memory;
    let marker = || ClientRequest::read(memory, request.0)?.marker(memory, program.run.options.tool());
    profiler.is_some_and(|profiler| {
        !profiler.notices.is_empty()
            || marker().is_some_and(|marker| {
                measure == Measure::Contexts && program.profilers.len() > 1
                    || profiler.is_for_all_threads(&marker)
            })
    })
}

fn has_request(profiler: &ThreadProfiler) -> bool {
    profiler.notices.iter().any(|notice| matches!(notice, Notice::Request(_)))
}

impl CodeCache {
    /// Separates what thread `tid` ran before `marker` from what it runs after, where that matters.
    pub fn prepare_for(&mut self, tid: u32, profiler: &mut ThreadProfiler, marker: &Marker) {
        let Some(&index) = self.index_of_tid.get(&tid) else { return };
        if self.fragments.measure() == Measure::Contexts || profiler.needs_flush_before(marker) {
            self.collect_counts(index, profiler);
            self.collecting_markers += 1;
        }
        if self.collecting_markers > MARKERS_BEFORE_LOGGING_BLOCKS && self.wanted_measure == Measure::Contexts
        {
            self.wanted_measure = Measure::BlockLog;
        }
    }

    /// Brings the counts of thread `tid`, which is outside translated code, up to date for other threads' markers.
    pub fn prepare_for_notices(&mut self, tid: u32, profiler: &mut ThreadProfiler) {
        let Some(&index) = self.index_of_tid.get(&tid) else { return };
        let thread = &mut self.threads[index];
        thread.catch_up_if_lost(&mut self.fragments, profiler);
        if has_request(profiler) {
            self.collect_counts(index, profiler);
        } else {
            thread.tree.collect(&thread.area, &self.fragments.tables().sites, profiler, profiler.calls.on);
        }
    }

    /// Has the threads that log their blocks take those notices that they need not stop for.
    pub(super) fn pass_notices_on(&mut self, program: &mut Program) {
        if self.fragments.measure() != Measure::BlockLog {
            return;
        }
        for tid in program.notified().collect::<Vec<_>>() {
            if !program.profilers.get(&tid).is_some_and(has_request) {
                self.read_ahead(tid, program);
                program.take_notices(tid, |_| {});
            }
        }
    }

    /// Reads what can be read of every thread's log.
    pub fn read_all_ahead(&mut self, program: &mut Program) {
        for thread in &mut self.threads {
            if let Some(profiler) = thread.tid.and_then(|tid| program.profilers.get_mut(&tid)) {
                thread.read_ahead(&mut self.fragments, profiler);
            }
        }
    }

    /// Every so often, notes what other threads have run while one was in a selected function.
    pub(super) fn watch_selection(&mut self, program: &mut Program) {
        let threads = program.profilers.len() as u32;
        if program.selects_functions() && program.selection_watched.elapsed() > threads * WATCH_INTERVAL {
            if threads > 1 {
                self.read_all_ahead(program);
            }
            program.watch_selection();
        }
    }
}
