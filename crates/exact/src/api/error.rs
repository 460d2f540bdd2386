//! The ways in which a measurement fails.

use super::Obstacle;
use whycpu_linux::launch::LaunchError;

/// Why there is no profile.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The command did not start.
    #[error(transparent)]
    Launch(#[from] LaunchError),
    /// The program is of a kind that cannot be counted.
    #[error("cannot count {program}: {obstacle}")]
    Program {
        /// Its file.
        program: String,
        /// What it is.
        obstacle: whycpu_linux::launch::Obstacle,
    },
    /// The kernel does not let whycpu trace the process.
    #[error("cannot attach to process {pid}: {why}")]
    Attach {
        /// The process.
        pid: u32,
        /// The cause and the way out.
        why: String,
    },
    /// Nothing of the process could be counted.
    #[error("cannot count process {pid}: {obstacle}")]
    Obstacle {
        /// The process.
        pid: u32,
        /// Why not.
        obstacle: Obstacle,
    },
    /// The translator is for x86-64.
    #[error("the translator runs only on x86-64; here, use the far slower `--engine step`")]
    NoTranslator,
    /// The simulator knows only x86-64's instructions.
    #[error("caches and branches can be simulated only on x86-64; here, leave out `--simulate`")]
    NoSimulator,
    /// A selection matched nothing.
    #[error("nothing was counted: {0}")]
    NothingSelected(String),
    /// A trace's trigger matched nothing.
    #[error(
        "no function or region is called `{0}` in the code that ran, so the trigger could not fire. Check the name \
         against a trace without `--trigger`; a function that was inlined everywhere needs `noinline` or a marker"
    )]
    NoTrigger(String),
    /// No function has a name that `--args` gives.
    #[error(
        "no compiled function is called `{0}` in the code that ran. Check the name against a run without `--args`; a \
         function that was inlined everywhere needs `noinline`"
    )]
    NothingToRecord(String),
}
