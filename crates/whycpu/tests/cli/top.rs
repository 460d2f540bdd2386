//! `whycpu top`, under tmux and without a terminal.

use crate::loads::start;
use crate::support::{Outcome, Running, Sandbox, WHYCPU, assert_contains, eventually, named};

/// A shell in a terminal of its own.
struct Tmux(Sandbox);

impl Tmux {
    fn new() -> Self {
        let tmux = Self(Sandbox::new());
        let shell =
            format!("env PS1='prompt> ' PATH={}:$PATH bash --norc", WHYCPU.trim_end_matches("/whycpu"));
        tmux.ask(&["new-session", "-d", "-x", "120", "-y", "100", &shell]);
        tmux.enter("stty -g > usual; clear; echo kept-$((6 * 7))");
        tmux.expect("kept-42");
        tmux
    }

    fn ask(&self, words: &[&str]) -> String {
        let mut tmux = self.0.command("tmux");
        Outcome::of(tmux.args(["-u", "-f", "/dev/null", "-S", "socket"]).args(words)).expect_status(0).stdout
    }

    fn press(&self, key: &str) {
        self.ask(&["send-keys", key]);
    }

    fn enter(&self, line: &str) {
        self.ask(&["send-keys", line, "Enter"]);
    }

    #[track_caller]
    fn await_screen(&self, is_wanted: impl Fn(&str) -> bool) -> String {
        eventually(|| {
            let screen = self.ask(&["capture-pane", "-p"]);
            if is_wanted(&screen) { Ok(screen) } else { Err(screen) }
        })
    }

    #[track_caller]
    fn expect(&self, text: &str) -> String {
        self.await_screen(|screen| screen.contains(text))
    }

    /// Pauses the list of processes, whose order keeps changing, and moves down to the one with `pid`.
    fn select(&self, pid: &str) {
        let is_wanted = |line: &str| line.trim_start_matches('>').split_whitespace().next() == Some(pid);
        let distance = eventually(|| {
            self.press("Space");
            let screen = self.expect("PAUSED");
            screen.lines().skip_while(|line| !line.starts_with('>')).position(is_wanted).ok_or_else(|| {
                self.press("Space");
                self.expect("Space pause")
            })
        });
        (0..distance).for_each(|_| self.press("Down"));
        self.await_screen(|screen| screen.lines().any(|line| line.starts_with('>') && is_wanted(line)));
    }

    /// Checks that the shell is back with `status`, on the screen and in the modes that it had.
    #[track_caller]
    fn expect_restored(&self, status: u8) {
        self.await_screen(|screen| screen.contains("kept-42") && screen.trim_end().ends_with("prompt>"));
        self.enter("s=$?; clear; stty -g | cmp - usual && echo kept-42 status-$s");
        self.expect(&format!("status-{status}"));
        assert_eq!(self.ask(&["display", "-p", "#{alternate_on} #{cursor_flag} #{wrap_flag}"]), "0 1 1\n");
    }

    /// Starts `top`, with its process id in the file `pid`.
    fn top(&self, arguments: &str) {
        self.enter(&format!("sh -c 'echo $$ > pid; exec whycpu top --interval 200ms {arguments}'"));
        self.expect("q quit");
    }
}

impl Drop for Tmux {
    fn drop(&mut self) {
        let _ = self.0.command("tmux").args(["-S", "socket", "kill-server"]).output();
    }
}

/// One spinning thread and three that wait, in a process called `name`.
fn spinner(sandbox: &Sandbox, name: &str) -> Running {
    std::fs::rename(sandbox.loads(), sandbox.path(name)).unwrap();
    start(sandbox.command(sandbox.path(name)).args(["pool", "3"]))
}

#[test]
#[ignore = "needs tmux"]
fn enter_leads_from_a_process_to_its_hot_loop_and_a_key_saves_it() {
    let tmux = Tmux::new();
    let target = spinner(&tmux.0, "wanted");
    tmux.top("");
    tmux.expect(&target.pid());
    tmux.select(&target.pid());
    tmux.press("Enter");
    tmux.expect(&format!("wanted (PID {})", target.pid()));
    tmux.expect("asleep in pthread_cond_wait");
    tmux.expect("wait_for_flag");
    tmux.press("Down");
    tmux.await_screen(|screen| {
        screen.lines().any(|line| line.starts_with('>') && line.ends_with("wait_for_flag"))
    });
    tmux.press("Enter");
    tmux.await_screen(|screen| {
        ["Call paths", "> wait_for_flag", "while (!flag"].iter().all(|text| screen.contains(text))
    });

    tmux.press("s");
    tmux.expect("Saved ");
    let saved = tmux.0.run(&["report", "--format", "json"]).expect_status(0).json();
    assert_eq!(named(&saved["threads"], "wanted")["pid"].to_string(), target.pid());

    drop(target);
    tmux.press("Left");
    tmux.expect("ENDED");
    tmux.press("Left");
    tmux.expect("CPUs busy");
    tmux.press("q");
    tmux.expect("Saved ");
    tmux.expect_restored(0);
}

