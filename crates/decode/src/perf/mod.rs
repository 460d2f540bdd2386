//! Reads perf.data files, plain, piped or compressed, with Intel PT traces or with samples.
//!
//! linux-perf-event-reader parses the events' attributes and the kernel's sideband records. The file's header and
//! its stream of records are read here, because users would lose by linux-perf-data 0.13, which does that too:
//!
//! - It reads nothing from a file that was cut short, from one whose perf was killed, or from a piped recording of
//!   tracepoints.
//! - It allocates whatever a size field says. One damaged field took 2 GiB for a file of 186 kB, and another aborted.
//! - It copies and sorts every record, Intel PT data included. Reading 120,000 samples took 301 million instructions
//!   and 22 MiB of heap, against 33 million and 0.1 MiB here.

mod events;
mod fields;
mod file;
mod processes;
mod records;
mod sample;
mod sideband;
mod timebase;
mod traces;

pub(crate) use events::{RecordedEvent, RecordedEvents, SECOND};
pub(crate) use file::PerfFile;
pub use file::is_perf_data;
pub(crate) use processes::{GENERATED_CODE, Processes};
pub(crate) use sample::SampleRecord;
pub(crate) use timebase::Timebase;
pub(crate) use traces::TraceScope;
