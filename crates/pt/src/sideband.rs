//! simple-pt's text files: the `.sideband`, which tells what code was where, and the `.cpuid`.

use crate::config::{Config, number};
use std::fmt::{self, Display, Formatter};

/// Enough for 30,000 processes.
const MAX_MAPPINGS: usize = 250_000;

/// A file that a process had mapped as code.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mapping {
    /// The process.
    pub pid: u32,
    /// Its address space as PIP packets name it, or 0 for every address space.
    pub cr3: u64,
    /// The first address.
    pub address: u64,
    /// The place in the file of the first byte.
    pub offset: u64,
    /// The length in bytes, or 0 for the rest of the file.
    pub length: u64,
    /// The file.
    pub path: String,
}

/// The contents of a sideband file. `to_string` gives the file.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sideband {
    /// The processor and its clocks. A nominal ratio of 10 makes a tick one nanosecond.
    pub config: Config,
    /// The mappings. Where they overlap, the later one holds.
    pub mappings: Vec<Mapping>,
}

/// A line that cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line} is not {expected}")]
pub struct BadLine {
    /// Its number, from 1.
    pub line: usize,
    /// What it should have been.
    pub expected: &'static str,
}

fn hexadecimal(text: &str) -> Option<u64> {
    u64::from_str_radix(text, 16).ok().or_else(|| number(text))
}

/// The lines that say something, with their numbers.
fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let lines = text.trim_start_matches('\u{feff}').split_inclusive('\n').zip(1..);
    let lines = lines.flat_map(|(line, number)| line.split('\r').map(move |part| (number, part.trim())));
    lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
}

impl Sideband {
    /// Adds the statements of a sideband file.
    ///
    /// # Errors
    /// A line is neither a `meta` statement nor a mapping.
    pub fn read(&mut self, text: &str) -> Result<(), BadLine> {
        for (line, statement) in lines(text) {
            let (first, rest) = split_word(statement);
            if first.eq_ignore_ascii_case("meta") {
                let (key, values) = split_word(rest);
                let bad = BadLine { line, expected: "`meta NAME NUMBER` with a number in range" };
                self.set(&key.to_ascii_lowercase(), values).ok_or(bad)?;
            } else {
                let bad = BadLine { line, expected: "`TIME PID CR3 ADDRESS OFFSET LENGTH PATH`" };
                self.mappings.push(read_mapping(first, rest).ok_or(bad)?);
                if self.mappings.len() > MAX_MAPPINGS {
                    return Err(BadLine { line, expected: "within the limit of 250,000 mappings" });
                }
            }
        }
        Ok(())
    }

    /// Adds the facts of a `.cpuid` file, which is what `ptfeature` prints.
    ///
    /// # Errors
    /// A fact has no number, or the file has none of the facts.
    pub fn read_cpuid(&mut self, text: &str) -> Result<(), BadLine> {
        const KEYS: [&str; 5] = ["family", "model", "stepping", "tsc_ratio", "max_non_turbo_ratio"];
        let mut found =
            Err(BadLine { line: 1, expected: "the start of ptfeature's output, with `Family: N`" });
        for (line, statement) in lines(text) {
            let Some((key, values)) = statement.split_once(':') else { continue };
            let key = key.split_whitespace().collect::<Vec<_>>().join("_").to_ascii_lowercase();
            if KEYS.contains(&key.as_str()) {
                found = Ok(self.set(&key, values).ok_or(BadLine { line, expected: "`NAME: NUMBER`" })?);
            }
        }
        found
    }

    fn set(&mut self, key: &str, values: &str) -> Option<()> {
        let mut values = values.split_whitespace().map(number);
        let mut next = || values.next().flatten();
        let Config { cpu, timing, .. } = &mut self.config;
        match key {
            "family" => cpu.get_or_insert_default().family = next()?.try_into().ok()?,
            "model" => cpu.get_or_insert_default().model = next()?.try_into().ok()?,
            "stepping" => cpu.get_or_insert_default().stepping = next()?.try_into().ok()?,
            "nom_freq" | "max_non_turbo_ratio" => timing.nominal_ratio = next()?.try_into().ok()?,
            // simple-pt keeps 0 for "no MTC packets", and so counts periods from 1.
            "mtc_freq" => timing.mtc_period = next().filter(|&value| value <= 16)?.saturating_sub(1) as u8,
            "tsc_ratio" => {
                let denominator = next()?.try_into().ok()?;
                timing.crystal_ratio = (next()?.try_into().ok()?, denominator);
            }
            _ => {}
        }
        Some(())
    }
}

fn split_word(text: &str) -> (&str, &str) {
    text.split_once(char::is_whitespace).map_or((text, ""), |(word, rest)| (word, rest.trim_start()))
}