#[test]
#[ignore = "needs tmux"]
fn every_screen_fits_any_window() {
    let tmux = Tmux::new();
    let target = spinner(&tmux.0, "a\x1b[2J\x07\n名");
    tmux.top(&target.pid());
    tmux.expect("a\\u{1b}[2J");
    for (key, keys) in
        [("Enter", "↑↓ scroll"), ("Left", "↑↓ select   Enter paths"), ("Left", "↑↓ select   Enter threads")]
    {
        tmux.press(key);
        for (columns, rows) in [(2, 1), (10, 3), (40, 8), (200, 60), (80, 24)] {
            tmux.ask(&["resize-window", "-x", &columns.to_string(), "-y", &rows.to_string()]);
            let start: String = keys.chars().take(columns - 1).collect();
            tmux.await_screen(|screen| {
                screen.lines().nth(rows - 1).is_some_and(|last| last.starts_with(&start))
            });
        }
    }
    tmux.press("q");
    tmux.expect("prompt>");
    // The small windows have pushed it off the screen.
    tmux.enter("clear; echo kept-42");
    tmux.expect_restored(0);
}

#[test]
#[ignore = "needs tmux"]
fn the_terminal_is_restored_however_top_ends() {
    let tmux = Tmux::new();
    for key in ["q", "C-c", "C-\\"] {
        tmux.top("");
        tmux.press(key);
        tmux.expect_restored(0);
    }
    for signal in ["TERM", "HUP", "USR1"] {
        tmux.top("");
        Outcome::of(tmux.0.command("sh").args(["-c", &format!("kill -{signal} $(cat pid)")]))
            .expect_status(0);
        tmux.expect_restored(0);
    }
    tmux.top("");
    tmux.press("C-z");
    tmux.expect_restored(128 + 19);
    tmux.enter("fg");
    tmux.expect("CPUs busy");
    tmux.press("q");
    tmux.expect_restored(0);

    tmux.enter("whycpu top -- sh -c 'exit 7'; s=$?; echo ended-$s; (exit $s)");
    tmux.expect("ended-7");
    tmux.expect_restored(7);
    tmux.enter("whycpu top 999999999; s=$?; echo ended-$s; (exit $s)");
    assert_contains(&tmux.expect("ended-2"), "no process has PID");
    tmux.expect_restored(2);
}

#[test]
#[ignore = "needs root, to make a namespace"]
fn without_a_terminal_it_prints_a_plain_list() {
    let sandbox = Sandbox::new();
    sandbox.loads();
    let script =
        r#"mkfifo up; ./loads pool 3 > up & read _ < up; echo $! > pid; exec "$0" top --interval 500ms"#;
    let list = Outcome::of(sandbox.isolated("sh").args(["-c", script, WHYCPU])).expect_status(0).stdout;
    assert_eq!((list.matches("CPUs busy").count(), list.contains('\x1b')), (1, false), "{list}");
    let row = list.lines().find(|row| row.ends_with("loads pool 3")).expect(&list);
    assert_eq!(row.split_whitespace().next(), Some(sandbox.text("pid").trim()));
}

#[test]
fn without_a_terminal_it_prints_the_threads_of_a_target() {
    let sandbox = Sandbox::new();
    let target = spinner(&sandbox, "listed");
    let threads = sandbox.run(&["top", &target.pid(), "-o", "a.json"]).expect_status(0).stdout;
    assert_contains(&threads, "5 threads");
    assert_eq!(sandbox.json("a.json")["threads"].as_array().unwrap().len(), 5);
    sandbox.run(&["top", "-o", "a.json"]).expect_error(2, "give a PID");
    sandbox.run(&["top", "--interval", "1ms"]).expect_error(2, "at least 50ms");
}
