//! Finds and opens the files that a recording names.

use anyhow::{Context, Result, anyhow, ensure};
use std::fs::File;
use std::io::BufReader;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use whycpu_address::{LinkAddress, RunAddress};
use whycpu_os::mapped::MappedFile;
use whycpu_profile::KERNEL_MODULE;
use whycpu_symbols::{Image, KernelNames};

const VDSO: &str = "[vdso]";
const PAGE: u64 = 4096;

/// Where to look for the files that a recording names.
#[derive(Clone, Debug, Default)]
pub struct Search {
    /// A folder that stands for the root of the recorded machine, or holds its files side by side.
    pub symfs: Option<PathBuf>,
    /// perf's build-id cache, in place of the usual one.
    pub build_id_cache: Option<PathBuf>,
    /// The kernel's image, or a copy of `/proc/kcore`.
    pub kernel: Option<PathBuf>,
    /// A copy of `/proc/kallsyms`.
    pub kallsyms: Option<PathBuf>,
}

impl Search {
    /// The folder in which perf keeps the file with `build_id`.
    fn cached(&self, build_id: &str) -> Option<PathBuf> {
        let usual = || std::env::var_os("PERF_BUILDID_DIR").map(PathBuf::from);
        let cache = self
            .build_id_cache
            .clone()
            .or_else(usual)
            .or_else(|| Some(std::env::home_dir()?.join(".debug")))?;
        let (first, rest) = build_id.split_at_checked(2)?;
        Some(cache.join(".build-id").join(first).join(rest))
    }
}

/// The folder of the recording at `path`, in which its files are looked for too.
pub(crate) fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(Path::new(""))
}

/// What a recording says of a file.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct FileIdentity {
    /// Its path, or a name in brackets.
    pub path: String,
    /// In hexadecimal.
    pub build_id: Option<String>,
    /// The folder of the recording.
    pub beside: PathBuf,
    /// The release of the recorded kernel.
    pub release: Option<String>,
    /// The file offsets that were mapped as code. Without a build id, they help to tell one build from another.
    pub mapped: Option<Range<u64>>,
    /// For the kernel: one of its symbols, and where that lay. Each boot puts the kernel somewhere else.
    pub kernel_anchor: Option<(String, RunAddress)>,
    /// For memory that is no file: the process that mapped it.
    pub creator: Option<u32>,
}

/// A file of code, opened when it is first needed.
pub(crate) struct CodeFile {
    pub identity: FileIdentity,
    opened: OnceLock<Result<OpenedFile, String>>,
    kernel_names: OnceLock<Option<KernelNames>>,
}

pub(crate) struct OpenedFile {
    pub bytes: Option<MappedFile>,
    pub image: Option<Arc<Image>>,
}

impl OpenedFile {
    /// Opens `path`, which the recording knows as `known_as`.
    pub fn at(path: &Path, known_as: &Path, search: &Search) -> Result<Self> {
        // Opening a pipe would wait for ever.
        ensure!(path.metadata()?.is_file(), "it is not a regular file");
        let file = File::open(path)?;
        let bytes = Some(MappedFile::new(&file)?);
        let root = search.symfs.as_deref().unwrap_or(Path::new("/"));
        Ok(Self { bytes, image: Image::open(file, known_as, root).ok().map(Arc::new) })
    }

    fn own_vdso() -> Option<Self> {
        Some(Self { bytes: None, image: Some(Arc::new(Image::own_vdso()?)) })
    }
}

impl CodeFile {
    pub fn new(identity: FileIdentity, opened: Option<OpenedFile>) -> Self {
        let opened = opened.map_or_else(OnceLock::new, |opened| Ok(opened).into());
        Self { identity, opened, kernel_names: OnceLock::new() }
    }

    /// The file name without its folder.
    pub fn name(&self) -> &str {
        self.identity.path.rsplit('/').next().unwrap_or_default()
    }

    /// The file, or why it is missing.
    pub fn open(&self, search: &Search) -> &Result<OpenedFile, String> {
        self.opened.get_or_init(|| self.identity.find(search).map_err(|error| format!("{error:#}")))
    }

    /// The kernel's names, if this is the kernel and a list of them can be had.
    pub fn kernel_names(&self, search: &Search) -> Option<&KernelNames> {
        let read = || {
            let cached =
                self.identity.build_id.as_ref().and_then(|id| Some(search.cached(id)?.join("kallsyms")));
            let own = self.identity.ran_this_kernel().then(|| "/proc/kallsyms".into());
            let lists = [search.kallsyms.clone(), cached, own].into_iter().flatten();
            let lists = lists.filter(|path| path.is_file());
            self.identity.fit_kernel_names(
                lists.filter_map(|path| KernelNames::parse(BufReader::new(File::open(path).ok()?))),
            )
        };
        (self.identity.path == KERNEL_MODULE).then(|| self.kernel_names.get_or_init(read).as_ref())?
    }
}

