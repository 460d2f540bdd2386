//! The arguments and the result of a call, as a track keeps them: for each, a byte for its type, and a LEB128 number.
//! That of a text is its length, and its bytes follow.

use crate::leb128;
use std::fmt;

const UNKNOWN: u8 = 0;
const AGGREGATE: u8 = 1;
const MORE: u8 = 2;
const SIGNED: u8 = 3;
const UNSIGNED: u8 = 4;
const BOOLEAN: u8 = 5;
const CHARACTER: u8 = 6;
const FLOAT: u8 = 7;
const DOUBLE: u8 = 8;
const POINTER: u8 = 9;
const TEXT: u8 = 10;
const CUT_TEXT: u8 = 11;
const WORD: u8 = 12;
const FIRST_REGISTER: u8 = 16;

const REGISTER_NAMES: [&str; 6] = ["rdi", "rsi", "rdx", "rcx", "r8", "r9"];

/// An argument or a result.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    /// One that the compiler has dropped, or whose place is not known.
    Unknown,
    /// A structure, which is not read.
    Aggregate,
    /// Stands for any further arguments.
    More,
    /// A signed integer.
    Signed(i64),
    /// An unsigned integer.
    Unsigned(u64),
    /// A truth value.
    Boolean(bool),
    /// A C `char`.
    Character(u8),
    /// A 32-bit float.
    Float(f32),
    /// A 64-bit float.
    Double(f64),
    /// An address.
    Pointer(u64),
    /// A string.
    Text {
        /// Its bytes, or the first of them.
        bytes: &'a [u8],
        /// Whether it goes on after those.
        is_cut: bool,
    },
    /// A register of unknown type.
    Word(u64),
    /// Such a word, in the register that passes the integer argument with this index on x86-64.
    Register(u8, u64),
}

impl Value<'_> {
    /// Appends it to the `packed` values of a call.
    #[inline(always)]
    pub fn pack(self, packed: &mut Vec<u8>) {
        let (tag, number) = match self {
            Self::Unknown => (UNKNOWN, 0),
            Self::Aggregate => (AGGREGATE, 0),
            Self::More => (MORE, 0),
            Self::Signed(number) => (SIGNED, leb128::zigzag(number.cast_unsigned())),
            Self::Unsigned(number) => (UNSIGNED, number),
            Self::Boolean(is_true) => (BOOLEAN, is_true.into()),
            Self::Character(byte) => (CHARACTER, byte.into()),
            Self::Float(number) => (FLOAT, number.to_bits().into()),
            Self::Double(number) => (DOUBLE, number.to_bits()),
            Self::Pointer(address) => (POINTER, address),
            Self::Text { bytes, is_cut } => (if is_cut { CUT_TEXT } else { TEXT }, bytes.len() as u64),
            Self::Word(word) => (WORD, word),
            Self::Register(index, word) => (FIRST_REGISTER.saturating_add(index), word),
        };
        packed.push(tag);
        leb128::put(packed, number);
        if let Self::Text { bytes, .. } = self {
            packed.extend_from_slice(bytes);
        }
    }
}

/// As a programmer would write it, with everything escaped that a terminal might act on.
impl fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Unknown => f.write_str("?"),
            Self::Aggregate => f.write_str("{...}"),
            Self::More => f.write_str("..."),
            Self::Signed(number) => write!(f, "{number}"),
            Self::Unsigned(number) => write!(f, "{number}"),
            Self::Boolean(is_true) => write!(f, "{is_true}"),
            Self::Character(byte) => write!(f, "'{}'", byte.escape_ascii()),
            Self::Float(number) => write!(f, "{number:?}"),
            Self::Double(number) => write!(f, "{number:?}"),
            Self::Pointer(0) => f.write_str("NULL"),
            Self::Pointer(address) => write!(f, "{address:#x}"),
            Self::Text { bytes, is_cut } => {
                f.write_str("\"")?;
                for chunk in bytes.utf8_chunks() {
                    let valid = chunk.valid().escape_debug().to_string().replace("\\'", "'");
                    write!(f, "{valid}{}", chunk.invalid().escape_ascii())?;
                }
                f.write_str(if is_cut { "\"..." } else { "\"" })
            }
            // No address is this near to 0.
            Self::Word(word) if word.cast_signed().unsigned_abs() < 1 << 20 => {
                write!(f, "{}", word.cast_signed())
            }
            Self::Word(word) => write!(f, "{word:#x}"),
            Self::Register(index, word) => {
                write!(f, "{}={}", REGISTER_NAMES.get(usize::from(index)).unwrap_or(&"?"), Self::Word(word))
            }
        }
    }
}

/// The packed arguments of a call, or its result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Values<'a>(pub &'a [u8]);

impl<'a> Iterator for Values<'a> {
    type Item = Value<'a>;

    fn next(&mut self) -> Option<Value<'a>> {
        let (tag, number) = (*self.0.split_off_first()?, leb128::take(&mut self.0)?);
        Some(match tag {
            AGGREGATE => Value::Aggregate,
            MORE => Value::More,
            SIGNED => Value::Signed(leb128::unzigzag(number).cast_signed()),
            UNSIGNED => Value::Unsigned(number),
            BOOLEAN => Value::Boolean(number != 0),
            CHARACTER => Value::Character(number as u8),
            FLOAT => Value::Float(f32::from_bits(number as u32)),
            DOUBLE => Value::Double(f64::from_bits(number)),
            POINTER => Value::Pointer(number),
            TEXT | CUT_TEXT => {
                Value::Text { bytes: self.0.split_off(..number as usize)?, is_cut: tag == CUT_TEXT }
            }
            WORD => Value::Word(number),
            FIRST_REGISTER.. => Value::Register(tag - FIRST_REGISTER, number),
            _ => Value::Unknown,
        })
    }
}

/// With commas between them.
impl fmt::Display for Values<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separators = std::iter::once("").chain(std::iter::repeat(", "));
        separators.zip(*self).try_for_each(|(separator, value)| write!(f, "{separator}{value}"))
    }
}

#[cfg(test)]
mod tests {
    use super::{Value::*, *};

    #[test]
    fn values_read_back_as_a_programmer_would_write_them() {
        let text = Text { bytes: b"it's \"\xc3\xa9\"\n\x1b\xff", is_cut: true };
        let values =
            [Signed(-7), Unsigned(u64::MAX), Float(0.1), Double(2.0), Character(0), Pointer(0), text];
        let mut packed = Vec::new();
        values
            .into_iter()
            .chain([Register(1, u64::MAX), Word(1 << 32)])
            .for_each(|value| value.pack(&mut packed));
        let expected = r#"-7, 18446744073709551615, 0.1, 2.0, '\x00', NULL, "it's \"é\"\n\u{1b}\xff"..., rsi=-1, 0x100000000"#;
        assert_eq!(Values(&packed).to_string(), expected);
        (0..packed.len()).for_each(|cut| assert!(expected.starts_with(&Values(&packed[..cut]).to_string())));
    }
}
