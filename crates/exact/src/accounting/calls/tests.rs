use super::*;

const TOP: u32 = 0x7000_0000;

/// Follows `moves` from function 1 at `TOP`, and gives the functions on the path of the final context.
fn path_after(moves: &[(BranchKind, Role, usize, u32)]) -> Vec<usize> {
    let mut calls = CallTracker::new(Id::new(0), CallTree::default(), true);
    let mut is_from_stub = false;
    for &(branch, role, routine, slot) in [(BranchKind::Call, Role::Entry, 1, TOP)].iter().chain(moves) {
        calls.arrive(
            Arrival { branch, role, is_from_stub, ..Arrival::call_of(Id::new(routine), true) },
            slot,
            &mut LinkCache::default(),
        );
        is_from_stub = role == Role::Transparent;
    }
    let contexts = calls.tree.contexts();
    let inward = std::iter::successors(calls.now.context(), |&context| contexts[context].parent);
    let mut path: Vec<_> = inward.map(|context| contexts[context].function.index()).collect();
    path.reverse();
    path
}

fn call(routine: usize, slot: u32) -> (BranchKind, Role, usize, u32) {
    (BranchKind::Call, Role::Entry, routine, slot)
}

#[test]
fn a_tail_call_nests_and_returns_past_its_caller() {
    let tail = [call(2, TOP - 16), (BranchKind::Jump, Role::Entry, 3, TOP - 16)];
    assert_eq!(path_after(&tail), [1, 2, 3]);
    assert_eq!(path_after(&[tail[0], tail[1], (BranchKind::Return, Role::Middle, 1, TOP - 16)]), [1]);
}

#[test]
fn lazy_binding_leaves_the_target_under_the_caller() {
    let stub = (BranchKind::Call, Role::Transparent, 9, TOP - 16);
    let resolver = (BranchKind::Jump, Role::Entry, 2, TOP - 32);
    assert_eq!(path_after(&[stub, resolver]), [1, 2]);
    assert_eq!(path_after(&[stub, resolver, (BranchKind::Jump, Role::Entry, 3, TOP - 16)]), [1, 3]);
}

#[test]
fn longjmp_goes_back_to_the_frame_that_it_lands_in() {
    let down = [call(2, TOP - 64), call(3, TOP - 128), call(2, TOP - 192), call(4, TOP - 256)];
    for stack_pointer in [TOP - 120, TOP - 100] {
        assert_eq!(
            path_after(&[&down[..], &[(BranchKind::Jump, Role::Middle, 2, stack_pointer)]].concat()),
            [1, 2]
        );
    }
}

#[test]
fn each_fiber_keeps_its_own_path() {
    let fiber = TOP - 0x10_0000;
    let start = [call(2, TOP - 64), call(5, TOP - 128), (BranchKind::Return, Role::Entry, 3, fiber - 8)];
    let back = [call(5, fiber - 64), (BranchKind::Return, Role::Middle, 2, TOP - 128)];
    let again = [call(5, TOP - 128), (BranchKind::Return, Role::Middle, 3, fiber - 64)];
    assert_eq!(path_after(&start), [3]);
    assert_eq!(path_after(&[&start[..], &back].concat()), [1, 2]);
    assert_eq!(path_after(&[&start[..], &back, &again].concat()), [3]);
}

#[test]
fn functions_that_jump_to_each_other_without_end_take_each_others_place() {
    let after = |routines: &[usize]| {
        let jumps = routines.iter().map(|&routine| (BranchKind::Jump, Role::Entry, routine, TOP - 16));
        path_after(&[call(2, TOP - 16)].into_iter().chain(jumps).collect::<Vec<_>>())
    };
    assert_eq!(after(&[3, 4, 5]), [1, 2, 3, 4, 5]);
    assert_eq!(after(&[3, 4, 5, 4]), [1, 2, 3, 4]);
    assert_eq!(after(&[3, 4, 5, 4, 6, 7]), [1, 2, 3, 7]);
    assert_eq!(after(&(3..1000).collect::<Vec<_>>()), [1, 2, 999]);
}

#[test]
fn a_function_that_runs_on_top_of_a_suspended_fiber_has_its_callers() {
    let away = [call(2, TOP - 64), call(5, TOP - 128), (BranchKind::Jump, Role::Entry, 3, TOP - 0x10_0000)];
    assert_eq!(
        path_after(&[&away[..], &[(BranchKind::Jump, Role::Entry, 6, TOP - 128)]].concat()),
        [1, 2, 6]
    );
}
