//! The assembler, and the templates that it puts together.

mod assembler;
mod template;

pub use assembler::{Assembler, Rel8, Rel32};
#[cfg(test)]
pub use template::USED_TEMPLATES;
pub(crate) use template::x86;
