//! The tables with a great many rows, to and from columns. Reading gives `None` where a column ends too soon.

use super::columns::{Columns, id, optional_id, optional_number};
use crate::{
    CallPath, CallSite, Context, FoldedCall, Function, Id, Position, Profile, Sample, Site, StackFrame,
};

/// A section that holds columns.
pub(super) struct Tabular {
    pub name: &'static str,
    pub write: fn(&Profile, &mut Columns),
    pub read: fn(&mut Profile, &Columns) -> Option<()>,
}

/// They are read after the sections that hold records.
pub(super) const TABLES: [Tabular; 6] = [
    Tabular { name: "contexts", write: write_contexts, read: read_contexts },
    Tabular { name: "folded_calls", write: write_folded_calls, read: read_folded_calls },
    Tabular { name: "sites", write: write_sites, read: read_sites },
    Tabular { name: "call_sites", write: write_call_sites, read: read_call_sites },
    Tabular { name: "samples", write: write_samples, read: read_samples },
    Tabular { name: "stacks", write: write_stacks, read: read_stacks },
];

fn number<T>(id: Id<T>) -> u64 {
    id.index() as u64
}

/// How many rows before `row` its parent lies, which is mostly few, or 0 if it has none.
fn distance<T>(row: Id<T>, parent: Option<Id<T>>) -> u64 {
    parent.map_or(0, |parent| number(row).wrapping_sub(number(parent)))
}

fn parent_at<T>(row: usize, distance: u64) -> Option<Id<T>> {
    (distance > 0).then(|| id((row as u64).wrapping_sub(distance)))
}

/// `count` rows, unless one cannot be read.
fn rows<T>(count: usize, mut row: impl FnMut(usize) -> Option<T>) -> Option<Vec<T>> {
    let mut rows = Vec::with_capacity(count);
    (0..count).try_for_each(|index| row(index).map(|row| rows.push(row)))?;
    Some(rows)
}

fn write_contexts(profile: &Profile, columns: &mut Columns) {
    let rows = || profile.contexts.iter();
    columns.put("parent", profile.contexts.rows().map(|(id, row)| distance(id, row.parent)));
    columns.put_steps("thread", rows().map(|row| number(row.thread)));
    columns.put("function", rows().map(|row| number(row.function)));
    columns.put("calls", rows().map(|row| row.calls));
    columns.put_costs("costs", rows().map(|row| &row.costs));
}

fn read_contexts(profile: &mut Profile, columns: &Columns) -> Option<()> {
    let [mut parent, mut thread, mut function, mut calls] =
        ["parent", "thread", "function", "calls"].map(|name| columns.reader(name));
    let mut costs = columns.costs("costs");
    let contexts = rows(parent.len(), |index| {
        Some(Context {
            parent: parent_at(index, parent.number()?),
            thread: id(thread.step()?),
            function: id(function.number()?),
            calls: calls.number()?,
            costs: costs.row()?,
        })
    });
    contexts.map(|contexts| profile.contexts = contexts.into())
}

fn write_folded_calls(profile: &Profile, columns: &mut Columns) {
    let rows = || profile.folded_calls.iter();
    columns.put_steps("from", rows().map(|row| number(row.from)));
    columns.put_steps("to", rows().map(|row| number(row.to)));
    columns.put("calls", rows().map(|row| row.calls));
    columns.put_costs("inclusive", rows().map(|row| &row.inclusive));
    columns.put_costs("outermost", rows().map(|row| &row.outermost));
}

fn read_folded_calls(profile: &mut Profile, columns: &Columns) -> Option<()> {
    let [mut from, mut to, mut calls] = ["from", "to", "calls"].map(|name| columns.reader(name));
    let [mut inclusive, mut outermost] = ["inclusive", "outermost"].map(|name| columns.costs(name));
    profile.folded_calls = rows(from.len(), |_| {
        Some(FoldedCall {
            from: id(from.step()?),
            to: id(to.step()?),
            calls: calls.number()?,
            inclusive: inclusive.row()?,
            outermost: outermost.row()?,
        })
    })?;
    Some(())
}

/// Gives each function as many rows as the column `count` says, of the `total` that there are.
fn hand_out<T>(
    functions: &mut [Function],
    columns: &Columns,
    mut total: usize,
    list: fn(&mut Function) -> &mut Vec<T>,
    mut row: impl FnMut(usize) -> Option<T>,
) -> Option<()> {
    let mut counts = columns.reader("count");
    for function in functions {
        let count = counts.number()?.try_into().ok()?;
        total = total.checked_sub(count)?;
        *list(function) = rows(count, &mut row)?;
    }
    Some(())
}

