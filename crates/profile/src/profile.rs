//! The profile itself: its tables, and the ways from a row of one to a row of another.

use crate::{
    Context, Corrections, Cost, CostTable, Costs, Counters, Decoding, Durations, Exact, Finding, FoldedCall,
    Function, Id, KERNEL_MODULE, Location, Module, Process, Run, Sampling, SourceFile, Table, Thread,
    Timeline, Track,
};

/// Everything that one command measured, with names resolved.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Profile {
    /// What was measured, where, and how it ended.
    pub run: Run,
    /// What the values in contexts, sites, call sites, regions and samples count.
    pub costs: CostTable,
    /// The measured processes, the first one first.
    pub processes: Table<Process>,
    /// Their threads.
    pub threads: Table<Thread>,
    /// Executables, libraries and regions of generated code, merged across processes.
    pub modules: Table<Module>,
    /// Functions, merged across processes.
    pub functions: Table<Function>,
    /// Paths of source files.
    pub source_files: Table<SourceFile>,
    /// Source positions.
    pub locations: Table<Location>,
    /// Each thread's calling-context tree. A parent comes before its children.
    pub contexts: Table<Context>,
    /// Calls that did not get a context of their own.
    pub folded_calls: Vec<FoldedCall>,
    /// Conclusions, most important first.
    pub findings: Vec<Finding>,
    /// What was lost, estimated or not counted, one sentence each.
    pub caveats: Vec<String>,
    /// What the user has said of which code is the application's.
    pub corrections: Corrections,
    /// Present when instructions were counted by running the program.
    pub exact: Option<Exact>,
    /// Present when stacks were sampled.
    pub sampling: Option<Sampling>,
    /// Present when calls were recorded in order.
    pub timeline: Option<Timeline>,
    /// Present when processor events were counted.
    pub counters: Option<Counters>,
    /// Present when a recording was decoded.
    pub decoding: Option<Decoding>,
}

impl Profile {
    /// The cost that views show.
    #[inline]
    pub fn shown(&self) -> Id<Cost> {
        self.costs.shown()
    }

    /// Its name and unit.
    pub fn shown_cost(&self) -> &Cost {
        &self.costs[self.shown()]
    }

    /// Visits the costs of every row.
    pub fn for_each_costs(&mut self, mut visit: impl FnMut(&mut Costs)) {
        self.contexts.iter_mut().for_each(|context| visit(&mut context.costs));
        self.folded_calls
            .iter_mut()
            .flat_map(|call| [&mut call.inclusive, &mut call.outermost])
            .for_each(&mut visit);
        for function in self.functions.iter_mut() {
            function.sites.iter_mut().for_each(|site| visit(&mut site.costs));
            function.call_sites.iter_mut().for_each(|site| visit(&mut site.inclusive));
        }
        let regions = self.exact.iter_mut().flat_map(|exact| &mut exact.regions);
        regions.flat_map(|region| [&mut region.costs, &mut region.first_costs]).for_each(&mut visit);
        let samples = self.sampling.iter_mut().flat_map(|sampling| &mut sampling.samples);
        samples.for_each(|sample| visit(&mut sample.weight));
    }

    /// The module that holds `function`.
    pub fn module_of(&self, function: Id<Function>) -> &Module {
        &self.modules[self.functions[function].module]
    }

    /// Whether the calls of `function` were counted. Sampling does not see calls, and an inlined function has none.
    pub fn counts_calls_of(&self, function: Id<Function>) -> bool {
        self.counts_calls() && !self.functions[function].is_inlined
    }

    /// Whether `function` is the kernel's.
    pub fn is_in_kernel(&self, function: Id<Function>) -> bool {
        self.module_of(function).name == KERNEL_MODULE
    }

    /// The id of the process that `thread` belongs to.
    pub fn pid_of(&self, thread: Id<Thread>) -> u32 {
        self.processes[self.threads[thread].process].pid
    }

    /// Whether `thread` is the first of its process.
    pub fn is_main_thread(&self, thread: Id<Thread>) -> bool {
        self.threads[thread].tid == self.pid_of(thread)
    }

    /// What a table calls a thread: its name, or for a main thread the title of its process if there is one.
    pub fn thread_title(&self, thread: Id<Thread>) -> &str {
        let title = self.processes[self.threads[thread].process].title.as_ref();
        title.filter(|_| self.is_main_thread(thread)).unwrap_or(&self.threads[thread].name)
    }

    /// A thread as a sentence names it: `4242 (worker)`.
    pub fn thread_label(&self, thread: Id<Thread>) -> String {
        format!("{} ({})", self.threads[thread].tid, self.threads[thread].name)
    }

    /// The tracks of the timeline, if there is one.
    pub fn tracks(&self) -> impl Iterator<Item = &Track> {
        self.timeline.iter().flat_map(|timeline| &timeline.tracks)
    }

    /// [`Timeline::durations`], or nothing without a timeline.
    pub fn durations(&self) -> &[Option<Durations>] {
        self.timeline.as_ref().map_or(&[], |timeline| &timeline.durations)
    }
}
