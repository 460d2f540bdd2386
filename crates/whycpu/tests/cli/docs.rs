//! The examples in the manual and in `--help`. `docs/testing.md` explains how to write one.

use crate::support::{Outcome, Sandbox, WHYCPU, checkout};
use std::fs;
use std::path::{Path, PathBuf};

/// Runs first, as the first process of new namespaces: there the example PID and ports are free, and
/// whatever a page leaves running ends with it.
const PROLOGUE: &str = r#"
ip link set lo up
if grep -qE '4242| myapp' page.sh; then
  echo 4241 > /proc/sys/kernel/ns_last_pid
  ./myapp serve &
  until [ "$(< /proc/4242/comm)" = myapp ]; do sleep 0.01; done
fi
seq 160000 > data
sudo() { [ "$1" = whycpu ] && "$@"; }
export -f sudo
bash -eo pipefail page.sh
exit
"#;

/// The examples of one page.
#[derive(Debug, Default, PartialEq)]
struct Examples {
    /// All that runs, as one script.
    script: String,
    /// The lines that cannot run, which must still parse.
    unrun: Vec<String>,
}

impl Examples {
    fn of(page: &str) -> Self {
        let (mut examples, mut notes) = (Self::default(), Vec::new());
        let mut lines = page.lines().zip(1..);
        while let Some((line, number)) = lines.next() {
            if let Some(start) = line.trim().strip_prefix("<!--") {
                let mut note = start.to_owned();
                while !note.contains("-->") {
                    note = format!("{note}\n{}", lines.next().expect("a comment has no end").0);
                }
                notes.push(note.split("-->").next().unwrap().trim().to_owned());
            } else if let Some((indent, language)) =
                line.split_once("```").filter(|(indent, _)| indent.trim().is_empty())
            {
                let block = lines.by_ref().map(|(line, _)| line.strip_prefix(indent).unwrap_or(line));
                let commands = commands(language, block.take_while(|line| line.trim() != "```"));
                examples.add(number, &std::mem::take(&mut notes), &commands);
            }
        }
        examples
    }

    fn add(&mut self, line: usize, notes: &[String], commands: &[&str]) {
        let all =
            |kind: &'static str| notes.iter().filter_map(move |note| Some(note.strip_prefix(kind)?.trim()));
        self.script.extend(all("setup:").map(|setup| format!("{setup}\n")));
        if all("not run:").any(|reason| !reason.is_empty()) {
            self.unrun.extend(commands.join("\n").replace("\\\n", " ").lines().map(str::to_owned));
        } else if !commands.is_empty() {
            let block = format!("echo '-- the block at line {line}' >&2\n{}\n", commands.join("\n"));
            self.script += &match all("status:").next() {
                Some(status) => format!("set +e\n{block}status=$?\nset -e\n[ $status = {status} ]\n"),
                None => block,
            };
        }
    }
}

/// The lines of a fenced block that a shell is meant to read.
fn commands<'a>(language: &str, block: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut continued = false;
    let command = |line: &'a str| match language {
        "sh" | "bash" | "shell" => Some(line),
        "console" => {
            let typed = line.strip_prefix("$ ").or(continued.then_some(line));
            continued = typed.is_some_and(|typed| typed.ends_with('\\'));
            typed
        }
        _ => None,
    };
    block.filter_map(command).collect()
}

fn pages_in(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let below = |path: PathBuf| if path.is_dir() { pages_in(&path) } else { vec![path] };
    paths.flat_map(below).filter(|path| path.extension().is_some_and(|extension| extension == "md")).collect()
}

/// Each page's name and examples. `WHYCPU_PAGE` narrows them to the names that contain it.
fn manual() -> Vec<(String, Examples)> {
    let mut pages = pages_in(&checkout("docs"));
    pages.extend(Some(checkout("README.md")).filter(|readme| readme.exists()));
    pages.sort();
    let read = |page: PathBuf| {
        (
            page.file_name().unwrap().to_str().unwrap().to_owned(),
            Examples::of(&fs::read_to_string(&page).unwrap()),
        )
    };
    let wanted = std::env::var("WHYCPU_PAGE").unwrap_or_default();
    pages.into_iter().map(read).filter(|(name, _)| name.contains(&wanted)).collect()
}

