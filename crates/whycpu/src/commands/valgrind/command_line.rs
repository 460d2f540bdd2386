//! Gathers Valgrind's options from where it looks for them, and turns them into those that `Args` parses.

use super::{Args, CACHEGRIND, CALLGRIND};
use anyhow::{Result, bail};
use clap::Args as _;
use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::{env, fs};

/// Options that change nothing in what these tools count or write, whatever their value. They concern the reports of
/// errors, or how Valgrind itself works.
const WITHOUT_EFFECT: &str = "-s -v --verbose --aspace-minaddr --avg-transtab-entry-size --command-line-only \
    --compress-pos --default-suppressions --dsymutil --enable-debuginfod --error-exitcode --error-limit \
    --error-markers --exit-on-first-error --fair-sched --fullpath-after --gen-suppressions --keep-debuginfo \
    --max-stackframe --max-threads --num-callers --num-transtab-sectors --read-inline-info --read-var-info \
    --run-cxx-freeres --run-libc-freeres --show-below-main --show-emwarns --show-error-list --sigill-diagnostics \
    --sim-hints --smc-check --soname-synonyms --suppressions --valgrind-stacksize --vgdb-poll --vgdb-prefix";
/// Options that can be honoured with these values only.
const DEFAULTS: &str = "--cacheuse=no --collect-bus=no --collect-jumps=no --collect-systime=no --demangle=yes \
    --dump-every-bb=0 --separate-callers=0 --separate-recs=1 --simulate-hwpref=no --simulate-wb=no \
    --skip-direct-rec=yes --skip-plt=yes --stats=no --time-stamp=no --trace-syscalls=no --track-fds=no --vgdb=no \
    --vgdb=yes --xml=no --xtree-memory=none";

/// The command line for clap, if `arguments` are those of `whycpu valgrind`, or of a program whose name ends so.
pub fn normalise(arguments: &[OsString]) -> Option<Result<Vec<OsString>>> {
    let is_linked = arguments.first()?.as_encoded_bytes().ends_with(b"valgrind");
    let typed =
        if is_linked { &arguments[1..] } else { arguments[1..].strip_prefix(&["valgrind".into()])? };
    let (typed, command) = split(typed);
    let is_alone = typed.iter().any(|option| option == "--command-line-only=yes");
    let options = [if is_alone { Vec::new() } else { preset_options() }, typed].concat();
    let line = |options: Vec<String>| {
        let start = ["whycpu".into(), "valgrind".into()].into_iter().chain(options).chain(["--".into()]);
        start.map(OsString::from).chain(command.iter().cloned()).collect()
    };
    Some(translate(&options).map(line))
}

/// The options, each as one word, and the command.
fn split(mut words: &[OsString]) -> (Vec<String>, &[OsString]) {
    let mut options = Vec::new();
    loop {
        words = match words {
            [dashes, command @ ..] if dashes == "--" => return (options, command),
            [flag, file, rest @ ..] if flag == "-o" || flag == "--output" => {
                options.push(format!("--output={}", file.display()));
                rest
            }
            [option, rest @ ..] if option.as_encoded_bytes().starts_with(b"-") => {
                options.push(option.display().to_string());
                rest
            }
            command => return (options, command),
        }
    }
}

/// The options in `~/.valgrindrc`, `$VALGRIND_OPTS` and `./.valgrindrc`, in that order.
fn preset_options() -> Vec<String> {
    // As in Valgrind, a file that someone else could have written is left out.
    let read = |folder: &Path| {
        let path = folder.join(".valgrindrc");
        let file = fs::metadata(&path).ok()?;
        let is_own =
            file.is_file() && file.uid() == whycpu_linux::identity::user() && file.mode() & 0o002 == 0;
        is_own.then(|| fs::read_to_string(path).ok())?
    };
    let home = env::var_os("HOME").and_then(|home| read(home.as_ref()));
    let is_at_home =
        env::var_os("HOME").is_some_and(|home| env::current_dir().is_ok_and(|here| here == home));
    let texts = [home, env::var("VALGRIND_OPTS").ok(), read(".".as_ref()).filter(|_| !is_at_home)];
    let lines = texts.iter().flatten().flat_map(|text| text.lines()).filter(|line| !line.starts_with('#'));
    lines.flat_map(str::split_whitespace).map(String::from).collect()
}

/// Drops the options that are for other tools or have no effect, and spells out what one implies.
fn translate(options: &[String]) -> Result<Vec<String>> {
    let tool = options.iter().rev().find_map(|option| option.strip_prefix("--tool=")).unwrap_or("memcheck");
    let parser = Args::augment_args(clap::Command::new("valgrind"));
    let mut known = Vec::new();
    for option in options.iter().filter_map(|option| for_tool(option, tool)) {
        let name = option.split('=').next().unwrap_or_default();
        let is_named = |flag: &&clap::Arg| {
            let mut longs = flag.get_long().into_iter().chain(flag.get_all_aliases().into_iter().flatten());
            longs.any(|long| name.strip_prefix("--") == Some(long))
                || name == "-q" && flag.get_id() == "quiet"
        };
        let is_listed = |list: &str, word: &str| list.split(' ').any(|listed| listed == word);
        match parser.get_arguments().find(is_named).map(clap::Arg::get_help_heading) {
            _ if matches!(name, "-h" | "--help" | "--help-debug") => return Ok(vec!["--help".into()]),
            // The refusal of the tool tells more than that of one of its options.
            _ if ![CALLGRIND, CACHEGRIND].contains(&tool) && !["--tool", "--version"].contains(&name) => {}
            Some(Some(owner)) if owner != tool => bail!("{name} is an option of {owner}, and not of {tool}"),
            Some(_) => {
                known.push(option.clone());
                known.extend(match name {
                    "--toggle-collect" => Some("--collect-atstart=no".into()),
                    "--I1" | "--D1" | "--LL" | "--L2" if tool == CALLGRIND => Some("--cache-sim=yes".into()),
                    _ => None,
                });
            }
            None if is_listed(WITHOUT_EFFECT, name) || is_listed(DEFAULTS, &option) => {}
            None => bail!(
                "cannot honour the option {option}; leave it out, or use Valgrind for this run. \
                 `whycpu valgrind --help` lists what whycpu takes"
            ),
        }
    }
    Ok(known)
}

/// `option` as `tool` reads it. One such as `--memcheck:leak-check=yes` is for the tool that it names alone.
fn for_tool(option: &str, tool: &str) -> Option<String> {
    let prefixed = option.strip_prefix("--").and_then(|rest| rest.split_once(':'));
    match prefixed.filter(|(prefix, _)| !prefix.contains('=')) {
        Some((prefix, rest)) => (prefix == tool).then(|| format!("--{rest}")),
        None => Some(option.to_owned()),
    }
}
