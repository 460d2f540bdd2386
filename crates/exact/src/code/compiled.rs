//! The names of generated code that are read from a runtime's own memory, as that code is first reached.

use std::collections::BTreeMap;
use std::ops::Range;
use whycpu_address::RunAddress;
use whycpu_runtimes::ScriptFunction;

/// The table starts afresh at this size, so that memory stays flat in a long run.
const MAX_FUNCTIONS: usize = 1 << 17;

/// The end and the name of each function, by its start. No two overlap.
#[derive(Default)]
pub struct CompiledNames(BTreeMap<RunAddress, (RunAddress, String)>);

impl CompiledNames {
    pub fn at(&self, address: RunAddress) -> Option<(Range<RunAddress>, &str)> {
        let (&start, (end, name)) = self.0.range(..=address).next_back()?;
        (address < *end).then_some((start..*end, name.as_str()))
    }

    /// Notes that `code` is one piece just now, which was compiled from `function` if that is known.
    pub fn note(&mut self, code: Range<RunAddress>, function: Option<&ScriptFunction>) {
        if function.is_none() && self.at(code.start).is_some_and(|(known, _)| known == code) {
            return;
        }
        while let Some((&start, _)) =
            self.0.range(..code.end).next_back().filter(|(_, old)| old.0 > code.start)
        {
            self.0.remove(&start);
        }
        if self.0.len() >= MAX_FUNCTIONS {
            self.0.clear();
        }
        self.0.extend(function.map(|function| (code.start, (code.end, name_of(function)))));
    }
}

/// All generated code is one module, so the name has the file.
fn name_of(ScriptFunction { name, file }: &ScriptFunction) -> String {
    let file = file.rsplit('/').next().unwrap_or(file);
    if name.contains(file) { name.clone() } else { format!("{name} {file}") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn code_loses_its_name_to_other_code_and_keeps_it_when_it_is_only_seen_again() {
        let (mut names, at) = (CompiledNames::default(), RunAddress);
        let function = ScriptFunction { name: "parse".into(), file: "/srv/app.js".into() };
        names.note(at(32)..at(96), Some(&function));
        names.note(at(32)..at(96), None);
        assert_eq!((names.at(at(95)), names.at(at(96))), (Some((at(32)..at(96), "parse app.js")), None));
        names.note(at(64)..at(128), None);
        assert_eq!(names.at(at(32)), None);
    }
}
