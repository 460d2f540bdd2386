//! V8's builtins: machine code that its own compilers made when it was built. It lies in the executable, and has no
//! unwind tables. The interpreter is a builtin for each bytecode, its *handler*.

use super::emulate::{self, Exit};
use rustc_hash::FxHashMap;
use whycpu_address::LinkAddress;
use whycpu_symbols::Image;

const PREFIX: &str = "Builtins_";
/// How the names of the builtins begin that build the frames of Ignition and Sparkplug, and work in them.
const OF_BYTECODE: &[&str] = &["Interpreter", "Baseline"];
/// How the names of those begin that only lead from a caller to its callee.
const OF_CALLS: &[&str] = &[
    "Adaptor",
    "CEntry",
    "CallApiCallback",
    "CallBoundFunction",
    "CallForwardVarargs",
    "CallFunction",
    "CallVarargs",
    "CallWith",
    "Call_",
    "Construct",
    "FastConstruct",
    "JSBuiltinsConstructStub",
    "JSConstruct",
    "JSEntry",
    "JSRunMicrotasksEntry",
    "ResumeGeneratorTrampoline",
];
/// `call rcx; mov r12, [rbp - 32]`: the interpreter calls a handler, and reloads its bytecode when one returns.
const INTERPRETER_CALL: [u8; 6] = [0xff, 0xd1, 0x4c, 0x8b, 0x65, 0xe0];
/// The table starts afresh at this size, so that memory stays flat in a long run.
const MAX_PLACES: usize = 100_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Handler,
    /// The interpreter waits there for its handlers to return.
    Interpreter,
    /// If it has a frame of JavaScript, that is the frame of a function's bytecode.
    OfBytecode,
    OfCalls,
    /// It does work of its own, as `Array.prototype.sort` or an inline cache does.
    Other,
}

/// What is known of the instructions of builtins, by their address and whether they follow a call.
pub(super) struct Builtins {
    /// The name of the file that holds them.
    module: String,
    places: FxHashMap<(LinkAddress, bool), Option<(Kind, Exit)>>,
}

impl Builtins {
    pub fn of(image: &Image) -> Self {
        Self { module: image.module_name().to_owned(), places: FxHashMap::default() }
    }

    /// Describes a frame that will go on at `next` in `image`, if it is a builtin's.
    pub fn at(&mut self, image: &Image, next: LinkAddress, is_caller: bool) -> Option<(Kind, Exit)> {
        if image.module_name() != self.module {
            return None;
        }
        if self.places.len() >= MAX_PLACES {
            self.places.clear();
        }
        *self.places.entry((next, is_caller)).or_insert_with(|| {
            // The deoptimizer builds whole frames that return to the start of a builtin.
            if is_caller && image.function_at(next).is_some_and(|function| function.start == next) {
                let kind = kind_of(image.known_name(next)?.strip_prefix(PREFIX)?);
                return Some((
                    if kind == Kind::OfBytecode { Kind::Interpreter } else { Kind::OfCalls },
                    Exit::Framed,
                ));
            }
            let kind = match image.known_name(next - u64::from(is_caller)) {
                _ if image.bytes_at(next - 2).is_some_and(|code| code.starts_with(&INTERPRETER_CALL)) => {
                    Kind::Interpreter
                }
                Some(name) => kind_of(name.strip_prefix(PREFIX)?),
                // Builtins are not exported, so a stripped file has no names for them.
                None => Kind::Other,
            };
            Some((
                kind,
                emulate::exit(|address| image.bytes_at(LinkAddress(address)), next.0, is_caller, true),
            ))
        })
    }
}

fn kind_of(name: &str) -> Kind {
    let is_among = |starts: &[&str]| starts.iter().any(|start| name.starts_with(start));
    if name.ends_with("Handler") {
        Kind::Handler
    } else if is_among(OF_BYTECODE) {
        Kind::OfBytecode
    } else if is_among(OF_CALLS) {
        Kind::OfCalls
    } else {
        Kind::Other
    }
}
