//! Collects the counts of threads as they end, and makes a profile of them.

use crate::accounting::allocator_coverage::AllocatorCoverage;
use crate::accounting::costs::{ALLOCATOR_ENTRY, Amounts, CallSiteTotal, CostKind, Counts, add};
use crate::accounting::markers::RegionTotals;
use crate::accounting::parts::Parts;
use crate::accounting::profiler::{DumpedPiece, FinishedThread};
use crate::accounting::side_work::{self, SideWorkTracker};
use crate::api::{Obstacle, Options};
use crate::code::{RoutineId, Routines};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;
use whycpu_profile::{
    CallSite, CallTree, Context, Exact, Forest, Function, Id, Position, Process, Profile, Region, Simulation,
    Site, Thread,
};
use whycpu_symbols::Catalog;

/// With more threads than this, counts by address are kept only for all of them together.
const MAX_THREADS_APART: usize = 16;
const MAX_NAMED_IN_CAVEAT: usize = 3;
const VANISHED: &str =
    "A thread was killed with no last stop, so the functions that it was in lack some of their cost.";

/// The results of a run so far.
#[derive(Default)]
pub struct Collector {
    /// Its processes and threads.
    profile: Profile,
    executables: FxHashMap<Id<Process>, usize>,
    /// Each thread's tree is made from this empty one, so that all share one limit on contexts.
    seed: CallTree,
    forest: Forest,
    counts: Counts,
    undumped: FxHashMap<Id<Process>, Undumped>,
    regions: BTreeMap<Arc<str>, RegionTotals>,
    side_work: SideWorkTracker,
    uncounted: BTreeMap<Obstacle, Vec<Id<Process>>>,
    pub allocators: AllocatorCoverage,
    pub met_marker: bool,
    /// Present under Valgrind's options.
    pub parts: Option<Parts>,
    has_vanished_threads: bool,
}

/// What the ended threads of a living process counted since its last dump. It may yet dump or zero that.
#[derive(Default)]
struct Undumped {
    living_threads: usize,
    trees: Vec<Id<CallTree>>,
    counts: Counts,
    costs: Amounts,
}

impl Collector {
    pub fn new(options: &Options) -> Self {
        let parts = options.valgrind.as_ref().map(|valgrind| Parts::new(valgrind.separates_threads));
        Self { parts, ..Self::default() }
    }

    pub fn set_title(&mut self, process: Id<Process>, title: String) {
        self.profile.processes[process].title = Some(title);
    }

    /// Adds a process that runs the same program as its `parent`.
    pub fn add_forked(&mut self, pid: u32, parent: Id<Process>) -> Id<Process> {
        let title = self.profile.processes[parent].title.clone();
        self.profile.processes.add(Process { pid, title, ..Process::default() })
    }

    pub fn add_process(&mut self, pid: u32) -> Id<Process> {
        self.profile.processes.add(Process { pid, ..Process::default() })
    }

    pub fn set_executable(&mut self, process: Id<Process>, module_id: usize) {
        self.executables.insert(process, module_id);
    }

    /// A new thread's row, and an empty tree for it.
    pub fn add_thread(&mut self, process: Id<Process>, tid: u32) -> (Id<Thread>, CallTree) {
        self.counts.threads_merged |= self.parts.is_none() && self.profile.threads.len() >= MAX_THREADS_APART;
        self.undumped.entry(process).or_default().living_threads += 1;
        let thread = self.profile.threads.add(Thread { process, tid, name: String::new() });
        self.parts.iter_mut().for_each(|parts| parts.start_thread(process, thread));
        (thread, self.seed.sibling())
    }

    /// Names a thread, and its process if it is the main one.
    pub fn name_thread(&mut self, thread: Id<Thread>, name: String) {
        let row = &mut self.profile.threads[thread];
        let process = &mut self.profile.processes[row.process];
        if process.pid == row.tid || process.name.is_empty() {
            process.name.clone_from(&name);
        }
        row.name = name;
    }

    /// Adds the thread of a process that has executed another program, which is a process of its own to Valgrind.
    pub fn add_replaced(&mut self, totals: FinishedThread) {
        self.parts.iter_mut().for_each(|parts| parts.replace(totals.process));
        self.add_finished(totals);
    }

    /// Keeps what `thread` counted for a dump under a row of its own, and gives the dump with that row.
    fn add_piece(&mut self, thread: Id<Thread>, mut piece: DumpedPiece) -> (usize, Id<Thread>) {
        let row = self.profile.threads.add(self.profile.threads[thread].clone());
        piece.tree.move_to(row);
        piece.counts.move_to(row);
        self.forest.add(piece.tree);
        self.counts.absorb(piece.counts);
        (piece.part, row)
    }

