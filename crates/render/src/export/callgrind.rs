//! Callgrind's format, as chapter 3 of Valgrind's technical manual gives it.

use crate::annotate;
use crate::term::neutralise;
use rustc_hash::FxHashSet;
use std::collections::BTreeMap;
use std::io::{self, Write};
use whycpu_profile::{
    CallGraph, CallSite, Cost, Costs, Function, Id, Location, Position, Profile, Site, SourceFile, apportion,
};

/// What callgrind itself writes for a file that it does not know.
pub(crate) const UNKNOWN_FILE: &str = "???";

/// How the lines of a callgrind file are written.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    /// Whether a position has the instruction's address.
    pub instructions: bool,
    /// Whether it has the source line.
    pub lines: bool,
    /// Whether a name is spelled once, and from then on given by its number.
    pub compresses_names: bool,
}

pub(crate) fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    write_format_lines(out)?;
    writeln!(out, "cmd: {}", neutralise(&profile.run.command_line()))?;
    write_costs(profile, Layout { instructions: true, lines: true, compresses_names: true }, out)
}

/// Writes the lines that a file starts with.
pub(crate) fn write_format_lines(out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "# callgrind format\nversion: 1\ncreator: whycpu {}", env!("CARGO_PKG_VERSION"))
}

/// Writes a part, from the line that describes its positions on.
pub(crate) fn write_costs(profile: &Profile, layout: Layout, out: &mut dyn Write) -> io::Result<()> {
    // Readers show the first event, and sort by it.
    let others = profile.costs.ids().filter(|&cost| cost != profile.shown());
    let costs: Vec<Id<Cost>> = [profile.shown()].into_iter().chain(others).collect();
    let events: Vec<String> = costs.iter().map(|&cost| event_name(&profile.costs[cost])).collect();
    let totals: Vec<String> = costs.iter().map(|&cost| profile.sums_of(cost).total().to_string()).collect();
    let (events, totals) = (events.join(" "), totals.join(" "));
    let positions = [layout.instructions.then_some("instr"), layout.lines.then_some("line")];
    let positions = Vec::from_iter(positions.into_iter().flatten()).join(" ");
    writeln!(out, "positions: {positions}\nevents: {events}\nsummary: {totals}")?;

    let graphs: Vec<CallGraph> = profile.costs.ids().map(|cost| profile.sums_of(cost).call_graph()).collect();
    let homes = profile.functions.iter().map(|function| annotate::home(profile, function));
    let mut writer = Writer {
        profile,
        out,
        layout,
        costs,
        graphs: &graphs,
        homes: homes.map(|home| (home.map(|home| home.file), home.map_or(0, |home| home.line))).collect(),
        named: [profile.modules.len(), profile.source_files.len() + 1, profile.functions.len()]
            .map(|rows| vec![false; rows]),
    };
    let mut written = vec![false; profile.functions.len()];
    for id in graphs.iter().flat_map(CallGraph::ranked) {
        if !std::mem::replace(&mut written[id.index()], true) {
            writer.function(id)?;
        }
    }
    writer.roots()?;
    writeln!(out, "\ntotals: {totals}")
}

/// The sites of a function whose `own` costs are these, and what no site accounts for. If they do not fit, none.
pub(crate) fn own_sites(function: &Function, own: Costs) -> (&[Site], Costs) {
    let mut unplaced = own.clone();
    function.sites.iter().for_each(|site| unplaced -= &site.costs);
    let fits = unplaced.iter().all(|(cost, amount)| amount <= own[cost]);
    if fits { (&function.sites, unplaced) } else { (&[], own) }
}

/// What callgrind calls `cost`, or else its name as one word.
fn event_name(cost: &Cost) -> String {
    match cost.name.as_str() {
        "instructions" => "Ir".into(),
        "wall_ns" => "ns".into(),
        "samples" => "Samples".into(),
        name => name.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_"),
    }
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
    layout: Layout,
    /// The costs in the order of the events.
    costs: Vec<Id<Cost>>,
    /// For each cost in the order of the profile. All have the same edges.
    graphs: &'a [CallGraph],
    /// Each function's file and first line.
    homes: Vec<(Option<Id<SourceFile>>, u32)>,
    /// Which numbers have been given their name.
    named: [Vec<bool>; 3],
}

