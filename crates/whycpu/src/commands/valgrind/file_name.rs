//! The name of a file as Valgrind's options take it.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::str::FromStr;

/// A name in which `%p` stands for the id of a process. All else that starts with `%` has been filled in.
#[derive(Clone, Debug)]
pub struct FileName {
    /// What stands before, between and after each `%p`.
    pieces: Vec<OsString>,
}

impl FileName {
    /// The path for the process `pid`.
    pub fn of(&self, pid: u32) -> PathBuf {
        // To Valgrind, `-` is a name like any other.
        PathBuf::from(".").join(self.pieces.join(OsStr::new(&pid.to_string())))
    }
}

impl FromStr for FileName {
    type Err = String;

    fn from_str(typed: &str) -> Result<Self, String> {
        if typed.is_empty() || typed.starts_with('~') {
            return Err("give a file's name, with $HOME in place of a leading ~".into());
        }
        let (mut pieces, mut piece, mut rest) = (Vec::new(), OsString::new(), typed);
        while let Some((before, after)) = rest.split_once('%') {
            piece.push(before);
            let mut letters = after.chars();
            let letter = letters.next();
            rest = letters.as_str();
            match (letter, rest.strip_prefix('{').and_then(|inner| inner.split_once('}'))) {
                (Some('%'), _) => piece.push("%"),
                (Some('p'), _) => pieces.push(std::mem::take(&mut piece)),
                // It counts the times that a process has filled a name in, which is once.
                (Some('n'), _) => piece.push("1"),
                (Some('q'), Some((name, after))) => {
                    piece.push(std::env::var_os(name).ok_or(format!("the variable {name} is not set"))?);
                    rest = after;
                }
                _ => return Err("a % must start %p, %n, %q{NAME} or %%".into()),
            }
        }
        piece.push(rest);
        pieces.push(piece);
        Ok(Self { pieces })
    }
}
