//! Where HotSpot keeps its generated code and the names of its methods.

use super::vm_structs::VmStructs;

/// The offsets of fields and the sizes of types, in bytes.
#[derive(Debug)]
pub struct JvmLayout {
    pub(super) heaps: Heaps,
    pub(super) heap_memory: u64,
    pub(super) heap_segment_map: u64,
    pub(super) heap_log2_segment_size: u64,
    pub(super) space_low: u64,
    pub(super) space_high: u64,
    pub(super) block_header_size: u64,
    pub(super) block_used: u64,
    pub(super) blob_name: u64,
    pub(super) blob_code: BlobCode,
    pub(super) blob_data_offset: u64,
    pub(super) nmethod_method: u64,
    pub(super) nmethod_compile_id: u64,
    pub(super) method_constants: u64,
    pub(super) constants_pool: u64,
    pub(super) constants_name_index: u64,
    pub(super) constants_signature_index: u64,
    pub(super) pool_size: u64,
    pub(super) pool_holder: u64,
    pub(super) class_name: u64,
    pub(super) symbol_length: u64,
    pub(super) symbol_body: u64,
}

/// The variable that leads to the code heaps.
#[derive(Debug)]
pub(super) enum Heaps {
    /// In Java 8 it points to the only one.
    One(u64),
    /// It points to an array, which has these fields.
    Array { variable: u64, length: u64, data: u64 },
}

/// The field of a blob that tells where its code begins.
#[derive(Debug)]
pub(super) enum BlobCode {
    Pointer(u64),
    Offset(u64),
}

impl JvmLayout {
    /// `None` if the tables lack a field that every known version has.
    pub fn of(vm: &VmStructs) -> Option<Self> {
        let field = |kind, name| vm.field(kind, name);
        let heaps = match field("CodeCache", "_heaps") {
            Some(variable) => Heaps::Array {
                variable,
                length: field("GrowableArrayBase", "_len").or(field("GenericGrowableArray", "_len"))?,
                data: field("GrowableArray<int>", "_data")?,
            },
            None => Heaps::One(field("CodeCache", "_heap")?),
        };
        Some(Self {
            heaps,
            heap_memory: field("CodeHeap", "_memory")?,
            heap_segment_map: field("CodeHeap", "_segmap")?,
            heap_log2_segment_size: field("CodeHeap", "_log2_segment_size")?,
            space_low: field("VirtualSpace", "_low")?,
            space_high: field("VirtualSpace", "_high")?,
            block_header_size: vm.size("HeapBlock")?,
            block_used: field("HeapBlock::Header", "_used")?,
            blob_name: field("CodeBlob", "_name")?,
            blob_code: (field("CodeBlob", "_code_begin").map(BlobCode::Pointer)).or(field(
                "CodeBlob",
                "_code_offset",
            )
            .map(BlobCode::Offset))?,
            blob_data_offset: field("CodeBlob", "_data_offset")?,
            nmethod_method: field("nmethod", "_method").or(field("CompiledMethod", "_method"))?,
            nmethod_compile_id: field("nmethod", "_compile_id")?,
            method_constants: field("Method", "_constMethod")?,
            constants_pool: field("ConstMethod", "_constants")?,
            constants_name_index: field("ConstMethod", "_name_index")?,
            constants_signature_index: field("ConstMethod", "_signature_index")?,
            pool_size: vm.size("ConstantPool")?,
            pool_holder: field("ConstantPool", "_pool_holder")?,
            class_name: field("Klass", "_name")?,
            symbol_length: field("Symbol", "_length")?,
            symbol_body: field("Symbol", "_body").or(field("Symbol", "_body[0]"))?,
        })
    }
}
