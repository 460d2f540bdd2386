//! `whycpu top`'s list of processes against procps' `top`, in the same terminal and at the same rate.

use crate::bench::Bench;
use crate::table::{self, megabytes, time, times};
use anyhow::{Context, Result};

const SCREENS: u32 = 30;

pub fn run(bench: &Bench) -> Result<()> {
    table::start(
        &format!(
            "CPU time for {SCREENS} screens of 120 by 50, 100 ms apart. `script` gives the terminal, and its own time is taken off."
        ),
        &["processes", "whycpu top", "top", "share", "whycpu's memory", "top's memory"],
    );
    // Its input stays open, because `script` would pass the end of it on as a key.
    let in_terminal = || {
        let line = r#"mkfifo keys$$; TERM=xterm exec script -qec "stty cols 120 rows 50; exec $*" /dev/null <> keys$$"#;
        bench.job("sh -c").args([line, "sh"])
    };
    for (row, sleepers) in [("as-found", 0), ("1000-more", 1000)] {
        if !bench.wants(row) {
            continue;
        }
        let _sleepers =
            (0..sleepers).map(|_| bench.job("sleep 600").background()).collect::<Result<Vec<_>>>()?;
        let ours =
            in_terminal().around(&bench.whycpu(&format!("top --interval 100ms --for {}ms", SCREENS * 100)));
        let theirs = bench.peer(&format!("top -d 0.1 -n {SCREENS}")).map(|top| in_terminal().around(&top));
        let empty = in_terminal().args(["true"]);
        let [ours, theirs, empty] = bench.compare([Some(&ours), theirs.as_ref(), Some(&empty)])?;
        let (ours, empty) = ours.zip(empty).context("it was not timed")?;
        let own_time = ours.cpu.saturating_sub(empty.cpu);
        let peer_time = theirs.as_ref().map(|theirs| theirs.cpu.saturating_sub(empty.cpu));
        let share = peer_time.map(|peer_time| own_time.div_duration_f64(peer_time));
        let memory = [Some(ours), theirs].map(|usage| megabytes(usage.map(|usage| usage.peak_bytes)));
        table::row(row, &[[time(own_time), time(peer_time), times(share)].as_slice(), &memory].concat());
    }
    Ok(())
}
