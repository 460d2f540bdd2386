//! Finds rows by the names that people type. An exact match hides the looser ones.

use crate::{Function, Id, Module, Process, Profile, Table, Thread};

/// The rows that pass the first of `tests` that any row passes.
fn best<T>(table: &Table<T>, tests: &[&dyn Fn(&T) -> bool]) -> Vec<Id<T>> {
    let passing = |test: &&dyn Fn(&T) -> bool| -> Vec<_> {
        table.rows().filter(|(_, row)| test(row)).map(|(id, _)| id).collect()
    };
    tests.iter().map(passing).find(|ids| !ids.is_empty()).unwrap_or_default()
}

/// Whether `name` is `pattern`, in which `*` stands for any text.
fn matches(pattern: &str, name: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == name };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inside = name.strip_prefix(start).and_then(|name| name.strip_suffix(end));
    inside.is_some_and(|inside| {
        middle.split('*').try_fold(inside, |left, part| Some(left.split_once(part)?.1)).is_some()
    })
}

/// Whether `name` is `wanted` but for its outer scopes, its return type and its lists of arguments.
fn names_loosely(name: &str, wanted: &str) -> bool {
    name.match_indices(wanted).any(|(at, _)| {
        let (before, after) = (&name[..at], &name[at + wanted.len()..]);
        let nested = before.matches(['<', '(']).count() > before.matches(['>', ')']).count();
        let is_last_part = after.is_empty()
            || after.starts_with(['(', '['])
            || (after.starts_with('<') || after.starts_with("::<")) && !after.contains(">::")
            || after.starts_with(" (");
        (before.is_empty() || before.ends_with([':', ' ', '.'])) && !nested && is_last_part
    })
}

/// Whether `name` is `wanted`, which may be a pattern, or leave out scopes and arguments.
pub fn name_matches(wanted: &str, name: &str) -> bool {
    matches(wanted, name) || names_loosely(name, wanted)
}

impl Profile {
    /// The functions with the name or pattern `wanted`, which may leave out scopes and arguments.
    pub fn find_functions(&self, wanted: &str) -> Vec<Id<Function>> {
        let wanted = wanted.trim();
        let exact = |function: &Function| function.name == wanted;
        let loose =
            |function: &Function| matches(wanted, &function.name) || names_loosely(&function.name, wanted);
        best(&self.functions, &[&exact, &loose])
    }

    /// The functions that hold inlined code of a function called `wanted`.
    pub fn find_inliners(&self, wanted: &str) -> Vec<Id<Function>> {
        let mut inside: Vec<bool> = Vec::with_capacity(self.locations.len());
        for location in self.locations.iter() {
            let inlined = location.inlined.as_ref();
            inside.push(inlined.is_some_and(|of| inside[of.call.index()] || names_loosely(&of.name, wanted)));
        }
        let holds = |function: &Function| {
            function.sites.iter().flat_map(|site| site.location).any(|id| inside[id.index()])
        };
        best(&self.functions, &[&holds])
    }

    /// The modules with the name, path or pattern `wanted`. `libc` finds `libc.so.6`.
    pub fn find_modules(&self, wanted: &str) -> Vec<Id<Module>> {
        let wanted = wanted.trim();
        let name = wanted.rsplit('/').next().unwrap_or(wanted);
        let exact = |module: &Module| module.path.as_deref() == Some(wanted) || matches(wanted, &module.name);
        let stem = |module: &Module| {
            let version = module.name.trim_matches(['[', ']']).strip_prefix(name);
            version.is_some_and(|version| version.is_empty() || version.starts_with(['.', '-']))
        };
        best(&self.modules, &[&exact, &stem])
    }

    /// The processes with the id, name or pattern `wanted`. Either half of a merged `NAME@HOST` will do.
    pub fn find_processes(&self, wanted: &str) -> Vec<Id<Process>> {
        let wanted = wanted.trim();
        best(
            &self.processes,
            &[
                &|process| wanted.parse() == Ok(process.pid),
                &|process| matches(wanted, &process.name),
                &|process| process.name.split('@').any(|part| matches(wanted, part)),
            ],
        )
    }

    /// The threads with the id, name or pattern `wanted`.
    pub fn find_threads(&self, wanted: &str) -> Vec<Id<Thread>> {
        let wanted = wanted.trim();
        best(
            &self.threads,
            &[&|thread| wanted.parse() == Ok(thread.tid), &|thread| matches(wanted, &thread.name)],
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_stands_for_any_text() {
        assert!(matches("work*", "worker-1") && matches("*", "") && matches("a*b*c", "a-b-b-c"));
        assert!(!matches("work", "worker") && !matches("ab*ba", "aba") && !matches("a*x*c", "abc"));
    }

    #[test]
    fn scopes_and_arguments_may_be_left_out() {
        for name in [
            "app::Parser::parse(char const*)",
            "int parse<int>(int)",
            "app::parse",
            "main.parse",
            "app::parse::<u8>",
        ] {
            assert!(names_loosely(name, "parse"), "{name}");
        }
        for name in
            ["reparse", "parse_all", "app::parse::{{closure}}", "run<app::parse>", "parse<int>::step()"]
        {
            assert!(!names_loosely(name, "parse"), "{name}");
        }
    }
}
