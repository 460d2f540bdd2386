//! Reads the frames of a thread that stands still, for a caller that counts each of their calls.

use super::code::{CodeObject, Header};
use super::code_table::CodeTable;
use super::frames::{self, OWNED_BY_EVALUATOR, OWNED_BY_THREAD, REFERENCE_TAG};
use super::layout::Layout;
use super::native::EVALUATOR;
use super::remote::Remote;
use super::threads::{self, ThreadStates};
use crate::runtime::{ScriptFunction, Target, Unsupported};
use std::sync::Arc;
use whycpu_address::{LinkAddress, LoadBias, RunAddress};
use whycpu_symbols::Image;

/// The distance from an object's type to a code object's `co_flags`, and to a type's `tp_basicsize` and `tp_dealloc`.
const FLAGS: u64 = 40;
const BASIC_SIZE: u64 = 24;
const DEALLOCATOR: u64 = 40;
/// The flags of a generator, a coroutine and an asynchronous generator.
const IS_RESUMABLE: u32 = 0x20 | 0x80 | 0x200;

/// The CPython of one process.
pub struct Interpreter {
    remote: Remote,
    threads: ThreadStates,
}

/// Where an [`Interpreter`] keeps the little that tells when it changes its frame. Each is an offset in bytes.
#[derive(Clone, Copy, Debug)]
pub struct FrameLayout {
    /// In a thread's state: its current frame, or a record that holds that.
    pub current_frame: u64,
    /// In that record, if there is one: the current frame.
    pub in_record: Option<u64>,
    /// In a frame: its caller.
    pub previous: u64,
    /// In a frame: its code object.
    pub code: u64,
    /// In a frame: the byte that tells who owns it, and its value in a frame that only marks the evaluator's entry.
    pub owner: Option<(u64, u8)>,
    /// In a code object: fields that never change.
    pub identity: [u64; 3],
}

/// What a frame runs.
pub struct RunningFunction {
    /// The function.
    pub function: Arc<ScriptFunction>,
    /// The line on which it starts.
    pub line: Option<u32>,
    /// False if the frame only makes a generator or a coroutine. Each time that one is resumed is a call, as in cProfile.
    pub is_call: bool,
}

impl Interpreter {
    /// The entry of the native function that runs bytecode, if `image` has one. Its first two arguments are the thread's
    /// state and a frame.
    pub fn evaluator_in(image: &Image) -> Option<LinkAddress> {
        // A search of all symbols is slow, so it is only for a static build that has the runtime's own section.
        image
            .exported_symbol(EVALUATOR)
            .or_else(|| image.section_addresses(".PyRuntime").and_then(|_| image.symbol(EVALUATOR)))
    }

    /// The interpreter whose evaluator lies in `image`.
    pub fn new(target: Arc<dyn Target>, image: &Image, bias: LoadBias) -> Result<Self, Unsupported> {
        let layout = Layout::of(image, bias)?;
        // The caller's code follows these offsets inside the target, so a build that has moved any must be told apart.
        let (of_type, expected) = match layout.minor {
            10 => (layout.types.frame, layout.frame.locals + 8),
            _ => (layout.types.code, layout.code.bytecode),
        };
        let size = image.bytes_at(bias.linked(RunAddress(of_type)) + layout.object_type + BASIC_SIZE);
        if size.and_then(|size| size.first_chunk()) != Some(&expected.to_ne_bytes()) {
            return Err(Unsupported("builds whose objects have their usual layout"));
        }
        Ok(Self { remote: Remote::new(Arc::clone(&target), layout), threads: ThreadStates::new(target) })
    }

    /// Whether one call of the evaluator may run several frames.
    pub fn inlines_calls(&self) -> bool {
        self.remote.layout.minor > 10
    }

    /// Where it keeps its frames.
    pub fn layout(&self) -> FrameLayout {
        let Layout { minor, thread, frame, code, .. } = self.remote.layout;
        FrameLayout {
            current_frame: thread.frame,
            in_record: threads::frame_in_record(minor),
            previous: frame.previous,
            code: frame.code,
            owner: (minor > 10).then_some((frame.owner, OWNED_BY_EVALUATOR)),
            identity: [code.name, code.file, code.first_line],
        }
    }

    /// Drops what has been read. It must be called whenever the target has run.
    pub fn refresh(&mut self) -> &mut Self {
        self.remote.refresh();
        self
    }

    /// The native function that frees a code object. It is wrong until the image has been relocated.
    pub fn code_deallocator(&mut self) -> Option<RunAddress> {
        let Layout { types, object_type, .. } = self.remote.layout;
        self.remote.pointer(types.code, object_type + DEALLOCATOR).map(RunAddress)
    }

    /// The state under which the thread `tid` runs Python.
    pub fn state_of(&mut self, tid: u32) -> Option<u64> {
        self.threads.state(&mut self.remote, tid)
    }

    /// The current frame of `state`, unless that only marks the evaluator's entry.
    pub fn current_frame(&mut self, state: u64) -> Option<u64> {
        threads::frame_of(&mut self.remote, state)
            .filter(|&frame| self.owner(frame) != Some(OWNED_BY_EVALUATOR))
    }

    /// The frame that `frame` returns to.
    pub fn caller(&mut self, frame: u64) -> Option<u64> {
        let previous = self.remote.layout.frame.previous;
        self.remote.pointer(frame, previous)
    }

    /// The frames of `state` for each open call of the evaluator, all outermost first.
    pub fn activations(&mut self, state: u64) -> Vec<Vec<u64>> {
        let Some(innermost) = threads::frame_of(&mut self.remote, state) else { return Vec::new() };
        let activations = frames::read(&mut self.remote, &mut CodeTable::default(), innermost);
        activations.iter().map(|frames| frames.iter().map(|frame| frame.address).collect()).collect()
    }

    /// What `frame` runs. `None` for the code that the interpreter itself runs after an `__init__`.
    pub fn function(&mut self, frame: u64) -> Option<RunningFunction> {
        let Layout { frame: fields, object_type, .. } = self.remote.layout;
        let address = self.remote.pointer(frame, fields.code).unwrap_or(0) & !REFERENCE_TAG;
        let header = Header::read(&mut self.remote, address);
        let Some(code) = header.and_then(|header| CodeObject::read(&mut self.remote, header)) else {
            let function = ScriptFunction { name: "[unnamed]".to_owned(), file: "[python]".to_owned() };
            return Some(RunningFunction { function: Arc::new(function), line: None, is_call: true });
        };
        let is_resumable =
            self.remote.int(address, object_type + FLAGS).is_some_and(|flags| flags & IS_RESUMABLE != 0);
        let is_call = !is_resumable || self.owner(frame) != Some(OWNED_BY_THREAD);
        (!code.is_trampoline()).then(|| RunningFunction {
            line: code.line(0),
            function: code.function,
            is_call,
        })
    }

    fn owner(&mut self, frame: u64) -> Option<u8> {
        let (field, _) = self.layout().owner?;
        self.remote.byte(frame, field)
    }
}
