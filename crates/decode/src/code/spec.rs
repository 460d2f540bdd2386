//! Code named on the command line, in the syntax of libipt's `ptxed`.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use whycpu_pt::number;

/// `FILE[:BASE]`: an ELF file whose lowest segment lies at BASE.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ElfSpec {
    pub(super) path: PathBuf,
    pub(super) base: Option<u64>,
}

/// `FILE[:FROM[-TO]]:BASE`: the bytes of a file, of which the one at FROM lies at BASE.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RawSpec {
    pub(super) path: PathBuf,
    pub(super) offsets: Range<u64>,
    pub(super) base: u64,
}

const NUMBERS: &str = "numbers are decimal, or hexadecimal after 0x";

/// Reads `FROM-TO`.
///
/// # Errors
/// It is something else, or holds nothing.
pub fn parse_range(text: &str) -> Result<Range<u64>, String> {
    let range = text.split_once('-').and_then(|(from, to)| Some(number(from.trim())?..number(to.trim())?));
    range.filter(|range| !range.is_empty()).ok_or(format!("expected FROM-TO with FROM below TO; {NUMBERS}"))
}

/// The file's name and what follows its last colon, unless the colon is part of the name.
fn split(text: &str) -> Option<(&str, &str)> {
    text.rsplit_once(':').filter(|_| !Path::new(text).exists()).map(|(path, last)| (path, last.trim()))
}

impl FromStr for ElfSpec {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let Some((path, base)) = split(text) else { return Ok(Self { path: text.into(), base: None }) };
        let base = number(base).ok_or(format!("expected FILE or FILE:BASE; {NUMBERS}"))?;
        Ok(Self { path: path.into(), base: Some(base) })
    }
}

impl FromStr for RawSpec {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parts = text.rsplit_once(':').and_then(|(rest, base)| Some((rest, number(base.trim())?)));
        let (rest, base) = parts.ok_or(format!("expected FILE:BASE or FILE:FROM-TO:BASE; {NUMBERS}"))?;
        let (path, offsets) = match split(rest) {
            Some((path, range)) => {
                (path, number(range).map_or_else(|| parse_range(range), |from| Ok(from..u64::MAX))?)
            }
            None => (rest, 0..u64::MAX),
        };
        Ok(Self { path: path.into(), offsets, base })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn specs_are_read_as_ptxed_reads_them() {
        let raw = |text: &str| text.parse().map(|RawSpec { offsets, base, .. }| (offsets, base));
        assert_eq!(raw("code.bin:0x1000"), Ok((0..u64::MAX, 0x1000)));
        assert_eq!(raw("code.bin:4096-0X3000:0x400000"), Ok((0x1000..0x3000, 0x40_0000)));
        assert_eq!(raw("code.bin:2:16"), Ok((2..u64::MAX, 16)));
        for bad in ["code.bin", "code.bin:abc", "code.bin:9-3:16"] {
            assert!(raw(bad).is_err(), "{bad}");
        }
        assert_eq!("a.out:0x10".parse(), Ok(ElfSpec { path: "a.out".into(), base: Some(16) }));
    }
}
