//! Where each version of CPython keeps what is read of it. Offsets are in bytes, on a 64-bit machine.

use crate::runtime::Unsupported;
use whycpu_address::LoadBias;
use whycpu_symbols::Image;

const SUPPORTED: &str = "CPython 3.10 to 3.15";

#[derive(Clone, Copy, Default)]
pub(super) struct Layout {
    pub minor: u8,
    pub is_free_threaded: bool,
    /// The address of `_PyRuntime`.
    pub runtime: u64,
    pub types: Types,
    pub first_interpreter: u64,
    pub next_interpreter: u64,
    pub first_thread: u64,
    /// Until 3.11 the GIL lies in the runtime; later an interpreter points to it.
    pub gil: u64,
    pub thread: ThreadFields,
    pub frame: FrameFields,
    pub code: CodeFields,
    pub object_type: u64,
    pub ascii_header: u64,
}

/// The addresses of type objects.
#[derive(Clone, Copy, Default)]
pub(super) struct Types {
    pub code: u64,
    pub frame: u64,
    pub bytes: u64,
    pub text: u64,
}

#[derive(Clone, Copy, Default)]
pub(super) struct ThreadFields {
    pub next: u64,
    /// The innermost frame; in 3.11 and 3.12, a record on the C stack that points to it.
    pub frame: u64,
    /// The kernel's id of the thread; in 3.10, its `pthread_t`.
    pub id: u64,
}

#[derive(Clone, Copy, Default)]
pub(super) struct FrameFields {
    pub previous: u64,
    pub code: u64,
    /// The address of the current instruction; in 3.10, its number.
    pub instruction: u64,
    pub owner: u64,
    pub locals: u64,
}

#[derive(Clone, Copy, Default)]
pub(super) struct CodeFields {
    pub file: u64,
    pub name: u64,
    pub line_table: u64,
    pub first_line: u64,
    /// The instructions; in 3.10, a pointer to a bytes object that holds them.
    pub bytecode: u64,
    /// A pointer to each thread's copy of them, or 0.
    pub copies: u64,
}

impl Layout {
    pub fn of(image: &Image, bias: LoadBias) -> Result<Self, Unsupported> {
        let read = || {
            let symbol = |name| image.symbol(name);
            // `Py_Version` came with 3.11, and `PyIter_Send` with 3.10.
            let minor = match symbol("Py_Version") {
                Some(version) => *image.bytes_at(version)?.get(2)?,
                None => symbol("PyIter_Send").and(Some(10))?,
            };
            let runtime = symbol("_PyRuntime")?;
            let fields = Self::fixed(minor).or_else(|| Self::published(minor, image.bytes_at(runtime)?))?;
            let loaded = |name| Some(bias.loaded(symbol(name)?).0);
            let types = Types {
                code: loaded("PyCode_Type")?,
                frame: loaded("PyFrame_Type")?,
                bytes: loaded("PyBytes_Type")?,
                text: loaded("PyUnicode_Type")?,
            };
            Some(Self { minor, runtime: bias.loaded(runtime).0, types, ..fields })
        };
        read().ok_or(Unsupported(SUPPORTED))
    }

    /// The layouts of 3.10, 3.11 and 3.12, which publish none.
    fn fixed(minor: u8) -> Option<Self> {
        let of = |offsets: [u64; 3]| offsets.get(usize::from(minor).checked_sub(10)?).copied();
        Some(Self {
            first_interpreter: of([32, 40, 40])?,
            next_interpreter: 0,
            first_thread: of([8, 16, 72])?,
            gil: of([352, 360, 384])?,
            thread: ThreadFields { next: 8, frame: of([24, 56, 56])?, id: of([176, 160, 144])? },
            frame: FrameFields {
                previous: of([24, 48, 8])?,
                code: of([32, 32, 0])?,
                instruction: of([96, 56, 56])?,
                owner: of([0, 69, 70])?,
                locals: of([352, 72, 72])?,
            },
            code: CodeFields {
                file: of([104, 112, 112])?,
                name: of([112, 128, 128])?,
                line_table: of([120, 136, 136])?,
                first_line: of([40, 72, 68])?,
                bytecode: of([48, 184, 192])?,
                copies: 0,
            },
            object_type: 8,
            ascii_header: of([48, 48, 40])?,
            ..Self::default()
        })
    }

    /// From 3.13 on, the runtime begins with `_Py_DebugOffsets`, whose own layout changes with each version. Each
    /// list has the indexes of one of its words in 3.13, 3.14 and 3.15.
    fn published(minor: u8, runtime: &[u8]) -> Option<Self> {
        let words = runtime.strip_prefix(b"xdebugpy")?.as_chunks::<8>().0;
        let word =
            |index: usize| Some(u64::from_le_bytes(*words.get(index)?)).filter(|&offset| offset < 1 << 24);
        let of = |indexes: [usize; 3]| word(*indexes.get(usize::from(minor).checked_sub(13)?)?);
        Some(Self {
            is_free_threaded: word(1)? != 0,
            first_interpreter: word(4)?,
            next_interpreter: word(7)?,
            first_thread: word(8)?,
            gil: of([13, 14, 14])?,
            thread: ThreadFields { next: of([20, 23, 23])?, frame: of([22, 25, 25])?, id: of([24, 27, 30])? },
            frame: FrameFields {
                previous: of([28, 31, 39])?,
                code: of([29, 32, 40])?,
                instruction: of([30, 33, 41])?,
                owner: of([32, 35, 43])?,
                locals: of([31, 34, 42])?,
            },
            code: CodeFields {
                file: of([34, 39, 47])?,
                name: of([36, 41, 49])?,
                line_table: of([37, 42, 50])?,
                first_line: of([38, 43, 51])?,
                bytecode: of([42, 47, 55])?,
                copies: of([usize::MAX, 48, 56]).unwrap_or(0),
            },
            object_type: of([44, 50, 58])?,
            ascii_header: of([69, 79, 91])?,
            ..Self::default()
        })
    }
}
