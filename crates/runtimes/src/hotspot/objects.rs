//! The objects on the Java heap, which a collection may move while they are read.

use super::jvm::{FieldsLayout, Jvm};
use super::stream::Stream;
use rustc_hash::FxHashMap;
use whycpu_address::RunAddress;

const MAX_SUPERCLASSES: usize = 64;
const MAX_KNOWN_FIELDS: usize = 4096;
const MAX_FIELD_STREAM_BYTES: usize = 1 << 20;
/// Longer strings are cut.
const MAX_CHARACTERS: usize = 1024;
/// A compact header has the class in the upper 22 bits of the mark word.
const COMPACT_CLASS_SHIFT: u32 = 42;

/// A field of a class of the JDK: the name of that class, and its own.
pub(super) type Field = (&'static str, &'static str);
const STRING_VALUE: Field = ("java/lang/String", "value");
const STRING_CODER: Field = ("java/lang/String", "coder");

/// Reads the fields of objects by their names, and only in objects of the right class.
#[derive(Default)]
pub(super) struct Objects {
    /// By the class that declares it, the offset of each field that has been asked for.
    offsets: FxHashMap<(u64, Field), u64>,
}

impl Objects {
    pub fn int(&mut self, jvm: &Jvm, object: u64, field: Field) -> Option<u32> {
        jvm.int_in(object, self.offset(jvm, object, field)?)
    }

    pub fn long(&mut self, jvm: &Jvm, object: u64, field: Field) -> Option<u64> {
        jvm.word_in(object, self.offset(jvm, object, field)?)
    }

    /// The object that a `field` of `object` refers to, unless it is null.
    pub fn reference(&mut self, jvm: &Jvm, object: u64, field: Field) -> Option<u64> {
        let offset = self.offset(jvm, object, field)?;
        match jvm.objects.narrow_references {
            Some(variables) => widen(jvm, variables, jvm.int_in(object, offset)?),
            None => wide_reference(jvm, object.checked_add(offset)?),
        }
    }

    /// The text of a `java.lang.String`.
    pub fn text(&mut self, jvm: &Jvm, string: u64) -> Option<String> {
        let array = self.reference(jvm, string, STRING_VALUE)?;
        let length_field = match (jvm.objects.has_compact_headers, jvm.objects.narrow_classes) {
            (true, _) => 8u64,
            (false, Some(_)) => 12,
            (false, None) => 16,
        };
        // The elements were aligned to a word until Java 23.
        let elements = (length_field + 4).next_multiple_of(if jvm.version >= 23 { 4 } else { 8 });
        let length = jvm.int_in(array, length_field)? as usize;
        let (bytes, width) = match &*jvm.names.class_name(&**jvm, class_of(jvm, array)?)? {
            "[C" => (2 * length, 2),
            "[B" => {
                (length, 1 + usize::from(jvm.byte_in(string, self.offset(jvm, string, STRING_CODER)?)? & 1))
            }
            _ => return None,
        };
        let bytes = jvm.copy(RunAddress(array) + elements, bytes.min(width * MAX_CHARACTERS))?;
        let unit = |bytes: &[u8]| bytes.iter().rev().fold(0, |unit, &byte| unit << 8 | u16::from(byte));
        Some(String::from_utf16_lossy(&bytes.chunks(width).map(unit).collect::<Vec<_>>()))
    }

    /// The offset of `field`, if `object` is an instance of its class.
    fn offset(&mut self, jvm: &Jvm, object: u64, field: Field) -> Option<u64> {
        let superclass = |&class: &u64| jvm.pointer(class, jvm.objects.superclass);
        if self.offsets.len() > MAX_KNOWN_FIELDS {
            self.offsets.clear();
        }
        // The JDK's own classes are never unloaded, so their addresses keep their meaning.
        let mut classes = std::iter::successors(class_of(jvm, object), superclass).take(MAX_SUPERCLASSES);
        classes.clone().find_map(|class| self.offsets.get(&(class, field)).copied()).or_else(|| {
            let class =
                classes.find(|&class| jvm.names.class_name(&**jvm, class).as_deref() == Some(field.0))?;
            Some(*self.offsets.entry((class, field)).or_insert(declared_offset(jvm, class, field.1)?))
        })
    }
}

/// The object that the uncompressed reference at `slot` refers to, unless it is null.
pub(super) fn wide_reference(jvm: &Jvm, slot: u64) -> Option<u64> {
    let reference = jvm.word_in(slot, 0)?;
    // Generational ZGC has the address just above the one of bits 12 to 15 that is set.
    let shift = if jvm.objects.has_colored_pointers { (reference & 0xf000).trailing_zeros() + 1 } else { 0 };
    reference.checked_shr(shift).filter(|&object| object != 0)
}

/// The `Klass` of an object.
pub(super) fn class_of(jvm: &Jvm, object: u64) -> Option<u64> {
    let layout = &jvm.objects;
    match layout.narrow_classes {
        Some(variables) if layout.has_compact_headers => {
            widen(jvm, variables, (jvm.word_in(object, 0)? >> COMPACT_CLASS_SHIFT) as u32)
        }
        Some(variables) => widen(jvm, variables, jvm.int_in(object, layout.class)?),
        None => jvm.pointer(object, layout.class),
    }
}

fn widen(jvm: &Jvm, [base, shift]: [u64; 2], narrow: u32) -> Option<u64> {
    let offset = Some(u64::from(narrow)).filter(|&narrow| narrow != 0)?.checked_shl(jvm.int_in(shift, 0)?)?;
    jvm.word_in(base, 0)?.checked_add(offset)
}

/// The offset of the field that `class` itself declares by `name` (`oops/fieldInfo.hpp`).
fn declared_offset(jvm: &Jvm, class: u64, name: &str) -> Option<u64> {
    /// An `Array` of bytes or shorts has them just after its length.
    const ELEMENTS: u64 = 4;
    /// A field has one more number for each of these flags: it is initialized, generic, or contended.
    const OPTIONAL_FLAGS: u32 = 0b1_0101;
    let pool = jvm.pointer(class, jvm.methods.class_pool)?;
    let is_wanted = |index| jvm.names.pooled_text(&**jvm, pool, index).as_deref() == Some(name);
    match jvm.objects.fields {
        FieldsLayout::Array { array, count } => {
            let (array, count) = (jvm.pointer(class, array)?, usize::from(jvm.short_in(class, count)?));
            let rows = jvm.copy(RunAddress(array) + ELEMENTS, 12 * count)?;
            let row =
                rows.chunks_exact(12).find(|row| is_wanted(u16::from_ne_bytes([row[2], row[3]]).into()))?;
            Some((u32::from_ne_bytes(*row.last_chunk()?) >> 2).into())
        }
        FieldsLayout::Stream(field) => {
            let array = jvm.pointer(class, field)?;
            let length = (jvm.int_in(array, 0)? as usize).min(MAX_FIELD_STREAM_BYTES);
            let bytes = jvm.copy(RunAddress(array) + ELEMENTS, length)?;
            let mut stream = Stream::new(&bytes, jvm.version);
            let (declared, _injected) = (stream.unsigned()?, stream.unsigned()?);
            for _ in 0..declared {
                let [name, _signature, offset, _access, flags] = [(); 5].map(|()| stream.unsigned());
                if is_wanted(name?) {
                    return offset.map(u64::from);
                }
                for _ in 0..(flags? & OPTIONAL_FLAGS).count_ones() {
                    stream.unsigned()?;
                }
            }
            None
        }
    }
}