fn read_mapping(time: &str, rest: &str) -> Option<Mapping> {
    let time: f64 = time.parse().ok()?;
    let (pid, rest) = split_word(rest);
    let (cr3, rest) = split_word(rest);
    let (address, rest) = split_word(rest);
    let (offset, rest) = split_word(rest);
    // Early versions wrote no length.
    let (length, path) = match split_word(rest) {
        (length, path) if hexadecimal(length).is_some() && !path.is_empty() => (length, path),
        _ => ("0", rest),
    };
    // Lines for processes that were running before the recording come from /proc, and swap the two bases.
    let from_proc = time == 0.0 && offset.len() >= 8 && offset.starts_with('0') && !offset.starts_with("0x");
    let (offset, length) = if from_proc {
        (hexadecimal(offset)?, number(length)?)
    } else {
        (number(offset)?, hexadecimal(length)?)
    };
    let (pid, cr3, address) = (pid.parse().ok()?, hexadecimal(cr3)?, hexadecimal(address)?);
    (!path.is_empty()).then(|| Mapping { pid, cr3, address, offset, length, path: path.to_owned() })
}

impl Display for Sideband {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Config { cpu, timing, .. } = &self.config;
        if let Some(cpu) = cpu {
            writeln!(
                f,
                "meta family {}\nmeta model {}\nmeta stepping {}",
                cpu.family, cpu.model, cpu.stepping
            )?;
        }
        if timing.nominal_ratio != 0 {
            writeln!(f, "meta nom_freq {}", timing.nominal_ratio)?;
        }
        if let (numerator @ 1.., denominator) = timing.crystal_ratio {
            writeln!(f, "meta tsc_ratio {denominator} {numerator}\nmeta mtc_freq {}", timing.mtc_period + 1)?;
        }
        for Mapping { pid, cr3, address, offset, length, path } in &self.mappings {
            // sptdecode skips lines at time 0, and a line break in a name must not start a statement.
            writeln!(
                f,
                "1.0 {pid} {cr3:x} {address:x} {offset} {length:x}\t{}",
                path.replace(['\n', '\r'], "?")
            )?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FILE: &str = "meta family 6\nmeta model 151\nmeta stepping 2\nmeta nom_freq 32\nmeta tsc_ratio 2 166\n\
                        meta mtc_freq 4\n1.0 77 5000 7f0000001000 12288 2a000\t/opt/my app/lib.so\n";

    fn read(text: &str) -> Result<Sideband, BadLine> {
        let mut sideband = Sideband::default();
        sideband.read(text).map(|()| sideband)
    }

    #[test]
    fn the_offset_is_decimal_beside_a_hexadecimal_address_and_length() {
        let sideband = read(FILE).unwrap();
        let Mapping { address, offset, length, ref path, .. } = sideband.mappings[0];
        assert_eq!(
            (address, offset, length, path.as_str()),
            (0x7f00_0000_1000, 0x3000, 0x2a000, "/opt/my app/lib.so")
        );
        assert_eq!((sideband.config.timing.crystal_ratio, sideband.config.timing.mtc_period), ((166, 2), 3));
        assert_eq!(sideband.to_string(), FILE);
    }

    #[test]
    fn lines_from_proc_and_lines_without_a_length_are_understood() {
        let mappings =
            read("0.0 1 5000 400000 0000b000 8192 \t/bin/a\n2.5 1 5000 400000 0 /bin/b").unwrap().mappings;
        assert_eq!(
            mappings.iter().map(|map| (map.offset, map.length)).collect::<Vec<_>>(),
            [(0xb000, 8192), (0, 0)]
        );
    }

    #[test]
    fn a_file_saved_by_another_editor_reads_the_same() {
        for line_end in ["\r\n", "\r", "  \n\n"] {
            let saved = format!("\u{feff}{}", FILE.replace('\n', line_end).replace("meta ", "META\t "));
            assert_eq!(read(&saved), read(FILE));
        }
    }

    #[test]
    fn a_bad_line_is_named() {
        assert_eq!(read("meta model 6\n\n1.0 77 zz 1000 0 10 /bin/a").unwrap_err().line, 3);
        assert_eq!(read("meta model 300").unwrap_err().line, 1);
    }

    #[test]
    fn cpuid_gives_the_model_and_the_clocks() {
        let mut sideband = Sideband::default();
        let text =
            "Supports PT\nTSC ratio:\t 2 166\nMax non Turbo Ratio: 32\nFamily: 6\nModel: 151\nStepping: 2\n";
        sideband.read_cpuid(text).unwrap();
        sideband.config.timing.mtc_period = 3;
        assert_eq!(sideband.config, read(FILE).unwrap().config);
        assert!(sideband.read_cpuid("something else").is_err());
    }
}
