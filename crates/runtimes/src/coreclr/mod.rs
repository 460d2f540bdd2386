//! CoreCLR, the runtime of .NET.
//!
//! Every method runs as machine code with an unwind table, which either the JIT has made or its assembly has brought
//! along, in the format *ReadyToRun*. Both lead to a row in the assembly's metadata, which has the name. The collector
//! moves none of this.
//!
//! The runtime would also write a perf map if asked through its diagnostics port. That changes the target, needs a
//! folder that it can write to, and gives neither precompiled methods nor unwind tables.

mod assembly;
mod code;
mod entry_points;
mod jit;
mod layout;
mod metadata;
mod native_format;
mod ready_to_run;
mod unwind;

use crate::language::Language;
use crate::runtime::{MixedFrame, NativeStack, Runtime, Target, Unsupported};
use code::CodeMap;
use jit::DYNAMIC_FILE;
use layout::Layout;
use std::sync::Arc;
use whycpu_address::LoadBias;
use whycpu_symbols::{FrameRole, GeneratedFrame, GeneratedStep, Image};

pub(crate) const DOTNET: Language = Language {
    libraries: &["libcoreclr.so"],
    library_folders: &["System.", "Microsoft.", DYNAMIC_FILE],
    collector_functions: &["WKS::gc_heap::garbage_collect", "SVR::gc_heap::gc_thread_function"],
    collector_threads: &[".NET BGC", ".NET Server GC"],
    attach: Some(attach),
    ..Language::named(".NET")
};

/// The runtime in one process.
struct CoreClr(CodeMap);

fn attach(target: Arc<dyn Target>, image: &Arc<Image>, _: LoadBias) -> Result<Box<dyn Runtime>, Unsupported> {
    let layout = Layout::of(image).ok_or(Unsupported(".NET 8, 9 and 10 on x86-64"))?;
    Ok(Box::new(CoreClr(CodeMap::new(target, layout))))
}

impl Runtime for CoreClr {
    fn refresh(&mut self) {
        self.0.refresh();
    }

    fn unwind(&mut self, _tid: u32, frame: &GeneratedFrame) -> Option<GeneratedStep> {
        let address = frame.registers.instruction_pointer().0.checked_sub(frame.is_caller.into())?;
        let Some(part) = self.0.at(address) else {
            let caller = unwind::out_of_stub(frame, |address| self.0.at(address).is_some())?;
            return Some(GeneratedStep { role: FrameRole::Transition, caller: Ok(caller) });
        };
        let caller = unwind::out_of_method(frame, &part, &mut self.0.pages);
        Some(GeneratedStep { role: FrameRole::Script { function: 0, position: 0 }, caller })
    }

    fn mix_frames(&mut self, stack: &NativeStack, frames: &mut Vec<MixedFrame>) {
        stack.replace_scripts(frames, |address, _, _, frames| {
            frames.push(MixedFrame::Script { function: self.0.at(address.0)?.method.clone()?, line: None });
            Some(())
        });
    }
}
