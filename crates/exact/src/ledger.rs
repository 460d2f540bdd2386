//! Collects what threads leave behind when they end, and makes the profile of it.

use crate::code::{RoutineId, Routines};
use crate::counts::{Counts, add};
use crate::obstacle::Obstacle;
use crate::tally::Totals;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use whycpu_profile::{CallTree, Exact, Function, Id, Process, Profile, Region, Site, Thread};
use whycpu_symbols::Catalog;

/// With more threads than this, counts by address are kept only for all of them together.
const MAX_THREADS_APART: usize = 16;
const MAX_NAMED_IN_CAVEAT: usize = 3;

/// The results of a run so far.
#[derive(Default)]
pub struct Ledger {
    /// Its processes and threads.
    profile: Profile,
    executables: FxHashMap<Id<Process>, usize>,
    /// An empty tree, whose siblings share the limit on contexts.
    forest: CallTree,
    trees: Vec<CallTree>,
    counts: Counts,
    regions: BTreeMap<String, (u64, u64)>,
    uncounted: BTreeMap<Obstacle, Vec<Id<Process>>>,
    pub met_marker: bool,
}

impl Ledger {
    pub fn add_process(&mut self, pid: u32) -> Id<Process> {
        self.profile.processes.add(Process { pid, ..Process::default() })
    }

    pub fn set_executable(&mut self, process: Id<Process>, unit: usize) {
        self.executables.insert(process, unit);
    }

    /// A new thread's row, and an empty tree for it.
    pub fn add_thread(&mut self, process: Id<Process>, tid: u32) -> (Id<Thread>, CallTree) {
        self.counts.threads_merged |= self.profile.threads.len() >= MAX_THREADS_APART;
        (self.profile.threads.add(Thread { process, tid, name: String::new() }), self.forest.sibling())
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

    pub fn add_totals(&mut self, mut totals: Totals) {
        totals.tree.close();
        self.trees.push(totals.tree);
        self.counts.absorb(totals.counts);
        for (name, (entries, instructions)) in totals.regions {
            let region = self.regions.entry(name).or_default();
            region.0 += entries;
            add(&mut region.1, instructions);
        }
        self.met_marker |= totals.met_marker;
    }

    /// Notes that `process` went on natively.
    pub fn add_uncounted(&mut self, process: Id<Process>, obstacle: Obstacle) {
        let processes = self.uncounted.entry(obstacle).or_default();
        if !processes.contains(&process) {
            processes.push(process);
        }
    }

    /// Why the first process was not counted to its end, if it was not.
    pub fn first_obstacle(&self) -> Option<&Obstacle> {
        self.uncounted
            .iter()
            .find(|(_, processes)| processes.contains(&Id::new(0)))
            .map(|(obstacle, _)| obstacle)
    }

    /// The profile, but for its run and for what the catalog has to finish. It is marked complete if nothing went uncounted. That of a trace has
    /// no counts, and a function for each routine, with the same number.
    pub fn into_profile(mut self, routines: &Routines, is_trace: bool) -> (Profile, Catalog) {
        let caveats =
            self.uncounted.iter().map(|(obstacle, processes)| self.caveat(obstacle, processes)).collect();
        let mut rows = Rows {
            profile: Profile { caveats, ..self.profile },
            catalog: Catalog::default(),
            functions: vec![None; routines.len()],
            routines,
        };
        for process in (0..rows.profile.processes.len()).map(Id::new) {
            let unit = self.executables.get(&process);
            rows.profile.processes[process].executable =
                unit.map(|&unit| routines.module(unit, &mut rows.catalog, &mut rows.profile));
        }
        if is_trace {
            let ids: Vec<_> = (0..routines.len())
                .map(|routine| rows.function(Id::new(routine.max(1).min(routines.len() - 1))))
                .collect();
            rows.profile.functions =
                ids.into_iter().map(|id| rows.profile.functions[id].clone()).collect::<Vec<_>>().into();
            return (rows.profile, rows.catalog);
        }
        for tree in self.trees {
            tree.append(
                &mut rows.profile,
                |context| context.cost > 0 || context.calls > 0,
                |routine| routine,
            );
        }
        for context in (0..rows.profile.contexts.len()).map(Id::new) {
            rows.profile.contexts[context].function = rows.function(rows.profile.contexts[context].function);
        }
        let apart = !self.counts.threads_merged && rows.profile.threads.len() > 1;
        for (routine, mut sites) in self.counts.take_sites() {
            sites.iter_mut().for_each(|site| site.thread = site.thread.filter(|_| apart));
            rows.add_sites(routine, sites);
        }
        let mut iterations = BTreeMap::new();
        for (&routine, &count) in self.counts.rep_iterations.iter().filter(|(_, count)| **count > 0) {
            add(iterations.entry(rows.function(routine)).or_default(), count);
        }
        let named =
            |(&number, &count): (&i64, &u64)| (whycpu_linux::machine::system_call_name(number), count);
        let region = |(name, (entries, instructions))| Region { name, entries, instructions };
        rows.profile.exact = Some(Exact {
            complete: self.uncounted.is_empty(),
            regions: self.regions.into_iter().map(region).collect(),
            system_calls: most_first(self.counts.system_calls.iter().map(named)),
            rep_iterations: most_first(iterations),
            ..Exact::default()
        });
        (rows.profile, rows.catalog)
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
    catalog: Catalog,
    functions: Vec<Option<Id<Function>>>,
    routines: &'a Routines,
}

impl Rows<'_> {
    fn add_sites(&mut self, routine: RoutineId, mut sites: Vec<Site>) {
        if self.routines.is_loose(routine) {
            for site in sites {
                let function = self.function(self.routines.owner(routine, site.address));
                self.profile.functions[function].sites.push(site);
            }
        } else {
            let function = self.function(routine);
            sites.append(&mut self.profile.functions[function].sites);
            self.profile.functions[function].sites = sites;
        }
    }

    fn function(&mut self, routine: RoutineId) -> Id<Function> {
        *self.functions[routine.index()]
            .get_or_insert_with(|| self.routines.function(routine, &mut self.catalog, &mut self.profile))
    }
}

fn most_first<K: Ord + Clone>(counts: impl IntoIterator<Item = (K, u64)>) -> Vec<(K, u64)> {
    let mut counts: Vec<_> = counts.into_iter().collect();
    counts.sort_by_key(|(key, count)| (Reverse(*count), key.clone()));
    counts
}
