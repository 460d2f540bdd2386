//! Puts the shared memory into a target, and takes it out again, by having one of its threads do so.

use crate::api::{Obstacle, TraceError};
use crate::program::Program;
use libc::{MAP_FIXED_NOREPLACE, MAP_SHARED, PROT_EXEC, PROT_READ, PROT_WRITE};
use std::path::Path;
use whycpu_address::CacheAddress;
use whycpu_linux::ptrace::{self, CallSite, Injection, SystemCall, Tracee, Trampolines};
use whycpu_linux::shared::SharedFile;
use whycpu_translator::layout::{AREA_BYTES, CODE_BYTES, CONTROL_BYTES, MAX_THREADS};

/// Far from all that the kernel hands out, so that the target's own addresses do not move, and where the
/// sanitizers allow a program's memory to be.
const PREFERRED_ADDRESS: u64 = 0x5660_0000_0000;
const ROOM_TO_GROW: u64 = 2 * (MAX_THREADS * AREA_BYTES) as u64;
/// A position-independent program is loaded in here, with nothing mapped below it.
const RELOCATED_PROGRAMS: std::ops::Range<u64> = 1 << 40..0x7000_0000_0000;
const MAX_SEARCH_BYTES: u64 = 1 << 20;

/// The shared memory as the target has it.
pub struct TargetMappings {
    pub file: SharedFile,
    /// Where the part lies that the target runs.
    pub code: CacheAddress,
    /// Where the control page and the thread areas lie.
    pub data: CacheAddress,
    /// How many thread areas the data part holds.
    pub areas: usize,
    site: CallSite,
    is_removed: bool,
}

/// A thread that makes system calls for us, as far as its sandbox allows.
struct Injector<'a> {
    injection: Injection<'a>,
    program: &'a Program,
}

impl Injector<'_> {
    fn call(&self, number: i64, given: &[u64]) -> Result<u64, TraceError> {
        let arguments = std::array::from_fn(|index| given.get(index).copied().unwrap_or(0));
        if !self.program.allows(&SystemCall { number, arguments }) {
            return Err(Obstacle::Sandbox.into());
        }
        Ok(self.injection.call(number, &arguments)?)
    }

    /// Maps part of the file at the first of `addresses` that is free.
    fn map(
        &self,
        addresses: impl Iterator<Item = u64>,
        bytes: usize,
        protection: i32,
        fd: u64,
        offset: usize,
    ) -> Result<u64, TraceError> {
        let mut outcome = Err(Obstacle::Refused("no address is free".to_owned()).into());
        for address in addresses {
            let flags = (MAP_SHARED | MAP_FIXED_NOREPLACE) as u64;
            outcome = self
                .call(libc::SYS_mmap, &[address, bytes as u64, protection as u64, flags, fd, offset as u64]);
            if !matches!(&outcome, Err(TraceError::Ptrace(ptrace::Error::Refused(error))) if error.raw_os_error() == Some(libc::EEXIST))
            {
                break;
            }
        }
        let address = outcome?;
        // A child gets memory of its own, and a core file has no use for ours.
        let advised = [libc::MADV_DONTFORK, libc::MADV_DONTDUMP].into_iter().try_for_each(|advice| {
            self.call(libc::SYS_madvise, &[address, bytes as u64, advice as u64]).map(drop)
        });
        if !self.program.code_matches_files {
            // After `mlockall(MCL_FUTURE)`, it would count against the limit on locked memory.
            let _ = self.call(libc::SYS_munlock, &[address, bytes as u64]);
        }
        advised.map(|()| address).inspect_err(|_| self.unmap(address, bytes))
    }

    fn unmap(&self, address: u64, bytes: usize) {
        let _ = self.call(libc::SYS_munmap, &[address, bytes as u64]);
    }
}

/// Lets `work` have `tracee` make system calls, and then puts the thread back as it was.
fn inject<T>(
    tracee: Tracee,
    site: CallSite,
    program: &Program,
    work: impl FnOnce(&Injector) -> Result<T, TraceError>,
) -> Result<T, TraceError> {
    let injector = Injector { injection: Injection::begin(tracee, &program.code.memory, site)?, program };
    match work(&injector) {
        ended @ Err(TraceError::Ptrace(ptrace::Error::Gone | ptrace::Error::Overtaken(_))) => ended,
        outcome => injector.injection.finish().map_err(TraceError::from).and(outcome),
    }
}

