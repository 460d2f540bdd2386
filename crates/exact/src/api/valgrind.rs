//! Counting as one of Valgrind's tools does.

use wildmatch::WildMatch;

/// The tools that whycpu can stand in for. Each answers only its own client requests.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tool {
    /// `--tool=callgrind`
    Callgrind,
    /// `--tool=cachegrind`
    Cachegrind,
}

/// The options of Valgrind that decide what is counted. Under them a program is told that it runs on Valgrind, and
/// sees Valgrind's CPU. The profile comes in [parts](whycpu_profile::Part).
#[derive(Clone, Debug)]
pub struct Valgrind {
    /// `--tool`
    pub tool: Tool,
    /// `--instr-atstart`
    pub instruments_at_start: bool,
    /// `--collect-atstart`
    pub collects_at_start: bool,
    /// `--toggle-collect`: patterns for the functions whose entry and exit flip a thread's collection.
    pub toggles: Vec<String>,
    /// `--separate-threads`, under which dumping and zeroing act on the calling thread alone.
    pub separates_threads: bool,
    /// `--trace-children`: whether a process is still counted after `exec`.
    pub traces_children: bool,
    /// `--trace-children-skip`: patterns for the programs that are not.
    pub skipped_programs: Vec<String>,
    /// `--trace-children-skip-by-arg`: patterns for their arguments.
    pub skipped_arguments: Vec<String>,
}

impl Valgrind {
    /// The defaults of `tool`.
    pub fn new(tool: Tool) -> Self {
        Self {
            tool,
            instruments_at_start: true,
            collects_at_start: true,
            toggles: Vec::new(),
            separates_threads: false,
            traces_children: false,
            skipped_programs: Vec::new(),
            skipped_arguments: Vec::new(),
        }
    }

    /// Whether to count `program`, which a process has executed with `arguments`.
    pub(crate) fn follows(&self, program: &str, arguments: &[String]) -> bool {
        let fits =
            |patterns: &[String], text: &str| patterns.iter().any(|it| WildMatch::new(it).matches(text));
        self.traces_children
            && !fits(&self.skipped_programs, program)
            && !arguments.iter().any(|argument| fits(&self.skipped_arguments, argument))
    }
}
