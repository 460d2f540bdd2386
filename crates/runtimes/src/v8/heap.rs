//! V8's heap, and its plainest objects.
//!
//! A word holds a small integer, a *Smi*, in its upper half, or the address of an object plus 1, or plus 3 if the
//! reference is weak. An object begins with its *map*, which holds its type. Here an object is its plain address.

use super::layout::Layout;
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::sync::Arc;
use whycpu_address::RunAddress;
use whycpu_os::process::ReadMemory;

/// Where an array of any kind has its length, and its items.
const ARRAY_LENGTH: u64 = 8;
const ARRAY_ITEMS: u64 = 16;
/// Larger tables and code count as damaged.
pub(super) const MAX_BYTES: u32 = 1 << 20;
const MAX_MAPS: usize = 4096;
/// JavaScript's objects have the types from here on. Their maps come and go, and V8's own never move.
const FIRST_OBJECT_TYPE: u16 = 1024;

/// The object that `word` refers to.
pub(super) fn object(word: u64) -> Option<u64> {
    (word & 5 == 1 && (1 << 16..1 << 47).contains(&word)).then_some(word & !3)
}

/// The Smi in `word`, unless it is negative.
pub(super) fn count(word: u64) -> Option<u32> {
    (word as u32 == 0 && word >> 63 == 0).then_some((word >> 32) as u32)
}

pub(super) struct Heap {
    pub memory: Arc<dyn ReadMemory>,
    pub layout: Layout,
    types_by_map: RefCell<FxHashMap<u64, u16>>,
}

impl Heap {
    pub fn new(memory: Arc<dyn ReadMemory>, layout: Layout) -> Self {
        Self { memory, layout, types_by_map: RefCell::default() }
    }

    /// The object in a `field` of `holder`.
    pub fn field(&self, holder: u64, field: u64) -> Option<u64> {
        object(self.memory.word_in(holder, field)?)
    }

    /// The object in a `field` of `holder`, if it has the type `expected`.
    pub fn typed_field(&self, holder: u64, field: u64, expected: u16) -> Option<u64> {
        self.field(holder, field).filter(|&found| self.is(found, expected))
    }

    /// The Smi in a `field` of `holder`, unless it is negative.
    pub fn count(&self, holder: u64, field: u64) -> Option<u32> {
        count(self.memory.word_in(holder, field)?)
    }

    pub fn is(&self, object: u64, expected: u16) -> bool {
        self.type_of(object) == Some(expected)
    }

    pub fn type_of(&self, object: u64) -> Option<u16> {
        self.type_in_map(self.field(object, 0)?)
    }

    /// The type of the objects that have this `map`.
    pub fn type_in_map(&self, map: u64) -> Option<u16> {
        let mut known = self.types_by_map.borrow_mut();
        if let Some(&found) = known.get(&map) {
            return Some(found);
        }
        let read = |map| self.memory.short_in(map, self.layout.map_type);
        read(self.field(map, 0)?).filter(|&own| own == self.layout.types.map)?;
        let found = read(map)?;
        if found < FIRST_OBJECT_TYPE && known.len() < MAX_MAPS {
            known.insert(map, found);
        }
        Some(found)
    }

    /// The `length` bytes at `address`.
    pub fn copy(&self, address: u64, length: u32) -> Option<Vec<u8>> {
        self.memory.copy(RunAddress(address), (length <= MAX_BYTES).then_some(length as usize)?)
    }

    /// The items of an `array` of bytes that begin at the offset `items`.
    pub fn bytes_from(&self, array: u64, items: u64) -> Option<Vec<u8>> {
        self.copy(array + items, self.count(array, ARRAY_LENGTH)?)
    }

    /// The contents of a `ByteArray`.
    pub fn bytes(&self, array: u64) -> Option<Vec<u8>> {
        self.type_of(array).filter(|found| self.layout.types.byte_arrays.contains(found))?;
        self.bytes_from(array, ARRAY_ITEMS)
    }

    /// The address of the item at `index` in an array of words.
    pub fn slot(&self, array: u64, index: usize) -> Option<u64> {
        (index < self.count(array, ARRAY_LENGTH)? as usize).then(|| array + ARRAY_ITEMS + 8 * index as u64)
    }

    /// The object at `index` in an array of words.
    pub fn item(&self, array: u64, index: usize) -> Option<u64> {
        self.field(self.slot(array, index)?, 0)
    }
}
