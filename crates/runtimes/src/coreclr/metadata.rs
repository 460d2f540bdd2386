//! Names methods from an assembly's metadata, whose format is in partition II of ECMA-335.

use crate::pages::Pages;
use crate::runtime::ScriptFunction;
use Column::{Blob, Coded, Fixed, Guid, Row, Text};
use std::ops::Range;

const MAX_NAME_BYTES: u64 = 1024;
const MAX_NESTING: usize = 16;
const MAX_STREAMS: u16 = 8;

const MODULE: usize = 0;
const TYPE_DEF: usize = 2;
const METHOD_DEF: usize = 6;
const NESTED_CLASS: usize = 0x29;

#[derive(Clone, Copy)]
enum Column {
    /// So many bytes.
    Fixed(u64),
    Text,
    Guid,
    Blob,
    /// A row of this table.
    Row(usize),
    /// A row of one of these tables, with so many bits that tell which.
    Coded(u32, &'static [usize]),
}

const TYPE: Column = Coded(2, &[2, 1, 0x1b]);
const METHOD: Column = Coded(1, &[6, 0xa]);
const IMPLEMENTATION: Column = Coded(2, &[0x26, 0x23, 0x27]);
const ATTRIBUTE_OWNER: Column = Coded(
    5,
    &[
        6, 4, 1, 2, 8, 9, 0xa, 0, 0xe, 0x17, 0x14, 0x11, 0x1a, 0x1b, 0x20, 0x23, 0x26, 0x27, 0x28, 0x2a,
        0x2c, 0x2b,
    ],
);

/// The columns of each table. The tables lie end to end, so it takes all of these to find the last.
const TABLES: [&[Column]; NESTED_CLASS + 1] = [
    &[Fixed(2), Text, Guid, Guid, Guid],             // Module
    &[Coded(2, &[0, 0x1a, 0x23, 1]), Text, Text],    // TypeRef
    &[Fixed(4), Text, Text, TYPE, Row(4), Row(6)],   // TypeDef
    &[Row(4)],                                       // FieldPtr
    &[Fixed(2), Text, Blob],                         // Field
    &[Row(6)],                                       // MethodPtr
    &[Fixed(8), Text, Blob, Row(8)],                 // MethodDef
    &[Row(8)],                                       // ParamPtr
    &[Fixed(4), Text],                               // Param
    &[Row(2), TYPE],                                 // InterfaceImpl
    &[Coded(3, &[2, 1, 0x1a, 6, 0x1b]), Text, Blob], // MemberRef
    &[Fixed(2), Coded(2, &[4, 8, 0x17]), Blob],      // Constant
    &[ATTRIBUTE_OWNER, Coded(3, &[6, 0xa]), Blob],   // CustomAttribute
    &[Coded(1, &[4, 8]), Blob],                      // FieldMarshal
    &[Fixed(2), Coded(2, &[2, 6, 0x20]), Blob],      // DeclSecurity
    &[Fixed(6), Row(2)],                             // ClassLayout
    &[Fixed(4), Row(4)],                             // FieldLayout
    &[Blob],                                         // StandAloneSig
    &[Row(2), Row(0x14)],                            // EventMap
    &[Row(0x14)],                                    // EventPtr
    &[Fixed(2), Text, TYPE],                         // Event
    &[Row(2), Row(0x17)],                            // PropertyMap
    &[Row(0x17)],                                    // PropertyPtr
    &[Fixed(2), Text, Blob],                         // Property
    &[Fixed(2), Row(6), Coded(1, &[0x14, 0x17])],    // MethodSemantics
    &[Row(2), METHOD, METHOD],                       // MethodImpl
    &[Text],                                         // ModuleRef
    &[Blob],                                         // TypeSpec
    &[Fixed(2), Coded(1, &[4, 6]), Text, Row(0x1a)], // ImplMap
    &[Fixed(4), Row(4)],                             // FieldRVA
    &[Fixed(8)],                                     // EncLog
    &[Fixed(4)],                                     // EncMap
    &[Fixed(16), Blob, Text, Text],                  // Assembly
    &[Fixed(4)],                                     // AssemblyProcessor
    &[Fixed(12)],                                    // AssemblyOS
    &[Fixed(12), Blob, Text, Text, Blob],            // AssemblyRef
    &[Fixed(4), Row(0x23)],                          // AssemblyRefProcessor
    &[Fixed(12), Row(0x23)],                         // AssemblyRefOS
    &[Fixed(4), Text, Blob],                         // File
    &[Fixed(8), Text, Text, IMPLEMENTATION],         // ExportedType
    &[Fixed(8), Text, IMPLEMENTATION],               // ManifestResource
    &[Row(2), Row(2)],                               // NestedClass
];

pub(super) struct Metadata {
    /// The addresses of the heap of names.
    pub strings: Range<u64>,
    /// A bit for each heap whose offsets take four bytes.
    wide_heaps: u8,
    rows: [u32; 64],
    /// The address of each table.
    starts: [u64; TABLES.len()],
}

impl Metadata {
    pub fn open(pages: &mut Pages, root: u64) -> Option<Self> {
        pages.int(root, 0).filter(|signature| signature.to_le_bytes() == *b"BSJB")?;
        let (header, strings) = (stream(pages, root, "#~")?.start, stream(pages, root, "#Strings")?);
        let (wide_heaps, present) = (pages.byte(header, 6)?, pages.word(header, 8)?);
        let mut metadata = Self { strings, wide_heaps, rows: [0; 64], starts: [0; TABLES.len()] };
        let mut next = header + 24;
        for table in (0..64).filter(|table| present >> table & 1 != 0) {
            metadata.rows[table] = pages.int(next, 0)?;
            next += 4;
        }
        for (table, columns) in TABLES.iter().enumerate() {
            metadata.starts[table] = next;
            next += metadata.width(columns) * u64::from(metadata.rows[table]);
        }
        Some(metadata)
    }

