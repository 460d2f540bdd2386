//! The names that a runtime publishes for the code that it generates.

mod changes;
mod functions;
mod hotspot;
mod jitdump;
mod perf_map;
mod recorded;
mod source;

pub use hotspot::{BlobHeader, JvmLayout, JvmMethod, VmStructs};
pub use recorded::RecordedJitNames;

use crate::image::Image;
use changes::{Changes, block_within};
use functions::{Functions, Presence, Published};
use hotspot::CodeCache;
use source::{Author, Source};
use std::ops::Range;
use std::path::Path;
use whycpu_address::{LoadBias, RunAddress};
use whycpu_os::confined::HeldRoot;
use whycpu_os::process::{LiveProcess, ReadMemory};

/// How many files are read for one process: its perf map and its jitdumps. Each keeps a descriptor open.
const MAX_SOURCES: usize = 16;

/// What one process's generated functions were called, and when. Times are on the monotonic clock.
///
/// Runtimes reuse addresses, and publish names late or not at all. So a name is given only for the time in which
/// it is known to hold, and is withdrawn when the code is seen to change.
#[derive(Debug)]
pub struct JitNames {
    /// `None` once the files have been read for the last time.
    root: Option<HeldRoot>,
    author: Author,
    memory: Option<Box<dyn ReadMemory>>,
    sources: Vec<Source>,
    functions: Functions,
    changes: Changes,
    code_cache: Option<CodeCache>,
}

/// Tells whether answers of [`JitNames::at`] may have changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Revision {
    /// Changes when an address may have gained a name.
    pub gains: u64,
    /// Changes when an address may have lost the one that it had.
    pub losses: u64,
}

impl JitNames {
    /// Reads nothing yet. `pid` is the one in the process's own namespace, and `root` its root folder.
    /// Only files of `user` are believed.
    pub fn new(root: &Path, pid: u32, user: u32) -> Self {
        Self {
            root: Some(HeldRoot::new(root)),
            author: Author { user, started_ns: 0 },
            memory: None,
            sources: vec![Source::new(format!("/tmp/perf-{pid}.map").into())],
            functions: Functions::default(),
            changes: Changes::default(),
            code_cache: None,
        }
    }

    /// The names of a live process, or `None` if it is gone.
    pub fn of(process: &dyn LiveProcess) -> Option<Self> {
        let credentials = process.credentials().ok()?;
        let names = Self::new(&credentials.root, credentials.own_pid, credentials.user);
        Some(Self { memory: process.open_memory().ok(), ..names }.started_at(process.start_time_ns().ok()?))
    }

    /// Ignores files last written before `time_ns`: an earlier program with the same PID left them.
    pub fn started_at(mut self, time_ns: u64) -> Self {
        self.author.started_ns = self.author.started_ns.max(time_ns);
        self
    }

    /// Whether a mapped file is a jitdump. A runtime maps the one that it writes, to announce it.
    pub fn is_jitdump(path: &Path) -> bool {
        let name = path.file_name().unwrap_or_default().as_encoded_bytes();
        name.starts_with(b"jit-") && name.ends_with(b".dump")
    }

    /// Also reads the jitdump that the process knows as `path`.
    pub fn add_jitdump(&mut self, path: &Path) {
        if self.sources.len() < MAX_SOURCES && self.sources.iter().all(|source| source.path != path) {
            self.sources.push(Source::new(path.to_owned()));
        }
    }

    /// Whether a mapped file may be the HotSpot JVM.
    pub fn is_jvm(path: &Path) -> bool {
        path.ends_with("libjvm.so")
    }

    /// Takes names from the code cache of the JVM in `image`, which is loaded with `bias`, and no longer from
    /// files. The JVM's perf map is a snapshot, which says nothing of when it stops being true.
    pub fn add_jvm(&mut self, image: &Image, bias: LoadBias) {
        if self.code_cache.is_none() {
            self.code_cache = CodeCache::open(self.memory.as_deref(), image, bias);
        }
    }

    /// Whether names come from a JVM's memory, so that only [`Self::look`] adds to them.
    pub fn reads_jvm(&self) -> bool {
        self.code_cache.is_some()
    }

