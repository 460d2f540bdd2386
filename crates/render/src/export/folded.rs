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
/// Merged paths gather under a caller that costs so many times as much. Under nearer ones, few would become one line.
const ANCHOR_FACTOR: u64 = 4096;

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
            let (inclusive, total) = (tree.paths.inclusive(&tree.costs), profile.total_cost());
            let floors: Vec<u64> =
                (0..u64::BITS).map(|power| total >> power).take_while(|&it| it > 0).collect();
            let fits = |&floor: &u64| tree.merged_up_to(floor, &inclusive, fold).0.size(&names) < limit;
            let floor = floors.get(floors.partition_point(fits).saturating_sub(1)).copied().unwrap_or(0);
            let moved;
            (tree, moved) = tree.merged_up_to(floor, &inclusive, fold);
            let part = share(moved, total);
            change +=
                &format!(", and the cheapest paths, with {part} of the cost, are merged under {FOLDED}");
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

    /// Frames that repeat the ones just before them are left out: `a;b;a;b;c` becomes `a;b;c`. So each call is still
    /// one that was made, and each function's inclusive cost stays.
    fn without_recursion(&self) -> Self {
        let (mut paths, mut moved, mut frames) = (CallPaths::default(), Vec::<PathId>::new(), Vec::new());
        for old in self.paths.paths.rows.iter() {
            let path = paths.child(old.parent.map(|parent| moved[parent.index()]), old.step);
            frames.clear();
            frames.extend(paths.rows.steps(path).take(2 * LONGEST_CYCLE));
            let repeats = |&length: &usize| (0..length).all(|at| frames[at] == frames[length + at]);
            let cycle = (1..=frames.len() / 2).find(repeats).unwrap_or(0);
            moved.extend(std::iter::successors(Some(path), |&path| paths.rows[path].parent).nth(cycle));
        }
        self.with_costs_moved(paths, &moved)
    }

    /// A path whose own cost is at most `floor` keeps only its last function, under `fold` and its nearest caller that
    /// is far dearer. Also gives the cost that moves so.
    fn merged_up_to(&self, floor: u64, inclusive: &[u64], fold: Id<Function>) -> (Self, u64) {
        let (mut paths, mut anchors) = (self.paths.paths.clone(), Vec::<Option<PathId>>::new());
        let (mut moved, mut moved_cost) = (Vec::new(), 0);
        for ((id, path), &cost) in self.paths.paths.rows.rows().zip(&self.costs) {
            let is_anchor = inclusive[id.index()] > floor.saturating_mul(ANCHOR_FACTOR) && path.step != fold;
            let anchor = if is_anchor { Some(id) } else { path.parent.and_then(|it| anchors[it.index()]) };
            anchors.push(anchor);
            let is_merged = !is_anchor && (1..=floor).contains(&cost);
            moved_cost += if is_merged { cost } else { 0 };
            let steps = [fold].into_iter().chain(Some(path.step).filter(|&step| step != fold));
            moved.push(is_merged.then(|| paths.extend(anchor, steps)).flatten().unwrap_or(id));
        }
        (self.with_costs_moved(paths, &moved), moved_cost)
    }

    /// The tree of `paths`, given the one among them that each of this tree's has `moved` to.
    fn with_costs_moved(&self, paths: CallPaths<Id<Function>>, moved: &[PathId]) -> Self {
        let mut costs = vec![0; paths.rows.len()];
        moved.iter().zip(&self.costs).for_each(|(path, cost)| costs[path.index()] += cost);
        Self { paths: Overlay::of(paths), costs }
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