    /// The row of the type that has the method in the row `method`.
    pub fn owner(&self, pages: &mut Pages, method: u32) -> Option<u32> {
        self.last_row_up_to(pages, TYPE_DEF, 5, method)
    }

    /// The method in the row `method`, named as reflection does: `Shop.Cart+Line.Total`.
    pub fn method(&self, pages: &mut Pages, method: u32) -> Option<ScriptFunction> {
        let mut name = format!(".{}", self.text(pages, METHOD_DEF, method, 1)?);
        let mut class = self.owner(pages, method)?;
        for _ in 0..MAX_NESTING {
            name.insert_str(0, &self.text(pages, TYPE_DEF, class, 1)?);
            let nesting = self.last_row_up_to(pages, NESTED_CLASS, 0, class)?;
            if self.cell(pages, NESTED_CLASS, nesting, 0) != Some(class) {
                let space = self.text(pages, TYPE_DEF, class, 2)?;
                let name = if space.is_empty() { name } else { format!("{space}.{name}") };
                return Some(ScriptFunction { name, file: self.text(pages, MODULE, 1, 1)? });
            }
            name.insert(0, '+');
            class = self.cell(pages, NESTED_CLASS, nesting, 1)?;
        }
        None
    }

    fn width(&self, columns: &[Column]) -> u64 {
        let index = |is_wide| if is_wide { 4 } else { 2 };
        let width = |column: &Column| match *column {
            Fixed(bytes) => bytes,
            Text => index(self.wide_heaps & 1 != 0),
            Guid => index(self.wide_heaps & 2 != 0),
            Blob => index(self.wide_heaps & 4 != 0),
            Row(table) => index(self.rows[table] >> 16 != 0),
            Coded(bits, tables) => index(tables.iter().any(|&table| self.rows[table] >> (16 - bits) != 0)),
        };
        columns.iter().map(width).sum()
    }

    /// The index in one cell. Rows count from 1.
    fn cell(&self, pages: &mut Pages, table: usize, row: u32, column: usize) -> Option<u32> {
        let (columns, above) = (TABLES[table], row.checked_sub(1).filter(|&above| above < self.rows[table])?);
        let offset = u64::from(above) * self.width(columns) + self.width(&columns[..column]);
        match self.width(&columns[column..=column]) {
            2 => pages.short(self.starts[table], offset).map(u32::from),
            _ => pages.int(self.starts[table], offset),
        }
    }

    fn text(&self, pages: &mut Pages, table: usize, row: u32, column: usize) -> Option<String> {
        let address = self.strings.start + u64::from(self.cell(pages, table, row, column)?);
        text_at(pages, Some(address).filter(|address| self.strings.contains(address))?)
    }

    /// The last row whose sorted `column` is at most `value`, or 0.
    fn last_row_up_to(&self, pages: &mut Pages, table: usize, column: usize, value: u32) -> Option<u32> {
        let (mut low, mut high) = (0, self.rows[table]);
        while low < high {
            let middle = high - (high - low) / 2;
            if self.cell(pages, table, middle, column)? <= value { low = middle } else { high = middle - 1 }
        }
        Some(low)
    }
}

/// The addresses of the stream called `wanted`.
fn stream(pages: &mut Pages, root: u64, wanted: &str) -> Option<Range<u64>> {
    let mut entry = root + 20 + u64::from(pages.int(root, 12)?);
    for _ in 0..pages.short(entry - 2, 0)?.min(MAX_STREAMS) {
        let name = text_at(pages, entry + 8)?;
        if name == wanted {
            let start = root + u64::from(pages.int(entry, 0)?);
            return Some(start..start + u64::from(pages.int(entry, 4)?));
        }
        entry += 8 + (name.len() as u64 + 1).next_multiple_of(4);
    }
    None
}

/// The UTF-8 at `address`, up to a zero.
pub(super) fn text_at(pages: &mut Pages, address: u64) -> Option<String> {
    let length =
        (0..=MAX_NAME_BYTES).find(|&offset| pages.byte(address, offset).is_none_or(|byte| byte == 0))?;
    let mut bytes = pages.copy(address, length + 1)?;
    bytes.pop();
    String::from_utf8(bytes).ok()
}
