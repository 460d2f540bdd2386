//! Folded stacks: one line for each call path, `root;…;leaf cost`, with the threads put together.

use crate::paths::Overlay;
use crate::term::neutralise;
use std::io::{self, Write};
use whycpu_profile::{Function, Profile};

pub(crate) fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    // A semicolon, as in Rust's `[u8; 4]`, would split the frame in two.
    // `_[i]` is how flame graph tools mark an inlined function.
    let name =
        |it: &Function| neutralise(&it.name).replace(';', ",") + if it.is_inlined { "_[i]" } else { "" };
    let names: Vec<String> = profile.functions.iter().map(name).collect();
    let mut paths = Overlay::default();
    let path_of = paths.add(profile);
    let costs = paths.costs(profile, profile.shown(), &path_of);
    let (mut line, mut callers_end) = (String::new(), vec![0]);
    for id in paths.preorder(&costs).paths {
        let depth = paths.depths[id.index()] as usize;
        callers_end.truncate(depth + 1);
        line.truncate(callers_end[depth]);
        line += &names[paths.paths.rows[id].step.index()];
        if costs[id.index()] > 0 {
            writeln!(out, "{line} {}", costs[id.index()])?;
        }
        line.push(';');
        callers_end.push(line.len());
    }
    Ok(())
}
