//! Turns a snapshot of a thread into named frames.

use super::space::AddressSpace;
use super::symbolizer::Symbolizer;
use crate::code::{Backing, ImageCache};
use crate::unwind::{Snapshot, StackWalker};
use whycpu_address::RunAddress;
use whycpu_profile::{Function, Id, KERNEL_MODULE, StackFrame};
use whycpu_runtimes::{MixedFrame, NativeStack, Runtime};
use whycpu_symbols::{Preparer, Registers};

/// The frames of one snapshot.
#[derive(Default)]
pub struct NamedStack {
    /// Innermost first. One frame stands for all those in the kernel.
    pub frames: Vec<StackFrame>,
    /// The index and address of each of them that lies in generated code.
    pub generated: Vec<(usize, RunAddress)>,
    /// Whether the last frame is the thread's root.
    pub is_complete: bool,
}

/// Unwinds and names the stacks of all processes.
pub struct StackNamer {
    pub symbols: Symbolizer,
    pub images: ImageCache,
    /// Counts the batches in which samples arrive. What is read from a process is cached for one batch.
    batch: u64,
    walker: StackWalker,
    /// The frames of the walk at hand, with a runtime's among them. It is kept for its capacity.
    mixed: Vec<MixedFrame>,
}

impl StackNamer {
    pub fn new() -> Self {
        Self {
            symbols: Symbolizer::new(Preparer::start()),
            images: ImageCache::default(),
            batch: 1,
            walker: StackWalker::default(),
            mixed: Vec::new(),
        }
    }

    pub fn start_batch(&mut self) {
        self.batch += 1;
    }

