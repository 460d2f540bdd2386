//! The names of fields and routines, so that a listing reads like the templates that it was made from.

use crate::layout::*;
use iced_x86::{Instruction, Register};

macro_rules! named {
    ($($name:ident)+) => { [$((stringify!($name), $name as i64)),+] };
}

/// The field that the memory operand of an added `instruction` refers to, if it is relative to a stolen register.
pub fn field_name(instruction: &Instruction) -> Option<String> {
    let displacement = instruction.memory_displacement64().cast_signed();
    let find = |names: &[(&str, i64)], wanted| {
        names.iter().find(|name| name.1 == wanted).map(|name| name.0.to_owned())
    };
    let in_frame =
        named!(FRAME_RETURN FRAME_CONTINUATION FRAME_NODE FRAME_LOGGED FRAME_SP FRAME_TOTAL FRAME_SCRIPT);
    match (instruction.memory_base(), instruction.memory_index()) {
        (Register::R10, Register::None) if instruction.code() == iced_x86::Code::Lea_r64_m => {
            find(&named!(FRAME_BYTES), displacement)
        }
        (Register::R10, Register::None) => find(&in_frame, displacement).or_else(|| {
            let beside = |frames: i64| find(&in_frame, displacement - frames * i64::from(FRAME_BYTES));
            let in_new = beside(1).map(|field| format!("FRAME_BYTES+{field}"));
            in_new.or_else(|| beside(-1).map(|field| format!("{field}-FRAME_BYTES")))
        }),
        (Register::R11, Register::None) => thread_field_name(displacement, find),
        (Register::R11, _) => match displacement - i64::from(BUCKETS) {
            _ if displacement >= HEAP_TOTALS.into() => {
                Some(format!("HEAP_TOTALS+{}", displacement - i64::from(HEAP_TOTALS)))
            }
            bucket @ 0.. => Some(format!("BUCKETS+{bucket}")),
            _ => find(
                &named!(NODE_KEY NODE_TARGET NODE_BUCKETS NODE_COST NODE_CALLS RETURNS CONTINUATIONS READABLE_PAGES),
                displacement,
            ),
        },
        _ => None,
    }
}

fn thread_field_name(field: i64, find: impl Fn(&[(&str, i64)], i64) -> Option<String>) -> Option<String> {
    let register = |field_of: fn(Gpr) -> i32| {
        let register = Gpr::all().find(|&register| i64::from(field_of(register)) == field)?;
        Some(format!("{:?}", Register::RAX + u32::from(register.0)))
    };
    let counter = field - (COUNTERS - ANCHOR) as i64;
    let fields = named!(
        LOG TARGET TAG RETURN_ADDRESS SYSCALL_NUMBER AFTER_SYSCALL RESUME FREE_NODE SEARCH_KEY SEARCH_BUCKET
        SEARCH_STEPS BRANCH BRANCH_OFFSET EXIT_CODE SCRATCH TOP_FRAME CONTROL SIGNAL_FRAME SIGNAL_R11 EXIT_TIME
        RESUME_TIME SYSCALL_TIME AFTER_HOOK DEFERRED_SIGNALS PENDING_EXIT ALLOCATOR_FRAME ALLOCATIONS
        ALLOCATED_BYTES IN_KERNEL ACCESS_CURSOR VECTOR_INDICES TEXT AFTER_TEXT TEXT_IS_WANTED
        SCRIPT_STATE SCRIPT_STATE_SLOT SCRIPT_STATE_IS_LOST SCRIPT_FRAME SCRIPT_KEY SCRIPT_FUNCTION AFTER_SCRIPT
    );
    find(&fields, field)
        .or_else(|| register(Gpr::spill_field))
        .or_else(|| register(Gpr::saved_field).map(|register| format!("SAVED_{register}")))
        .or_else(|| (counter >= 0).then(|| format!("COUNTER_{}", counter / 8)))
}

/// The name of the routine or table that starts at `offset`.
pub fn place_name(routines: &SharedRoutines, offset: CacheOffset) -> Option<&'static str> {
    let names = [
        ("HOOK_TABLE", HOOK_TABLE),
        ("LIVENESS+3", LIVENESS + 3),
        ("lookup_miss", ROUTINES),
        ("exit", routines.exit),
        ("end_of_wait", routines.waiting.end),
        ("detach", routines.detach.start),
        ("numbered_exit", routines.numbered_exit),
        ("numbered_exit_after_spill", routines.numbered_exit_after_spill),
        ("next_chunk", routines.next_chunk),
        ("return", routines.ret),
        ("return_after_switch", routines.ret_after_switch),
        ("return_from_leaf", routines.ret_from_leaf),
        ("find_callee", routines.find_callee),
        ("find_tail_callee", routines.find_tail_callee),
        ("log_frames", routines.log_frames),
        ("log_text", routines.log_text),
        ("system_call", routines.system_call),
    ];
    let script = routines.script.map(|it| {
        [("enter_script", it.enter), ("switch_script", it.switch), ("return_from_evaluator", it.ret)]
    });
    names.into_iter().chain(script.into_iter().flatten()).find(|name| name.1 == offset).map(|name| name.0)
}