    /// Reads what was written since the last call.
    pub fn refresh(&mut self) {
        if !self.reads_jvm() {
            self.read_sources();
        }
    }

    fn read_sources(&mut self) {
        let Some(root) = &self.root else { return };
        for (number, source) in self.sources.iter_mut().enumerate() {
            // A damaged file keeps the names that came before the damage.
            let _ = source.read(root.path(), &self.author, number, &mut self.functions);
        }
    }

    /// Reads the files for the last time, and closes them.
    pub fn finish(&mut self) {
        self.read_sources();
        (self.sources, self.memory, self.root) = (Vec::new(), None, None);
    }

    /// Reads the code that has just run at `address` to notice its replacement, unless it was read after `since_ns`.
    pub fn look(&mut self, address: RunAddress, since_ns: u64) {
        let Some(memory) = self.memory.as_deref() else { return };
        if let Some(code_cache) = &mut self.code_cache {
            return code_cache.look(memory, address, since_ns);
        }
        if self.changes.look(memory, address, since_ns)
            && let Some((start, gone_ns)) = self.stale_function(address)
        {
            self.functions.retire(start, gone_ns);
        }
    }

    /// The start of the function published for `address`, if other code lies there, and when it was last there.
    fn stale_function(&mut self, address: RunAddress) -> Option<(RunAddress, u64)> {
        let Published { bounds, loaded, source, code_offset, .. } = self.functions.current_mut(address)?;
        let replaced_ns = self.changes.replacements(address, bounds).last().map(|when| when.earliest_ns);
        if let Some(time_ns) = replaced_ns.filter(|&time_ns| time_ns >= loaded.latest_ns) {
            return Some((bounds.start, time_ns));
        }
        let part = block_within(address, bounds);
        let dumped = self.sources[*source]
            .bytes(code_offset.take()? + (part.start - bounds.start), part.end - part.start)?;
        // Some runtimes write zeros in place of the code.
        (dumped.iter().any(|&byte| byte != 0) && self.changes.contradicts(&part, &dumped))
            .then(|| (bounds.start, replaced_ns.unwrap_or(0)))
    }

    /// The bounds and name of the generated function that held `address` at `time_ns`.
    pub fn at(&self, address: RunAddress, time_ns: u64) -> Option<(Range<RunAddress>, &str)> {
        // What ran before the code cache was first read can be named only by a map that came afterwards.
        if let Some(code_cache) =
            self.code_cache.as_ref().filter(|cache| cache.opened_ns <= time_ns || self.is_empty())
        {
            return code_cache.at(address, time_ns);
        }
        let presence = |function: &Published| {
            let replacements = self.changes.replacements(address, &function.bounds);
            match replacements.filter(|when| when.earliest_ns < function.loaded.latest_ns).last() {
                Some(when) if time_ns < when.earliest_ns => Presence::Absent,
                Some(when) if time_ns < when.latest_ns => Presence::Unsure,
                _ => Presence::Unchanged,
            }
        };
        let function = self.functions.at(address, time_ns, presence)?;
        Some((function.bounds.clone(), &function.name))
    }

    /// The bounds and name of the generated function that holds `address` now.
    pub fn now_at(&self, address: RunAddress) -> Option<(Range<RunAddress>, &str)> {
        self.at(address, u64::MAX)
    }

    /// Whether the code from `address` on has been seen to be replaced after `time_ns`.
    pub fn is_replaced_since(&self, address: RunAddress, time_ns: u64) -> bool {
        self.changes.replacements(address, &(address..RunAddress::MAX)).any(|when| when.latest_ns > time_ns)
    }

    /// A value that changes whenever an answer of [`Self::at`] may have.
    pub fn revision(&self) -> Revision {
        let Functions { additions, replacements, .. } = self.functions;
        Revision { gains: additions, losses: replacements + self.changes.count }
    }

    /// Drops what is needed only to answer for times before `time_ns`.
    pub fn forget(&mut self, time_ns: u64) {
        self.functions.forget(time_ns);
    }

    /// Whether the process has published no names.
    pub fn is_empty(&self) -> bool {
        self.functions.is_empty()
    }
}
