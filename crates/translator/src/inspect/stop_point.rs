//! Tells what kind of code a thread has stopped in.

use crate::layout::{CacheOffset, SharedRoutines};
use crate::sequences::is_pointer_load;
use crate::tables::{CodeTables, FragmentId, NativePosition};

/// What kind of code a thread has stopped in, which decides how its native state is recovered.
#[derive(Clone, Copy, Debug)]
pub enum StopPoint {
    /// Code of this fragment that stands for an instruction of the program's.
    Native(FragmentId, NativePosition),
    /// The wait for the service. The thread's registers are saved in its area.
    Waiting,
    /// The `syscall` of a system call that is yet to be made. `rcx` and `rbx` are spilled.
    BeforeSystemCall,
    /// The `syscall` of an `rt_sigreturn`. `rcx` is spilled, and the signal frame is patched.
    BeforeSigreturn,
    /// The load of a PLT bypass, just after a call. It may have faulted, so the call has to be taken back.
    PointerLoad,
    /// Any other added code. [`emulate`](crate::emulate) gets the thread on to one of the kinds above.
    Added,
}

pub fn stop_point<A: Copy>(
    tables: &CodeTables<A>,
    routines: &SharedRoutines,
    offset: CacheOffset,
    instruction: &[u8],
) -> StopPoint {
    let native =
        tables.fragment_at(offset).and_then(|(id, fragment)| Some((id, fragment.native_position(offset)?)));
    match native {
        Some((fragment, position)) => StopPoint::Native(fragment, position),
        None if routines.waiting.contains(&offset) => StopPoint::Waiting,
        None if offset == routines.kernel_entry => StopPoint::BeforeSystemCall,
        None if offset == routines.sigreturn_entry => StopPoint::BeforeSigreturn,
        None if is_pointer_load(instruction) => StopPoint::PointerLoad,
        None => StopPoint::Added,
    }
}
