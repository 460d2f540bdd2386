//! Finds the function of the application that some samples are due to.

use super::evidence::ranked;
use rustc_hash::FxHashMap;
use whycpu_profile::{Id, Ownership, Profile, SourceFile, Stack, Table};

/// A function of the application, which may be inlined, and the line that it has got to.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct AppLine<'a> {
    pub function: &'a str,
    pub line: Option<(Id<SourceFile>, u32)>,
}

/// The function that some samples are due to.
pub struct Responsible {
    /// Its name and line, as a sentence names it: `parse (config.c:31)`.
    pub label: String,
    /// The weight of the samples under it.
    pub weight: f64,
}

/// What lies under one function.
#[derive(Default)]
struct Inclusive<'a> {
    weight: f64,
    /// The most functions of the application that it has above it.
    depth: usize,
    places: Vec<(AppLine<'a>, f64)>,
}

/// Tells the application's frames in the stacks of a profile.
pub struct Attribution<'a> {
    profile: &'a Profile,
    stacks: &'a Table<Stack>,
    ownership: Ownership<'a>,
}

impl<'a> Attribution<'a> {
    pub fn new(profile: &'a Profile, stacks: &'a Table<Stack>) -> Self {
        Self { profile, stacks, ownership: Ownership::of(profile) }
    }

    /// The application's frames on `stack`, innermost first.
    pub fn places(&self, stack: Id<Stack>) -> impl Iterator<Item = AppLine<'a>> {
        let frames = self.stacks.steps(stack).flat_map(|frame| self.profile.source_frames(frame));
        let own = frames.filter(|frame| self.ownership.owns(frame));
        own.map(|frame| AppLine { function: frame.name, line: frame.location.map(|at| (at.file, at.line)) })
    }

    /// The innermost function of the application in a third of the weight of `samples`, or else the deepest that half
    /// lies under, or else the one that is most often innermost. Weights may be negative, to compare two stretches.
    pub fn responsible(&self, samples: impl IntoIterator<Item = (Id<Stack>, f64)>) -> Option<Responsible> {
        let (mut innermost, mut under) = (Vec::new(), FxHashMap::<&str, Inclusive>::default());
        let mut by_stack: FxHashMap<Id<Stack>, f64> = FxHashMap::default();
        samples.into_iter().for_each(|(stack, weight)| *by_stack.entry(stack).or_default() += weight);
        let mut last_stacks: FxHashMap<&str, Id<Stack>> = FxHashMap::default();
        for (&stack, &weight) in &by_stack {
            let places: Vec<AppLine> = self.places(stack).collect();
            innermost.extend(places.first().map(|place| (place.function, weight)));
            for (depth, &place) in places.iter().rev().enumerate().rev() {
                // Recursion counts once.
                if last_stacks.insert(place.function, stack) != Some(stack) {
                    let sum = under.entry(place.function).or_default();
                    (sum.weight, sum.depth) = (sum.weight + weight, sum.depth.max(depth));
                    sum.places.push((place, weight));
                }
            }
        }
        let whole: f64 = innermost.iter().map(|(_, weight)| weight).sum();
        let (commonest, weight) = *ranked(innermost).first()?;
        let large = under.iter().filter(|(_, sum)| 3.0 * weight < whole && 2.0 * sum.weight >= whole);
        let function =
            large.max_by_key(|&(name, sum)| (sum.depth, name)).map_or(commonest, |(name, _)| *name);
        let Inclusive { weight, places, .. } = under.remove(function)?;
        let label = match ranked(places).first().and_then(|(place, _)| place.line) {
            Some((file, line)) => format!("{function} ({}:{line})", file_name(self.profile, file)),
            None => function.to_owned(),
        };
        Some(Responsible { label, weight })
    }
}

pub fn file_name(profile: &Profile, file: Id<SourceFile>) -> &str {
    let path = &profile.source_files[file].path;
    path.rsplit('/').next().unwrap_or(path)
}
