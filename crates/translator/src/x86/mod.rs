//! The assembler, and the templates that it puts together.

mod address;
mod assembler;
mod template;

pub use address::Address;
pub use assembler::{Assembler, Rel8, Rel32};
#[cfg(test)]
pub use template::USED_TEMPLATES;
pub(crate) use template::x86;
