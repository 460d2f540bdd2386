//! Costs by instruction, by source line and by inlined function.

mod instructions;
mod source;
mod spent;

pub(crate) use instructions::*;
pub(crate) use source::*;
pub(crate) use spent::*;
