//! The caches that a run was simulated with.

use serde::{Deserialize, Serialize};
use std::fmt;
use std::str::FromStr;

const MAX_CACHE_BYTES: u64 = 1 << 30;
/// The most ways that a simulated cache may have.
pub const MAX_WAYS: u64 = 1 << 10;
/// The shortest line holds any instruction, and the longest is a page.
const LINE_BYTES: std::ops::RangeInclusive<u64> = 16..=4096;

/// What is simulated. Figures of two runs can be compared only if their caches were the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Simulation {
    /// The first-level instruction cache.
    pub i1: Geometry,
    /// The first-level data cache.
    pub d1: Geometry,
    /// The last-level cache, which holds both.
    pub ll: Geometry,
    /// Whether misses and branches are also divided as Cachegrind divides them.
    pub is_detailed: bool,
}

impl Default for Simulation {
    fn default() -> Self {
        let first = Geometry { bytes: 32 << 10, ways: 8, line_bytes: 64 };
        Self { i1: first, d1: first, ll: Geometry { bytes: 8 << 20, ways: 16, ..first }, is_detailed: false }
    }
}

/// The shape of a cache. It is written as Cachegrind's flags take it: `32768,8,64`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Geometry {
    /// Its size.
    pub bytes: u32,
    /// How many lines a set holds.
    pub ways: u32,
    /// The size of a line, which is a power of two.
    pub line_bytes: u32,
}

impl Geometry {
    /// How many sets it has. That is a power of two.
    pub fn sets(self) -> u32 {
        self.bytes / self.ways / self.line_bytes
    }
}

impl fmt::Display for Geometry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{},{},{}", self.bytes, self.ways, self.line_bytes)
    }
}

impl FromStr for Geometry {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let numbers: Result<Vec<u64>, _> = text.split(',').map(|number| number.trim().parse()).collect();
        let Ok(&[bytes, ways, line_bytes]) = numbers.as_deref() else {
            return Err(
                "expected the size in bytes, the ways and the size of a line, as in 32768,8,64".into()
            );
        };
        if !line_bytes.is_power_of_two() || !LINE_BYTES.contains(&line_bytes) {
            let (least, most) = LINE_BYTES.into_inner();
            return Err(format!("the size of a line must be a power of two from {least} to {most}"));
        }
        if !(1..=MAX_WAYS).contains(&ways) || bytes > MAX_CACHE_BYTES {
            return Err(format!("a cache has 1 to {MAX_WAYS} ways, and at most {MAX_CACHE_BYTES} bytes"));
        }
        let set_bytes = ways * line_bytes;
        if !bytes.is_multiple_of(set_bytes) || !(bytes / set_bytes).is_power_of_two() {
            let fitting = set_bytes << (bytes / set_bytes).max(1).ilog2();
            return Err(format!(
                "the number of sets, which is size / ways / line, must be a power of two; a size of {fitting} fits"
            ));
        }
        Ok(Self { bytes: bytes as u32, ways: ways as u32, line_bytes: line_bytes as u32 })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_geometry_is_read_as_it_is_written_or_refused_with_the_reason() {
        let parsed = " 49152, 12 ,64".parse::<Geometry>().unwrap();
        assert_eq!((parsed.to_string().as_str(), parsed.sets()), ("49152,12,64", 64));
        for (text, reason) in [
            ("32k,8,64", "expected the size"),
            ("32768,8", "expected the size"),
            ("32768,8,48", "power of two from 16"),
            ("32768,0,64", "1 to 1024 ways"),
            ("4294967296,8,64", "at most"),
            ("49152,8,64", "a size of 32768 fits"),
            ("0,8,64", "a size of 512 fits"),
        ] {
            assert!(text.parse::<Geometry>().unwrap_err().contains(reason), "{text}");
        }
    }
}