impl FileIdentity {
    fn ran_this_kernel(&self) -> bool {
        let own = std::fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
        self.release.as_deref() == Some(own.trim())
    }

    /// The first of `lists` that is from the recorded boot, or else the first, moved to where the kernel lay then.
    fn fit_kernel_names(&self, lists: impl Iterator<Item = KernelNames>) -> Option<KernelNames> {
        let mut moved = None;
        for names in lists {
            let anchor = self.kernel_anchor.as_ref();
            match anchor.and_then(|(symbol, recorded)| Some(*recorded - names.address_of(symbol)?)) {
                None | Some(0) => return Some(names),
                Some(distance) => moved = moved.or_else(|| names.moved_by(distance)),
            }
        }
        moved
    }

    fn find(&self, search: &Search) -> Result<OpenedFile> {
        let mut failure = anyhow!("it was not found");
        for path in self.candidates(search).into_iter().filter(|path| path.exists()) {
            let opened =
                OpenedFile::at(&path, Path::new(&self.path), search).and_then(|opened| self.check(opened));
            match opened.with_context(|| format!("{} cannot stand for it", path.display())) {
                Ok(opened) => return Ok(opened),
                Err(error) => failure = error,
            }
        }
        let has_our_vdso = self.path == VDSO && (self.build_id.is_some() || self.ran_this_kernel());
        has_our_vdso.then(OpenedFile::own_vdso).flatten().and_then(|own| self.check(own).ok()).ok_or(failure)
    }

    fn check(&self, opened: OpenedFile) -> Result<OpenedFile> {
        let found = opened.image.as_ref().and_then(|image| image.module().build_id);
        // A copy of /proc/kcore has no build id.
        let is_core = self.path == KERNEL_MODULE && found.is_none();
        if let Some(wanted) = self.build_id.as_ref().filter(|_| !is_core) {
            // Older versions of perf pad every id to 20 bytes.
            let matches =
                found.is_some_and(|found| found.trim_end_matches('0') == wanted.trim_end_matches('0'));
            ensure!(matches, "its build id is not {wanted}");
        }
        if let Some((mapped, image)) = self.mapped.as_ref().zip(opened.image.as_ref()) {
            let linked = image.code_link_address(mapped.start).unwrap_or(LinkAddress::MAX);
            let holds = |(start, bytes): (LinkAddress, &[u8])| {
                let end = start.saturating_add(bytes.len() as u64).0 | (PAGE - 1);
                start.0 & !(PAGE - 1) <= linked.0
                    && linked.saturating_add(mapped.end - mapped.start - 1) <= LinkAddress(end)
            };
            ensure!(image.code_segments().any(holds), "its code has another size, so it is another build");
        }
        Ok(opened)
    }

    /// The paths at which the file may lie, the best first.
    pub(super) fn candidates(&self, search: &Search) -> Vec<PathBuf> {
        let cached = self.build_id.as_ref().and_then(|id| search.cached(id));
        let cached = cached.into_iter().flat_map(|entry| [entry.join("elf"), entry.join("vdso"), entry]);
        let cached = cached.filter(|path| path.is_file());
        let paths = match (self.path.as_str(), &self.release) {
            (KERNEL_MODULE, _) if search.kernel.is_some() => return search.kernel.iter().cloned().collect(),
            (KERNEL_MODULE, Some(release)) if self.build_id.is_some() || search.symfs.is_some() => {
                let folders =
                    ["/boot", "/usr/lib/debug/boot"].map(|folder| format!("{folder}/vmlinux-{release}"));
                let modules = [format!("/usr/lib/debug/lib/modules/{release}/vmlinux")];
                folders.into_iter().chain(modules).map(PathBuf::from).collect()
            }
            (path, _) if path.starts_with('[') || path.starts_with("//") => Vec::new(),
            (path, _) => vec![PathBuf::from(path)],
        };
        let places = paths.iter().flat_map(|path| {
            let name = Path::new(path.file_name().unwrap_or_default());
            let inside = path.strip_prefix("/").unwrap_or(path);
            let in_symfs = search.symfs.iter().flat_map(move |symfs| [symfs.join(inside), symfs.join(name)]);
            // With nothing to check it by, this machine's file must not pass for the other machine's.
            let here = search.symfs.is_none() || self.build_id.is_some();
            let here = here.then(|| [self.beside.join(path), path.clone()]).into_iter().flatten();
            in_symfs.chain(here).chain([self.beside.join(name)])
        });
        places.chain(cached).collect()
    }
}
