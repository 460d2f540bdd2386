//! From registers and stack bytes to samples with named frames.

mod entry;
mod executable;
mod generated;
mod kernel;
mod namer;
mod recorder;
mod space;
mod store;
mod symbolizer;
mod system_call;

pub use entry::{ThreadEntry, describe_wait, inlined_entry, is_anonymous};
pub use executable::Executable;
pub use recorder::{Recorder, SampleOrigin};
pub use space::AddressSpace;
pub use store::StoredSample;
pub use symbolizer::{COLLECTOR, JIT_MODULE, UNNAMED_CODE};
pub use system_call::{CallResult, SampledCall};
