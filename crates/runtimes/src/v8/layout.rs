//! Where one build of V8 keeps what is read. It publishes most of that for debuggers, as `v8dbg_*` constants.

use crate::runtime::Unsupported;
use whycpu_symbols::Image;

const UNSUPPORTED: Unsupported = Unsupported("Node 20, 22, 24 and 26 on x86-64, without compressed pointers");

/// What V8 does not publish, and what differs between its versions.
#[derive(Clone, Copy)]
pub(super) struct Version {
    pub major: u32,
    minor: u32,
    /// How many bytecodes there are.
    pub bytecodes: usize,
    pub regexp_kind: u32,
}

/// Those of Node 20, 22, 24 and 26.
const VERSIONS: [Version; 4] = [
    Version { major: 11, minor: 3, bytecodes: 198, regexp_kind: 3 },
    Version { major: 12, minor: 4, bytecodes: 203, regexp_kind: 3 },
    Version { major: 13, minor: 6, bytecodes: 208, regexp_kind: 3 },
    Version { major: 14, minor: 6, bytecodes: 212, regexp_kind: 4 },
];

/// The instance types that tell objects apart.
pub(super) struct Types {
    pub first_nonstring: u16,
    pub map: u16,
    pub shared: u16,
    pub scope_info: u16,
    pub script: u16,
    pub bytecode: u16,
    pub interpreter_data: u16,
    pub code: u16,
    pub stream: u16,
    pub regexp: u16,
    /// `ByteArray`, and `TrustedByteArray` where there is one.
    pub byte_arrays: [u16; 2],
}

/// The offsets in a `Code`, which describes machine code that lies in an `InstructionStream`.
pub(super) struct CodeFields {
    /// The `DeoptimizationData` of optimized code, or the bytecode of Sparkplug's.
    pub data: u64,
    pub positions: u64,
    pub start: u64,
    pub flags: u64,
    pub size: u64,
    /// The size of the stream's header.
    pub stream_header: u64,
    pub kind_mask: u32,
    /// Sparkplug's kind. Maglev's and TurboFan's follow it.
    pub baseline_kind: u32,
}

/// The indices in a `DeoptimizationData`.
pub(super) struct DeoptimizationIndices {
    pub literals: usize,
    pub id: usize,
    pub shared: usize,
    /// The offset of the first deoptimization exit follows.
    pub inlinings: usize,
}

pub(super) struct Layout {
    pub version: Version,
    pub types: Types,
    pub code: CodeFields,
    pub deoptimization: DeoptimizationIndices,
    pub map_type: u64,
    pub function_shared: u64,
    pub shared_name: u64,
    pub shared_script: u64,
    /// How many words of a `ScopeInfo` come before its variables, without the map.
    pub scope_header_words: u64,
    pub script_name: u64,
    pub script_source: u64,
    pub bytecode_positions: u64,
    pub bytecode_header: u64,
}

impl Layout {
    /// Reads that of the V8 in `image`.
    pub fn read(image: &Image) -> Result<Self, Unsupported> {
        Self::published(image).filter(|_| cfg!(target_arch = "x86_64")).ok_or(UNSUPPORTED)
    }

    fn published(image: &Image) -> Option<Self> {
        let value_at = |address| image.bytes_at(address)?.first_chunk().copied().map(u32::from_ne_bytes);
        let part = |name| value_at(image.symbol(&format!("_ZN2v88internal7Version6{name}_E"))?);
        let found = (part("major")?, part("minor")?);
        let version = VERSIONS.into_iter().find(|it| (it.major, it.minor) == found)?;
        let constants = image.symbols_starting_with("v8dbg_");
        // The name of a field or a type goes on after `__` with its C++ type, which changes often.
        let constant = |name: &str| {
            let is_meant = |full: &str| {
                full["v8dbg_".len()..]
                    .strip_prefix(name)
                    .is_some_and(|it| it.is_empty() || it.starts_with("__"))
            };
            value_at(constants.iter().find(|(full, _)| is_meant(full))?.1)
        };
        let small = |name: &str| u16::try_from(constant(name)?).ok();
        let field = |name: &str| small(&format!("class_{name}")).map(u64::from);
        let kind = |name: &str| small(&format!("type_{name}"));
        let index = |name: &str| small(&format!("DeoptimizationData{name}Index")).map(usize::from);
        constant("TaggedSize").filter(|&bytes| bytes == 8)?;
        Some(Self {
            version,
            types: Types {
                first_nonstring: small("FirstNonstringType")?,
                map: kind("Map")?,
                shared: kind("SharedFunctionInfo")?,
                scope_info: kind("ScopeInfo")?,
                script: kind("Script")?,
                bytecode: kind("BytecodeArray")?,
                interpreter_data: kind("InterpreterData")?,
                code: kind("Code")?,
                stream: kind("InstructionStream")?,
                regexp: kind("JSRegExp")?,
                byte_arrays: [kind("ByteArray")?, kind("TrustedByteArray").or(kind("ByteArray"))?],
            },
            // Only V8 11 publishes the first two, and only later versions the next three.
            code: CodeFields {
                data: field("Code__deoptimization_data").unwrap_or(8),
                positions: field("Code__source_position_table").unwrap_or(16),
                start: field("Code__instruction_start").unwrap_or(40),
                flags: field("Code__flags").unwrap_or(48),
                size: field("Code__instruction_size").unwrap_or(56),
                stream_header: field("InstructionStream__instruction_start")?,
                kind_mask: constant("CodeKindFieldMask")?,
                baseline_kind: constant("CodeKindBaseline")?,
            },
            deoptimization: DeoptimizationIndices {
                literals: index("LiteralArray")?,
                id: index("OptimizationId")?,
                shared: index("SharedFunctionInfo").or(index("WrappedSharedFunctionInfo"))?,
                inlinings: index("InliningPositions")?,
            },
            map_type: field("Map__instance_type")?,
            function_shared: field("JSFunction__shared")?,
            shared_name: field("SharedFunctionInfo__name_or_scope_info")?,
            shared_script: field("SharedFunctionInfo__script")
                .or(field("SharedFunctionInfo__script_or_debug_info"))?,
            scope_header_words: small("scopeinfo_idx_first_vars")?.into(),
            script_name: field("Script__name")?,
            script_source: field("Script__source")?,
            bytecode_positions: if version.major == 11 { 32 } else { 24 },
            bytecode_header: field("BytecodeArray__data")?,
        })
    }
}