impl Writer<'_> {
    fn function(&mut self, id: Id<Function>) -> io::Result<()> {
        let function = &self.profile.functions[id];
        let entry = function.address.map(Position::at);
        writeln!(self.out)?;
        self.identify(["ob", "fl", "fn"], id)?;

        let (sites, unplaced) = own_sites(function, self.of_each_cost(|graph| graph.of(id).own));
        if !unplaced.is_zero() || sites.is_empty() {
            // A function of a script may have only the line on which it starts, and readers need one.
            let line = if entry.is_none() { self.homes[id.index()].1 } else { 0 };
            self.cost_line(entry, line, &unplaced)?;
        }
        let mut lines = BTreeMap::<u32, Costs>::new();
        for site in sites.iter().filter(|site| !site.costs.is_zero()) {
            let line = self.line(id, site.location);
            if self.layout.instructions {
                self.cost_line(Some(site.position), line, &site.costs)?;
            } else {
                *lines.entry(line).or_default() += &site.costs;
            }
        }
        lines.iter().try_for_each(|(&line, costs)| self.cost_line(None, line, costs))?;
        self.calls(id)
    }

    fn calls(&mut self, id: Id<Function>) -> io::Result<()> {
        let (function, edges) = (&self.profile.functions[id], &self.graphs[0].edges);
        let mut sites = annotate::call_sites(function);
        sites.sort_by_key(|site| site.callee);
        let first = edges.partition_point(|edge| edge.caller < id);
        for (index, edge) in (first..).zip(&edges[first..]).take_while(|(_, edge)| edge.caller == id) {
            let has_cost = self.graphs.iter().any(|graph| graph.edges[index].inclusive > 0);
            let sites = &sites[sites.partition_point(|site| site.callee < edge.callee)..];
            let sites = &sites[..sites.partition_point(|site| site.callee == edge.callee)];
            // Readers add up the calls into a function, so each must leave out what recursion counts again.
            let outermost = self.of_each_cost(|graph| graph.edges[index].outermost);
            if sites.is_empty() && (edge.calls > 0 || has_cost) {
                self.call(
                    edge.callee,
                    edge.calls,
                    function.address.map(Position::at),
                    self.homes[id.index()].1,
                    &outermost,
                )?;
            }
            for (site, costs) in sites.iter().zip(divide(&outermost, sites)) {
                self.call(edge.callee, site.calls, site.position, self.line(id, site.location), &costs)?;
            }
        }
        Ok(())
    }

    fn call(
        &mut self,
        callee: Id<Function>,
        calls: u64,
        from: Option<Position>,
        line: u32,
        costs: &Costs,
    ) -> io::Result<()> {
        self.identify(["cob", "cfi", "cfn"], callee)?;
        // Readers take the cost after `calls=0` for the caller's own.
        write!(self.out, "calls={} ", calls.max(1))?;
        self.position(
            self.profile.functions[callee].address.map(Position::at),
            self.homes[callee.index()].1,
        )?;
        writeln!(self.out)?;
        self.cost_line(from, line, costs)
    }

    /// Readers take the inclusive cost of a function that has callers from those alone. So where such a function,
    /// or its namesake, is also the root of a thread, a caller is made up for that.
    fn roots(&mut self) -> io::Result<()> {
        let profile = self.profile;
        let name = |function: Id<Function>| profile.functions[function].name.as_str();
        let called: FxHashSet<&str> = self.graphs[0].edges.iter().map(|edge| name(edge.callee)).collect();
        let roots = profile.contexts.iter().zip(profile.inclusive_costs());
        let roots = roots.filter(|(root, costs)| {
            root.parent.is_none() && !costs.is_zero() && called.contains(name(root.function))
        });
        for (index, (root, costs)) in roots.enumerate() {
            if index == 0 {
                writeln!(self.out, "\nob={UNKNOWN_FILE}\nfl={UNKNOWN_FILE}\nfn=[thread start]")?;
                self.cost_line(None, 0, &Costs::default())?;
            }
            self.call(root.function, 1, None, 0, &costs)?;
        }
        Ok(())
    }

    fn of_each_cost(&self, amount: impl Fn(&CallGraph) -> u64) -> Costs {
        self.profile.costs.ids().zip(self.graphs.iter().map(amount)).collect()
    }

    /// Inlined code is charged to the line that calls it. Readers take a function in a second file for a second
    /// function, which would split its cost.
    fn line(&self, function: Id<Function>, location: Option<Id<Location>>) -> u32 {
        let location = self.profile.line_in(&self.profile.functions[function], location);
        location.filter(|at| Some(at.file) == self.homes[function.index()].0).map_or(0, |at| at.line)
    }

    fn position(&mut self, position: Option<Position>, line: u32) -> io::Result<()> {
        let address = position.and_then(Position::address).unwrap_or_default();
        match (self.layout.instructions, self.layout.lines) {
            (true, true) => write!(self.out, "{address:#x} {line}"),
            (true, false) => write!(self.out, "{address:#x}"),
            (false, _) => write!(self.out, "{line}"),
        }
    }

    /// Zeros at the end of a line may be left out. That pays only with a line for each instruction, and
    /// `callgrind_annotate` warns of a column that no annotated line has.
    fn cost_line(&mut self, position: Option<Position>, line: u32, costs: &Costs) -> io::Result<()> {
        self.position(position, line)?;
        let last =
            self.costs.iter().rposition(|&cost| costs[cost] > 0 || !self.layout.instructions).unwrap_or(0);
        self.costs[..=last].iter().try_for_each(|&cost| write!(self.out, " {}", costs[cost]))?;
        writeln!(self.out)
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
        if !self.layout.compresses_names {
            writeln!(self.out, "{key}={}", neutralise(name))
        } else if std::mem::replace(&mut self.named[names as usize][index], true) {
            writeln!(self.out, "{key}=({})", index + 1)
        } else {
            writeln!(self.out, "{key}=({}) {}", index + 1, neutralise(name))
        }
    }
}

/// `costs` divided among `sites` by what each cost. Without recursion, those are the sites' own figures.
fn divide(costs: &Costs, sites: &[CallSite]) -> Vec<Costs> {
    let mut parts = vec![Costs::default(); sites.len()];
    for (cost, amount) in costs.iter() {
        let is_unknown = sites.iter().all(|site| site.inclusive[cost] == 0);
        let weights = sites.iter().map(|site| if is_unknown { 1 } else { site.inclusive[cost] });
        parts.iter_mut().zip(apportion(amount, weights)).for_each(|(part, amount)| part.add(cost, amount));
    }
    parts
}
