//! Which script an interpreter's command line runs.

use std::ffi::{OsStr, OsString};
use std::path::Path;

/// The options of a family of interpreters that bear on which word is the script.
struct Interpreter {
    /// Its file names, without a version at their end.
    names: &'static [&'static str],
    /// The options whose next word is their value.
    valued: &'static [&'static str],
    /// The letters of the options that take a program's text in place of a script.
    inline: &'static str,
}

const INTERPRETERS: &[Interpreter] = &[
    Interpreter { names: &["python", "pypy"], valued: &["-W", "-X", "--check-hash-based-pycs"], inline: "c" },
    Interpreter {
        names: &["node", "nodejs", "bun", "deno"],
        valued: &["-r", "--require", "--import", "--loader", "--env-file", "--eval", "--print"],
        inline: "ep",
    },
    Interpreter { names: &["ruby", "perl"], valued: &["-I", "-r", "-C"], inline: "eE" },
    Interpreter { names: &["php"], valued: &["-c", "-d", "-S", "-t"], inline: "r" },
    Interpreter { names: &["lua", "luajit"], valued: &["-l"], inline: "e" },
    Interpreter {
        names: &["sh", "bash", "dash", "ash", "ksh", "zsh"],
        valued: &["-o", "-O", "-eo", "-euo"],
        inline: "c",
    },
    Interpreter {
        names: &["java"],
        valued: &[
            "-cp",
            "-classpath",
            "--class-path",
            "-p",
            "--module-path",
            "--add-modules",
            "--add-opens",
            "--add-exports",
        ],
        inline: "",
    },
    Interpreter { names: &["dotnet", "tclsh"], valued: &[], inline: "" },
];
/// The subcommands that Bun, Deno and .NET put before a script.
const SUBCOMMANDS: [&str; 2] = ["run", "exec"];
/// A longer word is one option with its value, and no cluster of letters.
const LONGEST_CLUSTER: usize = 3;

/// The script, module, archive or class that the command line `arguments` gives to an interpreter.
pub fn script_of(arguments: &[OsString]) -> Option<&OsStr> {
    let (program, rest) = arguments.split_first()?;
    let program = Path::new(program).file_name()?.to_str()?;
    let stem = program.split(|letter: char| letter.is_ascii_digit()).next()?;
    let interpreter = INTERPRETERS.iter().find(|known| known.names.contains(&stem))?;
    let mut words = rest.iter();
    while let Some(word) = words.next() {
        let text = word.to_str().unwrap_or_default();
        match text.strip_prefix('-') {
            _ if interpreter.valued.contains(&text) => _ = words.next(),
            Some(letters) if is_inline(interpreter, letters) => return None,
            None if !SUBCOMMANDS.contains(&text) => {
                return Some(word.as_os_str()).filter(|it| !it.is_empty());
            }
            _ => {}
        }
    }
    None
}

/// Whether the option, without its dash, is a cluster such as `ec` that ends in a letter for a program's text.
fn is_inline(interpreter: &Interpreter, letters: &str) -> bool {
    letters.len() <= LONGEST_CLUSTER && letters.ends_with(|last| interpreter.inline.contains(last))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_script_is_the_first_word_that_is_no_option() {
        for (line, script) in [
            ("/usr/bin/python3.11 -u -X dev app.py data.py", Some("app.py")),
            ("python3.14t -m http.server", Some("http.server")),
            ("python3 -uc app.py", None),
            ("node --max-old-space-size=99 -r trace.js src/app.js", Some("src/app.js")),
            ("deno run -A app.ts", Some("app.ts")),
            ("ruby3.1 -I lib app.rb", Some("app.rb")),
            ("bash -euo pipefail job.sh", Some("job.sh")),
            ("sh -ec job.sh", None),
            ("java -Xmx1g -jar app.jar", Some("app.jar")),
            ("java -cp lib.jar org.shop.Main", Some("org.shop.Main")),
            ("vim app.py", None),
            ("python3", None),
        ] {
            let words: Vec<OsString> = line.split(' ').map(OsString::from).collect();
            assert_eq!(script_of(&words), script.map(OsStr::new), "{line}");
        }
    }
}