    pub fn add_finished(&mut self, totals: FinishedThread) {
        self.side_work.add(&totals);
        let rows = totals.pieces.into_iter().map(|piece| self.add_piece(totals.thread, piece)).collect();
        if let Some(parts) = &mut self.parts {
            parts.end_thread(totals.process, totals.thread, rows);
        }
        let tree = self.forest.add(totals.tree);
        self.counts.absorb(totals.dumped);
        totals
            .regions
            .into_iter()
            .for_each(|(name, region)| self.regions.entry(name).or_default().add(region));
        self.met_marker |= totals.met_marker;
        self.has_vanished_threads |= totals.has_vanished;
        let undumped = self.undumped.entry(totals.process).or_default();
        undumped.living_threads = undumped.living_threads.saturating_sub(1);
        if undumped.living_threads > 0 {
            undumped.trees.push(tree);
            undumped.counts.threads_merged = self.counts.threads_merged;
            undumped.counts.absorb(totals.recent);
            undumped.costs += &totals.recent_costs;
        } else if let Some(undumped) = self.undumped.remove(&totals.process) {
            self.counts.absorb(undumped.counts);
            self.counts.absorb(totals.recent);
        }
    }

    /// Forgets what the ended threads of `process` counted since its last dump.
    pub fn zero(&mut self, process: Id<Process>) {
        for tree in self.take_undumped(process).trees {
            self.forest.trees[tree].roll_back();
        }
    }

    /// Adds what the ended threads of `process` counted since its last dump to the region `name`, and keeps it from
    /// zeroing.
    pub fn dump(&mut self, process: Id<Process>, name: &Arc<str>) {
        let Undumped { counts, costs, .. } = self.take_undumped(process);
        self.counts.absorb(counts);
        if !costs.is_zero() {
            self.regions
                .entry(name.clone())
                .or_default()
                .add(RegionTotals { costs, ..RegionTotals::default() });
        }
    }

    fn take_undumped(&mut self, process: Id<Process>) -> Undumped {
        let undumped = self.undumped.entry(process).or_default();
        let living_threads = undumped.living_threads;
        std::mem::replace(undumped, Undumped { living_threads, ..Undumped::default() })
    }

    /// Notes that `process` went on natively.
    pub fn add_uncounted(&mut self, process: Id<Process>, obstacle: Obstacle) {
        let processes = self.uncounted.entry(obstacle).or_default();
        if !processes.contains(&process) {
            processes.push(process);
        }
    }

    /// Notes a process that could not be attached to.
    pub fn add_unattached(&mut self, pid: u32, name: String, obstacle: Obstacle) {
        let process = self.profile.processes.add(Process { pid, name, ..Process::default() });
        self.add_uncounted(process, obstacle);
    }

    /// Why the first process was not counted to its end, if it was not.
    pub fn first_obstacle(&self) -> Option<&Obstacle> {
        self.uncounted
            .iter()
            .find(|(_, processes)| processes.contains(&Id::new(0)))
            .map(|(obstacle, _)| obstacle)
    }

    /// The profile, and the catalog that has yet to finish it. It is marked complete if nothing went uncounted.
    ///
    /// That of a trace has no counts, and a function for each routine, with the same number.
    pub fn into_profile(
        mut self,
        routines: &Routines,
        is_trace: bool,
        simulation: Option<Simulation>,
    ) -> (Profile, Catalog) {
        let caveats =
            self.uncounted.iter().map(|(obstacle, processes)| self.caveat(obstacle, processes)).collect();
        let mut rows = Rows {
            profile: Profile { caveats, ..self.profile },
            namer: Namer { catalog: Catalog::default(), functions: vec![None; routines.len()], routines },
        };
        for process in (0..rows.profile.processes.len()).map(Id::new) {
            let module_id = self.executables.get(&process);
            rows.profile.processes[process].executable = module_id
                .map(|&module_id| routines.module(module_id, &mut rows.namer.catalog, &mut rows.profile));
        }
        if is_trace {
            let ids: Vec<_> = (0..routines.len())
                .map(|routine| rows.function(Id::new(routine.max(1).min(routines.len() - 1))))
                .collect();
            rows.profile.functions =
                ids.into_iter().map(|id| rows.profile.functions[id].clone()).collect::<Vec<_>>().into();
            return (rows.profile, rows.namer.catalog);
        }
        rows.profile.costs = CostKind::table(simulation);
        for tree in self.forest.trees {
            let wanted = |context: &Context| !context.costs.is_zero() || context.calls > 0;
            tree.append(&mut rows.profile, wanted, |routine, profile| rows.namer.function(routine, profile));
        }
        self.undumped.into_values().for_each(|undumped| self.counts.absorb(undumped.counts));
        let apart = self.parts.is_some() || !self.counts.threads_merged && rows.profile.threads.len() > 1;
        for (routine, mut sites) in self.counts.take_sites() {
            sites.iter_mut().for_each(|site| site.thread = site.thread.filter(|_| apart));
            rows.add_sites(routine, sites);
        }
        for site in self.counts.take_call_sites() {
            rows.add_call_site(CallSiteTotal { thread: site.thread.filter(|_| apart), ..site });
        }
        rows.profile.fit_call_sites_to_contexts(apart);
        let mut iterations = BTreeMap::new();
        for (&routine, &count) in self.counts.rep_iterations.iter().filter(|(_, count)| **count > 0) {
            add(iterations.entry(rows.function(routine)).or_default(), count);
        }
        let named =
            |(&number, &count): (&i64, &u64)| (whycpu_linux::machine::system_call_name(number), count);
        let region = |(name, totals): (Arc<str>, RegionTotals)| Region {
            name: name.to_string(),
            entries: totals.entries,
            costs: totals.costs.into(),
            first_entries: totals.first_entries,
            first_costs: totals.first_costs.into(),
        };
        let side_work = self.side_work.side_work();
        rows.profile.caveats.extend(side_work::caveats(&side_work));
        rows.profile.caveats.extend(self.has_vanished_threads.then(|| VANISHED.to_owned()));
        rows.profile.exact = Some(Exact {
            complete: self.uncounted.is_empty(),
            regions: self.regions.into_iter().map(region).collect(),
            system_calls: most_first(self.counts.system_calls.iter().map(named)),
            rep_iterations: most_first(iterations),
            side_work,
            simulation,
            parts: self.parts.map(Parts::finish).unwrap_or_default(),
            ..Exact::default()
        });
        rows.profile.weigh_costs_into(CostKind::EstimatedCycles.id());
        (rows.profile, rows.namer.catalog)
    }

