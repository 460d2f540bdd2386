//! Where a module's code comes from, which viewers show by colour.

use whycpu_profile::{KERNEL_MODULE, Profile};

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Origin {
    Program,
    Library,
    Kernel,
    /// Compiled at run time, or interpreted.
    Generated,
}

impl Origin {
    /// The origin of each module, in table order.
    pub fn of_modules(profile: &Profile) -> Vec<Self> {
        let origins = profile.modules.iter().map(|module| match module.name.as_str() {
            KERNEL_MODULE => Self::Kernel,
            name if module.path.is_some() || name == "[vdso]" => Self::Library,
            _ => Self::Generated,
        });
        let mut origins: Vec<Self> = origins.collect();
        for executable in profile.processes.iter().filter_map(|process| process.executable) {
            origins[executable.index()] = Self::Program;
        }
        origins
    }
}
