//! The stack of each thread in the result of `stacks`, as its text and its JSON show it.

use rustc_hash::FxHashMap;
use serde::Serialize;
use whycpu_profile::{Id, Profile, Thread, ThreadState};

/// One frame, of a function or of one that is inlined in it.
#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct ShownFrame<'a> {
    pub name: &'a str,
    pub module: &'a str,
    pub file: Option<&'a str>,
    pub line: Option<u32>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub inlined: bool,
}

/// A thread or a goroutine.
pub(crate) struct Dumped {
    pub thread: Id<Thread>,
    pub state: Option<ThreadState>,
    /// An index into [`Dump::stacks`].
    pub stack: usize,
}

pub(crate) struct Dump<'a> {
    /// The distinct stacks, each innermost first. The first is empty, and stands for those that could not be read.
    pub stacks: Vec<Vec<ShownFrame<'a>>>,
    pub threads: Vec<Dumped>,
}

impl<'a> Dump<'a> {
    pub fn of(profile: &'a Profile) -> Self {
        let unknown = profile.threads.rows().map(|(thread, _)| Dumped { thread, state: None, stack: 0 });
        let mut dump = Self { stacks: vec![Vec::new()], threads: unknown.collect() };
        let Some(sampling) = &profile.sampling else { return dump };
        sampling.threads.iter().for_each(|it| dump.threads[it.thread.index()].state = it.state);
        let (mut by_id, mut by_frames) = (FxHashMap::default(), FxHashMap::default());
        for (sample, stack) in sampling.samples.iter().filter_map(|sample| Some((sample, sample.stack?))) {
            dump.threads[profile.contexts[sample.context].thread.index()].stack =
                *by_id.entry(stack).or_insert_with(|| {
                    let frames =
                        sampling.stacks.steps(stack).flat_map(|frame| profile.source_frames(frame)).map(
                            |it| ShownFrame {
                                name: it.name,
                                module: &profile.modules[profile.functions[it.function].module].name,
                                file: it.location.map(|at| &*profile.source_files[at.file].path),
                                line: it.location.map(|at| at.line).filter(|&line| line > 0),
                                inlined: it.is_inlined,
                            },
                        );
                    *by_frames.entry(frames.collect::<Vec<_>>()).or_insert_with_key(|frames| {
                        dump.stacks.push(frames.clone());
                        dump.stacks.len() - 1
                    })
                });
        }
        dump.threads.retain(|it| it.state != Some(ThreadState::Ended) || it.stack > 0);
        dump
    }
}
