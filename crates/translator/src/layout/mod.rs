//! Where things lie in the memory that whycpu shares with a target.
//!
//! One file is mapped in two parts. The target can run the first and write the second:
//!
//! ```text
//! code:  hook table | lookup table | liveness | routines, exit stubs | detach table | fragments | detach table
//! data:  control page | table of script functions | thread area | thread area | ...
//! ```
//!
//! While a thread runs translated code, `r11` points into its thread area and `r10` to its innermost shadow frame
//! there. The program's own `r10` and `r11` are kept in the area. (A `gs` base would spare one register, but a store
//! and load through it takes 7x as long.)

mod allocations;
mod code;
mod contexts;
mod control;
mod instrumentation;
mod registers;
mod routines;
mod scripts;
mod thread;
mod values;

pub use allocations::*;
pub use code::*;
pub use contexts::*;
pub use control::*;
pub use instrumentation::{Instrumentation, Measure};
pub use registers::*;
pub use routines::{ScriptRoutines, SharedRoutines, SyscallHook};
pub use scripts::*;
pub use thread::*;
pub use values::*;

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;
