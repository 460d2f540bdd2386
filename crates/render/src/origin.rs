//! Whose code a function is, which viewers show by colour.

use whycpu_profile::{Function, Id, JIT_MODULE, KERNEL_MODULE, Ownership, Profile};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    Application,
    /// A library's or a runtime's.
    Library,
    Kernel,
    /// Compiled at run time, and not known to be the application's.
    Generated,
}

impl Origin {
    /// The origin of each function, in table order.
    pub fn of_functions(profile: &Profile) -> impl Iterator<Item = Self> {
        let ownership = Ownership::of(profile);
        (0..profile.functions.len()).map(Id::new).map(move |function: Id<Function>| {
            match &*profile.module_of(function).name {
                _ if ownership.is_application(function) => Self::Application,
                KERNEL_MODULE => Self::Kernel,
                JIT_MODULE => Self::Generated,
                _ => Self::Library,
            }
        })
    }
}
