//! One executable or library, and the tables that it reads as they are needed.

mod bounds;
mod cython;
mod entries;
mod landing_pads;
mod lines;
mod names;
mod plt;
mod preparer;
pub mod remapped;
mod search;

pub use entries::FunctionSymbol;
pub use preparer::Preparer;

use crate::debug_files::debuginfod::Download;
use crate::debug_files::{Origin, embedded_symbols};
use crate::elf::CallFrames;
use crate::elf::go::GoTable;
use crate::elf::{Elf, Error, hex};
use crate::lines::LineStore;
use crate::symbol_table::SymbolTable;
use std::fs::File;
use std::ops::Range;
use std::path::Path;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use whycpu_address::{LinkAddress, RunAddress};
use whycpu_os::process::{LiveProcess, Mapping, VDSO, own_vdso};
use whycpu_profile::Module;

/// How much of a file is rebuilt from memory.
const MAX_REBUILT_BYTES: u64 = 512 << 20;

/// One ELF file. Opening it reads only its headers; each table is read when it is first needed.
pub struct Image {
    /// Tells this image from every other one in this process.
    pub(crate) serial: u32,
    name: String,
    origin: Option<Origin>,
    elf: Arc<Elf>,
    tables: Tables,
    lines: Mutex<LineStore>,
}

#[derive(Default)]
struct Tables {
    debug_file: OnceLock<Option<Arc<Elf>>>,
    download: OnceLock<Option<Download>>,
    eh_frame: OnceLock<Option<CallFrames>>,
    debug_frame: OnceLock<Option<CallFrames>>,
    separate_frame: OnceLock<Option<CallFrames>>,
    go: OnceLock<Option<GoTable>>,
    full: OnceLock<Option<SymbolTable>>,
    exported: OnceLock<Option<SymbolTable>>,
    separate: OnceLock<Option<SymbolTable>>,
    embedded: OnceLock<Option<SymbolTable>>,
    /// Whether the debug file had come when [`Image::separate_bounds`] was first called.
    had_debug_file: OnceLock<bool>,
}

impl Image {
    /// Maps `file`, which the target knows as `path`. Debug files are sought under `root`, then under `/`.
    pub fn open(file: File, path: &Path, root: &Path) -> Result<Self, Error> {
        let elf = Elf::open(&file)?;
        Ok(Self::at(path, root, elf.status.owner, elf))
    }

    /// An image that has no file, such as the vDSO.
    pub fn from_bytes(name: &str, bytes: Vec<u8>) -> Result<Self, Error> {
        Ok(Self::new(name, None, Elf::parse(bytes, 0)?))
    }

    /// The vDSO of the running kernel, which is the same in every 64-bit process.
    pub fn own_vdso() -> Option<Self> {
        Self::from_bytes(VDSO, own_vdso()?).ok()
    }

    /// Rebuilds the file behind `mapping` from the memory of `process`, for a library that was deleted or
    /// replaced and that only root could still open. It unwinds, and has the exported names.
    pub fn from_memory(process: &dyn LiveProcess, mapping: &Mapping) -> Result<Self, Error> {
        let mut parts = process.mappings()?;
        parts.retain(|part| (part.device, part.inode) == (mapping.device, mapping.inode) && part.readable);
        let end = |part: &Mapping| part.offset.saturating_add(part.end - part.start);
        parts.retain(|part| end(part) <= MAX_REBUILT_BYTES);
        let base = parts.iter().find(|part| part.offset == 0).ok_or(Error::NotElf)?.start;
        let memory = process.open_memory()?;
        if memory.array(RunAddress(base)) != Some(*b"\x7fELF") {
            return Err(Error::NotElf);
        }
        let mut bytes = vec![0; parts.iter().map(end).max().unwrap_or(0) as usize];
        // Where segments share a page of the file, the copy that cannot have changed comes last.
        parts.sort_by_key(|part| !part.writable);
        for part in &parts {
            memory.read_some(RunAddress(part.start), &mut bytes[part.offset as usize..end(part) as usize]);
        }
        let credentials = process.credentials()?;
        Ok(Self::at(&mapping.path, &credentials.root, Some(credentials.user), Elf::parse(bytes, base)?))
    }

