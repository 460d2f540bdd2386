//! Adds up the time of one call by call path, and picks the parts that are worth showing.

use super::super::{Event, TimePart, TimePartKind, Track};
use super::TrackCursor;
use super::activity::{Occurrence, Step, Stretch, stretches};
use crate::{Function, Id, Table};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::ops::Range;

const ROOT: usize = 0;
/// Past this many call paths, a new callee stays with its caller.
const MAX_NODES: usize = 1 << 20;
/// A longer chain of calls loses its middle.
const CHAIN_ENDS: usize = 3;

/// Gives a function's name, and the median time of its calls.
type Describe<'a> = &'a dyn Fn(Id<Function>) -> (String, Option<u64>);

struct Node<'a> {
    /// `None` for a region.
    step: Option<Step<'a>>,
    count: u64,
    own: u64,
    /// With its children's, once the walk is over.
    time: u64,
    during: Range<u64>,
    /// The start of the last occurrence that was counted.
    counted: Option<u64>,
    children: Vec<usize>,
}

pub(super) struct TimeTree<'a> {
    /// A node comes after its parent.
    nodes: Vec<Node<'a>>,
    index: FxHashMap<(usize, Step<'a>), usize>,
}

impl<'a> TimeTree<'a> {
    /// Moves `cursor` to the end of the call of `function` that it has just opened, or for a region, of `times`.
    pub(super) fn walk(
        track: &'a Track,
        cursor: &mut TrackCursor<'_>,
        times: &Range<u64>,
        function: Option<Id<Function>>,
    ) -> Self {
        let mut tree = Self {
            nodes: vec![Node::new(function.map(Step::Call), times.start)],
            index: FxHashMap::default(),
        };
        let stretches = stretches(track, times);
        let (mut coming, mut now) = (stretches.as_slice(), times.start);
        let (mut running, mut callers) = (ROOT, Vec::new());
        while let Some(event) = cursor.next_before(times.end.saturating_add(1)) {
            tree.charge(running, now..cursor.events.time(), &mut coming);
            now = cursor.events.time();
            match event {
                Event::Enter { function, .. } | Event::Inside(function) => {
                    callers.push(running);
                    // Direct recursion stays in one node.
                    if tree.nodes[running].step != Some(Step::Call(function)) {
                        running = tree.child(running, Step::Call(function), now);
                    }
                    tree.nodes[running].count += 1;
                }
                Event::Leave => match callers.pop() {
                    Some(caller) => tree.nodes[std::mem::replace(&mut running, caller)].during.end = now,
                    None if function.is_some() => break,
                    None => {}
                },
                Event::Gap => (running, callers) = (ROOT, Vec::new()),
            }
        }
        tree.charge(running, now..times.end, &mut coming);
        tree.nodes[ROOT].during.end = times.end;
        for index in (0..tree.nodes.len()).rev() {
            let node = &tree.nodes[index];
            tree.nodes[index].time =
                node.own + node.children.iter().map(|&it| tree.nodes[it].time).sum::<u64>();
        }
        tree
    }

    /// The time of the whole call, less whycpu's pauses.
    pub fn time(&self) -> u64 {
        self.nodes[ROOT].time
    }

    /// Gives `times` to `node`, or where they overlap the `coming` stretches, to its children for those.
    #[inline(always)]
    fn charge(&mut self, node: usize, mut times: Range<u64>, coming: &mut &[Stretch<'a>]) {
        while let Some(stretch) = coming.first().filter(|stretch| stretch.times.start < times.end) {
            let shared = stretch.times.start.max(times.start)..stretch.times.end.min(times.end);
            if !shared.is_empty() {
                self.nodes[node].own += shared.start - times.start;
                times.start = shared.end;
                stretch.steps.inspect(|&steps| self.charge_steps(node, steps, shared));
            }
            if stretch.times.end > times.end {
                break;
            }
            coming.split_off_first();
        }
        self.nodes[node].own += times.end.saturating_sub(times.start);
    }

    fn charge_steps(&mut self, mut node: usize, steps: [Option<Occurrence<'a>>; 2], times: Range<u64>) {
        for (step, start) in steps.into_iter().flatten() {
            node = self.child(node, step, times.start);
            let child = &mut self.nodes[node];
            child.count += u64::from(child.counted.replace(start) != Some(start));
            child.during.end = times.end;
        }
        self.nodes[node].own += times.end - times.start;
    }

    fn child(&mut self, parent: usize, step: Step<'a>, now: u64) -> usize {
        if self.nodes.len() >= MAX_NODES && matches!(step, Step::Call(_)) {
            return self.index.get(&(parent, step)).copied().unwrap_or(parent);
        }
        *self.index.entry((parent, step)).or_insert_with(|| {
            let child = self.nodes.len();
            self.nodes[parent].children.push(child);
            self.nodes.push(Node::new(Some(step), now));
            child
        })
    }

    /// The parts that took at `least` this long.
    pub fn parts(&self, least: u64, labels: &Table<String>, describe: Describe<'_>) -> Vec<TimePart> {
        let mut picker = Picker { nodes: &self.nodes, least, labels, describe, parts: Vec::new() };
        picker.add_parts_of(ROOT, 0);
        picker.parts
    }
}

impl<'a> Node<'a> {
    fn new(step: Option<Step<'a>>, now: u64) -> Self {
        Self { step, count: 0, own: 0, time: 0, during: now..now, counted: None, children: Vec::new() }
    }
}

/// One line in the breakdown of a node.
#[derive(Clone, Copy)]
enum Share {
    Child(usize),
    Own,
    /// This many children.
    Others(u64),
}

struct Picker<'a> {
    nodes: &'a [Node<'a>],
    least: u64,
    labels: &'a Table<String>,
    describe: Describe<'a>,
    parts: Vec<TimePart>,
}

