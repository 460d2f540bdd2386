//! Callgrind's format, as chapter 3 of Valgrind's technical manual gives it.

use crate::annotate;
use crate::term::neutralise;
use rustc_hash::FxHashSet;
use std::io::{self, Write};
use whycpu_profile::{Edge, Function, Id, Kind, Profile, SourceFile};

/// What callgrind itself writes for a file that it does not know.
const UNKNOWN_FILE: &str = "???";

pub(crate) fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let event = match profile.run.kind {
        Kind::Exact | Kind::Decode => "Ir",
        Kind::Trace => "ns",
        _ => "Samples",
    };
    let command = profile.run.command_line();
    let total = profile.total_cost();
    writeln!(out, "# callgrind format\nversion: 1\ncreator: whycpu {}", env!("CARGO_PKG_VERSION"))?;
    writeln!(out, "cmd: {}\npositions: instr line\nevents: {event}\nsummary: {total}", neutralise(&command))?;

    let homes = profile.functions.iter().map(|function| annotate::home(profile, function));
    let mut writer = Writer {
        profile,
        out,
        homes: homes.map(|home| (home.map(|home| home.file), home.map_or(0, |home| home.line))).collect(),
        named: [profile.modules.len(), profile.source_files.len() + 1, profile.functions.len()]
            .map(|rows| vec![false; rows]),
    };
    let graph = profile.sums().call_graph();
    for id in graph.ranked() {
        let edges = &graph.edges[graph.edges.partition_point(|edge| edge.caller < id)..];
        let edges = &edges[..edges.partition_point(|edge| edge.caller == id)];
        writer.function(id, graph.of(id).own, edges)?;
    }
    writer.roots(&graph.edges)?;
    writeln!(out, "\ntotals: {total}")
}

/// The three sets of names, each numbered on its own.
#[derive(Clone, Copy)]
enum Names {
    Objects,
    Files,
    Functions,
}

struct Writer<'a> {
    profile: &'a Profile,
    out: &'a mut dyn Write,
    /// Each function's file and first line.
    homes: Vec<(Option<Id<SourceFile>>, u32)>,
    /// Which numbers have been given their name.
    named: [Vec<bool>; 3],
}

impl Writer<'_> {
    fn function(&mut self, id: Id<Function>, own: u64, edges: &[Edge]) -> io::Result<()> {
        let profile = self.profile;
        let function = &profile.functions[id];
        let ((home, first_line), entry) = (self.homes[id.index()], function.address.unwrap_or_default());
        writeln!(self.out)?;
        self.identify(["ob", "fl", "fn"], id)?;

        let placed = function.cost_of_sites(profile.shown());
        let (sites, unplaced) =
            own.checked_sub(placed).map_or((&[][..], own), |rest| (&function.sites[..], rest));
        if unplaced > 0 || sites.is_empty() {
            writeln!(self.out, "{entry:#x} 0 {unplaced}")?;
        }
        // Inlined code is charged to the line that calls it. Readers take a function in a second file for a
        // second function, which would split its cost.
        for site in sites.iter().filter(|site| site.costs[profile.shown()] > 0) {
            let location = annotate::inline_chain(profile, site.location).last();
            let line =
                location.filter(|location| Some(location.file) == home).map_or(0, |location| location.line);
            writeln!(
                self.out,
                "{:#x} {line} {}",
                site.position.address().unwrap_or_default(),
                site.costs[profile.shown()]
            )?;
        }
        for edge in edges.iter().filter(|edge| edge.calls > 0 || edge.inclusive > 0) {
            self.identify(["cob", "cfi", "cfn"], edge.callee)?;
            let target = profile.functions[edge.callee].address.unwrap_or_default();
            // Readers take the cost after `calls=0` for the caller's own.
            writeln!(
                self.out,
                "calls={} {target:#x} {}",
                edge.calls.max(1),
                self.homes[edge.callee.index()].1
            )?;
            writeln!(self.out, "{entry:#x} {first_line} {}", edge.outermost)?;
        }
        Ok(())
    }

    /// Readers take the inclusive cost of a function that has callers from those alone. So where such a function,
    /// or its namesake, is also the root of a thread, a caller is made up for that.
    fn roots(&mut self, edges: &[Edge]) -> io::Result<()> {
        let profile = self.profile;
        let called: FxHashSet<&str> =
            edges.iter().map(|edge| profile.functions[edge.callee].name.as_str()).collect();
        let roots = profile.contexts.iter().zip(profile.sums().inclusive_costs()).filter(|(root, cost)| {
            root.parent.is_none()
                && *cost > 0
                && called.contains(profile.functions[root.function].name.as_str())
        });
        for (index, (root, cost)) in roots.enumerate() {
            if index == 0 {
                writeln!(self.out, "\nob={UNKNOWN_FILE}\nfl={UNKNOWN_FILE}\nfn=[thread start]\n0 0 0")?;
            }
            self.identify(["cob", "cfi", "cfn"], root.function)?;
            writeln!(self.out, "calls=1 0 0\n0 0 {cost}")?;
        }
        Ok(())
    }

    fn identify(
        &mut self,
        [object_key, file_key, function_key]: [&str; 3],
        id: Id<Function>,
    ) -> io::Result<()> {
        let profile = self.profile;
        let function = &profile.functions[id];
        let module = &profile.modules[function.module];
        self.name(
            object_key,
            Names::Objects,
            function.module.index(),
            module.path.as_ref().unwrap_or(&module.name),
        )?;
        match self.homes[id.index()].0 {
            Some(file) => {
                self.name(file_key, Names::Files, file.index() + 1, &profile.source_files[file].path)?
            }
            None => self.name(file_key, Names::Files, 0, UNKNOWN_FILE)?,
        }
        self.name(function_key, Names::Functions, id.index(), &function.name)
    }

    /// Writes `key=(number) name` the first time, and `key=(number)` after that.
    fn name(&mut self, key: &str, names: Names, index: usize, name: &str) -> io::Result<()> {
        if std::mem::replace(&mut self.named[names as usize][index], true) {
            writeln!(self.out, "{key}=({})", index + 1)
        } else {
            writeln!(self.out, "{key}=({}) {}", index + 1, neutralise(name))
        }
    }
}
