//! Opens each of the target's files once, however many processes map it.

use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};
use whycpu_address::LoadBias;
use whycpu_linux::process::{Mapping, Process, open_by_path, root_of};
use whycpu_os::mapped;
use whycpu_symbols::{Image, remapped};

/// What lies behind a mapping.
#[derive(Clone)]
pub enum Backing {
    /// An ELF file, and where it is loaded.
    Image(Arc<Image>, LoadBias),
    /// Code that the program generated.
    Generated,
    /// A file that cannot be opened.
    Unreadable(PathBuf),
}

impl Backing {
    pub fn image(&self) -> Option<(&Arc<Image>, LoadBias)> {
        if let Self::Image(image, bias) = self { Some((image, *bias)) } else { None }
    }
}

/// The device, the inode and the path.
type FileId = ((u32, u32), u64, PathBuf);
/// The size and the time of the last change, which tell a file that was overwritten in place.
type Version = (u64, i64, i64);

/// The ELF files that some process of the target maps.
#[derive(Default)]
pub struct ImageCache(RefCell<Images>);

impl ImageCache {
    /// What lies behind `mapping`. `process` is `None` once it has gone. `origins` are the files whose code `mapping`
    /// may be a copy of.
    pub fn open(&self, process: Option<&Process>, mapping: &Mapping, origins: &[Mapping]) -> Backing {
        self.0.borrow_mut().open(process, mapping, origins)
    }

    /// Lets go of the files that nothing else holds.
    pub fn release_unused(&mut self) {
        self.0.get_mut().files.retain(|_, (_, image)| Arc::strong_count(image) > 1);
    }
}

#[derive(Default)]
struct Images {
    files: FxHashMap<FileId, (Version, Arc<Image>)>,
    vdso: Option<Arc<Image>>,
}

impl Images {
    fn open(&mut self, process: Option<&Process>, mapping: &Mapping, origins: &[Mapping]) -> Backing {
        if let Some(process) = process
            && let Some((image, bias)) =
                remapped::original(process, mapping, origins, |origin| self.file(Some(process), origin))
        {
            return Backing::Image(image, bias);
        }
        let is_vdso = mapping.is_vdso();
        let is_memory = ["/memfd:", "/dev/zero", "/SYSV", "/anon_hugepage"]
            .iter()
            .any(|start| mapping.path.as_os_str().as_encoded_bytes().starts_with(start.as_bytes()));
        // .NET names the precompiled code of its assemblies as it does what it generates.
        let is_assembly = mapping.path.extension().is_some_and(|extension| extension == "dll");
        if !is_vdso && !mapping.has_file() {
            return Backing::Generated;
        }
        let image = if is_vdso { self.vdso() } else { self.file(process, mapping) };
        match image
            .and_then(|image| Some((image.link_address(if is_vdso { 0 } else { mapping.offset })?, image)))
        {
            Some((linked, image)) => {
                Backing::Image(image, LoadBias::between(linked, mapping.addresses().start))
            }
            None if is_memory || is_assembly => Backing::Generated,
            None => Backing::Unreadable(mapping.path.clone()),
        }
    }

    fn file(&mut self, process: Option<&Process>, mapping: &Mapping) -> Option<Arc<Image>> {
        let key = (mapping.device, mapping.inode, mapping.path.clone());
        let known = self.files.get(&key);
        let Ok(file) = process.map_or_else(|| open_by_path(mapping), |process| process.open_mapped(mapping))
        else {
            if let Some((_, image)) = known {
                return Some(Arc::clone(image));
            }
            let image = Arc::new(Image::from_memory(process?, mapping).ok()?);
            self.files.insert(key, (Version::default(), Arc::clone(&image)));
            return Some(image);
        };
        let version =
            file.metadata().ok().map(|status| (status.size(), status.mtime(), status.mtime_nsec()))?;
        if let Some((_, image)) = known.filter(|(known, _)| *known == version) {
            return Some(Arc::clone(image));
        }
        let root = process.map_or("/".into(), |process| root_of(process.pid()));
        let image = Arc::new(Image::open(file, &mapping.path, &root).ok()?);
        self.files.insert(key, (version, Arc::clone(&image)));
        Some(image)
    }

    /// Every 64-bit process has the same one, and whycpu may always read its own.
    fn vdso(&mut self) -> Option<Arc<Image>> {
        if self.vdso.is_none() {
            self.vdso = Image::own_vdso().map(Arc::new);
        }
        self.vdso.clone()
    }
}

/// Does `work`. If that takes long it has read whole tables of some file, whose pages are not needed again.
pub fn release_pages_if_slow(work: impl FnOnce()) {
    let started = Instant::now();
    work();
    if started.elapsed() > Duration::from_millis(2) {
        mapped::release_all();
    }
}
