//! Where each version of Ruby keeps what is read of it. Offsets are in bytes, on a 64-bit machine.

use crate::runtime::Unsupported;
use whycpu_address::LoadBias;
use whycpu_symbols::Image;

const SUPPORTED: &str = "Ruby 3.1 to 4.0";
const VERSIONS: [&[u8]; 5] = [b"3.1.", b"3.2.", b"3.3.", b"3.4.", b"4.0."];

/// The fields of a control frame.
pub(super) mod frame {
    pub const COUNTER: u64 = 0;
    pub const STACK_POINTER: u64 = 8;
    pub const ISEQ: u64 = 16;
    pub const ENVIRONMENT: u64 = 32;
}

#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub frame_bytes: u64,
    pub heap_page_bytes: u64,
    /// The fields of an iseq's body: its table of lines, and the iseq of the method that it is written in.
    pub line_table: u64,
    pub local_iseq: u64,
    /// The field of a body that counts its local variables.
    pub locals: u64,
    /// Whether a short string has its length in its flags, and its bytes where others have that.
    pub has_length_in_flags: bool,
    /// The flag of a singleton class.
    pub singleton: u64,
    pub class_fields: ClassFields,
    /// The address of `rb_cObject`.
    pub object_class: u64,
}

/// Where a class keeps its name, and a singleton class its object.
#[derive(Clone, Copy)]
pub(super) enum ClassFields {
    /// Among its instance variables, in a hash table.
    InTable,
    /// Among its instance variables, by its shape. This is the address of `ruby_current_vm_ptr`.
    ByShape(u64),
    /// In the object itself.
    Embedded,
}

impl Layout {
    pub fn of(image: &Image, bias: LoadBias) -> Result<Self, Unsupported> {
        let read = || {
            let text = image.bytes_at(image.exported_symbol("ruby_version")?)?;
            let version = VERSIONS.iter().position(|version| text.starts_with(version))?;
            let of = |values: [u64; 5]| values[version];
            let global = |name| Some(bias.loaded(image.exported_symbol(name)?).0);
            Some(Self {
                frame_bytes: of([64, 64, 56, 56, 56]),
                heap_page_bytes: of([16, 64, 64, 64, 64]) << 10,
                line_table: of([120, 112, 112, 112, 112]),
                local_iseq: of([176, 168, 168, 168, 176]),
                locals: of([240, 232, 232, 232, 240]),
                has_length_in_flags: version == 0,
                singleton: 1 << of([12, 12, 12, 13, 13]),
                class_fields: match version {
                    0 => ClassFields::InTable,
                    1 => ClassFields::ByShape(global("ruby_current_vm_ptr")?),
                    _ => ClassFields::Embedded,
                },
                object_class: global("rb_cObject")?,
            })
        };
        read().ok_or(Unsupported(SUPPORTED))
    }
}
