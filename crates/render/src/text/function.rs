//! The view of one function: its callers, its callees, and its code.

use super::{amount, code, cost, largest, tables};
use crate::term::{Column, Page, Table, Tone, counted, share};
use crate::{Options, annotate};
use whycpu_profile::{CallGraph, Edge, Function, Id, Profile};

/// Shows each function that `options` selects, dearest first.
pub(super) fn report(page: &mut Page, profile: &Profile, options: &Options) {
    let graph = profile.call_graph();
    let functions = largest(&options.functions, options.rows, |&&id| graph.of(id).inclusive);
    for (index, &&function) in functions.iter().enumerate() {
        page.gap();
        page.answer(&answer(profile, &graph, function));
        for caveat in profile.caveats.iter().filter(|_| index == 0) {
            page.caveat(caveat);
        }
        let view = View { profile, options, graph: &graph, function };
        view.neighbours(page, "caller", |edge| (edge.callee == function).then_some(edge.caller));
        view.neighbours(page, "callee", |edge| (edge.caller == function).then_some(edge.callee));
        view.inlined(page);
        view.code(page);
    }
    if options.functions.len() > functions.len() {
        page.gap();
        page.caveat(&format!(
            "{} more match; --rows 0 shows all.",
            options.functions.len() - functions.len()
        ));
    }
}

fn answer(profile: &Profile, graph: &CallGraph, id: Id<Function>) -> String {
    let (function, totals, kind) = (&profile.functions[id], graph.of(id), profile.run.kind);
    let calls =
        if kind.is_sampled() { String::new() } else { format!(", in {}", counted(totals.calls, "call")) };
    format!(
        "{} in {} took {} itself and {} with its callees{calls}.",
        function.name,
        profile.modules[function.module].name,
        amount(kind, totals.own),
        cost(kind, totals.inclusive),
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
        let (kind, whole) = (self.profile.run.kind, self.graph.of(self.function).inclusive);
        let numbers = ["inclusive", "share", "calls"].map(Column::number);
        let mut table =
            Table::new(numbers.into_iter().chain([Column::text("module").optional(), Column::name(role)]));
        for (other, edge) in largest(&edges, self.options.rows, |(_, edge)| (edge.inclusive, edge.calls)) {
            let other = &self.profile.functions[*other];
            let [inclusive, part] = match edge.inclusive {
                0 if !kind.is_sampled() && edge.caller == edge.callee => ["recursive".into(), String::new()],
                inclusive => [cost(kind, inclusive), share(inclusive, whole)],
            };
            let module = self.profile.modules[other.module].name.clone();
            table.row([inclusive, part, tables::calls(kind, edge.calls), module, other.name.clone()]);
        }
        table.out_of(edges.len(), role);
        page.heading(&format!("C{}s", &role[1..]));
        page.table(&table);
    }

    fn inlined(&self, page: &mut Page) {
        let inlined = annotate::inlined(self.profile, &self.profile.functions[self.function].sites);
        if inlined.is_empty() {
            return;
        }
        let (kind, whole) = (self.profile.run.kind, self.graph.of(self.function).own);
        let numbers = ["self", "with inlined", "share"].map(Column::number);
        let mut table = Table::new(numbers.into_iter().chain([Column::name("function")]));
        for &(name, of) in inlined.iter().take(self.options.rows) {
            table.row([
                cost(kind, of.own),
                cost(kind, of.with_inlined),
                share(of.with_inlined, whole),
                name.into(),
            ]);
        }
        table.out_of(inlined.len(), "function");
        page.heading("Inlined into it");
        page.table(&table);
    }

    fn code(&self, page: &mut Page) {
        let function = &self.profile.functions[self.function];
        if function.sites.is_empty() {
            return;
        }
        page.heading("Source");
        if !code::lines(page, self.profile, self.options, self.function, ..) {
            page.paragraph(
                Tone::Faint,
                "  ",
                "It has no line information. Build it with -g, or install its debug files.",
            );
        }
        if function.address.is_some() {
            page.heading("Disassembly");
            code::disassembly(page, self.profile, self.function, ..);
        }
    }
}