impl TargetMappings {
    pub fn create(tracee: Tracee, program: &mut Program) -> Result<Self, TraceError> {
        let trampolines = Trampolines::place(&program.code.process, &program.code.memory);
        let (site, empty_name) = trampolines
            .filter(|trampolines| trampolines.can_be_installed(&program.code.memory))
            .map(|trampolines| (CallSite::Trampoline(trampolines), trampolines.empty_string()))
            .or_else(|| {
                find_instruction(program).map(|(address, zero)| (CallSite::Instruction(address), zero))
            })
            .ok_or(Obstacle::Refused("no system-call instruction".to_owned()))?;
        let entry = program.entry.0;
        let places = (0..8).map(move |step| PREFERRED_ADDRESS + step * ROOM_TO_GROW);
        let places = places.filter(move |place| !(*place..place + ROOM_TO_GROW).contains(&entry));
        // In reach of the program's own data, most instructions can simply be copied.
        let beside_program =
            RELOCATED_PROGRAMS.contains(&entry).then(|| (entry & !(CODE_BYTES as u64 - 1)) - (1 << 30));
        // Nothing is begun that could not be undone.
        for number in [libc::SYS_close, libc::SYS_munmap] {
            if !program.allows(&SystemCall { number, ..SystemCall::default() }) {
                return Err(Obstacle::Sandbox.into());
            }
        }
        inject(tracee, site, program, |thread| {
            let fd = thread.call(
                libc::SYS_memfd_create,
                &[empty_name, (libc::MFD_CLOEXEC | libc::MFD_ALLOW_SEALING).into()],
            )?;
            let map = || {
                let file = SharedFile::take(tracee.0, fd).map_err(Obstacle::from)?;
                let code_places = beside_program.into_iter().chain(places.clone());
                let code = thread.map(code_places, CODE_BYTES, PROT_READ | PROT_EXEC, fd, 0)?;
                let data_places = places.map(|place| place + CODE_BYTES as u64);
                let data = thread.map(data_places, data_bytes(1), PROT_READ | PROT_WRITE, fd, CODE_BYTES);
                let data = data.inspect_err(|_| thread.unmap(code, CODE_BYTES))?;
                Ok(Self {
                    file,
                    code: CacheAddress(code),
                    data: CacheAddress(data),
                    areas: 1,
                    site,
                    is_removed: false,
                })
            };
            let mappings = map();
            thread.call(libc::SYS_close, &[fd]).and(mappings)
        })
    }

    /// Makes room for more threads.
    pub fn grow(&mut self, tracee: Tracee, program: &Program) -> Result<(), TraceError> {
        if self.areas == MAX_THREADS {
            return Err(Obstacle::Refused(format!("more than {MAX_THREADS} threads at once")).into());
        }
        let sizes = [self.data.0, data_bytes(self.areas) as u64, data_bytes(2 * self.areas) as u64];
        inject(tracee, self.site, program, |thread| thread.call(libc::SYS_mremap, &sizes))?;
        self.areas *= 2;
        Ok(())
    }

    /// Leaves nothing of ours in the target. None of its threads may be in translated code.
    pub fn remove(&mut self, tracee: Tracee, program: &Program) -> Result<(), TraceError> {
        if !self.is_removed {
            inject(tracee, self.site, program, |thread| {
                self.parts().iter().try_for_each(|part| thread.call(libc::SYS_munmap, part).map(drop))
            })?;
        }
        self.is_removed = true;
        Ok(())
    }

    /// The address and length of each mapping.
    fn parts(&self) -> [[u64; 2]; 2] {
        [[self.code.0, CODE_BYTES as u64], [self.data.0, data_bytes(self.areas) as u64]]
    }

    pub fn bytes(&self) -> u64 {
        self.parts().iter().filter(|_| !self.is_removed).map(|part| part[1]).sum()
    }

    /// Does what `mlockall` with `MCL_CURRENT` among its `flags` would without our memory, and gives its result.
    /// The call itself would give all of that its pages.
    pub fn lock_all_else(&self, tracee: Tracee, program: &Program, flags: u64) -> Result<i64, TraceError> {
        let [future, on_fault] = [libc::MCL_FUTURE, libc::MCL_ONFAULT].map(|flag| flag as u64);
        let maps = program.code.process.maps().map_err(Obstacle::from)?;
        let outcome = inject(tracee, self.site, program, |thread| {
            thread.call(libc::SYS_mlockall, &[flags | on_fault])?;
            self.parts().iter().try_for_each(|part| thread.call(libc::SYS_munlock, part).map(drop))?;
            if flags & on_fault == 0 {
                for own in maps.iter().filter(|own| ![self.code.0, self.data.0].contains(&own.start)) {
                    // `mlockall` too passes over what cannot be given pages.
                    let _ = thread.call(libc::SYS_mlock, &[own.start, own.end - own.start]);
                }
                (flags & future != 0).then(|| thread.call(libc::SYS_mlockall, &[future])).transpose()?;
            }
            Ok(0)
        });
        match outcome {
            Err(TraceError::Ptrace(ptrace::Error::Refused(error))) => {
                Ok((-error.raw_os_error().unwrap_or(libc::ENOMEM)).into())
            }
            outcome => outcome,
        }
    }
}

fn data_bytes(areas: usize) -> usize {
    CONTROL_BYTES + areas * AREA_BYTES
}

/// The addresses of the bytes of a `syscall` instruction and of a zero, preferably in the vDSO, which stays.
fn find_instruction(program: &mut Program) -> Option<(u64, u64)> {
    let mut mappings: Vec<_> = program.code.mappings().filter(|mapping| !mapping.writable).cloned().collect();
    mappings.sort_by_key(|mapping| mapping.path != Path::new("[vdso]"));
    mappings.into_iter().find_map(|mapping| {
        let mut buffer = vec![0; (mapping.end - mapping.start).min(MAX_SEARCH_BYTES) as usize];
        let bytes = program.code.memory.read_some(mapping.start, &mut buffer);
        let instruction = bytes.windows(2).position(|pair| pair == [0x0f, 0x05])?;
        let zero = bytes.iter().position(|&byte| byte == 0)?;
        Some((mapping.start + instruction as u64, mapping.start + zero as u64))
    })
}
