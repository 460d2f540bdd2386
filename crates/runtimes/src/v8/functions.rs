//! Names a function from its `SharedFunctionInfo`, which all its closures have in common.

use super::heap::Heap;
use super::scripts::{Script, Scripts};
use crate::runtime::ScriptFunction;
use std::sync::Arc;

/// The number of the variables of a `ScopeInfo`.
const SCOPE_VARIABLES: u64 = 24;
/// From this many variables on, a `ScopeInfo` keeps their names in a table of their own.
const MAX_INLINE_NAMES: u64 = 75;
/// In V8 11, a function that the inspector has touched reaches its script through a `DebugInfo`.
const DEBUG_INFO_SCRIPT: u64 = 24;

#[derive(Clone)]
pub(super) struct Function {
    pub named: Arc<ScriptFunction>,
    script: Arc<Script>,
    /// The position at which it begins.
    start: u32,
}

impl Function {
    /// The compiled function whose `SharedFunctionInfo` is at `shared`, spelled as in a `.cpuprofile`.
    pub fn read(heap: &Heap, scripts: &mut Scripts, shared: u64) -> Option<Self> {
        let (layout, types) = (&heap.layout, &heap.layout.types);
        let script = heap.field(heap.is(shared, types.shared).then_some(shared)?, layout.shared_script)?;
        let script = match heap.is(script, types.script) {
            true => script,
            false => heap.typed_field(script, DEBUG_INFO_SCRIPT, types.script)?,
        };
        let script = scripts.at(heap, script)?;
        let scope = heap.typed_field(shared, layout.shared_name, types.scope_info)?;
        let (name, start) = name_and_start(heap, scope)?;
        let name = name.unwrap_or_else(|| {
            let file = script.file.rsplit('/').next().unwrap_or_default();
            let line = start.and_then(|start| script.line_at(start));
            format!("(anonymous) {file}{}", line.map(|line| format!(":{line}")).unwrap_or_default())
        });
        // The collector may have moved the objects meanwhile.
        heap.typed_field(shared, layout.shared_name, types.scope_info).filter(|&again| again == scope)?;
        Some(Self {
            named: Arc::new(ScriptFunction { name, file: script.file.clone() }),
            script,
            start: start.unwrap_or(0),
        })
    }

    /// The line of one of its characters. V8 puts some of its own code, as for default arguments, at position 0.
    pub fn line_at(&self, character: Option<u32>) -> Option<u32> {
        self.script.line_at(character.map(|it| if it == 0 { self.start } else { it })?)
    }
}

/// The name of the function whose `ScopeInfo` is `scope`, or else the one that V8 has inferred from an assignment, and
/// the position at which it begins.
fn name_and_start(heap: &Heap, scope: u64) -> Option<(Option<String>, Option<u32>)> {
    let variables = u64::from(heap.count(scope, SCOPE_VARIABLES)?);
    let names = if variables < MAX_INLINE_NAMES { variables } else { 1 };
    // After the variables come the name, a Smi and, but for the top level of a script, the inferred name.
    let name = 8 * (1 + heap.layout.scope_header_words + names + variables);
    let inferred = name + 16;
    let start = match heap.layout.version.major {
        ..13 => heap.count(scope, inferred).or_else(|| heap.count(scope, inferred + 8)),
        _ => heap.count(scope, SCOPE_VARIABLES + 8),
    };
    let own = heap.text(scope, name)?;
    let name = if own.is_empty() { heap.text(scope, inferred)? } else { own };
    Some((Some(name).filter(|name| !name.is_empty()), start))
}
