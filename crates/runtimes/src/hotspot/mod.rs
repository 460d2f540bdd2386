//! HotSpot, the JVM of OpenJDK.
//!
//! Java's frames lie on the native stack, so a sample's copy holds them all as they were at its instant. Only what
//! describes them is read later: the *blobs* of the code cache, and the methods. Neither is moved by the collector.

mod blobs;
mod compiled;
mod emulate;
mod interpreter;
mod jvm;
mod locks;
mod methods;
mod objects;
mod stream;
mod threads;
mod unwind;

use crate::language::Language;
use crate::runtime::{MixedFrame, NativeStack, Runtime, ScriptLock, Target, Unsupported};
use blobs::{Blobs, Contents};
use jvm::Jvm;
use locks::{Locks, THREAD_ADDRESS, THREAD_NAME};
use methods::{LAMBDA_FILE, Methods};
use objects::Objects;
use std::sync::Arc;
use threads::{Threads, anchored_frame_pointer, thread_object};
use unwind::Step;
use whycpu_address::{LoadBias, RunAddress};
use whycpu_symbols::{GeneratedFrame, GeneratedStep, Image};

pub(crate) const JAVA: Language = Language {
    libraries: &["libjvm.so"],
    thread_starters: &[
        "thread_native_entry",
        "java_start(Thread*)",
        "thread_entry",
        "Thread::call_run()",
        "JavaThread::run()",
        "JavaThread::thread_main_inner()",
        "ConcurrentGCThread::run()",
        "call_stub",
    ],
    threading_files: &["Thread.java", LAMBDA_FILE],
    library_folders: &["java/", "jdk/", "sun/", "com/sun/tools/javac/launcher/"],
    collector_functions: &[
        "VM_GenCollect",
        "VM_G1",
        "VM_ParallelGC",
        "VM_SerialGC",
        "VM_SerialCollect",
        "GenCollectedHeap::do_collection",
        "GCTaskThread::run",
    ],
    collector_threads: &["GC Thread", "G1 ", "ZWorker", "Shenandoah", "ParGC", "Gang worker"],
    allocator_functions: &["MemAllocator::", "OptoRuntime::new_"],
    spawning_functions: &["JVM_StartThread"],
    attach: Some(attach),
    ..Language::named("Java")
};

/// The JVM in one process.
struct HotSpot {
    jvm: Jvm,
    batch: u64,
    blobs: Blobs,
    methods: Methods,
    threads: Threads,
    objects: Objects,
    /// `None` until the JVM has generated the stub through which native code calls Java.
    call_stub_return: Option<u64>,
}

fn attach(
    target: Arc<dyn Target>,
    image: &Arc<Image>,
    bias: LoadBias,
) -> Result<Box<dyn Runtime>, Unsupported> {
    Ok(Box::new(HotSpot {
        jvm: Jvm::open(&target, image, bias)?,
        batch: 0,
        blobs: Blobs::default(),
        methods: Methods::default(),
        threads: Threads::new(target),
        objects: Objects::default(),
        call_stub_return: None,
    }))
}

impl Runtime for HotSpot {
    fn refresh(&mut self) {
        self.batch += 1;
    }

    fn unwind(&mut self, tid: u32, frame: &GeneratedFrame) -> Option<GeneratedStep> {
        let Self { jvm, batch, blobs, methods, threads, call_stub_return, .. } = self;
        *call_stub_return = call_stub_return.or_else(|| jvm.pointer(jvm.code.call_stub_return_variable, 0));
        let (batch, call_stub_return) = (*batch, RunAddress((*call_stub_return)?));
        Step { jvm, blobs, methods, batch, call_stub_return, frame }.take(|| {
            anchored_frame_pointer(jvm, threads.with_id(jvm, batch, tid)?, frame.registers.stack_pointer())
        })
    }

    fn mix_frames(&mut self, stack: &NativeStack, frames: &mut Vec<MixedFrame>) {
        stack.replace_scripts(frames, |address, function, position, frames| {
            self.add_methods(address, function, position, frames)
        });
    }

    fn thread_name(&mut self, tid: u32) -> Option<String> {
        let Self { jvm, objects, .. } = self;
        let thread = self.threads.with_id(jvm, self.batch, tid)?;
        let object = thread_object(jvm, thread)?;
        let string = objects.reference(jvm, object, THREAD_NAME)?;
        let name = objects.text(jvm, string)?;
        // A collection may have moved the objects meanwhile, and left others in their place.
        let is_in_place = objects.long(jvm, object, THREAD_ADDRESS) == Some(thread)
            && objects.reference(jvm, object, THREAD_NAME) == Some(string);
        (is_in_place && !name.is_empty()).then_some(name)
    }

    fn awaited_lock(&mut self, tid: u32, _futex: u64, _stack: &[u8]) -> Option<ScriptLock> {
        let Self { jvm, batch, threads, objects, .. } = self;
        let thread = threads.with_id(jvm, *batch, tid)?;
        Locks { jvm, threads, objects, batch: *batch }.awaited_by(thread)
    }
}

impl HotSpot {
    /// Adds the methods of the frame at `address`. An interpreted one has a `Method` for its `function` and a bci for
    /// its `position`. A compiled one has its blob, and the address at which it will go on.
    fn add_methods(
        &mut self,
        address: RunAddress,
        function: u64,
        position: u64,
        frames: &mut Vec<MixedFrame>,
    ) -> Option<()> {
        let Self { jvm, batch, blobs, methods, .. } = self;
        let blob = blobs.at(jvm, methods, *batch, address)?;
        match &blob.contents {
            Contents::Compiled(compiled) if blob.header.address == function => {
                let pc = RunAddress(position);
                compiled.add_frames((jvm, methods, *batch), pc, pc != address, frames);
            }
            Contents::Interpreter(_) => {
                frames.push(methods.at(jvm, *batch, function)?.frame(Some(position as u32)))
            }
            _ => return None,
        }
        Some(())
    }
}