    /// The language runtime of `space`, as of this batch.
    pub fn runtime_of<'a>(&self, space: &'a mut AddressSpace) -> Option<&'a mut dyn Runtime> {
        Some(space.runtime()?.for_batch(self.batch))
    }

    /// Replaces `stack` with the frames of `snapshot`.
    pub fn name(&mut self, space: &mut AddressSpace, snapshot: &Snapshot, stack: &mut NamedStack) {
        let is_in_kernel = !snapshot.kernel.is_empty();
        stack.frames.clear();
        stack.generated.clear();
        stack.frames.extend(is_in_kernel.then(|| self.symbols.by_name(KERNEL_MODULE, KERNEL_MODULE)));
        // A thread that has given up its memory, on its way out or to another program, is the kernel's alone.
        stack.is_complete = is_in_kernel;
        let Some(registers) = snapshot.registers.filter(|_| !is_in_kernel || !snapshot.stack.is_empty())
        else {
            return;
        };
        space.ensure_loaded();
        if space.mappings.at(registers.instruction_pointer()).is_none() {
            if is_in_kernel {
                return;
            }
            space.mappings.invalidate();
            space.ensure_loaded();
        }
        let had_runtime = space.has_found_runtime();
        self.walk(space, snapshot, registers, stack);
        if !had_runtime && self.find_runtime(space, &stack.frames[is_in_kernel.into()..], stack.is_complete) {
            stack.frames.truncate(is_in_kernel.into());
            stack.generated.clear();
            self.walk(space, snapshot, registers, stack);
        }
        // A thread that has yet to leave the call that made it has no other frame.
        let is_clone = |frame| self.symbols.name_of(frame).trim_start_matches('_').starts_with("clone");
        stack.is_complete |= self.walker.frames().len() == 1 && stack.frames.last().is_some_and(is_clone);
    }

    /// The function at `address`.
    pub fn function_at(
        &mut self,
        space: &mut AddressSpace,
        address: RunAddress,
        time_ns: u64,
    ) -> Id<Function> {
        self.name_native(space, address, time_ns).0.function
    }

    /// Unwinds `snapshot` from `registers`, and adds its frames to `stack`.
    fn walk(
        &mut self,
        space: &mut AddressSpace,
        snapshot: &Snapshot,
        registers: Registers,
        stack: &mut NamedStack,
    ) {
        let AddressSpace { mappings, walks, runtime, .. } = space;
        let runtime = runtime.as_mut().and_then(|it| it.as_mut().ok()).map(|it| it.for_batch(self.batch));
        stack.is_complete = self.walker.walk(snapshot, registers, mappings, &self.images, walks, runtime);
        self.name_walk(space, snapshot, stack);
    }

    /// Attaches to the runtime whose interpreter is among the native `frames` of the last walk, or beyond its cut,
    /// or that has generated code, and tells whether there is one that can be read.
    fn find_runtime(&self, space: &mut AddressSpace, frames: &[StackFrame], is_complete: bool) -> bool {
        let found = (frames.iter().zip(self.walker.frames()))
            .find_map(|(frame, unwound)| Some((self.symbols.language_of(frame)?, unwound.address)));
        let found = found.or_else(|| space.library_runtime.take());
        if let Some((language, address)) =
            found.or_else(|| (!is_complete).then(|| space.interpreter_under_cut(&self.images))?)
        {
            space.attach_runtime(language, address, &self.images);
        }
        space.runtime().is_some()
    }

    /// Adds the frames of the last walk to `stack`, with a script's functions in place of its runtime's.
    fn name_walk(&mut self, space: &mut AddressSpace, snapshot: &Snapshot, stack: &mut NamedStack) {
        let mut mixed = std::mem::take(&mut self.mixed);
        let native = NativeStack {
            tid: snapshot.tid,
            frames: self.walker.frames(),
            registers: self.walker.preserved_registers(),
            bytes: snapshot.stack,
            is_complete: stack.is_complete,
        };
        match space.runtime() {
            Some(runtime) => runtime.for_batch(self.batch).mix_frames(&native, &mut mixed),
            None => mixed.extend((0..native.frames.len()).map(MixedFrame::Native)),
        }
        for frame in mixed.drain(..) {
            match frame {
                MixedFrame::Native(index) => {
                    self.add_native(space, self.walker.frames()[index].address, snapshot, stack)
                }
                MixedFrame::Script { function, line } => {
                    stack.frames.push(self.symbols.in_script(&function, line))
                }
                MixedFrame::Collector => {
                    stack
                        .frames
                        .extend(space.runtime().map(|runtime| self.symbols.in_collector(runtime.language)));
                }
            }
        }
        self.mixed = mixed;
    }

    /// Adds the native frame at `address` to `stack`, unless it is a runtime's trampoline.
    fn add_native(
        &mut self,
        space: &mut AddressSpace,
        address: RunAddress,
        snapshot: &Snapshot,
        stack: &mut NamedStack,
    ) {
        let (frame, is_generated) = self.name_native(space, address, snapshot.time_ns);
        if is_generated {
            let mut runtime = space.runtime().filter(|_| !stack.frames.is_empty());
            if runtime
                .as_mut()
                .is_some_and(|it| it.for_batch(self.batch).is_trampoline(self.symbols.name_of(&frame)))
            {
                return;
            }
            stack.generated.push((stack.frames.len(), address));
        }
        stack.frames.push(frame);
    }

    /// The frame at `address`, and whether that lies in generated code.
    fn name_native(
        &mut self,
        space: &mut AddressSpace,
        address: RunAddress,
        time_ns: u64,
    ) -> (StackFrame, bool) {
        let frame = match space.mappings.backing_at(address, &self.images) {
            Some(Backing::Image(image, bias)) => {
                let frame = self.symbols.in_image(image, *bias, bias.linked(address));
                self.symbols.prepare_lines(frame.function, image, bias.linked(address));
                frame
            }
            Some(Backing::Generated) => {
                let generated = space.open_generated(&self.images);
                let known = generated.and_then(|generated| generated.look_up(address, time_ns, self.batch));
                return (self.symbols.in_generated(address, known), true);
            }
            Some(Backing::Unreadable(path)) => self.symbols.in_unreadable(path),
            None => self.symbols.unknown(),
        };
        (frame, false)
    }
}
