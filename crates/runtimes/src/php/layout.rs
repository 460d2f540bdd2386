//! Where each version of PHP keeps what is read of it. Offsets are in bytes, on a 64-bit machine.

use crate::runtime::Unsupported;
use whycpu_address::LoadBias;
use whycpu_symbols::Image;

const SUPPORTED: &str = "PHP 8.1 to 8.5, built without thread safety";
/// The build ids that extensions of 8.1 to 8.5 must match, each of which stands for one layout.
const BUILD_IDS: [&[u8]; 5] =
    [b"API20210902,NTS", b"API20220829,NTS", b"API20230831,NTS", b"API20240924,NTS", b"API20250925,NTS"];

/// The fields of a frame, `zend_execute_data`.
pub(super) mod frame {
    pub const OPLINE: u64 = 0;
    pub const RESULT: u64 = 16;
    pub const FUNCTION: u64 = 24;
    pub const CALL_INFO: u64 = 40;
    pub const PREVIOUS: u64 = 48;
}

#[derive(Clone, Copy)]
pub(super) struct Layout {
    /// The address of the pointer to the innermost frame.
    pub current_frame: u64,
    /// The address of the pointer to the newest block of the compiler's arena.
    pub arena: u64,
    /// The fields of an op array: the number of its oplines, their address, and their count of references.
    pub length: u64,
    pub oplines: u64,
    pub references: u64,
    /// The first line follows this field.
    pub file: u64,
}

impl Layout {
    pub fn of(image: &Image, bias: LoadBias) -> Result<Self, Unsupported> {
        let read = || {
            let constants = image.section_bytes(".rodata")?;
            let version = memchr::memmem::find_iter(constants, b"API20")
                .find_map(|start| BUILD_IDS.iter().position(|id| constants[start..].starts_with(id)))?;
            let of = |offsets: [u64; 5]| offsets[version];
            let global = |name, field| bias.loaded(image.exported_symbol(name)?).0.checked_add(field);
            Some(Self {
                current_frame: global("executor_globals", of([488, 488, 488, 488, 512]))?,
                arena: global("compiler_globals", of([328, 328, 328, 360, 360]))?,
                length: of([68, 80, 76, 96, 96]),
                oplines: of([72, 88, 80, 104, 104]),
                references: of([112, 120, 112, 136, 136]),
                file: of([144, 152, 144, 168, 168]),
            })
        };
        read().ok_or(Unsupported(SUPPORTED))
    }
}
