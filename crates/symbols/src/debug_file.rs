//! Finds the separate file that holds a stripped image's symbols and lines.

use crate::debuginfod;
use crate::elf::{Elf, hex, string_at, u32_at};
use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use whycpu_linux::confined;

const DEBUG_FOLDER: &str = "/usr/lib/debug";
/// The most that `.gnu_debugdata` may inflate to.
const MAX_EMBEDDED_BYTES: u64 = 128 << 20;
/// The largest file that is read whole for its checksum. One with holes can have any size.
const MAX_SUMMED_BYTES: usize = 2 << 30;

/// Where an image came from.
pub(crate) struct Origin {
    /// Its path as the target sees it.
    pub path: PathBuf,
    /// The target's root folder as we see it.
    pub root: PathBuf,
    /// The user who could choose its links to debug files.
    pub owner: u32,
}

impl Origin {
    /// The debug file of `image`, by its build id or its debug link.
    pub fn debug_file(&self, image: &Elf) -> Option<Elf> {
        let build_id = image.layout.build_id.as_deref();
        (build_id.and_then(|id| self.by_build_id(id)))
            .or_else(|| self.by_debug_link(image))
            .or_else(|| debuginfod::fetch(build_id?))
    }

    /// The file into which `dwz` moved what `debug` shares with others.
    pub fn supplement(&self, debug: &Elf) -> Option<Elf> {
        let link = debug.read(&debug.section(".gnu_debugaltlink")?.file);
        let name = string_at(link, 0)?;
        let id = &link[name.len() + 1..];
        let path = self.path.parent()?.join(OsStr::from_bytes(name));
        (self.open(&path, |file| file.has_build_id(id)))
            .or_else(|| self.by_build_id(id))
            .or_else(|| debuginfod::fetch(id))
    }

    fn by_build_id(&self, id: &[u8]) -> Option<Elf> {
        let (folder, name) = id.split_at_checked(1)?;
        let path = format!("{DEBUG_FOLDER}/.build-id/{}/{}.debug", hex(folder), hex(name));
        self.open(Path::new(&path), |file| file.has_build_id(id))
    }

    fn by_debug_link(&self, image: &Elf) -> Option<Elf> {
        let link = image.read(&image.section(".gnu_debuglink")?.file);
        let name = string_at(link, 0).filter(|name| !name.contains(&b'/'))?;
        let checksum = u32_at(link, (name.len() + 1).next_multiple_of(4))?;
        let belongs = |file: &Elf| match &image.layout.build_id {
            // The link may bear the image's own name.
            _ if file.stamp == image.stamp => false,
            Some(_) => file.layout.build_id == image.layout.build_id,
            None => file.bytes().len() <= MAX_SUMMED_BYTES && crc32fast::hash(file.bytes()) == checksum,
        };
        let folder = self.path.parent()?;
        let mirrored = Path::new(DEBUG_FOLDER).join(folder.strip_prefix("/").unwrap_or(folder));
        [folder.to_owned(), folder.join(".debug"), mirrored]
            .iter()
            .find_map(|folder| self.open(&folder.join(OsStr::from_bytes(name)), belongs))
    }

    /// Looks in the target's root and then in ours, which also outlives the target.
    fn open(&self, path: &Path, belongs: impl Fn(&Elf) -> bool) -> Option<Elf> {
        let path = std::path::absolute(path).ok()?;
        [&self.root, Path::new("/")].into_iter().find_map(|root| {
            Elf::open(&confined::open_for(&[self.owner], root, &path).ok()?).ok().filter(&belongs)
        })
    }
}

/// The small ELF file of symbols that Fedora and its kin compress into a stripped image.
pub(crate) fn embedded_symbols(image: &Elf) -> Option<Elf> {
    let packed = image.read(&image.section(".gnu_debugdata")?.file);
    let mut bytes = Vec::new();
    let reader = lzma_rust2::XzReader::new_mem_limit(packed, false, (MAX_EMBEDDED_BYTES >> 10) as u32);
    reader.take(MAX_EMBEDDED_BYTES).read_to_end(&mut bytes).ok()?;
    Elf::parse(bytes, 0).ok()
}
