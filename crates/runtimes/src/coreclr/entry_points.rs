//! Tells which method each precompiled function of an assembly belongs to.

use super::native_format::Cursor;

/// The flags with which the signature of a generic method's instance begins.
const HAS_ARGUMENTS: u32 = 0x04;
const HAS_SLOT_FOR_ROW: u32 = 0x08;
const IS_REFERENCE: u32 = 0x10;
const IS_CONSTRAINED: u32 = 0x20;
const HAS_OWNER: u32 = 0x40;
const HAS_MODULE: u32 = 0x80;
/// How many types a signature may consist of.
const MAX_TYPES: u32 = 256;

/// What a function is the start of.
#[derive(Clone, Copy, PartialEq)]
enum Entry {
    /// Nothing: it is a *funclet*, an exception handler of the method before it.
    None,
    /// The method in this row of the assembly's metadata.
    Own(u32),
    /// A method of another assembly.
    Foreign,
}

pub(super) struct EntryPoints {
    /// One for each function.
    entries: Vec<Entry>,
    /// Whether every function without an entry is known to be a funclet.
    is_complete: bool,
}

impl EntryPoints {
    /// Reads the sections that list plain `methods` and the `instances` of generic ones.
    pub fn read(functions: usize, methods: &[u8], instances: &[u8], has_cold_code: bool) -> Self {
        let mut points = Self { entries: vec![Entry::None; functions], is_complete: false };
        let has_methods = points.add_methods(methods).is_some();
        points.is_complete = points.add_instances(instances).is_some() && has_methods && !has_cold_code;
        points
    }

    /// The row of the method that the function at `index` is part of.
    pub fn method(&self, index: usize) -> Option<u32> {
        let mut backwards = self.entries.get(..=index)?.iter().rev();
        match backwards.find(|&&entry| entry != Entry::None || !self.is_complete)? {
            Entry::Own(row) => Some(*row),
            _ => None,
        }
    }

    fn add_methods(&mut self, section: &[u8]) -> Option<()> {
        Cursor::new(section).elements()?.try_for_each(|(index, value)| self.add(value, Entry::Own(index + 1)))
    }

    fn add_instances(&mut self, section: &[u8]) -> Option<()> {
        let values = Cursor::new(section).values().filter(|values| values.len() <= 2 * self.entries.len())?;
        values.into_iter().try_for_each(|cursor| {
            let mut signature = Signature { cursor, types_left: MAX_TYPES };
            let entry = signature.method()?;
            self.add(signature.cursor, entry)
        })
    }

    fn add(&mut self, mut value: Cursor, entry: Entry) -> Option<()> {
        let number = value.unsigned()?;
        let has_fixups = number & 1;
        *self.entries.get_mut((number >> (1 + has_fixups)) as usize)? = entry;
        Some(())
    }
}

/// Reads past a signature, which does not tell its length.
struct Signature<'a> {
    cursor: Cursor<'a>,
    types_left: u32,
}

impl Signature<'_> {
    fn method(&mut self) -> Option<Entry> {
        let flags = self.number()?;
        let has = |flag| flags & flag != 0;
        self.skip_numbers(has(HAS_MODULE).into())?;
        let is_of_other_module = has(HAS_OWNER) && self.type_is_foreign()?;
        let row = self.number()?;
        let arguments = if has(HAS_ARGUMENTS) { self.number()? } else { 0 };
        self.skip_types(arguments + u32::from(has(IS_CONSTRAINED)))?;
        let is_foreign = is_of_other_module || has(HAS_MODULE | HAS_SLOT_FOR_ROW | IS_REFERENCE);
        Some(if is_foreign { Entry::Foreign } else { Entry::Own(row) })
    }

    /// Reads a type, and tells whether another module defines it. The cases are those of `CorElementType`.
    fn type_is_foreign(&mut self) -> Option<bool> {
        self.types_left = self.types_left.checked_sub(1)?;
        match self.cursor.byte()? {
            // Primitives, and what stands for any class in shared code.
            0x01..=0x0e | 0x16 | 0x18 | 0x19 | 0x1c | 0x3e => {}
            // A pointer, a reference, a vector, and a value's native form.
            0x0f | 0x10 | 0x1d | 0x3d => self.skip_types(1)?,
            // A struct or a class, whose token is a definition's if its two lowest bits are clear.
            0x11 | 0x12 => return Some(self.number()? & 3 != 0),
            // Type variables.
            0x13 | 0x1e | 0x3b => self.skip_numbers(1)?,
            // An array with its rank, sizes and lower bounds.
            0x14 => {
                self.skip_types(1)?;
                self.skip_numbers(1)?;
                for _ in 0..2 {
                    let count = self.number().filter(|&count| count <= 32)?;
                    self.skip_numbers(count)?;
                }
            }
            // An instance of a generic type.
            0x15 => {
                let (is_foreign, arguments) = (self.type_is_foreign()?, self.number()?);
                return self.skip_types(arguments).and(Some(is_foreign));
            }
            // A function pointer with its convention, result and parameters.
            0x1b => {
                let (_, parameters) = (self.number()?, self.number()?);
                self.skip_types(parameters + 1)?;
            }
            // A type in another module.
            0x3f => return self.skip_numbers(1).and(self.skip_types(1)).and(Some(true)),
            _ => return None,
        }
        Some(false)
    }

    fn skip_types(&mut self, count: u32) -> Option<()> {
        (0..count).try_for_each(|_| self.type_is_foreign().map(drop))
    }

    fn skip_numbers(&mut self, count: u32) -> Option<()> {
        (0..count).try_for_each(|_| self.number().map(drop))
    }

    /// A number as ECMA-335 compresses it: big-endian, with the length in the top bits.
    fn number(&mut self) -> Option<u32> {
        let first = self.cursor.byte()?;
        let (top, more) = match first {
            ..0x80 => (first, 0),
            0x80..0xc0 => (first & 0x3f, 1),
            0xc0.. => (first & 0x1f, 3),
        };
        (0..more).try_fold(top.into(), |value: u32, _| Some(value << 8 | u32::from(self.cursor.byte()?)))
    }
}