fn write_sites(profile: &Profile, columns: &mut Columns) {
    let rows = || profile.functions.iter().flat_map(|function| &function.sites);
    columns.put("count", profile.functions.iter().map(|function| function.sites.len() as u64));
    columns.put_steps("position", rows().map(|row| Position::to_number(Some(row.position))));
    columns.put_unless_zero("thread", rows().map(|row| optional_number(row.thread)));
    columns.put_steps("location", rows().map(|row| optional_number(row.location)));
    columns.put_costs("costs", rows().map(|row| &row.costs));
}

fn read_sites(profile: &mut Profile, columns: &Columns) -> Option<()> {
    let [mut position, mut thread, mut location] =
        ["position", "thread", "location"].map(|name| columns.reader(name));
    let (mut costs, total) = (columns.costs("costs"), position.len());
    let row = |_| {
        Some(Site {
            position: Position::from_number(position.step()?)?,
            thread: optional_id(thread.number().unwrap_or(0)),
            location: optional_id(location.step()?),
            costs: costs.row()?,
        })
    };
    hand_out(&mut profile.functions, columns, total, |function| &mut function.sites, row)
}

fn write_call_sites(profile: &Profile, columns: &mut Columns) {
    let rows = || profile.functions.iter().flat_map(|function| &function.call_sites);
    columns.put("count", profile.functions.iter().map(|function| function.call_sites.len() as u64));
    columns.put_steps("position", rows().map(|row| Position::to_number(row.position)));
    columns.put("callee", rows().map(|row| number(row.callee)));
    columns.put("calls", rows().map(|row| row.calls));
    columns.put_unless_zero("thread", rows().map(|row| optional_number(row.thread)));
    columns.put_steps("location", rows().map(|row| optional_number(row.location)));
    columns.put_costs("inclusive", rows().map(|row| &row.inclusive));
}

fn read_call_sites(profile: &mut Profile, columns: &Columns) -> Option<()> {
    let [mut position, mut callee, mut calls, mut thread, mut location] =
        ["position", "callee", "calls", "thread", "location"].map(|name| columns.reader(name));
    let (mut inclusive, total) = (columns.costs("inclusive"), position.len());
    let row = |_| {
        Some(CallSite {
            position: Position::from_number(position.step()?),
            callee: id(callee.number()?),
            calls: calls.number()?,
            thread: optional_id(thread.number().unwrap_or(0)),
            location: optional_id(location.step()?),
            inclusive: inclusive.row()?,
        })
    };
    hand_out(&mut profile.functions, columns, total, |function| &mut function.call_sites, row)
}

fn write_samples(profile: &Profile, columns: &mut Columns) {
    let Some(sampling) = &profile.sampling else { return };
    let rows = || sampling.samples.iter();
    columns.put_steps("time_us", rows().map(|row| row.time_us));
    columns.put("context", rows().map(|row| number(row.context)));
    columns.put("stack", rows().map(|row| optional_number(row.stack)));
    columns.put_costs("weight", rows().map(|row| &row.weight));
}

fn read_samples(profile: &mut Profile, columns: &Columns) -> Option<()> {
    let [mut time_us, mut context, mut stack] =
        ["time_us", "context", "stack"].map(|name| columns.reader(name));
    let mut weight = columns.costs("weight");
    profile.sampling.as_mut()?.samples = rows(time_us.len(), |_| {
        Some(Sample {
            time_us: time_us.step()?,
            context: id(context.number()?),
            stack: optional_id(stack.number()?),
            weight: weight.row()?,
        })
    })?;
    Some(())
}

fn write_stacks(profile: &Profile, columns: &mut Columns) {
    let Some(sampling) = &profile.sampling else { return };
    let frames = || sampling.stacks.iter().map(|row| row.step);
    columns.put("parent", sampling.stacks.rows().map(|(id, row)| distance(id, row.parent)));
    columns.put("function", frames().map(|frame| number(frame.function)));
    columns.put("position", frames().map(|frame| Position::to_number(frame.position)));
    columns.put("location", frames().map(|frame| optional_number(frame.location)));
}

fn read_stacks(profile: &mut Profile, columns: &Columns) -> Option<()> {
    let [mut parent, mut function, mut position, mut location] =
        ["parent", "function", "position", "location"].map(|name| columns.reader(name));
    let stacks = rows(parent.len(), |index| {
        let step = StackFrame {
            function: id(function.number()?),
            position: Position::from_number(position.number()?),
            location: optional_id(location.number()?),
        };
        Some(CallPath { parent: parent_at(index, parent.number()?), step })
    });
    profile.sampling.as_mut()?.stacks = stacks?.into();
    Some(())
}