    fn at(path: &Path, root: &Path, owner: Option<u32>, elf: Elf) -> Self {
        let name = path.file_name().unwrap_or(path.as_os_str()).to_string_lossy();
        Self::new(&name, Some(Origin { path: path.to_owned(), root: root.to_owned(), owner }), elf)
    }

    fn new(name: &str, origin: Option<Origin>, elf: Elf) -> Self {
        static SERIALS: AtomicU32 = AtomicU32::new(0);
        let serial = SERIALS.fetch_add(1, Ordering::Relaxed);
        Self {
            serial,
            name: name.to_owned(),
            origin,
            elf: Arc::new(elf),
            tables: Tables::default(),
            lines: Mutex::default(),
        }
    }

    /// Its row in a profile, with no base address yet.
    pub fn module(&self) -> Module {
        Module {
            name: self.name.clone(),
            path: self.origin.as_ref().map(|origin| origin.path.to_string_lossy().into_owned()),
            build_id: self.build_id().map(hex),
            base: None,
        }
    }

    /// The file name without its folder.
    pub fn module_name(&self) -> &str {
        &self.name
    }

    /// The GNU build id.
    pub fn build_id(&self) -> Option<&[u8]> {
        self.elf.layout.build_id.as_deref()
    }

    /// Where a process that runs it begins; 0 for most libraries.
    pub fn entry_point(&self) -> LinkAddress {
        self.elf.layout.entry
    }

    /// Whether it holds the Go runtime.
    pub fn is_go(&self) -> bool {
        self.go().is_some()
    }

    /// The address of the byte at `file_offset`, which may be the start of a mapping.
    ///
    /// Where segments share a page of the file, the answer is for the one that holds code.
    pub fn link_address(&self, file_offset: u64) -> Option<LinkAddress> {
        let segments = &self.elf.layout.segments;
        // A mapping starts on a page boundary, which may lie before its segment.
        let is_mapped =
            |file: &Range<u64>, page: u64| (file.start & !(page - 1)..file.end).contains(&file_offset);
        let segment = [4 << 10, 16 << 10, 64 << 10].into_iter().find_map(|page| {
            let holders = segments.iter().filter(|segment| is_mapped(&segment.file, page));
            holders.min_by_key(|segment| !segment.is_code)
        })?;
        Some(segment.address_of(file_offset))
    }

    /// The address of the byte at `file_offset` as a part of the next code segment, which a mapping may start before.
    pub fn code_link_address(&self, file_offset: u64) -> Option<LinkAddress> {
        let mut segments = self.elf.layout.segments.iter();
        let code = segments.find(|segment| segment.is_code && file_offset < segment.file.end)?;
        Some(code.address_of(file_offset))
    }

    /// The address of its first loadable segment.
    pub fn lowest_address(&self) -> LinkAddress {
        self.elf.layout.segments.iter().map(|segment| segment.address).min().unwrap_or_default()
    }

    /// The bytes from `address` to the end of its segment.
    pub fn bytes_at(&self, address: LinkAddress) -> Option<&[u8]> {
        self.elf.bytes_at(address)
    }

    /// The addresses of the section called `name`.
    pub fn section_addresses(&self, name: &str) -> Option<Range<LinkAddress>> {
        Some(self.elf.section(name)?.addresses.clone())
    }

    /// The address and contents of each executable segment.
    pub fn code_segments(&self) -> impl Iterator<Item = (LinkAddress, &[u8])> {
        let code = self.elf.layout.segments.iter().filter(|segment| segment.is_code);
        code.map(|segment| (segment.address, self.elf.read(&segment.file)))
    }

    pub(crate) fn elf(&self) -> &Arc<Elf> {
        &self.elf
    }

