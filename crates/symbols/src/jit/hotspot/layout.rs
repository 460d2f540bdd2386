//! Where HotSpot keeps what, as the tables that it exports for debuggers tell (`runtime/vmStructs.hpp`).

use crate::elf::{string_at, u64_at};
use crate::image::Image;
use rustc_hash::FxHashMap;
use whycpu_address::{LoadBias, RunAddress};
use whycpu_os::process::ReadMemory;

/// The table of fields. A JVM that lacks it is not HotSpot.
pub(super) const FIELD_TABLE: &str = "gHotSpotVMStructs";
/// HotSpot's tables have about 40 KB.
const MAX_TABLE_BYTES: usize = 256 << 10;

/// The offsets of fields and the sizes of types, in bytes.
#[derive(Debug)]
pub(super) struct JvmLayout {
    pub heaps: Heaps,
    pub heap_memory: u64,
    pub heap_segment_map: u64,
    pub heap_log2_segment_size: u64,
    pub space_low: u64,
    pub space_high: u64,
    pub block_header_size: u64,
    pub blob_name: u64,
    pub blob_code: BlobCode,
    pub blob_data_offset: u64,
    pub nmethod_method: u64,
    pub nmethod_compile_id: u64,
    pub method_constants: u64,
    pub constants_pool: u64,
    pub constants_name_index: u64,
    pub constants_signature_index: u64,
    pub pool_size: u64,
    pub pool_holder: u64,
    pub class_name: u64,
    pub symbol_length: u64,
    pub symbol_body: u64,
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
    pub fn read(memory: &dyn ReadMemory, image: &Image, bias: LoadBias) -> Option<Self> {
        let variable = |name: &str| memory.word(bias.loaded(image.exported_symbol(name)?));
        let text = |entry: &[u8], column: u64| {
            let bytes = image.bytes_at(bias.linked(RunAddress(u64_at(entry, column as usize)?)))?;
            str::from_utf8(string_at(bytes, 0)?).ok()
        };
        let table = |name: &str, stride: &str| {
            let mut bytes = vec![0; MAX_TABLE_BYTES];
            let stride = variable(stride).filter(|&stride| stride > 0)? as usize;
            let entries = memory.read_some(RunAddress(variable(name)?), &mut bytes).chunks_exact(stride);
            Some(entries.map(<[u8]>::to_vec).collect::<Vec<_>>())
        };

        let [kind, name, offset, address] = ["TypeName", "FieldName", "Offset", "Address"]
            .map(|column| variable(&format!("gHotSpotVMStructEntry{column}Offset")));
        let fields: FxHashMap<_, _> = table(FIELD_TABLE, "gHotSpotVMStructEntryArrayStride")?
            .iter()
            .map_while(|entry| {
                // A static field has an address, and any other an offset.
                let place = u64_at(entry, offset? as usize)? | u64_at(entry, address? as usize)?;
                Some(((text(entry, kind?)?, text(entry, name?)?), place))
            })
            .collect();
        let [kind, size] =
            ["TypeName", "Size"].map(|column| variable(&format!("gHotSpotVMTypeEntry{column}Offset")));
        let sizes: FxHashMap<_, _> = table("gHotSpotVMTypes", "gHotSpotVMTypeEntryArrayStride")?
            .iter()
            .map_while(|entry| Some((text(entry, kind?)?, u64_at(entry, size? as usize)?)))
            .collect();

        let field = |kind, name| fields.get(&(kind, name)).copied();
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
            block_header_size: *sizes.get("HeapBlock")?,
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
            pool_size: *sizes.get("ConstantPool")?,
            pool_holder: field("ConstantPool", "_pool_holder")?,
            class_name: field("Klass", "_name")?,
            symbol_length: field("Symbol", "_length")?,
            symbol_body: field("Symbol", "_body").or(field("Symbol", "_body[0]"))?,
        })
    }
}
