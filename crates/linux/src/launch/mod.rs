//! Starting a command so that it can be measured from its first instruction.
//!
//! [`Held::spawn`] forks and stops short of `execve`. The caller attaches perf events or a tracer, and
//! calls [`Held::release`]. The command gets whycpu's streams, environment and terminal, and the signal
//! state and limits that whycpu itself was started with.

mod child;
mod error;
mod held;
mod program;

pub use child::{Child, Status};
pub use error::LaunchError;
pub use held::{Held, Launch};
pub use program::{Obstacle, find_program};

#[cfg(test)]
mod tests;
