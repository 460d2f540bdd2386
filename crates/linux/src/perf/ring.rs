//! The buffer through which the kernel hands over one CPU's records.
#![allow(unsafe_code)]

use super::{Attributes, Event, OpenError, Scope, sys};
use crate::machine::online_cpus;
use memmap2::{MmapOptions, MmapRaw};
use nix::errno::Errno;
use std::io;
use std::mem::offset_of;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::sync::atomic::{AtomicU64, Ordering};

/// Why there is no ring.
#[derive(Debug, thiserror::Error)]
pub enum RingError {
    /// The event that owns the ring was refused.
    #[error(transparent)]
    Open(#[from] OpenError),
    /// The ring's memory was refused.
    #[error("no locked memory is left for perf's buffers; raise `ulimit -l` or kernel.perf_event_mlock_kb")]
    Memory(#[source] io::Error),
}

/// A ring for the records of any number of events on one CPU.
#[derive(Debug)]
pub struct Ring {
    /// An event that counts nothing, on whycpu's own thread, so that the ring outlasts any target.
    owner: Event,
    memory: MmapRaw,
    size: usize,
    /// Holds a record that wraps around the ring's end.
    joined: Vec<u8>,
}

impl Ring {
    /// A ring of at least `size` bytes, whose descriptor becomes readable after each eighth of that. The
    /// calling thread must outlive it.
    pub fn new(cpu: u32, size: usize) -> Result<Self, RingError> {
        let page = crate::machine::page_bytes();
        let size = size.max(page).next_power_of_two();
        let mut attributes = software_event(sys::PERF_COUNT_SW_DUMMY);
        attributes.set_disabled(1);
        attributes.set_exclude_kernel(1);
        attributes.set_watermark(1);
        attributes.wakeup_watermark = (size / 8) as u32;
        let owner = Event::open(&attributes, Scope::Thread { tid: 0, cpu: Some(cpu) }, None)?;
        let memory =
            MmapOptions::new().len(page + size).map_raw(&owner.as_fd()).map_err(RingError::Memory)?;
        Ok(Self { owner, memory, size, joined: Vec::new() })
    }

    /// Makes `event` write here. It must be bound to this ring's CPU.
    pub fn connect(&self, event: &Event) -> nix::Result<()> {
        let (from, to) = (event.as_fd().as_raw_fd(), self.owner.as_fd().as_raw_fd());
        // SAFETY: the request takes a descriptor, not a pointer.
        Errno::result(unsafe { perf_event_open_sys::ioctls::SET_OUTPUT(from, to) })?;
        Ok(())
    }

    /// Gives each new record, with its header, to `take`, and frees its room.
    pub fn drain(&mut self, mut take: impl FnMut(&[u8])) {
        let control = |offset: usize| {
            // SAFETY: the mapping starts with a `perf_event_mmap_page`, whose 64-bit fields are aligned.
            unsafe { AtomicU64::from_ptr(self.memory.as_mut_ptr().add(offset).cast()) }
        };
        let head = control(offset_of!(sys::perf_event_mmap_page, data_head)).load(Ordering::Acquire);
        let tail = control(offset_of!(sys::perf_event_mmap_page, data_tail));
        let data = |start: usize, length: usize| {
            assert!(start + length <= self.size);
            // SAFETY: the data are the last `size` bytes of the mapping, and the kernel leaves those between
            // tail and head alone.
            unsafe {
                std::slice::from_raw_parts(
                    self.memory.as_ptr().add(self.memory.len() - self.size + start),
                    length,
                )
            }
        };
        let mut position = tail.load(Ordering::Relaxed);
        while position < head {
            // Records are aligned to 8 bytes, so a header never wraps.
            let start = position as usize % self.size;
            let header = data(start, 8);
            let length = usize::from(u16::from_ne_bytes([header[6], header[7]]));
            if length < 8 || length % 8 != 0 || length as u64 > head - position {
                break;
            }
            let first = length.min(self.size - start);
            if first == length {
                take(data(start, length));
            } else {
                self.joined.clear();
                self.joined.extend_from_slice(data(start, first));
                self.joined.extend_from_slice(data(0, length - first));
                take(&self.joined);
            }
            position += length as u64;
        }
        tail.store(head, Ordering::Release);
    }
}

impl AsFd for Ring {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.owner.as_fd()
    }
}

/// A ring on each CPU, for what some threads and those that they start do in user mode.
pub(super) struct ThreadRings {
    pub rings: Vec<Ring>,
    _events: Vec<Event>,
}

impl ThreadRings {
    const BYTES: usize = 256 << 10;

    /// Opens each of the `wanted` events for each of `tids`. The calling thread must outlive this.
    pub fn open(wanted: &[Attributes], tids: &[u32]) -> Result<Self, Box<dyn std::error::Error>> {
        let (mut rings, mut events) = (Vec::new(), Vec::new());
        for cpu in online_cpus()? {
            let ring = Ring::new(cpu, Self::BYTES)?;
            for (&tid, mut attributes) in tids.iter().flat_map(|tid| wanted.iter().map(move |&it| (tid, it)))
            {
                attributes.set_inherit(1);
                attributes.set_exclude_kernel(1);
                attributes.set_exclude_hv(1);
                match Event::open(&attributes, Scope::Thread { tid, cpu: Some(cpu) }, None) {
                    Ok(event) => events.push(ring.connect(&event).map(|()| event)?),
                    Err(_) if !std::path::Path::new(&format!("/proc/{tid}/stat")).exists() => {}
                    Err(error) => return Err(error.into()),
                }
            }
            rings.push(ring);
        }
        Ok(Self { rings, _events: events })
    }
}

/// The 64-bit word with this `index` in a `record`, whose header is the first.
pub(super) fn word_of(record: &[u8], index: usize) -> Option<u64> {
    record.as_chunks().0.get(index).copied().map(u64::from_le_bytes)
}

/// Events that share a ring must share a clock.
pub(super) fn software_event(config: u32) -> Attributes {
    let mut attributes =
        Attributes { type_: sys::PERF_TYPE_SOFTWARE, config: config.into(), ..Attributes::default() };
    attributes.set_use_clockid(1);
    attributes.clockid = libc::CLOCK_MONOTONIC;
    attributes
}