    fn caveat(&self, obstacle: &Obstacle, processes: &[Id<Process>]) -> String {
        let describe = |&process: &Id<Process>| {
            let Process { pid, name, .. } = &self.profile.processes[process];
            format!("{pid} ({name})")
        };
        let mut named: Vec<_> = processes.iter().take(MAX_NAMED_IN_CAVEAT).map(describe).collect();
        if processes.len() > named.len() {
            named.push(format!("and {} more", processes.len() - named.len()));
        }
        let (subject, verb) = if processes.len() == 1 { ("Process", "was") } else { ("Processes", "were") };
        format!(
            "{subject} {} went on natively, and from then on {verb} not counted: {obstacle}.",
            named.join(", ")
        )
    }
}

/// Gives routines their rows in a profile.
struct Rows<'a> {
    profile: Profile,
    namer: Namer<'a>,
}

impl Rows<'_> {
    fn add_sites(&mut self, routine: RoutineId, mut sites: Vec<Site>) {
        if self.namer.routines.is_unnamed(routine) {
            for site in sites {
                let function = self.function(
                    self.namer.routines.owner(routine, site.position.address().unwrap_or_default()),
                );
                self.profile.functions[function].sites.push(site);
            }
        } else {
            if self.namer.routines.allocator(routine).is_some() {
                let requests = sites.iter_mut().filter(|site| site.position == Position::at(ALLOCATOR_ENTRY));
                requests.for_each(|site| site.position = Position::at(self.namer.routines.start(routine)));
            }
            let function = self.function(routine);
            sites.append(&mut self.profile.functions[function].sites);
            self.profile.functions[function].sites = sites;
        }
    }

    /// The functions must have their sites already.
    fn add_call_site(&mut self, total: CallSiteTotal) {
        let CallSiteTotal { caller, from, callee, thread, calls, gross } = total;
        let (caller, callee) = (self.function(caller), self.function(callee));
        let function = &mut self.profile.functions[caller];
        // The branch may lie in code that ran on the function's behalf, and is no part of it.
        let position = function.address.and_then(|start| {
            let address = from.near(start)?;
            let is_inside = function.size.is_some_and(|size| address - start < size)
                || function.sites.iter().any(|site| site.position == Position::at(address));
            is_inside.then(|| Position::at(address))
        });
        let inclusive = gross.into();
        function.call_sites.push(CallSite { position, callee, calls, inclusive, thread, location: None });
    }

    fn function(&mut self, routine: RoutineId) -> Id<Function> {
        self.namer.function(routine, &mut self.profile)
    }
}

struct Namer<'a> {
    catalog: Catalog,
    functions: Vec<Option<Id<Function>>>,
    routines: &'a Routines,
}

impl Namer<'_> {
    fn function(&mut self, routine: RoutineId, profile: &mut Profile) -> Id<Function> {
        *self.functions[routine.index()]
            .get_or_insert_with(|| self.routines.function(routine, &mut self.catalog, profile))
    }
}

fn most_first<K: Ord + Clone>(counts: impl IntoIterator<Item = (K, u64)>) -> Vec<(K, u64)> {
    let mut counts: Vec<_> = counts.into_iter().collect();
    counts.sort_by_key(|(key, count)| (Reverse(*count), key.clone()));
    counts
}
