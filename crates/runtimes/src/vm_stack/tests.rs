use super::*;
use crate::runtime::{ScriptFunction, Target};
use std::sync::Arc;
use whycpu_address::RunAddress;
use whycpu_os::process::ReadMemory;

const ID: StackId = StackId(1);

#[derive(Debug)]
struct Gone;

impl ReadMemory for Gone {
    fn read_some<'a>(&self, _: RunAddress, _: &'a mut [u8]) -> &'a [u8] {
        &[]
    }
}

impl Target for Gone {
    fn thread_ids(&self) -> Option<Vec<u32>> {
        None
    }

    fn has_own_thread_ids(&self) -> bool {
        false
    }

    fn own_thread_id(&self, _: u32) -> Option<u32> {
        None
    }
}

/// A frame whose address is its `depth`. A name in braces is a block's, and `each` has a file of its own.
fn frame(name: &str, depth: u64) -> Frame {
    let file = if name == "each" { "array.rb" } else { "app.rb" };
    let kind = if name.starts_with('{') { Kind::Block } else { Kind::Named };
    let code = Code::new(ScriptFunction { name: name.into(), file: file.into() }, kind, 0..8, vec![1]);
    Frame::new(depth, &code, 0)
}

/// Reads each of `stacks`, which are given outermost first.
fn read(callers: &mut Callers, stacks: &[&str]) {
    for stack in stacks {
        let frames: Vec<_> = stack.split(' ').zip(0..).map(|(name, depth)| frame(name, depth)).collect();
        callers.learn(ID, |_| frames.into_iter().rev().collect());
    }
}

fn names<'a>(frames: impl DoubleEndedIterator<Item = &'a Frame>) -> String {
    let name = |frame: &Frame| match frame.mixed() {
        MixedFrame::Script { function, .. } => function.name.clone(),
        _ => unreachable!(),
    };
    frames.rev().map(name).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_sample_gets_the_callers_that_fit_its_address() {
    for (stacks, (name, depth), expected) in [
        (&["main a leaf", "main b leaf"][..], ("leaf", 2), Some("main b")),
        (&["main a leaf", "main b c leaf"], ("leaf", 2), Some("main a")),
        (&["main a leaf", "main b a", "main"], ("leaf", 3), Some("main b a")),
        (&["main a leaf", "main b c"], ("leaf", 3), None),
        (&["main a each {a}", "main b c each"], ("{a}", 4), None),
    ] {
        let mut callers = Callers::new(Arc::new(Gone), Growth::Up);
        read(&mut callers, stacks);
        let path = callers.path(ID, &frame(name, depth), [None; 2], None);
        let found = path.map(|path| names(path.callers.iter().map(|it| &it.frame)));
        assert_eq!(found.as_deref(), expected, "{stacks:?}");
    }
}

#[test]
fn frames_have_lasted_only_if_a_read_before_the_sample_found_them() {
    let mut callers = Callers::new(Arc::new(Gone), Growth::Up);
    read(&mut callers, &["main run a"]);
    (0..2).for_each(|_| callers.start_batch());
    read(&mut callers, &["main run b", "main run b"]);
    assert_eq!(names(callers.lasting(ID, 5, None).iter()), "main run");
}
