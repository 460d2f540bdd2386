//! Decodes `co_linetable`, as CPython's `Objects/lnotab_notes.txt` (3.10) and `Objects/locations.md` describe it.

/// The end of each run of bytecode, as an offset in bytes, and its line.
pub(super) type Runs = Vec<(u32, Option<u32>)>;

pub(super) fn decode(minor: u8, first_line: u32, table: &[u8]) -> Runs {
    // Each entry's length in bytes, and its change of line unless it has no line.
    let entries: Vec<(u32, Option<i32>)> = if minor == 10 {
        let entry =
            |&[length, change]: &[u8; 2]| (length.into(), (change != 0x80).then_some((change as i8).into()));
        table.as_chunks().0.iter().map(entry).collect()
    } else {
        table.chunk_by(|_, next| next & 0x80 == 0).map(location).collect()
    };
    let (mut runs, mut end, mut line) = (Runs::new(), 0u32, first_line);
    for (length, change) in entries {
        end = end.saturating_add(length);
        line = line.wrapping_add_signed(change.unwrap_or(0));
        let found = change.and(Some(line)).filter(|&line| line > 0);
        runs.pop_if(|run| run.1 == found);
        runs.push((end, found));
    }
    runs
}

fn location(entry: &[u8]) -> (u32, Option<i32>) {
    let change = match entry[0] >> 3 & 15 {
        15 => None,
        13 | 14 => {
            // Six bits to a byte, lowest first. The lowest bit of all is the sign.
            let digits = entry[1..].split_inclusive(|byte| byte & 0x40 == 0).next().unwrap_or_default();
            let value = digits.iter().rev().fold(0u32, |value, byte| value << 6 | u32::from(byte & 0x3f));
            Some((value >> 1) as i32 * if value & 1 == 0 { 1 } else { -1 })
        }
        form @ 10..=12 => Some(i32::from(form) - 10),
        _ => Some(0),
    };
    (2 * u32::from((entry[0] & 7) + 1), change)
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    /// For each function of a large module: the version, first line, table and line of each instruction.
    const DUMP: &str = "
import argparse, sys
def dump(code):
    lines = [line or 0 for start, end, line in code.co_lines() for _ in range(start, end, 2)]
    print(sys.version_info[1], code.co_firstlineno, *code.co_linetable, '|', *lines)
    for inner in code.co_consts:
        if hasattr(inner, 'co_code'): dump(inner)
dump(compile(open(argparse.__file__).read(), 'a', 'exec'))";

    #[test]
    #[ignore = "needs the interpreters that .ci/run installs"]
    fn every_instruction_has_the_line_that_python_gives_it() {
        for python in ["3.10", "3.14"] {
            let python = format!("{}/python/{python}/bin/python3", std::env::var("WHYCPU_TOOLS").unwrap());
            let dump =
                String::from_utf8(Command::new(&python).args(["-c", DUMP]).output().unwrap().stdout).unwrap();
            assert!(dump.lines().count() > 100, "{python}");
            for (input, expected) in dump.lines().map(|line| line.split_once('|').unwrap()) {
                let [input, expected] = [input, expected].map(|text| {
                    text.split_whitespace().map(|word| word.parse().unwrap()).collect::<Vec<u32>>()
                });
                let table: Vec<_> = input[2..].iter().map(|&byte| byte as u8).collect();
                let mut lines = Vec::new();
                for (end, line) in super::decode(input[0] as u8, input[1], &table) {
                    lines.resize(end as usize / 2, line.unwrap_or(0));
                }
                assert_eq!(lines, expected, "{python}, line {}", input[1]);
            }
        }
    }
}
