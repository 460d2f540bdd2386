//! The source files and inlined functions of a page, which its search finds and its listings refer to.

use super::columns::{Column, Columns};
use crate::term::neutralise;
use rustc_hash::FxHashMap;
use serde::Serialize;
use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use whycpu_profile::{CallPaths, Function, Id, Location, Profile, SourceFile, familiar_name};

/// Lines of text that a listing has on each side of one that has a cost.
const CONTEXT: u32 = 2;

/// A line of a file, and the row of the inlined function that it lies in.
type Line = (Id<SourceFile>, u32, Option<usize>);

/// The tables under construction.
pub(super) struct Sources<'a> {
    profile: &'a Profile,
    /// The functions that have code of each file.
    in_file: Vec<Vec<u64>>,
    /// Each inlined function with the functions that hold it.
    inlined: Vec<(&'a str, Vec<u64>)>,
    /// For each location, the row of the inlined function that it lies in.
    inlined_at: Vec<Option<usize>>,
    /// The lines that listings refer to, each below the one where it was inlined.
    lines: CallPaths<Line>,
}

#[derive(Default, Serialize)]
pub(super) struct SourceData<'a> {
    files: Vec<File<'a>>,
    inlined: Vec<Inlined>,
    /// For each line: one more than the row of the line where it was inlined, its file, its number, and one more than
    /// the row of its inlined function.
    lines: [Column; 4],
}

#[derive(Serialize)]
struct File<'a> {
    path: Cow<'a, str>,
    holders: Column,
    /// The lines that listings show, by number, if the profile has the text.
    text: Option<BTreeMap<u32, String>>,
}

#[derive(Serialize)]
struct Inlined {
    name: String,
    holders: Column,
}

impl<'a> Sources<'a> {
    pub fn of(profile: &'a Profile) -> Self {
        let (mut inlined, mut rows) = (Vec::new(), FxHashMap::default());
        let inlined_at = profile.locations.iter().map(|at| {
            Some(*rows.entry(at.inlined.as_ref()?.name.as_str()).or_insert_with_key(|&name| {
                inlined.push((name, Vec::new()));
                inlined.len() - 1
            }))
        });
        let inlined_at = inlined_at.collect();
        let in_file = vec![Vec::new(); profile.source_files.len()];
        let mut sources = Self { profile, in_file, inlined, inlined_at, lines: CallPaths::default() };
        let mut seen_in = vec![None; profile.locations.len()];
        for (id, function) in profile.functions.rows() {
            for at in function.locations().filter(|at| seen_in[at.index()].replace(id) != Some(id)) {
                sources.note_holder(id, at);
            }
        }
        sources
    }

    fn note_holder(&mut self, holder: Id<Function>, location: Id<Location>) {
        let number = holder.index() as u64;
        let note =
            |holders: &mut Vec<u64>| holders.extend((holders.last() != Some(&number)).then_some(number));
        for (file, _, inlined) in self.chain(&self.profile.functions[holder], location) {
            note(&mut self.in_file[file.index()]);
            inlined.into_iter().for_each(|row| note(&mut self.inlined[row].1));
        }
    }

    /// The lines that `location` stands for within `function`, innermost first.
    fn chain(&self, function: &Function, location: Id<Location>) -> Vec<Line> {
        let mut id = location;
        let lines = self.profile.chain_in(function, Some(location)).map(|at| {
            let inlined = self.inlined_at[id.index()];
            id = at.inlined.as_ref().map_or(id, |inlined| inlined.call);
            (at.file, at.line, inlined)
        });
        let mut lines: Vec<_> = lines.collect();
        // The outermost line is the function's own, even if the function is an inlined one.
        lines.last_mut().into_iter().for_each(|line| line.2 = None);
        lines
    }

    /// The row of the line that `location` in `function` lies on.
    pub fn line(&mut self, function: &Function, location: Id<Location>) -> Option<usize> {
        let chain = self.chain(function, location);
        self.lines.extend(None, chain.into_iter().rev()).map(Id::index)
    }

    /// How many lines listings refer to so far.
    pub fn line_count(&self) -> usize {
        self.lines.rows.len()
    }

    pub fn finish(self, columns: &mut Columns) -> SourceData<'a> {
        let lines = || self.lines.rows.iter();
        let mut shown = vec![BTreeSet::new(); self.in_file.len()];
        for (file, number, _) in lines().map(|line| line.step) {
            shown[file.index()].extend(number.saturating_sub(CONTEXT)..=number.saturating_add(CONTEXT));
        }
        let files =
            self.profile.source_files.iter().zip(self.in_file).zip(shown).map(|((file, holders), shown)| {
                let text = file.text.as_ref().map(|text| {
                    let kept = (1..).zip(text.lines()).filter(|(number, _)| shown.contains(number));
                    kept.map(|(number, line)| {
                        (number, neutralise(&line.trim_end().replace('\t', "    ")).into())
                    })
                    .collect()
                });
                File { path: neutralise(&file.path), holders: columns.add_rising(holders), text }
            });
        let files = files.collect();
        let inlined = self.inlined.into_iter().map(|(name, holders)| Inlined {
            name: neutralise(&familiar_name(name)).into(),
            holders: columns.add_rising(holders),
        });
        SourceData {
            files,
            inlined: inlined.collect(),
            lines: [
                columns.add_optional(lines().map(|line| line.parent.map(Id::index))),
                columns.add(lines().map(|line| line.step.0.index() as u64)),
                columns.add(lines().map(|line| line.step.1.into())),
                columns.add_optional(lines().map(|line| line.step.2)),
            ],
        }
    }
}
