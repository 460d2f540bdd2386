//! The view of one function: its callers, its callees, and its code.

use super::amounts::{amount, cost};
use super::{code, tables, trace};
use crate::rank::largest;
use crate::term::{Column, Page, Table, Tone, counted, share, shorten};
use crate::{Options, annotate};
use whycpu_profile::{CallGraph, Edge, Function, Id, Kind, Profile};

/// Shows each function that `options` selects, dearest first.
pub(super) fn report(page: &mut Page, profile: &Profile, options: &Options) {
    let graph = profile.sums().call_graph();
    // A trace has a row for each part that the compiler split off a function, which is never called.
    let (ran, idle): (Vec<_>, Vec<_>) =
        options.functions.iter().partition(|&&id| graph.of(id) != Default::default());
    let matches = if ran.is_empty() { idle } else { ran };
    let functions = largest(matches.iter().copied(), options.rows, |&&id| graph.of(id).inclusive);
    for (index, &&function) in functions.iter().enumerate() {
        page.gap();
        page.answer(&answer(profile, &graph, function));
        for caveat in profile.caveats.iter().filter(|_| index == 0) {
            page.caveat(caveat);
        }
        trace::one_function(page, profile, function);
        let view = View { profile, options, graph: &graph, function };
        view.neighbours(page, "caller", |edge| (edge.callee == function).then_some(edge.caller));
        view.neighbours(page, "callee", |edge| (edge.caller == function).then_some(edge.callee));
        view.code(page);
    }
    if matches.len() > functions.len() {
        page.gap();
        page.caveat(&format!("{} more match; --rows 0 shows all.", matches.len() - functions.len()));
    }
}

fn answer(profile: &Profile, graph: &CallGraph, id: Id<Function>) -> String {
    let (function, totals) = (&profile.functions[id], graph.of(id));
    let calls = if profile.counts_calls_of(id) {
        format!(", in {}", counted(totals.calls, "call"))
    } else {
        String::new()
    };
    let place = match (&*profile.module_of(id).name, function.is_inlined) {
        ("", _) => String::new(),
        (module, true) => format!(", inlined in {module},"),
        (module, false) => format!(" in {module}"),
    };
    let with_callees = format!(" and {} with its callees", cost(profile, totals.inclusive));
    format!(
        "{}{place} took {} itself{}{calls}.",
        shorten(&function.name, usize::MAX),
        amount(profile, totals.own),
        if profile.knows_inclusive_costs() { &with_callees } else { "" },
    )
}

struct View<'a> {
    profile: &'a Profile,
    options: &'a Options,
    graph: &'a CallGraph,
    function: Id<Function>,
}

impl View<'_> {
    fn neighbours(&self, page: &mut Page, role: &str, other_end: impl Fn(&Edge) -> Option<Id<Function>>) {
        let edges: Vec<_> =
            self.graph.edges.iter().filter_map(|edge| Some((other_end(edge)?, edge))).collect();
        if edges.is_empty() {
            return;
        }
        let whole = self.graph.of(self.function).inclusive;
        let numbers = ["inclusive", "share", "calls"].map(Column::number);
        let mut table =
            Table::new(numbers.into_iter().chain([Column::text("module").optional(), Column::name(role)]));
        for (other, edge) in largest(&edges, self.options.rows, |(_, edge)| (edge.inclusive, edge.calls)) {
            let other = &self.profile.functions[*other];
            let [inclusive, part] = match edge.inclusive {
                // Its cost is inside an outer call of the callee.
                0 if self.graph.of(edge.callee).inclusive > 0 => ["recursive".into(), String::new()],
                inclusive => [cost(self.profile, inclusive), share(inclusive, whole)],
            };
            let module = self.profile.modules[other.module].name.clone();
            table.row([
                inclusive,
                part,
                tables::calls(self.profile, edge.callee, edge.calls),
                module,
                other.label().into_owned(),
            ]);
        }
        table.out_of(edges.len(), role);
        page.heading(&format!("C{}s", &role[1..]));
        page.table(&table);
    }

    fn code(&self, page: &mut Page) {
        let Self { profile, options, .. } = *self;
        let (function, totals) = (&profile.functions[self.function], self.graph.of(self.function));
        if profile.run.kind == Kind::Trace {
            page.section(
                "Call sites",
                &code::call_site_table(profile, function, totals.inclusive, options.rows),
            );
        } else if annotate::spent(profile, function, ..).iter().any(|spent| spent.inclusive() > 0) {
            code::annotated(page, profile, options, self.function);
        } else if totals.own > 0 {
            page.gap();
            page.paragraph(
                Tone::Faint,
                "",
                "Its cost by line and address is not known for this result or these filters.",
            );
        }
    }
}
