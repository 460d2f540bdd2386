//! When the kernel begins and ends its work on a thread's page faults. This needs no more rights than [`super::Switches`].

use super::ring::{ThreadRings, software_event, word_of};
use super::sys;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use std::collections::VecDeque;
use std::error::Error;
use std::io::{PipeReader, PipeWriter};
use std::os::fd::AsFd;
use std::thread::JoinHandle;

const MAX_EDGES: usize = 1 << 21;

/// The start or the end of a page fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FaultEdge {
    /// When, by [`crate::machine::monotonic_ns`].
    pub time_ns: u64,
    /// The thread.
    pub tid: u32,
    /// At the start, the address that faulted.
    pub address: Option<u64>,
}

/// The latest edges, in order of time for each CPU.
#[derive(Default)]
pub struct FaultEdges {
    /// Those that were kept.
    pub kept: VecDeque<FaultEdge>,
    /// How many were not.
    pub lost: u64,
}

/// Watches some threads, and those that they start. Faults fill a ring in a few milliseconds, so a thread reads them.
pub struct PageFaults {
    /// Closing it ends that thread.
    running: PipeWriter,
    reader: JoinHandle<FaultEdges>,
}

impl PageFaults {
    /// Starts watching. The calling thread must outlive this.
    pub fn watch(tids: &[u32]) -> Result<Self, Box<dyn Error>> {
        let event = |config, more: u32| {
            let mut attributes = software_event(config);
            attributes.sample_type = (sys::PERF_SAMPLE_TID | sys::PERF_SAMPLE_TIME | more).into();
            attributes.sample_period = 1;
            attributes
        };
        // The kernel counts a fault as it begins, and again as minor or major once it is done.
        let begins = event(sys::PERF_COUNT_SW_PAGE_FAULTS, sys::PERF_SAMPLE_ADDR);
        let [minor, major] =
            [sys::PERF_COUNT_SW_PAGE_FAULTS_MIN, sys::PERF_COUNT_SW_PAGE_FAULTS_MAJ].map(|it| event(it, 0));
        let rings = ThreadRings::open(&[begins, minor, major], tids)?;
        let (ended, running) = std::io::pipe()?;
        let reader =
            std::thread::Builder::new().name("page faults".into()).spawn(move || read(rings, &ended))?;
        Ok(Self { running, reader })
    }

    /// Stops watching.
    pub fn finish(self) -> FaultEdges {
        drop(self.running);
        self.reader.join().unwrap_or_default()
    }
}

fn read(mut watched: ThreadRings, ended: &PipeReader) -> FaultEdges {
    let mut edges = FaultEdges::default();
    loop {
        let descriptors = std::iter::once(ended.as_fd()).chain(watched.rings.iter().map(AsFd::as_fd));
        let mut waits: Vec<_> = descriptors.map(|it| PollFd::new(it, PollFlags::POLLIN)).collect();
        let has_ended = poll(&mut waits, PollTimeout::NONE).is_ok() && waits[0].any() != Some(false);
        for ring in &mut watched.rings {
            ring.drain(|record| match word_of(record, 0).unwrap_or(0) as u32 {
                sys::PERF_RECORD_SAMPLE => {
                    edges.kept.extend(word_of(record, 1).zip(word_of(record, 2)).map(|(task, time_ns)| {
                        FaultEdge { time_ns, tid: (task >> 32) as u32, address: word_of(record, 3) }
                    }))
                }
                sys::PERF_RECORD_LOST => edges.lost += word_of(record, 2).unwrap_or(0),
                _ => {}
            });
        }
        let excess = edges.kept.len().saturating_sub(MAX_EDGES);
        edges.lost += edges.kept.drain(..excess).len() as u64;
        if has_ended {
            return edges;
        }
    }
}