impl Picker<'_> {
    /// The lines that break `index` down, each with its time, the longest first.
    fn shares(&self, index: usize) -> Vec<(Share, u64)> {
        let node = &self.nodes[index];
        let children = node.children.iter().map(|&child| (Share::Child(child), self.nodes[child].time));
        let (mut shares, short): (Vec<_>, Vec<_>) = children.partition(|share| share.1 >= self.least);
        shares.push((Share::Others(short.len() as u64), short.iter().map(|share| share.1).sum()));
        shares.retain(|share| share.1 >= self.least);
        let runs_code = matches!(node.step, None | Some(Step::Call(_)));
        if runs_code && node.own >= self.least && (index == ROOT || !shares.is_empty()) {
            shares.push((Share::Own, node.own));
        }
        shares.sort_by_key(|share| Reverse(share.1));
        shares
    }

    /// This recurs only where the time divides, and so no deeper than there can be parts side by side.
    fn add_parts_of(&mut self, index: usize, level: u32) {
        let during = &self.nodes[index].during;
        for (share, time) in self.shares(index) {
            let unnamed = |kind, count| TimePart {
                level,
                kind,
                name: String::new(),
                count,
                time,
                median: None,
                during: during.clone(),
            };
            match share {
                Share::Child(child) => self.add_chain(child, level),
                Share::Own => self.parts.push(unnamed(TimePartKind::OwnCode, 1)),
                Share::Others(count) => self.parts.push(unnamed(TimePartKind::Others, count)),
            }
        }
    }

    /// Adds `first`, the nodes to which its time goes on undivided, and the parts of the last.
    fn add_chain(&mut self, first: usize, mut level: u32) {
        let only_callee = |&index: &usize| match self.shares(index)[..] {
            [(Share::Child(child), _)] if matches!(self.nodes[child].step, Some(Step::Call(_))) => {
                Some(child)
            }
            _ => None,
        };
        let chain: Vec<usize> = std::iter::successors(Some(first), only_callee).collect();
        let middle = CHAIN_ENDS..chain.len().saturating_sub(CHAIN_ENDS);
        for (position, &index) in chain.iter().enumerate() {
            let is_left_out = middle.len() > 1 && middle.contains(&position);
            if !is_left_out {
                self.parts.push(self.part(index, level));
            } else if position == middle.start {
                let (kind, name, count) = (TimePartKind::Chain, String::new(), middle.len() as u64);
                self.parts.push(TimePart { kind, name, count, median: None, ..self.part(index, level) });
            } else {
                continue;
            }
            level += 1;
        }
        self.add_parts_of(chain[chain.len() - 1], level);
    }

    fn part(&self, index: usize, level: u32) -> TimePart {
        let Node { step, count, time, ref during, .. } = self.nodes[index];
        let (kind, (name, median)) = match step {
            Some(Step::Call(function)) => (TimePartKind::Call, (self.describe)(function)),
            Some(Step::SystemCall(label, "")) => {
                (TimePartKind::SystemCall, (self.labels[label].clone(), None))
            }
            Some(Step::SystemCall(label, arguments)) => {
                (TimePartKind::SystemCall, (format!("{}({arguments})", self.labels[label]), None))
            }
            Some(Step::OffCpu(label)) => (TimePartKind::OffCpu, (self.labels[label].clone(), None)),
            Some(Step::PageFault) => (TimePartKind::PageFaults, (String::new(), None)),
            None => (TimePartKind::OwnCode, (String::new(), None)),
        };
        TimePart {
            level,
            kind,
            name,
            count,
            time,
            median: median.filter(|_| count == 1),
            during: during.clone(),
        }
    }
}