    /// The separate debug file. One that is being downloaded is missing until it has come.
    pub(crate) fn debug_file(&self) -> Option<&Arc<Elf>> {
        let local =
            self.tables.debug_file.get_or_init(|| self.origin.as_ref()?.debug_file(&self.elf).map(Arc::new));
        let start = || self.origin.as_ref().and_then(|_| Download::start(self.build_id()?));
        local.as_ref().or_else(|| self.tables.download.get_or_init(start).as_ref()?.file())
    }

    /// The download of the debug file, if one was started.
    pub(crate) fn download(&self) -> Option<&Download> {
        self.tables.download.get()?.as_ref()
    }

    /// Seeks the debug file, and waits for its download.
    pub(crate) fn await_debug_file(&self) {
        self.debug_file();
        self.download().and_then(Download::wait);
    }

    pub(crate) fn eh_frame(&self) -> Option<&CallFrames> {
        self.tables.eh_frame.get_or_init(|| CallFrames::from_eh_frame(&self.elf)).as_ref()
    }

    pub(crate) fn debug_frame(&self) -> Option<&CallFrames> {
        let own = self.tables.debug_frame.get_or_init(|| CallFrames::from_debug_frame(&self.elf));
        own.as_ref().or_else(|| {
            let file = self.debug_file()?;
            self.tables.separate_frame.get_or_init(|| CallFrames::from_debug_frame(file)).as_ref()
        })
    }

    pub(crate) fn go(&self) -> Option<&GoTable> {
        self.tables.go.get_or_init(|| GoTable::find(&self.elf)).as_ref()
    }

    /// The symbol tables, best first. Each is read only if the iterator reaches it.
    pub(crate) fn symbol_tables(&self) -> impl Iterator<Item = &SymbolTable> {
        [Self::full_symbols, Self::separate_symbols, Self::exported_symbols]
            .into_iter()
            .filter_map(|read| read(self))
    }

    pub(crate) fn full_symbols(&self) -> Option<&SymbolTable> {
        self.tables.full.get_or_init(|| self.read_symbols(&self.elf, ".symtab")).as_ref()
    }

    pub(crate) fn exported_symbols(&self) -> Option<&SymbolTable> {
        self.tables.exported.get_or_init(|| self.read_symbols(&self.elf, ".dynsym")).as_ref()
    }

    fn separate_symbols(&self) -> Option<&SymbolTable> {
        match self.debug_file() {
            Some(file) => self.tables.separate.get_or_init(|| self.read_symbols(file, ".symtab")).as_ref(),
            None => self.embedded_symbols(),
        }
    }

    fn embedded_symbols(&self) -> Option<&SymbolTable> {
        let read = || self.read_symbols(&Arc::new(embedded_symbols(&self.elf)?), ".symtab");
        self.tables.embedded.get_or_init(read).as_ref()
    }

    /// The bounds of the function at `address` by the debug file.
    ///
    /// Callers rely on bounds never changing, so a file that is downloaded after the first call is not used here.
    pub(crate) fn separate_bounds(&self, address: LinkAddress) -> Option<Range<LinkAddress>> {
        if !self.tables.had_debug_file.get_or_init(|| self.debug_file().is_some()) {
            let own_frames =
                || self.elf.section(".debug_frame").and_then(|_| self.debug_frame()?.bounds(address));
            return self.embedded_symbols().and_then(|table| table.bounds(address)).or_else(own_frames);
        }
        self.separate_symbols()
            .and_then(|table| table.bounds(address))
            .or_else(|| self.debug_frame()?.bounds(address))
    }

    fn read_symbols(&self, file: &Arc<Elf>, section: &str) -> Option<SymbolTable> {
        file.section(section)?;
        let table = SymbolTable::read(file, section, &self.elf, self.eh_frame());
        file.release();
        table
    }
}

impl std::fmt::Debug for Image {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Image({})", self.name)
    }
}
