//! Folded stacks: one line for each call path, `root;…;leaf cost`, with the threads put together.

use crate::paths::Paths;
use crate::term::neutralise;
use std::io::{self, Write};
use whycpu_profile::{Id, Profile};

pub(crate) fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    // A semicolon, as in Rust's `[u8; 4]`, would split the frame in two.
    let names: Vec<String> =
        profile.functions.iter().map(|function| neutralise(&function.name).replace(';', ",")).collect();
    let mut paths = Paths::default();
    let costs = paths.add(profile, |function| function.index() as u32);
    let mut children = vec![Vec::new(); costs.len()];
    let mut pending = Vec::new();
    for (id, path) in paths.table.rows().rev() {
        match path.parent {
            Some(parent) => children[parent.index()].push(id.index()),
            None => pending.push((id.index(), 0)),
        }
    }
    let mut line = String::new();
    while let Some((path, callers_end)) = pending.pop() {
        line.truncate(callers_end);
        line += &names[paths.table[Id::new(path)].frame as usize];
        if costs[path] > 0 {
            writeln!(out, "{line} {}", costs[path])?;
        }
        line.push(';');
        pending.extend(children[path].iter().map(|&child| (child, line.len())));
    }
    Ok(())
}
