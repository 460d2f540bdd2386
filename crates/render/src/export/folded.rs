//! Folded stacks: one line for each call path, `root;…;leaf cost`, with the threads put together.

use crate::paths::Paths;
use crate::term::neutralise;
use std::io::{self, Write};
use whycpu_profile::Profile;

pub(crate) fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    // A semicolon, as in Rust's `[u8; 4]`, would split the frame in two.
    let names: Vec<String> =
        profile.functions.iter().map(|function| neutralise(&function.name).replace(';', ",")).collect();
    let mut paths = Paths::default();
    let path_of = paths.add(profile);
    let costs = paths.costs(profile, &path_of);
    let (mut line, mut callers_end) = (String::new(), vec![0]);
    for id in paths.preorder(&costs).paths {
        let path = paths.table[id];
        callers_end.truncate(path.depth as usize + 1);
        line.truncate(callers_end[path.depth as usize]);
        line += &names[path.function.index()];
        if costs[id.index()] > 0 {
            writeln!(out, "{line} {}", costs[id.index()])?;
        }
        line.push(';');
        callers_end.push(line.len());
    }
    Ok(())
}
