//! Go's own table of functions, which even a stripped Go program keeps. Covers Go 1.18 and later.

use super::{Elf, string_at, u32_at, u64_at};
use std::ops::Range;
use std::sync::Arc;
use whycpu_address::LinkAddress;

const MAGIC_1_18: u32 = 0xffff_fff0;
const MAGIC_1_20: u32 = 0xffff_fff1;

/// The flags of a function.
const TOP_FRAME: u8 = 1;
const WRITES_STACK_POINTER: u8 = 2;
const ASSEMBLY: u8 = 4;

/// Where the runtime's structures hold their fields, in bytes.
struct Fields {
    /// In a function's record. After the flags come its tables.
    flags: usize,
    /// In `moduledata`: the base that the tables' offsets count from.
    function_data: usize,
    inlined_call_size: usize,
    /// In an inlined call. After its name comes the address of its call site.
    inlined_name: usize,
}

const FIELDS_1_18: Fields = Fields { flags: 37, function_data: 304, inlined_call_size: 20, inlined_name: 12 };
const FIELDS_1_20: Fields = Fields { flags: 41, function_data: 320, inlined_call_size: 16, inlined_name: 4 };
/// In `moduledata`: the start of the code.
const TEXT_FIELD: usize = 176;

/// The runtime's `pclntab`. Offsets count from its header.
pub(crate) struct GoTable {
    elf: Arc<Elf>,
    file: Range<u64>,
    text: LinkAddress,
    instruction_size: u64,
    count: usize,
    names: usize,
    units: usize,
    files: usize,
    values: usize,
    functions: usize,
    fields: Fields,
    function_data: Option<LinkAddress>,
}

pub(crate) struct GoFunction<'a> {
    table: &'a GoTable,
    /// The runtime's `_func`.
    record: &'a [u8],
    pub addresses: Range<LinkAddress>,
}

impl GoTable {
    pub fn find(elf: &Arc<Elf>) -> Option<Self> {
        let section = elf.section(".gopclntab").or_else(|| elf.section(".data.rel.ro.gopclntab"));
        let address = match section {
            Some(section) => section.addresses.start,
            None => search_header(elf)?,
        };
        let file = elf.layout.locate(address)?;
        let header = elf.read(&file);
        let word = |index: usize| u64_at(header, 8 * index);
        let offset = |index| u32::try_from(word(index)?).ok().map(|offset| offset as usize);
        let fields = match (u32_at(header, 0)?, header.get(7)?) {
            (MAGIC_1_18, 8) => FIELDS_1_18,
            (MAGIC_1_20, 8) => FIELDS_1_20,
            _ => return None,
        };
        let module_data = module_data(elf, address).unwrap_or_default();
        Some(Self {
            text: word(3)
                .filter(|&text| text != 0)
                .or_else(|| u64_at(module_data, TEXT_FIELD))
                .map(LinkAddress)?,
            function_data: u64_at(module_data, fields.function_data).map(LinkAddress),
            fields,
            instruction_size: u64::from(header[6]),
            count: offset(1)?,
            names: offset(4)?,
            units: offset(5)?,
            files: offset(6)?,
            values: offset(7)?,
            functions: offset(8)?,
            elf: elf.clone(),
            file,
        })
    }

    fn bytes(&self) -> &[u8] {
        self.elf.read(&self.file)
    }

    /// Pairs of a function's entry and its record's offset. One more pair ends the last function.
    fn pairs(&self) -> &[[u8; 8]] {
        let pairs = self.bytes().get(self.functions..).unwrap_or_default().as_chunks().0;
        pairs.get(..=self.count).unwrap_or_default()
    }

    fn entry(&self, pair: &[u8; 8]) -> LinkAddress {
        self.text + u64::from(u32_at(pair, 0).unwrap_or(0))
    }

    fn function(&self, index: usize) -> Option<GoFunction<'_>> {
        let [pair, next] = self.pairs().get(index..)?.first_chunk()?;
        let record = self.bytes().get(self.functions + u32_at(pair, 4)? as usize..)?;
        Some(GoFunction { table: self, record, addresses: self.entry(pair)..self.entry(next) })
    }

    pub fn functions(&self) -> impl Iterator<Item = GoFunction<'_>> {
        (0..).map_while(|index| self.function(index))
    }

    pub fn function_at(&self, address: LinkAddress) -> Option<GoFunction<'_>> {
        let after = self.pairs().partition_point(|pair| self.entry(pair) <= address);
        self.function(after.checked_sub(1)?).filter(|function| function.addresses.contains(&address))
    }
}

