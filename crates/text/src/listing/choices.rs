//! Which lines a listing has, and how far each is indented.

use crate::{neutralise, shorten};
use whycpu_profile::{Profile, matches_wildcards};

/// What to list, and how.
#[derive(Clone, Debug, Default)]
pub struct Choices {
    /// Only from this time since the start.
    pub from: Option<u64>,
    /// Only up to this time since the start.
    pub to: Option<u64>,
    /// Only the threads with these ids, names or patterns, if any.
    pub threads: Vec<String>,
    /// Only the calls of these functions, if any, and what happens inside them.
    pub functions: Vec<String>,
    /// Only so many levels of calls.
    pub depth: Option<u32>,
    /// Of a profile's calls, only those that took at least this long.
    pub shortest: Option<u64>,
    /// Times on the recording's own clock, and not since its start.
    pub absolute: bool,
    /// Addresses beside the names.
    pub addresses: bool,
    /// Source lines beside the names.
    pub lines: bool,
    /// The columns that a name is shortened to.
    pub name_width: Option<usize>,
}

/// A place in a stack, as the listing sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Level {
    /// The calls around it.
    pub depth: u32,
    /// The depth that is shown as 0; `None` outside the chosen functions.
    pub(super) base: Option<u32>,
}

impl Level {
    /// The level inside a function that is entered from here, by a call if that makes it `deeper`.
    #[inline]
    #[must_use]
    pub fn inside(self, deeper: bool, is_chosen: bool) -> Self {
        let depth = self.depth.saturating_add(deeper.into());
        Self { depth, base: self.base.or(is_chosen.then_some(depth.saturating_sub(1))) }
    }

    /// The level of a line that leads from here to `after`. A return lines up with its call, and so does a
    /// tail jump.
    #[inline]
    #[must_use]
    pub fn of_line(self, after: Self, is_jump: bool) -> Self {
        let is_tail = is_jump && after.depth == self.depth;
        Self {
            depth: self.depth.min(after.depth).saturating_sub(is_tail.into()),
            base: self.base.or(after.base),
        }
    }
}

impl Choices {
    /// The level outside every call.
    pub fn root(&self) -> Level {
        Level { depth: 0, base: self.functions.is_empty().then_some(0) }
    }

    /// Whether the thread's lines are listed.
    pub fn admits_thread(&self, tid: u32, name: &str) -> bool {
        let is_it = |wanted: &String| wanted.parse() == Ok(tid) || matches_wildcards(wanted, name);
        self.threads.is_empty() || self.threads.iter().any(is_it)
    }

    /// A sentence for each choice of threads or times that finds nothing in `profile`.
    pub fn unmatched(&self, profile: &Profile, has_times: bool) -> Vec<String> {
        let mut sentences = Vec::new();
        if !profile.threads.iter().any(|thread| self.admits_thread(thread.tid, &thread.name)) {
            sentences.extend(self.threads.iter().map(|wanted| format!("No thread that ran is {wanted}.")));
        }
        if !has_times && self.from.or(self.to).is_some() {
            sentences.push("The trace has no times, so --from and --to take all of it to be at 0.".into());
        }
        sentences
    }

    /// `name` as lines show it.
    pub fn label(&self, name: &str) -> String {
        neutralise(&shorten(name, self.name_width.unwrap_or(usize::MAX))).into_owned()
    }
}
