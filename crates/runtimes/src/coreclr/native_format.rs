//! The numbers, arrays and hash tables in which ReadyToRun lists an assembly's compiled methods.

/// How many elements of an array share one binary tree.
const BLOCK: u32 = 16;

/// A position in a section.
#[derive(Clone, Copy)]
pub(super) struct Cursor<'a> {
    section: &'a [u8],
    offset: usize,
}

impl<'a> Cursor<'a> {
    pub fn new(section: &'a [u8]) -> Self {
        Self { section, offset: 0 }
    }

    pub fn byte(&mut self) -> Option<u8> {
        self.little_endian(1).map(|byte| byte as u8)
    }

    fn little_endian(&mut self, length: usize) -> Option<u32> {
        let bytes = self.section.get(self.offset..)?.get(..length)?;
        self.offset += length;
        Some(bytes.iter().rev().fold(0, |value, &byte| value << 8 | u32::from(byte)))
    }

    fn plus(self, distance: usize) -> Self {
        Self { offset: self.offset.wrapping_add(distance), ..self }
    }

    /// A number and how many bits it has. The ones at the bottom of its first byte count the bytes that follow.
    fn number(&mut self) -> Option<(u32, u32)> {
        match self.section.get(self.offset)?.trailing_ones() + 1 {
            length @ ..=4 => Some((self.little_endian(length as usize)? >> length, 7 * length)),
            5 => Some((self.byte().and(self.little_endian(4))?, 32)),
            _ => None,
        }
    }

    pub fn unsigned(&mut self) -> Option<u32> {
        Some(self.number()?.0)
    }

    fn signed(&mut self) -> Option<i32> {
        self.number().map(|(value, bits)| (value << (32 - bits)) as i32 >> (32 - bits))
    }

    /// Where the entry `index` leads, in a table of offsets that begins here. Each takes `1 << size` bytes.
    fn through_table(self, size: u32, index: u32) -> Option<Self> {
        let offset = self.plus((index as usize) << size).little_endian(1 << size.min(2))?;
        Some(self.plus(offset as usize))
    }

    /// The elements that the sparse array here has, each with its index.
    pub fn elements(mut self) -> Option<impl Iterator<Item = (u32, Self)>> {
        let header = self.unsigned()?;
        // Each block takes a byte at least.
        let count = Some(header >> 2).filter(|count| (count / BLOCK) as usize <= self.section.len())?;
        let element = move |index| self.through_table(header & 3, index / BLOCK)?.in_tree(index % BLOCK);
        Some((0..count).filter_map(move |index| Some((index, element(index)?))))
    }

    fn in_tree(mut self, index: u32) -> Option<Self> {
        for bit in [8, 4, 2, 1] {
            let start = self;
            let node = self.unsigned()?;
            match (index & bit != 0, node & 3) {
                (true, 2 | 3) => self = start.plus(node as usize >> 2),
                (false, 1 | 3) => {}
                // A tree with one element is cut short.
                (_, 0) if node >> 2 == index => break,
                _ => return None,
            }
        }
        Some(self)
    }

    /// All values of the hash table here.
    pub fn values(mut self) -> Option<Vec<Self>> {
        let header = u32::from(self.byte()?);
        let end = self.through_table(header & 3, 1u32.checked_shl(header >> 2)?)?;
        let (mut entry, mut values) = (self.through_table(header & 3, 0)?, Vec::new());
        while entry.offset < end.offset {
            let _hash = entry.byte()?;
            values.push(entry.plus(entry.signed()? as usize));
        }
        Some(values)
    }
}
