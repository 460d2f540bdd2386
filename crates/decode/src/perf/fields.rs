//! Little-endian fields, one after another.

use std::fmt::Write;

#[derive(Clone, Copy, Debug)]
pub(super) struct FieldReader<'a>(pub &'a [u8]);

impl<'a> FieldReader<'a> {
    pub fn bytes(&mut self, length: u64) -> Option<&'a [u8]> {
        self.0.split_off(..length as usize)
    }

    pub fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.bytes(N as u64)?.try_into().ok()
    }

    pub fn u16(&mut self) -> Option<u16> {
        self.array().map(u16::from_le_bytes)
    }

    pub fn u32(&mut self) -> Option<u32> {
        self.array().map(u32::from_le_bytes)
    }

    pub fn u64(&mut self) -> Option<u64> {
        self.array().map(u64::from_le_bytes)
    }

    /// The next `count` 64-bit fields.
    pub fn words(&mut self, count: u64) -> Option<Self> {
        self.bytes(count.checked_mul(8)?).map(Self)
    }

    /// The rest, as 64-bit numbers.
    pub fn numbers(self) -> impl DoubleEndedIterator<Item = u64> + ExactSizeIterator {
        self.0.as_chunks().0.iter().copied().map(u64::from_le_bytes)
    }

    /// The text up to the first NUL.
    pub fn text(self) -> String {
        String::from_utf8_lossy(self.0.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned()
    }

    /// Text that follows its length.
    pub fn counted_text(&mut self) -> Option<String> {
        let length = self.u32()?;
        Some(Self(self.bytes(length.into())?).text())
    }

    /// The part of `file` that the next offset and size name.
    pub fn section(&mut self, file: &'a [u8]) -> Option<Self> {
        let (offset, size) = (self.u64()?, self.u64()?);
        Self(file.get(offset as usize..)?).bytes(size).map(Self)
    }

    /// The rest in hexadecimal, unless it is all zeros.
    pub fn build_id(self) -> Option<String> {
        let bytes = Some(self.0).filter(|bytes| bytes.iter().any(|&byte| byte != 0))?;
        Some(bytes.iter().fold(String::new(), |mut text, byte| {
            let _ = write!(text, "{byte:02x}");
            text
        }))
    }
}
