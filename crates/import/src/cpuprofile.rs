//! The `.cpuprofile` of Chrome and Node: the type `Profiler.Profile` of the DevTools protocol, as JSON.

use crate::code::Code;
use crate::limits::check_rows;
use crate::stacks::WeightedStacks;
use anyhow::{Context, Result, ensure};
use rustc_hash::FxHashMap;
use serde::Deserialize;
use std::borrow::Cow;
use whycpu_profile::{
    Callers, Cost, CostTable, Costs, Function, Id, Import, ImportFormat, Profile, SourceFile, Stack,
    apportion,
};

/// The module of what has no script: built-in functions, the garbage collector and idle time.
const ENGINE_MODULE: &str = "[v8]";
const TIME: Id<Cost> = Id::new(1);

/// Times are in microseconds.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct File<'a> {
    #[serde(borrow)]
    nodes: Vec<Node<'a>>,
    start_time: f64,
    end_time: f64,
    /// The node of each sample.
    #[serde(default)]
    samples: Vec<u32>,
    /// Each sample's distance from the one before. It may be negative.
    #[serde(default)]
    time_deltas: Vec<f64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Node<'a> {
    id: u32,
    #[serde(borrow)]
    call_frame: CallFrame<'a>,
    #[serde(default)]
    hit_count: u32,
    #[serde(default)]
    children: Vec<u32>,
    /// What a profile that was taken out of a trace has in place of `children`.
    parent: Option<u32>,
    #[serde(default)]
    position_ticks: Vec<LineTicks>,
}

/// Its line and column count from 0.
#[derive(Default, Deserialize, PartialEq, Eq, Hash)]
#[serde(rename_all = "camelCase", default)]
struct CallFrame<'a> {
    #[serde(borrow)]
    function_name: Cow<'a, str>,
    #[serde(borrow)]
    url: Cow<'a, str>,
    line_number: i32,
    column_number: i32,
}

/// Its line counts from 1.
#[derive(Deserialize)]
struct LineTicks {
    line: i64,
    ticks: u32,
}

/// Whether a file may start with `head`.
pub fn begins(head: &str) -> bool {
    head.trim_ascii_start().starts_with('{')
        && ["\"callFrame\"", "\"timeDeltas\"", "\"endTime\""].iter().any(|key| head.contains(key))
        && ["\"traceEvents\"", "\"meta\""].iter().all(|key| !head.contains(key))
}

pub fn read(text: &str) -> Result<Profile> {
    let file: File = serde_json::from_str(text).context("it is a damaged .cpuprofile, or other JSON")?;
    check_rows(file.nodes.len(), "call paths")?;
    let index = NodeIndex(file.nodes.iter().map(|node| node.id).zip(0..).collect());
    ensure!(index.0.len() == file.nodes.len(), "two of its nodes have one id");
    let (weights, mut code, mut stacks) =
        (weights(&file, &index)?, Code::default(), WeightedStacks::default());
    let (thread, mut functions) = (code.thread(0, 0, "JavaScript"), FxHashMap::default());
    let mut stack_of: Vec<Option<Id<Stack>>> = vec![None; file.nodes.len()];
    for (row, parent) in callers_first(&file.nodes, &index)? {
        let (node, weight) = (&file.nodes[row], &weights[row]);
        let is_root = parent.is_none() && node.call_frame.function_name == "(root)";
        let (function, source) =
            *functions.entry(&node.call_frame).or_insert_with(|| function(&mut code, &node.call_frame));
        let caller = parent.and_then(|parent| stack_of[parent]);
        let whole = stacks.push(caller, code.frame(function, None, 0))?;
        stack_of[row] = Some(whole).filter(|_| !is_root);
        // The ticks of lines are counted apart from the samples, and may be a few more or fewer.
        let ticks = || node.position_ticks.iter().map(|line| u64::from(line.ticks));
        if ticks().all(|ticks| ticks == 0) {
            stacks.add(thread, whole, weight)?;
            continue;
        }
        let parts = apportion(weight.default_cost(), ticks()).zip(apportion(weight[TIME], ticks()));
        for (line, (samples, time)) in node.position_ticks.iter().zip(parts) {
            let stack = stacks.push(caller, code.frame(function, source, line.line.max(0) as u64))?;
            stacks.add(thread, stack, &Costs::from_iter([(Cost::DEFAULT, samples), (TIME, time)]))?;
        }
    }
    let mut profile = code.profile;
    stacks.store(&mut profile);
    profile.costs = CostTable::new(Cost::samples());
    if !file.time_deltas.is_empty() {
        profile.costs.add(Cost::wall_time());
    }
    profile.run.duration_ns = Some(nanoseconds(file.end_time - file.start_time));
    let (format, callers) = (ImportFormat::Cpuprofile, Callers::Stacks);
    profile.run.import = Some(Import { format, callers, is_sampled: true, has_modules: true, rate_hz: 0 });
    Ok(profile)
}

