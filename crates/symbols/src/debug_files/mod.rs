//! Finds the separate file that holds a stripped image's symbols and lines.

pub mod debuginfod;

use crate::elf::{Elf, hex, string_at, u32_at};
use debuginfod::Download;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use whycpu_os::confined;
use whycpu_os::file::path_from_bytes;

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
    pub owner: Option<u32>,
}

impl Origin {
    /// The debug file of `image` on this machine, by its build id or its debug link.
    pub fn debug_file(&self, image: &Elf) -> Option<Elf> {
        image
            .layout
            .build_id
            .as_deref()
            .and_then(|id| self.by_build_id(id))
            .or_else(|| self.by_debug_link(image))
    }

    /// The file into which `dwz` moved what `debug` shares with others. The error is the name of a missing one.
    pub fn supplement(&self, debug: &Elf) -> Result<Option<Arc<Elf>>, PathBuf> {
        let Some((name, id)) = supplement_link(debug) else { return Ok(None) };
        let name = &path_from_bytes(name);
        let belongs =
            |file: &Elf| file.has_build_id(id) || standard_link(file).is_some_and(|own| own.1 == id);
        (self.folders(debug).find_map(|folder| self.open(&folder.join(name), belongs)))
            .or_else(|| self.by_build_id(id))
            .map(Arc::new)
            .or_else(|| Download::start(id)?.wait().cloned())
            .map(Some)
            .ok_or_else(|| name.to_owned())
    }

    /// The files that may be the package of the split units of `debug`: `NAME.dwp` beside it or the image.
    pub fn packages(&self, debug: &Elf) -> impl Iterator<Item = Elf> {
        let stem = debug.path.as_ref().filter(|path| path.extension() == Some("debug".as_ref()));
        let mirrored = Path::new(DEBUG_FOLDER).join(self.path.strip_prefix("/").unwrap_or(&self.path));
        let names = [
            Some(self.path.clone()),
            debug.path.clone(),
            stem.map(|path| path.with_extension("")),
            Some(mirrored),
        ];
        names.into_iter().flatten().filter_map(|name| self.open(&name.with_added_extension("dwp"), |_| true))
    }

    /// The files that may be the split unit of `debug` that was written to `name`, by a compiler run in `folder`.
    pub fn split_files(&self, debug: &Elf, folder: &Path, name: &Path) -> impl Iterator<Item = Elf> {
        let written = folder.join(name);
        // A build tree may have been moved, or its files copied next to the program.
        let endings = [&written, name, name.file_name().unwrap_or_default().as_ref()];
        let mut paths: Vec<_> =
            self.folders(debug).flat_map(|base| endings.map(|ending| base.join(ending))).collect();
        paths.dedup();
        paths.into_iter().filter_map(|path| self.open(&path, |_| true))
    }

    /// The folders in which a relative name in `debug` may start: its own, and the image's.
    fn folders<'a>(&'a self, debug: &'a Elf) -> impl Iterator<Item = &'a Path> {
        debug.path.iter().chain([&self.path]).filter_map(|path| path.parent())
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
            _ if file.is_same_file(image) => false,
            Some(_) => file.layout.build_id == image.layout.build_id,
            None => file.bytes().len() <= MAX_SUMMED_BYTES && crc32fast::hash(file.bytes()) == checksum,
        };
        let folder = self.path.parent()?;
        let mirrored = Path::new(DEBUG_FOLDER).join(folder.strip_prefix("/").unwrap_or(folder));
        [folder.to_owned(), folder.join(".debug"), mirrored]
            .iter()
            .find_map(|folder| self.open(&folder.join(path_from_bytes(name)), belongs))
    }

    /// Looks in the target's root and then in ours, which also outlives the target.
    fn open(&self, path: &Path, belongs: impl Fn(&Elf) -> bool) -> Option<Elf> {
        let path = std::path::absolute(path).ok()?;
        [&self.root, Path::new("/")].into_iter().find_map(|root| {
            let file = confined::open_for(self.owner.as_slice(), root, &path).ok()?;
            let mut elf = Elf::open(&file).ok().filter(&belongs)?;
            elf.path = confined::real_path(root, &path, &file);
            Some(elf)
        })
    }
}

/// The name and the id of the supplement of `debug`, in GNU's form or in that of DWARF 5.
fn supplement_link(debug: &Elf) -> Option<(&[u8], &[u8])> {
    let Some(section) = debug.section(".gnu_debugaltlink") else {
        return standard_link(debug).filter(|(name, _)| !name.is_empty());
    };
    let link = debug.read(&section.file);
    let name = string_at(link, 0)?;
    Some((name, link.get(name.len() + 1..)?))
}

/// The name and the checksum in `.debug_sup`. A supplement has the checksum too, and no name.
fn standard_link(file: &Elf) -> Option<(&[u8], &[u8])> {
    // A version and a flag come before the name, and the checksum's length after it.
    let link = file.read(&file.section(".debug_sup")?.file).get(3..)?;
    let name = string_at(link, 0)?;
    Some((name, link.get(name.len() + 2..)?))
}

/// The small ELF file of symbols that Fedora and its kin compress into a stripped image.
pub(crate) fn embedded_symbols(image: &Elf) -> Option<Elf> {
    let packed = image.read(&image.section(".gnu_debugdata")?.file);
    let mut bytes = Vec::new();
    let reader = lzma_rust2::XzReader::new_mem_limit(packed, false, (MAX_EMBEDDED_BYTES >> 10) as u32);
    reader.take(MAX_EMBEDDED_BYTES).read_to_end(&mut bytes).ok()?;
    Elf::parse(bytes, 0).ok()
}
