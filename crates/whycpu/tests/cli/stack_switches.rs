//! The callers of code that runs on another stack than theirs.

use crate::loads::{number, share};
use crate::support::{Outcome, Sandbox, checkout};

#[test]
fn callers_are_found_beyond_a_signal_stack_a_borrowed_one_or_the_red_zone() {
    let sandbox = Sandbox::new();
    let program = sandbox.compile("names/other_stack.c", &[]);
    for way in ["signal", "inner-signal", "call", "red-zone"] {
        let summary = sandbox.summary(&["inspect", "--", &program, way]);
        let shares = ["first", "second"].map(|name| share(&summary, name));
        assert!(shares.iter().all(|share| (0.2..0.8).contains(share)), "{way}: {shares:?}");
    }
}

#[test]
#[ignore = "needs go"]
fn go_s_callers_are_found_beyond_each_switch_or_the_stack_is_cut() {
    let sandbox = Sandbox::new();
    let mut go = sandbox.command("go");
    // The sandbox's empty cache would have it compile the runtime anew.
    go.env_remove("XDG_CACHE_HOME")
        .arg("build")
        .arg(checkout("crates/whycpu/tests/programs/names/switches.go"));
    Outcome::of(&mut go).expect_status(0);
    let summary = sandbox.summary(&["inspect", "-o", "a.folded", "--", "./switches"]);
    let cut = 1.0 - number(&summary["complete_stacks"]) / number(&summary["samples"]);
    assert!((cut - share(&summary, "[cut]")).abs() < 1e-9);

    let folded = sandbox.text("a.folded");
    for (callee, caller) in [
        (";count", ";main.inC;"),
        ("_backInGo", ";callBack;"),
        (";callBack;", ";main.viaCallback;"),
        (";runtime.callers.func1", ";main.onSystemStack;"),
        (";runtime.copystack", ";runtime.goexit"),
    ] {
        let whole: Vec<_> =
            folded.lines().filter(|stack| stack.contains(callee) && !stack.contains("[cut]")).collect();
        let right = whole.iter().filter(|stack| format!(";{stack}").contains(caller)).count();
        assert!(right > 0 && right == whole.len(), "{callee} is not always under {caller}:\n{folded}");
    }
}