/// The row of each node, by its id.
struct NodeIndex(FxHashMap<u32, usize>);

impl NodeIndex {
    fn row(&self, id: u32) -> Result<usize> {
        self.0.get(&id).copied().with_context(|| format!("it refers to node {id}, which it lacks"))
    }
}

fn nanoseconds(microseconds: f64) -> u64 {
    (microseconds * 1e3).round() as u64
}

/// Each node's samples, and the time from each of those to the next sample or the end.
fn weights(file: &File, index: &NodeIndex) -> Result<Vec<Costs>> {
    if file.samples.is_empty() && file.time_deltas.is_empty() {
        return Ok(file.nodes.iter().map(|node| u64::from(node.hit_count).into()).collect());
    }
    let (samples, times) = (file.samples.len(), file.time_deltas.len());
    ensure!(times == samples || times == 0, "it has {samples} samples, but times for {times}");
    let times = file.time_deltas.iter().scan(0.0, |now, delta| {
        *now += delta;
        Some(nanoseconds(*now))
    });
    let mut timed: Vec<_> = times.chain(std::iter::repeat(0)).zip(&file.samples).collect();
    timed.sort_by_key(|&(time, _)| time);
    let last_end = if file.time_deltas.is_empty() { 0 } else { nanoseconds(file.end_time - file.start_time) };
    let ends = timed.iter().skip(1).map(|&(time, _)| time).chain([last_end]);
    let mut weights = vec![Costs::default(); file.nodes.len()];
    for (&(start, &node), end) in timed.iter().zip(ends) {
        let weight = &mut weights[index.row(node)?];
        weight.add(Cost::DEFAULT, 1);
        weight.add(TIME, end.saturating_sub(start));
    }
    Ok(weights)
}

/// The row of each node with that of its parent, which comes earlier.
fn callers_first(nodes: &[Node], index: &NodeIndex) -> Result<Vec<(usize, Option<usize>)>> {
    let parents = nodes.iter().map(|node| node.parent.map(|id| index.row(id)).transpose());
    let mut parents = parents.collect::<Result<Vec<_>>>()?;
    for (row, node) in nodes.iter().enumerate() {
        for &child in &node.children {
            let earlier = parents[index.row(child)?].replace(row);
            ensure!(earlier.is_none_or(|earlier| earlier == row), "its node {child} has two parents");
        }
    }
    let (mut order, mut is_placed, mut chain) = (Vec::new(), vec![false; nodes.len()], Vec::new());
    for row in 0..nodes.len() {
        let callers = std::iter::successors(Some(row), |&row| parents[row]);
        chain.extend(callers.take_while(|&row| !is_placed[row]).take(nodes.len() + 1));
        ensure!(chain.len() <= nodes.len(), "its nodes form a circle, and no tree");
        for row in chain.drain(..).rev() {
            is_placed[row] = true;
            order.push((row, parents[row]));
        }
    }
    Ok(order)
}

/// The function of `frame`, and its script.
fn function(code: &mut Code, frame: &CallFrame) -> (Id<Function>, Option<Id<SourceFile>>) {
    let path = match frame.url.strip_prefix("file://") {
        Some(path) => percent_encoding::percent_decode_str(path).decode_utf8_lossy(),
        None => Cow::from(&*frame.url),
    };
    let module = code.module(if path.is_empty() { ENGINE_MODULE } else { &path });
    let line = i64::from(frame.line_number) + 1;
    let name = match &*frame.function_name {
        "" if path.is_empty() => "(anonymous)".into(),
        "" => format!("(anonymous) {}:{line}", code.profile.modules[module].name),
        name => name.into(),
    };
    let place = (line as u64) << 32 | u64::from(frame.column_number as u32);
    (code.function(module, &name, place), code.file(&path))
}