/// Checks the flags of `line`, if it runs whycpu. The parser reads up to a `--help` and stops there.
#[track_caller]
fn assert_parses(sandbox: &Sandbox, line: &str) {
    let Some(arguments) = line.trim().trim_start_matches("sudo ").strip_prefix("whycpu ") else { return };
    let own =
        arguments.split_whitespace().take_while(|word| !["--", "|", ">", "&", "&&", "#"].contains(word));
    let own: Vec<&str> = own.map(|word| word.trim_matches(['"', '\''])).collect();
    // The classic tools take everything after their flags as the command.
    let help_first = ["ssp", "valgrind"].contains(&own[0]);
    let outcome = sandbox.run(&[if help_first { &own[..1] } else { &own[..] }, &["--help"]].concat());
    assert_eq!(outcome.status, Some(0), "{line}\n{}", outcome.stderr);
}

/// The commands that `whycpu --help` lists.
fn commands_in(overview: &str) -> impl Iterator<Item = &str> {
    let listed = overview.split_once("Commands:\n").unwrap().1.lines().take_while(|line| !line.is_empty());
    listed.filter_map(|line| line[2..].split(' ').next()).filter(|name| !["", "help"].contains(name))
}

#[test]
fn a_page_is_read_as_its_notes_say() {
    let page = "<!-- setup: touch a\ntouch b -->\n```console\n$ ls \\\n  a\na\n```\n```text\nno\n```\n\
                <!-- status: 1 -->\n  ```sh\n  false\n  ```\n<!-- not run: needs Docker -->\n```sh\nwhycpu top\n```\n";
    let script = "touch a\ntouch b\necho '-- the block at line 3' >&2\nls \\\n  a\n\
                  set +e\necho '-- the block at line 12' >&2\nfalse\nstatus=$?\nset -e\n[ $status = 1 ]\n";
    assert_eq!(Examples::of(page), Examples { script: script.into(), unrun: vec!["whycpu top".into()] });
}

#[test]
fn every_help_starts_with_its_command_s_summary() {
    let sandbox = Sandbox::new();
    let words = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    let overview = sandbox.run(&["--help"]).expect_status(0).stdout;
    for (command, flag) in commands_in(&overview).flat_map(|command| [(command, "-h"), (command, "--help")]) {
        let help = sandbox.run(&[command, flag]).expect_status(0).stdout;
        let summary = help.split_once("\n\n").unwrap().0;
        assert!(words(&overview).contains(&words(&format!("{command} {summary}"))), "{help}");
    }
}

#[test]
fn every_help_ends_with_examples_that_parse() {
    let sandbox = Sandbox::new();
    let overview = sandbox.run(&["--help"]).expect_status(0).stdout;
    let helps =
        commands_in(&overview).map(|command| sandbox.run(&[command, "--help"]).expect_status(0).stdout);
    for help in helps.chain([overview.clone()]) {
        let (_, examples) =
            help.rsplit_once("\nExamples:\n").unwrap_or_else(|| panic!("no examples end:\n{help}"));
        assert!(examples.contains("whycpu "), "{help}");
        examples
            .lines()
            .filter_map(|line| line.trim().split("  ").next())
            .for_each(|line| assert_parses(&sandbox, line));
    }
}

#[test]
fn the_examples_that_cannot_run_parse() {
    let sandbox = Sandbox::new();
    manual().iter().flat_map(|(_, examples)| &examples.unrun).for_each(|line| assert_parses(&sandbox, line));
}

#[test]
#[ignore = "needs root, and the tools that the pages use"]
fn the_examples_run() {
    let path =
        format!("{}:{}", Path::new(WHYCPU).parent().unwrap().display(), std::env::var("PATH").unwrap());
    let run = |(name, examples): &(String, Examples)| {
        let sandbox = Sandbox::new();
        sandbox.compile("myapp.c", &[]);
        fs::write(sandbox.path("page.sh"), &examples.script).unwrap();
        let mut page = sandbox.command("timeout");
        page.args("--signal KILL 900 unshare --pid --net --mount-proc --kill-child bash -ec".split(' '))
            .arg(PROLOGUE);
        let Outcome { status, stderr, .. } =
            Outcome::of(page.env("PATH", &path).env("WHYCPU_SOURCE", checkout("")));
        let last_block = &stderr[stderr.rfind("-- the block").unwrap_or(0)..];
        (status != Some(0)).then(|| format!("{name} ended with {status:?} {last_block}"))
    };
    let pages: Vec<_> = manual().into_iter().filter(|(_, examples)| !examples.script.is_empty()).collect();
    let failures: Vec<String> = pages.iter().filter_map(run).collect();
    assert!(!pages.is_empty() && failures.is_empty(), "{}", failures.join("\n"));
}
