//! Writes the whole control flow of a trace as Intel PT packets, with the sideband file that says where the code is.

mod packets;

use crate::output::Destination;
use anyhow::{Context, Result};
use packets::Packets;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::Path as FilePath;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use whycpu_exact::{Observer, PathObserver, RunEvent};
use whycpu_pt::sideband::{Mapping, Sideband};
use whycpu_render::Format;

/// Generated code is kept from mappings up to this size.
const MAX_DUMP_BYTES: u64 = 1 << 30;
/// With this ratio to the 100 MHz bus, a tick is a nanosecond.
const NOMINAL_RATIO: u8 = 10;
const PAGE: usize = 4096;

/// The recording so far.
#[derive(Clone, Debug)]
pub struct ProcessorTrace(Arc<Mutex<Files>>);

#[derive(Debug)]
struct Files {
    packets: File,
    /// Code that is in no file: the vDSO, and what was generated, as it was at the end.
    code: File,
    /// Those of `code` have no path yet.
    mappings: Vec<Mapping>,
    /// By address space, what is to be copied to `code`.
    fileless: BTreeMap<u32, Vec<Mapping>>,
    outcome: io::Result<()>,
}

impl ProcessorTrace {
    pub fn new() -> Result<Self> {
        let temporary =
            || tempfile::tempfile().context("cannot make a temporary file; set TMPDIR to a writable folder");
        let (packets, code) = (temporary()?, temporary()?);
        Ok(Self(Arc::new(Mutex::new(Files {
            packets,
            code,
            mappings: Vec::new(),
            fileless: BTreeMap::new(),
            outcome: Ok(()),
        }))))
    }

    fn files(&self) -> MutexGuard<'_, Files> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Writes the packets to `destination`, and beside it the `.sideband` file and the `.code` that it may name.
    pub fn write(&self, destination: &Destination) -> Result<()> {
        let files = &mut *self.files();
        std::mem::replace(&mut files.outcome, Ok(()))
            .context("cannot write the packets to a temporary file")?;
        let copy = |mut file: &File, destination: &Destination| {
            destination.write(Format::Pt, |out| {
                Ok(file.rewind().and_then(|()| io::copy(&mut file, out)).map(drop)?)
            })
        };
        copy(&files.packets, destination)?;
        let Destination::File(path) = destination else { return Ok(()) };
        let code = path.with_extension("code");
        if files.code.metadata()?.len() > 0 {
            copy(&files.code, &Destination::check(&code)?)?;
        }
        let mut sideband = Sideband { mappings: files.mappings.clone(), ..Sideband::default() };
        sideband.config.timing.nominal_ratio = NOMINAL_RATIO;
        for mapping in sideband.mappings.iter_mut().filter(|mapping| mapping.path.is_empty()) {
            mapping.path = text_of(&code);
        }
        Destination::check(&path.with_extension("sideband"))?
            .write(Format::Pt, |out| Ok(write!(out, "{sideband}")?))
    }
}

fn text_of(path: &FilePath) -> String {
    path.to_string_lossy().replace('\n', "?")
}

impl Files {
    fn append(&mut self, packets: &[u8]) {
        if self.outcome.is_ok() {
            self.outcome = self.packets.write_all(packets);
        }
    }

    /// Copies the pages of `mapping` that hold anything, each run of them as a mapping of its own.
    fn dump(&mut self, mapping: &Mapping, read: impl Fn(u64, &mut [u8]) -> bool) -> io::Result<()> {
        let mut page = [0; PAGE];
        for address in (mapping.address..mapping.address + mapping.length.min(MAX_DUMP_BYTES)).step_by(PAGE) {
            if read(address, &mut page) && page != [0; PAGE] {
                let offset = self.code.stream_position()?;
                self.code.write_all(&page)?;
                match self.mappings.last_mut() {
                    Some(run)
                        if run.path.is_empty()
                            && run.cr3 == mapping.cr3
                            && run.address + run.length == address =>
                    {
                        run.length += PAGE as u64
                    }
                    _ => self.mappings.push(Mapping {
                        address,
                        offset,
                        length: PAGE as u64,
                        ..mapping.clone()
                    }),
                }
            }
        }
        Ok(())
    }
}

fn cr3_of(space: u32) -> u64 {
    u64::from(space) << 12
}

impl Observer for ProcessorTrace {
    fn wants_paths(&self) -> bool {
        true
    }

    fn path(&self, space: u32, tid: u32) -> Option<Box<dyn PathObserver>> {
        Some(Box::new(Packets::new(self.clone(), cr3_of(space), tid)))
    }

    fn notice(&self, event: RunEvent) {
        match event {
            RunEvent::Mapped { space, pid, mapping, is_elf_file } => {
                let (address, length) = (mapping.start, mapping.end - mapping.start);
                let path = if is_elf_file { text_of(&mapping.path) } else { String::new() };
                let mapping =
                    Mapping { pid, cr3: cr3_of(space), address, offset: mapping.offset, length, path };
                let files = &mut *self.files();
                let list =
                    if is_elf_file { &mut files.mappings } else { files.fileless.entry(space).or_default() };
                if !list.contains(&mapping) {
                    list.push(mapping);
                }
            }
            RunEvent::SpaceEnding { space, memory } => {
                let mut files = self.files();
                for mapping in files.fileless.remove(&space).unwrap_or_default() {
                    if let Err(error) =
                        files.dump(&mapping, |address, page| memory.read(address, page).is_ok())
                    {
                        files.outcome = Err(error);
                    }
                }
            }
            _ => {}
        }
    }
}
