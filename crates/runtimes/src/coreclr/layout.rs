//! What differs between the versions of the runtime. .NET 8 publishes none of it, and 9 only some.

use whycpu_symbols::Image;

/// What precedes the version in the runtime's library.
const VERSION_MARK: &[u8] = b"@(#)Version ";

pub(super) struct Layout {
    /// Where a `Module` points to its assembly's name, which lies in the metadata.
    pub module_name: u64,
    /// Where a `DynamicMethodDesc` points to its name.
    pub dynamic_name: u64,
    /// How many bits lie below the row of its type, in a `MethodTable`'s second flags.
    pub type_row_shift: u32,
    /// The flag of a `MethodTable` that can be unloaded.
    pub collectible: u32,
    /// Whether a `MethodTable` names the module that holds it, and in an optional slot the one that defines it.
    pub has_module_override: bool,
}

const NET_8: Layout = Layout {
    module_name: 0x108,
    dynamic_name: 24,
    type_row_shift: 16,
    collectible: 0x1000_0000,
    has_module_override: true,
};
const NET_9: Layout = Layout {
    dynamic_name: 32,
    type_row_shift: 8,
    collectible: 0x20_0000,
    has_module_override: false,
    ..NET_8
};
const NET_10: Layout = Layout { module_name: 0xc0, ..NET_9 };

impl Layout {
    /// That of the runtime in `image`, if it is known.
    pub fn of(image: &Image) -> Option<&'static Self> {
        let version = [".data", ".rodata"].into_iter().find_map(|section| {
            let bytes = image.section_bytes(section)?;
            bytes.get(memchr::memmem::find(bytes, VERSION_MARK)? + VERSION_MARK.len()..)
        });
        match version.filter(|_| cfg!(target_arch = "x86_64"))?.split(|&byte| byte == b'.').next()? {
            b"8" => Some(&NET_8),
            b"9" => Some(&NET_9),
            b"10" => Some(&NET_10),
            _ => None,
        }
    }
}
