//! Costs by instruction, by source line and by inlined function.

mod excerpt;
mod instructions;
mod source;
mod spent;

pub(crate) use excerpt::*;
pub(crate) use instructions::*;
pub(crate) use source::*;
pub(crate) use spent::*;