impl<'a> GoFunction<'a> {
    pub fn name(&self) -> Option<&'a [u8]> {
        string_at(self.table.bytes(), self.table.names + u32_at(self.record, 4)? as usize)
    }

    /// Whether the runtime's own tracebacks end here.
    pub fn is_top_frame(&self) -> bool {
        self.has_flag(TOP_FRAME)
    }

    /// Whether it moves the stack pointer in ways that [`Self::frame_size`] does not describe.
    pub fn switches_stacks(&self) -> bool {
        self.has_flag(WRITES_STACK_POINTER)
    }

    pub fn is_assembly(&self) -> bool {
        self.has_flag(ASSEMBLY)
    }

    fn has_flag(&self, flag: u8) -> bool {
        self.record.get(self.table.fields.flags).is_some_and(|flags| flags & flag != 0)
    }

    /// How far the stack pointer at `address` lies below its value at the entry.
    pub fn frame_size(&self, address: LinkAddress) -> Option<i64> {
        self.values(16).find(|&(end, _)| address < end).map(|(_, size)| size)
    }

    /// The end of each run of instructions, with its line.
    pub fn lines(&self) -> impl Iterator<Item = (LinkAddress, i64)> {
        self.values(24)
    }

    /// The end of each run of instructions, with its source file.
    pub fn files(&self) -> impl Iterator<Item = (LinkAddress, Option<&'a [u8]>)> {
        let (table, unit) = (self.table, u32_at(self.record, 32));
        self.values(20).map(move |(end, number)| {
            let path = || {
                let slot = unit? as usize + u32::try_from(number).ok()? as usize;
                string_at(
                    table.bytes(),
                    table.files + u32_at(table.bytes(), table.units + 4 * slot)? as usize,
                )
            };
            (end, path())
        })
    }

    /// The end of each run of instructions, with the number of the inlined call that it lies in, or -1.
    pub fn inlined_calls(&self) -> impl Iterator<Item = (LinkAddress, i64)> {
        const TABLE: usize = 2;
        let is_present = u32_at(self.record, 28).is_some_and(|count| count as usize > TABLE);
        self.values(if is_present { self.table.fields.flags + 3 + 4 * TABLE } else { usize::MAX })
    }

    /// The name of the function that an inlined call is to, and an address that has the call's position.
    pub fn inlined_call(&self, number: i64) -> Option<(&'a [u8], LinkAddress)> {
        const TREE: usize = 3;
        let GoTable { fields, elf, names, .. } = self.table;
        self.record.get(fields.flags + 2).filter(|&&count| usize::from(count) > TREE)?;
        let tree = u32_at(self.record, fields.flags + 3 + 4 * (u32_at(self.record, 28)? as usize + TREE))?;
        let calls = elf.bytes_at(self.table.function_data?.checked_add(tree.into())?)?;
        let name_field =
            u32::try_from(number).ok()? as usize * fields.inlined_call_size + fields.inlined_name;
        let name = names + u32_at(calls, name_field)? as usize;
        let site = self.addresses.start.checked_add(u32_at(calls, name_field + 4)?.into())?;
        // A later Go may move the fields without changing the magic number.
        let is_sound =
            self.addresses.contains(&site) && self.table.bytes().get(name.checked_sub(1)?) == Some(&0);
        Some((string_at(self.table.bytes(), name).filter(|_| is_sound)?, site))
    }

    /// Decodes the table that the record's `field` points to: pairs of a change in value and a length.
    fn values(&self, field: usize) -> impl Iterator<Item = (LinkAddress, i64)> + use<'a> {
        let table = self.table;
        let bytes = u32_at(self.record, field)
            .filter(|&offset| offset != 0)
            .and_then(|offset| table.bytes().get(table.values + offset as usize..));
        let mut reader = gimli::EndianSlice::new(bytes.unwrap_or_default(), gimli::LittleEndian);
        let mut next = move || u32::try_from(gimli::Reader::read_uleb128(&mut reader).ok()?).ok();
        let Range { start: mut end, end: limit } = self.addresses;
        let (mut value, mut is_first) = (-1i64, true);
        std::iter::from_fn(move || {
            let change = i64::from(next().filter(|&change| change != 0 || is_first)?);
            value = value.wrapping_add(-(change & 1) ^ (change >> 1));
            let length = u64::from(next()?) * table.instruction_size;
            end = end.checked_add(length).filter(|&end| length > 0 && end <= limit)?;
            is_first = false;
            Some((end, value))
        })
    }
}

/// An external linker merges the table of a position-independent program into `.data.rel.ro`.
fn search_header(elf: &Elf) -> Option<LinkAddress> {
    elf.section(".go.buildinfo")?;
    let section = elf.section(".data.rel.ro")?;
    let index = elf
        .read(&section.file)
        .as_chunks::<8>()
        .0
        .iter()
        .position(|word| matches!(word, [0xf0 | 0xf1, 0xff, 0xff, 0xff, 0, 0, 1 | 4, 8]))?;
    section.addresses.start.checked_add(8 * index as u64)
}

/// The runtime's `moduledata`, which begins with a pointer to the table.
fn module_data(elf: &Elf, table: LinkAddress) -> Option<&[u8]> {
    let data = elf.read(&elf.section(".go.module").or_else(|| elf.section(".noptrdata"))?.file);
    let index = data.as_chunks().0.iter().position(|word| u64::from_le_bytes(*word) == table.0)?;
    Some(&data[8 * index..])
}
