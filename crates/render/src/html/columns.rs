//! The page's data: JSON, followed by long lists of numbers in LEB128, all gzipped and in Base64.

use base64::Engine;
use flate2::{Compression, write::GzEncoder};
use serde::Serialize;
use std::io::{self, Write};

/// From this many bytes of numbers on, as in a long trace, time counts for more than size.
const MANY_BYTES: usize = 4 << 20;

/// A list of numbers under construction.
#[derive(Clone, Debug, Default)]
pub(super) struct Numbers {
    bytes: Vec<u8>,
    count: usize,
}

impl Numbers {
    #[inline]
    pub fn push(&mut self, number: u64) {
        prost::encoding::encode_varint(number, &mut self.bytes);
        self.count += 1;
    }
}

/// Where a list lies behind the JSON: the offset of its bytes, and how many numbers it has.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub(super) struct Column(usize, usize);

#[derive(Debug, Default)]
pub(super) struct Columns(Vec<u8>);

impl Columns {
    pub fn add(&mut self, numbers: impl IntoIterator<Item = u64>) -> Column {
        let mut list = Numbers::default();
        numbers.into_iter().for_each(|number| list.push(number));
        self.store(&list)
    }

    /// Stores one more than each row, and 0 for none.
    pub fn add_optional(&mut self, rows: impl IntoIterator<Item = Option<usize>>) -> Column {
        self.add(rows.into_iter().map(|row| row.map_or(0, |row| row as u64 + 1)))
    }

    /// Stores the steps between numbers that never fall, which compress better.
    pub fn add_rising(&mut self, numbers: impl IntoIterator<Item = u64>) -> Column {
        let mut last = 0;
        self.add(numbers.into_iter().map(|number| {
            let step = number.saturating_sub(last);
            last += step;
            step
        }))
    }

    pub fn store(&mut self, list: &Numbers) -> Column {
        let column = Column(self.0.len(), list.count);
        self.0.extend(&list.bytes);
        column
    }

    /// The text to embed. JSON has no zero byte, so one ends it.
    pub fn embed(self, description: &impl Serialize) -> io::Result<String> {
        let level = if self.0.len() < MANY_BYTES { 5 } else { 3 };
        let mut packed = GzEncoder::new(Vec::new(), Compression::new(level));
        for part in [&serde_json::to_vec(description)?[..], &[0], &self.0] {
            packed.write_all(part)?;
        }
        Ok(base64::engine::general_purpose::STANDARD.encode(packed.finish()?))
    }
}
