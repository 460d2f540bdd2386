//! All that is known of the code in one process, until its next `exec`.

use super::generated::GeneratedCode;
use crate::code::{AttachedRuntime, Backing, ImageCache, Mappings};
use crate::unwind::WalkHistory;
use whycpu_address::RunAddress;
use whycpu_linux::process::{Identity, Mapping, Process};
use whycpu_runtimes::{
    Language, language_of_image, language_of_library, language_of_name, language_under_cut,
};
use whycpu_symbols::JitNames;

/// All that is known of the code in one process, until its next `exec`.
#[derive(Default)]
pub struct AddressSpace {
    pub mappings: Mappings,
    /// The time of the `exec` that made it, or 0 if that is unknown.
    began_ns: u64,
    pub(super) walks: WalkHistory,
    /// Set once a sample has fallen in generated code.
    pub(super) generated: Option<GeneratedCode>,
    /// Set once a stack has shown the interpreter of a readable language. The error is a sentence for the user.
    pub(super) runtime: Option<Result<AttachedRuntime, String>>,
    /// The language whose library was mapped when generated code first ran, and an address in that library. Before
    /// then, the runtime may not have set itself up.
    pub(super) library_runtime: Option<(&'static Language, RunAddress)>,
    /// Whether its files have been searched for an interpreter since the last was mapped.
    has_sought_interpreter: bool,
}

impl AddressSpace {
    /// That of a running process, whose mappings are yet to be read from /proc.
    pub fn unread(owner: Option<Identity>) -> Self {
        Self { mappings: Mappings::unread(owner), ..Self::default() }
    }

    /// The empty space after an `exec` at `time_ns`, whose mappings perf will announce one by one.
    pub fn after_exec(owner: Option<Identity>, time_ns: u64) -> Self {
        Self { mappings: Mappings::empty(owner), began_ns: time_ns, ..Self::default() }
    }

    /// The space that `child` starts with.
    pub fn fork(&self, child: Option<Identity>) -> Self {
        Self { mappings: self.mappings.fork(child), ..Self::default() }
    }

    /// Adds a mapping that perf has announced.
    pub fn map(&mut self, mapping: Mapping) {
        self.generated.iter_mut().for_each(|generated| generated.notice(&mapping));
        self.has_sought_interpreter &= !mapping.has_file();
        self.mappings.insert(mapping);
    }

    /// Reads the mappings from /proc, unless they are known.
    pub fn load(&mut self, process: &Process) {
        if !self.mappings.is_current() {
            self.mappings.read(process);
            if let Some(generated) = &mut self.generated {
                self.mappings.iter().for_each(|mapping| generated.notice(mapping));
            }
        }
    }

    /// Does [`Self::load`] for a caller that does not have the process open.
    pub fn ensure_loaded(&mut self) {
        if !self.mappings.is_current()
            && let Some(process) = self.mappings.open_owner()
        {
            self.load(&process);
        }
    }

    /// Whether naming its samples reads its memory, which changes if they wait.
    pub fn needs_prompt_samples(&self) -> bool {
        self.walks.has_read_live_memory || matches!(self.runtime, Some(Ok(_)))
    }

    /// Its generated code, which is opened if this is the first time.
    pub(super) fn open_generated(&mut self, images: &ImageCache) -> Option<&mut GeneratedCode> {
        if self.generated.is_none() {
            self.generated = GeneratedCode::open(&self.mappings, images, self.began_ns);
            let runtime_in = |it: &Mapping| Some((language_of_library(&it.path)?, it.addresses().start));
            // A loop that PHP or Ruby has compiled may never show a frame of the interpreter.
            let interpreter_in = |it: &Mapping| {
                language_of_name(it.path.file_name()?.to_str()?)?;
                let start = it.addresses().start;
                let Backing::Image(image, _) = self.mappings.backing_at(start, images)? else { return None };
                Some((language_of_image(image)?, start))
            };
            self.library_runtime =
                self.mappings.iter().find_map(|it| runtime_in(it).or_else(|| interpreter_in(it)));
        }
        self.generated.as_mut()
    }

    /// The names of its generated code, if any has been sampled.
    pub fn jit_names(&self) -> Option<&JitNames> {
        self.generated.as_ref().map(|generated| &generated.names)
    }

    /// Whether a runtime has been found in it, readable or not.
    pub(super) fn has_found_runtime(&self) -> bool {
        self.runtime.is_some()
    }

    /// Its language runtime, if that is being read.
    pub fn runtime(&mut self) -> Option<&mut AttachedRuntime> {
        self.runtime.as_mut()?.as_mut().ok()
    }

    /// Why the functions of its runtime's language have no names.
    pub fn runtime_caveat(&self) -> Option<&String> {
        self.runtime.as_ref()?.as_ref().err()
    }

    /// The language whose interpreter a cut stack may hide, and an address in it. Every stack of a process may be cut.
    pub(super) fn interpreter_under_cut(
        &mut self,
        images: &ImageCache,
    ) -> Option<(&'static Language, RunAddress)> {
        if std::mem::replace(&mut self.has_sought_interpreter, true) {
            return None;
        }
        let is_library = |it: &&Mapping| {
            it.path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"libpython"))
        };
        let libraries = self.mappings.iter().filter(is_library).map(|mapping| mapping.addresses().start);
        let executable =
            self.mappings.executable(images).map(|(image, bias)| bias.loaded(image.entry_point()));
        libraries.chain(executable).find_map(|address| {
            Some((language_under_cut(self.mappings.image_at(address, images)?.0)?, address))
        })
    }

    /// Tries to attach to the runtime of `language`, whose interpreter lies at `address`.
    pub(super) fn attach_runtime(
        &mut self,
        language: &'static Language,
        address: RunAddress,
        images: &ImageCache,
    ) {
        if let Some(attach) = language.attach
            && let Some((image, bias)) = self.mappings.image_at(address, images)
            && let Some(process) = self.mappings.open_owner()
        {
            let attached = AttachedRuntime::new(language, attach, &process, image, bias);
            // A process that has ended meanwhile is no cause for a caveat.
            if attached.is_ok() || process.is_alive() {
                let caveat = |cause| format!("{}'s own frames are not read: {cause}.", language.name);
                self.runtime = Some(attached.map_err(caveat));
            }
        }
    }

    /// Drops what is kept for the samples before `before_ns`.
    pub fn forget(&mut self, before_ns: u64) {
        self.generated.iter_mut().for_each(|generated| generated.forget(before_ns));
    }
}
