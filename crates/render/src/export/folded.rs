//! Folded stacks: one line for each call path, `root;…;leaf cost`, with the threads put together.
//!
//! Each line spells out its whole path, so deep stacks would take gigabytes. A file that would pass its limit has its
//! recursion folded, and then its cheapest paths merged. Both keep the total, and each function's own cost.

use crate::paths::{Overlay, PathId};
use crate::term::{bytes, neutralise, share};
use std::io::{self, Write};
use whycpu_profile::{CallPaths, FOLDED, Function, Id, Profile};

/// Recursion through more functions than this is not looked for.
const LONGEST_CYCLE: usize = 16;

/// Writes fewer bytes than `limit`, as far as a line for each function allows. Tells what was left out for that.
pub(crate) fn write(profile: &Profile, limit: u64, out: &mut dyn Write) -> io::Result<Option<String>> {
    // A semicolon, as in Rust's `[u8; 4]`, would split the frame in two.
    // `_[i]` is how flame graph tools mark an inlined function.
    let name =
        |it: &Function| neutralise(&it.name).replace(';', ",") + if it.is_inlined { "_[i]" } else { "" };
    let names: Vec<String> = profile.functions.iter().map(name).chain([FOLDED.into()]).collect();
    let fold = profile.fold_function().unwrap_or(Id::new(profile.functions.len()));
    let mut paths = Overlay::default();
    let path_of = paths.add(profile);
    let mut tree = Tree { costs: paths.costs(profile, profile.shown(), &path_of), paths };
    let (whole, mut notice) = (tree.size(&names), None);
    if whole >= limit {
        tree = tree.without_recursion();
        let mut change = "recursion is folded".to_owned();
        if tree.size(&names) >= limit {
            let inclusive = tree.paths.inclusive(&tree.costs);
            let floors: Vec<u64> = (0..u64::BITS).map(|power| u64::MAX >> power).rev().collect();
            let floors = &floors[..=floors.partition_point(|&floor| floor < profile.total_cost())];
            let is_too_low = |&floor: &u64| tree.merged_up_to(floor, &inclusive, fold).size(&names) >= limit;
            let floor = floors[floors.partition_point(is_too_low).min(floors.len() - 1)];
            let merged =
                tree.costs.iter().zip(&inclusive).filter(|(_, all)| **all <= floor).map(|(own, _)| own);
            let part = share(merged.sum(), profile.total_cost());
            change +=
                &format!(", and the cheapest paths, with {part} of the cost, are merged under {FOLDED}");
            tree = tree.merged_up_to(floor, &inclusive, fold);
        }
        notice = Some(format!(
            "the folded stacks would take {}, so {change}. The total and each function's own cost are exact; \
             --folded-limit 0 writes every path",
            bytes(whole)
        ));
    }
    tree.write(&names, out).map(|()| notice)
}

/// Call paths, each with its own cost.
struct Tree {
    paths: Overlay,
    costs: Vec<u64>,
}

impl Tree {
    /// The bytes that [`Self::write`] writes.
    fn size(&self, names: &[String]) -> u64 {
        let (mut lengths, mut size) = (Vec::with_capacity(self.costs.len()), 0u64);
        for (path, cost) in self.paths.paths.rows.iter().zip(&self.costs) {
            let length =
                path.parent.map_or(0, |it| lengths[it.index()]) + names[path.step.index()].len() as u64 + 1;
            lengths.push(length);
            size =
                size.saturating_add(cost.checked_ilog10().map_or(0, |digits| length + u64::from(digits) + 2));
        }
        size
    }

    /// A tree in which each path has moved to where `place` puts it, given the new place of its caller.
    fn rebuilt(
        &self,
        mut place: impl FnMut(&mut CallPaths<Id<Function>>, Option<PathId>, PathId) -> PathId,
    ) -> Self {
        let (mut paths, mut moved) = (CallPaths::default(), Vec::<PathId>::with_capacity(self.costs.len()));
        for (id, path) in self.paths.paths.rows.rows() {
            moved.push(place(&mut paths, path.parent.map(|parent| moved[parent.index()]), id));
        }
        let mut costs = vec![0; paths.rows.len()];
        moved.iter().zip(&self.costs).for_each(|(path, cost)| costs[path.index()] += cost);
        Self { paths: Overlay::of(paths), costs }
    }

    /// Frames that repeat the ones just before them are left out: `a;b;a;b;c` becomes `a;b;c`. So each call is still
    /// one that was made, and each function's inclusive cost stays.
    fn without_recursion(&self) -> Self {
        let mut frames = Vec::new();
        self.rebuilt(|paths, caller, id| {
            let path = paths.child(caller, self.paths.paths.rows[id].step);
            frames.clear();
            frames.extend(paths.rows.steps(path).take(2 * LONGEST_CYCLE));
            let repeats = |&length: &usize| (0..length).all(|at| frames[at] == frames[length + at]);
            let cycle = (1..=frames.len() / 2).find(repeats).unwrap_or(0);
            std::iter::successors(Some(path), |&path| paths.rows[path].parent).nth(cycle).unwrap_or(path)
        })
    }

    /// The paths whose `inclusive` cost is at most `floor` keep only their last function, under `fold`.
    fn merged_up_to(&self, floor: u64, inclusive: &[u64], fold: Id<Function>) -> Self {
        let is_merged = |path: PathId| inclusive[path.index()] <= floor;
        self.rebuilt(|paths, caller, id| {
            let path = self.paths.paths.rows[id];
            let under = match caller {
                Some(caller) if path.parent.is_some_and(is_merged) && paths.rows[caller].step != fold => {
                    paths.rows[caller].parent
                }
                Some(caller) if paths.rows[caller].step == fold => Some(caller),
                _ if is_merged(id) => Some(paths.child(caller, fold)),
                _ => caller,
            };
            under
                .filter(|_| path.step == fold && is_merged(id))
                .unwrap_or_else(|| paths.child(under, path.step))
        })
    }

    fn write(&self, names: &[String], out: &mut dyn Write) -> io::Result<()> {
        let Self { paths, costs } = self;
        let (mut line, mut callers_end) = (String::new(), vec![0]);
        for id in paths.preorder(costs).paths {
            let depth = paths.depths[id.index()] as usize;
            callers_end.truncate(depth + 1);
            line.truncate(callers_end[depth]);
            line += &names[paths.paths.rows[id].step.index()];
            if costs[id.index()] > 0 {
                writeln!(out, "{line} {}", costs[id.index()])?;
            }
            line.push(';');
            callers_end.push(line.len());
        }
        Ok(())
    }
}
