//! The tables in which HotSpot describes its own types for debuggers (`runtime/vmStructs.hpp`).

use crate::elf::{string_at, u64_at};
use crate::image::Image;
use rustc_hash::FxHashMap;
use whycpu_address::{LoadBias, RunAddress};
use whycpu_os::process::ReadMemory;

/// The table of fields. A JVM that lacks it is not HotSpot.
pub(super) const FIELD_TABLE: &str = "gHotSpotVMStructs";
/// Each of HotSpot's tables has about 40 KB.
const MAX_TABLE_BYTES: usize = 128 << 10;

/// The fields and sizes of the C++ types of one running JVM.
pub struct VmStructs<'a> {
    memory: &'a dyn ReadMemory,
    image: &'a Image,
    bias: LoadBias,
    fields: FxHashMap<(&'a str, &'a str), u64>,
    sizes: FxHashMap<&'a str, u64>,
}

impl<'a> VmStructs<'a> {
    /// Reads the tables of the `libjvm.so` in `image`, which is loaded with `bias`.
    pub fn read(memory: &'a dyn ReadMemory, image: &'a Image, bias: LoadBias) -> Option<Self> {
        let mut vm = Self { memory, image, bias, fields: FxHashMap::default(), sizes: FxHashMap::default() };
        let variable = |name: &str| memory.word(bias.loaded(image.exported_symbol(name)?));

        let [kind, name, offset, address] = ["TypeName", "FieldName", "Offset", "Address"]
            .map(|column| variable(&format!("gHotSpotVMStructEntry{column}Offset")));
        vm.fields = vm.rows(variable(FIELD_TABLE)?, variable("gHotSpotVMStructEntryArrayStride")?, |row| {
            // A static field has an address, and any other an offset.
            let place = u64_at(row, offset? as usize)? | u64_at(row, address? as usize)?;
            Some(((vm.text(row, kind?)?, vm.text(row, name?)?), place))
        });
        let [kind, size] =
            ["TypeName", "Size"].map(|column| variable(&format!("gHotSpotVMTypeEntry{column}Offset")));
        vm.sizes =
            vm.rows(variable("gHotSpotVMTypes")?, variable("gHotSpotVMTypeEntryArrayStride")?, |row| {
                Some((vm.text(row, kind?)?, u64_at(row, size? as usize)?))
            });
        Some(vm)
    }

    /// The offset of a field in its type, or the address of a static one.
    pub fn field(&self, kind: &str, name: &str) -> Option<u64> {
        self.fields.get(&(kind, name)).copied()
    }

    /// The size of a type in bytes.
    pub fn size(&self, kind: &str) -> Option<u64> {
        self.sizes.get(kind).copied()
    }

    /// The address of the variable behind each `-XX` flag, by the flag's name.
    pub fn flags(&self) -> Option<FxHashMap<&'a str, u64>> {
        let kind = if self.size("JVMFlag").is_some() { "JVMFlag" } else { "Flag" };
        let (name, address) = (self.field(kind, "_name")?, self.field(kind, "_addr")?);
        let table = self.memory.word(RunAddress(self.field(kind, "flags")?))?;
        Some(self.rows(table, self.size(kind)?, |row| {
            Some((self.text(row, name)?, u64_at(row, address as usize)?))
        }))
    }

    /// The rows of the table at `start`, up to the first that `parse` refuses.
    fn rows<T, C: FromIterator<T>>(&self, start: u64, stride: u64, parse: impl Fn(&[u8]) -> Option<T>) -> C {
        let mut bytes = vec![0; MAX_TABLE_BYTES];
        let bytes = self.memory.read_some(RunAddress(start), &mut bytes);
        bytes.chunks_exact(stride.max(1) as usize).map_while(parse).collect()
    }

    /// The string constant that a `column` of a `row` points to.
    fn text(&self, row: &[u8], column: u64) -> Option<&'a str> {
        let bytes = self.image.bytes_at(self.bias.linked(RunAddress(u64_at(row, column as usize)?)))?;
        str::from_utf8(string_at(bytes, 0)?).ok()
    }
}
