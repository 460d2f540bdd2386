//! Callgrind's names: their compression, and what it adds to those of functions.

use super::events::number;
use crate::limits::check_rows;
use anyhow::{Context, Result};
use rustc_hash::FxHashMap;

/// What Valgrind writes for a name that it does not know.
const UNKNOWN: &str = "???";

/// The names of one sort that a file has given numbers, each with what it stands for.
pub struct Compressed<T>(FxHashMap<u64, T>);

impl<T> Default for Compressed<T> {
    fn default() -> Self {
        Self(FxHashMap::default())
    }
}

impl<T: Copy> Compressed<T> {
    /// What `text` stands for, which is `name`, `(number) name` or `(number)`.
    pub fn resolve<'a>(&mut self, text: &'a str, meaning: impl FnOnce(&'a str) -> T) -> Result<T> {
        let numbered = text.strip_prefix('(').filter(|rest| rest.starts_with(|it: char| it.is_ascii_digit()));
        let Some((id, name)) = numbered.and_then(|rest| rest.split_once(')')) else {
            return Ok(meaning(text));
        };
        let (id, name) = (number(id)?, name.trim_ascii_start());
        if !name.is_empty() {
            check_rows(self.0.len(), "names")?;
            self.0.insert(id, meaning(name));
        }
        self.0.get(&id).copied().context("no earlier line gives that number a name")
    }
}

/// `path`, or nothing if Valgrind did not know it.
pub fn known(path: &str) -> &str {
    if path == UNKNOWN { "" } else { path }
}

/// A function as a file names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FunctionName<'a> {
    pub name: &'a str,
    /// Whether these are its calls inside another call of itself.
    pub is_nested: bool,
}

impl<'a> FunctionName<'a> {
    /// Callgrind appends the depth of recursion, as in `f'2`, and with `--separate-callers` the callers, as in `f'main`.
    pub fn parse(text: &'a str) -> Self {
        let is_depth = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
        // Rust's lifetimes and LLVM's lambdas have quotes too, which follow punctuation.
        let ends_name = |(name, rest): &(&str, &str)| {
            !rest.is_empty() && name.ends_with(|it: char| it.is_alphanumeric() || "_)>]}".contains(it))
        };
        let parts = text.split_once('\'').filter(ends_name);
        match parts.or_else(|| text.rsplit_once('\'').filter(|(_, rest)| is_depth(rest))) {
            Some((name, rest)) => Self { name, is_nested: rest.split('\'').next().is_some_and(is_depth) },
            None => Self { name: text, is_nested: false },
        }
    }
}

/// What whycpu calls the function that Valgrind calls `name` in `module`.
pub fn own_spelling(name: &str, module: &str) -> String {
    match name.strip_prefix("0x").and_then(|digits| u64::from_str_radix(digits, 16).ok()) {
        Some(address) if module.is_empty() => format!("{address:#x}"),
        Some(address) => format!("{module}+{address:#x}"),
        None => without_return_type(name.split_once('@').map_or(name, |(name, _version)| name)).into(),
    }
}

/// Only the instance of a C++ template has a return type in its name, and its parameters follow a `>` directly.
fn without_return_type(name: &str) -> &str {
    let (mut depth, mut start) = (0usize, 0);
    for (at, letter) in name.char_indices() {
        match letter {
            'o' if depth == 0 && name[at..].starts_with("operator") => return &name[start..],
            '(' if depth == 0 && name[..at].ends_with('>') => return &name[start..],
            '<' | '(' | '[' | '{' => depth += 1,
            '>' | ')' | ']' | '}' => depth = depth.saturating_sub(1),
            // A function that holds a lambda may end with `const`.
            ' ' if depth == 0 && !name[at..].starts_with(" const::") => start = at + 1,
            _ => {}
        }
    }
    name
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_depth_and_the_callers_are_no_part_of_a_name() {
        for (text, name, is_nested) in [
            ("fib'2", "fib", true),
            ("f(int)'2'main", "f(int)", true),
            ("sbrk'morecore'sysmalloc", "sbrk", false),
            ("<&'a T>::fmt", "<&'a T>::fmt", false),
            ("<&'a T>::fmt'2", "<&'a T>::fmt", true),
            ("step'", "step'", false),
        ] {
            assert_eq!(FunctionName::parse(text), FunctionName { name, is_nested });
        }
    }

    #[test]
    fn names_are_spelled_as_whycpu_spells_them() {
        for (name, own) in [
            ("memcpy@@GLIBC_2.14", "memcpy"),
            ("0x0000000000001050", "app+0x1050"),
            ("unsigned long ns::sum<int>(int)", "ns::sum<int>(int)"),
            ("bool std::operator< <char>(A, B)", "std::operator< <char>(A, B)"),
            ("operator new(unsigned long)", "operator new(unsigned long)"),
            (
                "A::f() const::{lambda()#1}::operator()() const",
                "A::f() const::{lambda()#1}::operator()() const",
            ),
            ("<A as B>::f", "<A as B>::f"),
            ("(below main)", "(below main)"),
        ] {
            assert_eq!(own_spelling(name, "app"), own);
        }
    }
}
