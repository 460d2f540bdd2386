//! V8, the JavaScript engine of Node.
//!
//! JavaScript's frames lie on the native stack, so a sample's copy holds them all as they were at its instant. What
//! describes them is read later, from a heap whose objects move. Closures move all the time, so a frame is known by its
//! bytecode or its machine code, which only a full collection moves. Each worker thread has a heap of its own, in the
//! same address space, and so needs nothing more.

mod builtins;
mod bytecode;
mod cache;
mod code;
mod compiled;
mod emulate;
mod exits;
mod frame;
mod functions;
mod heap;
mod layout;
mod maglev;
mod optimized;
mod positions;
mod regexp;
mod scripts;
mod sparkplug;
mod strings;
mod unwind;

use crate::language::Language;
use crate::runtime::{MixedFrame, NativeStack, Runtime, Target, Unsupported};
use builtins::Builtins;
use bytecode::Bytecode;
use cache::Cache;
use code::{Code, Contents, Finder};
pub use compiled::{CompiledScripts, EntryRegisters};
use heap::Heap;
use layout::Layout;
use scripts::Scripts;
use std::sync::Arc;
use unwind::NO_POSITION;
use whycpu_address::LoadBias;
use whycpu_symbols::{GeneratedFrame, GeneratedStep, Image};

pub(crate) const JAVASCRIPT: Language = Language {
    // A stripped file names only the first two. Until V8 is read, a stack ends at a frame that has been deoptimized.
    interpreters: &[
        "node::Start(int, char**)",
        "node::worker::Worker::Run()",
        "Builtins_InterpreterEntryTrampoline",
        "Builtins_InterpreterEnterAtBytecode",
        "Builtins_InterpreterEnterAtNextBytecode",
    ],
    library_folders: &["node:"],
    collector_functions: &[
        "v8::internal::Heap::CollectGarbage",
        "v8::internal::Heap::PerformGarbageCollection",
        "v8::internal::Scavenger",
        "v8::internal::ConcurrentMarking",
        "v8::internal::IncrementalMarking",
        "v8::internal::MarkCompactCollector",
        "v8::internal::MinorMark",
        "v8::internal::Sweeper",
        "v8::internal::PageEvacuationJob",
        "v8::internal::PointersUpdatingJob",
    ],
    attach: Some(attach),
    ..Language::named("JavaScript")
};

/// The engine in one process.
struct V8 {
    heap: Heap,
    batch: u64,
    builtins: Builtins,
    scripts: Scripts,
    bytecode: Cache<Bytecode>,
    code: Cache<Code>,
    finder: Finder,
    /// Empty if the file is stripped of them.
    bytecode_sizes: Vec<u8>,
}

fn attach(
    target: Arc<dyn Target>,
    image: &Arc<Image>,
    _bias: LoadBias,
) -> Result<Box<dyn Runtime>, Unsupported> {
    // The bias may be that of a copy of the builtins, which V8 maps apart from the rest of their file.
    let layout = Layout::read(image)?;
    let sizes = image.symbol(sparkplug::SIZES_SYMBOL).and_then(|address| image.bytes_at(address));
    Ok(Box::new(V8 {
        bytecode_sizes: sizes
            .and_then(|it| it.get(..3 * layout.version.bytecodes))
            .unwrap_or_default()
            .into(),
        heap: Heap::new(target, layout),
        batch: 0,
        builtins: Builtins::of(image),
        scripts: Scripts::default(),
        bytecode: Cache::default(),
        code: Cache::default(),
        finder: Finder::default(),
    }))
}

impl Runtime for V8 {
    fn refresh(&mut self) {
        self.batch += 1;
        self.bytecode.trim();
        self.code.trim();
    }

    fn unwind(&mut self, _tid: u32, frame: &GeneratedFrame) -> Option<GeneratedStep> {
        Some(self.step_out_of_generated(frame))
    }

    fn unwind_embedded(&mut self, frame: &GeneratedFrame) -> Option<GeneratedStep> {
        self.step_out_of_builtin(frame)
    }

    fn mix_frames(&mut self, stack: &NativeStack, frames: &mut Vec<MixedFrame>) {
        stack.replace_scripts(frames, |_, start, position, frames| {
            let offset = (position != NO_POSITION).then_some(position as i32);
            match (self.bytecode.get(start), self.code.get(start).map(|code| &code.contents)) {
                (Some(bytecode), _) => frames.push(bytecode.frame(offset)),
                (_, Some(Contents::Optimized(optimized))) => optimized.add_frames(offset?, frames),
                (_, Some(Contents::RegExp(regexp))) => {
                    frames.push(MixedFrame::Script { function: regexp.function(), line: None })
                }
                _ => return None,
            }
            Some(())
        });
    }
}
