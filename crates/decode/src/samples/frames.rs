//! The function and the position of each address on a stack.

use super::addresses::{FrameAddress, Privilege};
use super::generated::GeneratedNames;
use crate::code::CodeMap;
use crate::perf::{GENERATED_CODE, SampleRecord};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use whycpu_address::RunAddress;
use whycpu_profile::{CUT_STACK, Function, Id, Module, Position, Profile, StackFrame};
use whycpu_symbols::Catalog;
use whycpu_text::counted;

/// A caveat names this many missing files.
const FILES_NAMED: usize = 8;

pub(super) struct FrameNamer<'a> {
    code: &'a CodeMap,
    /// The mapping of the kernel.
    kernel: u32,
    generated: GeneratedNames<'a>,
    catalog: Catalog,
    /// By space and address.
    known: FxHashMap<(u32, FrameAddress), Naming>,
    /// By path: why each file that has samples is missing.
    missing: BTreeMap<String, String>,
    has_unnamed_generated_code: bool,
}

#[derive(Clone, Copy)]
enum Naming {
    Fixed(StackFrame),
    /// The address lies in this mapping of generated code, and its name depends on the time.
    Changing(u32),
}

impl<'a> FrameNamer<'a> {
    pub fn new(code: &'a CodeMap, kernel: u32, generated: GeneratedNames<'a>) -> Self {
        Self {
            code,
            kernel,
            generated,
            catalog: Catalog::default(),
            known: FxHashMap::default(),
            missing: BTreeMap::new(),
            has_unnamed_generated_code: false,
        }
    }

    /// The frame at the root of a stack that could not be followed to its real root.
    pub fn cut(&mut self, profile: &mut Profile) -> StackFrame {
        let module = self.code.module(&mut self.catalog, profile, None);
        without_position(self.catalog.named(profile, module, CUT_STACK, None))
    }

    /// The frame for an address on the stack of `sample`, which was taken in `space`.
    #[inline]
    pub fn frame(
        &mut self,
        profile: &mut Profile,
        space: u32,
        at: FrameAddress,
        sample: &SampleRecord,
    ) -> StackFrame {
        let key = (if at.privilege == Privilege::User { space } else { 0 }, at);
        let naming = self.known.get(&key).copied().unwrap_or_else(|| {
            let naming = self.name(profile, space, at, sample);
            self.known.insert(key, naming);
            naming
        });
        match naming {
            Naming::Fixed(frame) => frame,
            Naming::Changing(mapping) => self.in_generated_code(profile, mapping, at.address, sample),
        }
    }

    #[cold]
    fn name(&mut self, profile: &mut Profile, space: u32, at: FrameAddress, sample: &SampleRecord) -> Naming {
        let (code, address) = (self.code, at.address);
        let mapping = match at.privilege {
            Privilege::User => code.spaces.find(space, address).map(|(mapping, _)| mapping),
            Privilege::Kernel => Some(self.kernel),
            Privilege::Hypervisor | Privilege::Guest => {
                let name = if at.privilege == Privilege::Guest { "[guest]" } else { "[hypervisor]" };
                let module = self.catalog.region(profile, name);
                return Naming::Fixed(self.whole_module(profile, module));
            }
        };
        let Some(mapping) = mapping else { return Naming::Fixed(self.unnamed(profile, None)) };
        let source = code.source(mapping);
        if source.image.is_some() || code.known_name(mapping, address).is_some() {
            let function = code.function(&mut self.catalog, profile, Some(mapping), address);
            let position = source.image.map(|_| Position::at(source.bias.linked(address)));
            return Naming::Fixed(StackFrame { function, position, location: None });
        } else if mapping == self.kernel {
            return Naming::Fixed(self.unnamed(profile, Some(mapping)));
        }
        let creator = source.file.identity.creator.unwrap_or(sample.pid);
        if self.generated.load(sample.pid) | self.generated.load(creator) {
            return Naming::Changing(mapping);
        }
        Naming::Fixed(self.in_generated_code(profile, mapping, address, sample))
    }

    /// The frame for an address in a mapping that is no ELF file, or whose file is missing.
    fn in_generated_code(
        &mut self,
        profile: &mut Profile,
        mapping: u32,
        address: RunAddress,
        sample: &SampleRecord,
    ) -> StackFrame {
        let creator = self.code.source(mapping).file.identity.creator.unwrap_or(sample.pid);
        let Some((bounds, name)) = self.generated.at(sample.pid, creator, address, sample.time) else {
            return self.unnamed(profile, Some(mapping));
        };
        let module = self.catalog.region(profile, GENERATED_CODE);
        without_position(self.catalog.named(profile, module, name, Some(bounds)))
    }

    /// The frame for an address that has no name. Notes why, for a caveat.
    fn unnamed(&mut self, profile: &mut Profile, mapping: Option<u32>) -> StackFrame {
        if let Some(mapping) = mapping {
            let path = &self.code.source(mapping).file.identity.path;
            if path == GENERATED_CODE {
                self.has_unnamed_generated_code = true;
            } else if let Some(why) = self.code.why_missing(mapping)
                && !self.code.has_kernel_names(mapping)
            {
                self.missing.insert(path.clone(), why.to_owned());
            }
        }
        let module = self.code.module(&mut self.catalog, profile, mapping);
        self.whole_module(profile, module)
    }

    /// The one function that stands for all unnamed code of `module`.
    fn whole_module(&mut self, profile: &mut Profile, module: Id<Module>) -> StackFrame {
        let name = profile.modules[module].name.clone();
        without_position(self.catalog.named(profile, module, &name, None))
    }

    /// Adds source positions and code to the sites of `profile`, and caveats on what has no names.
    pub fn finish(mut self, profile: &mut Profile) {
        if !self.missing.is_empty() {
            let files = self.missing.iter().take(FILES_NAMED).map(|(path, why)| format!("{path} ({why})"));
            let (count, files) = (counted(self.missing.len() as u64, "module"), files.collect::<Vec<_>>());
            profile.caveats.push(format!("The functions of {count} have no names: {}.", files.join(", ")));
        }
        profile.caveats.extend(self.has_unnamed_generated_code.then(|| {
            format!(
                "{GENERATED_CODE} is generated code that no perf map or jitdump names, or that had several names in \
                 turn; a jitdump tells those apart if perf records with `-k mono`."
            )
        }));
        self.catalog.finish(profile);
    }
}

fn without_position(function: Id<Function>) -> StackFrame {
    StackFrame { function, position: None, location: None }
}
