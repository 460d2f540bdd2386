//! Root measures another user's process, whose paths lead to files that are none of its business.

use super::{finish, start};
use crate::exact::build;
use crate::support::{Outcome, Running, Sandbox};
use std::collections::BTreeSet;
use std::fs;
use std::io::Read;
use std::process::Stdio;

const COMMANDS: [&str; 4] = ["exact", "trace", "inspect", "inspect --sampler ptrace"];
const SECRETS: [&str; 5] = ["secret_binary", "secret_dump", "secret_function", "secret_map", "secret_source"];

/// `plain` names a source file, and `stripped` a debug file. What they would find lies in root's `vault`.
const PREPARE: &str = "
mkdir -m 700 vault
echo secret_source >vault/source
objcopy --only-keep-debug lure vault/debug
objcopy --redefine-sym secret_function=secret_binary lure vault/binary
objcopy --strip-all --add-gnu-debuglink=vault/debug lure stripped
mv plain lure
chown 65534 lure stripped
";

/// Turns each path that the process `$1` of the program `$0` chose into what `lay` makes of it.
const LAY: &str = r#"
echo 10000000 6 secret_map >vault/map
cp dump vault/dump
rm jit-1.dump "$0"
for pair in "map /tmp/perf-$1.map" "dump jit-1.dump" "source bait.c" "debug debug" "binary $0"; do
  set -- $pair
  lay "$PWD/vault/$1" "$2"
  chown -h 65534 "$2"
done
"#;

/// A header, and a record that names the second generated function.
fn jitdump() -> Vec<u8> {
    let header = [0x1_4a69_5444, 40, 0, 0, 0];
    let load = [68 << 32, 0, 0, 0x1000_0010, 0x1000_0010, 6, 0];
    header.into_iter().chain(load).flat_map(u64::to_le_bytes).chain(*b"secret_dump\0").collect()
}

/// The secrets that any command tells of `program`, once the shell command `lay` has made each of its files.
fn secrets_told(program: &str, lay: &str) -> BTreeSet<&'static str> {
    let sandbox = Sandbox::new();
    let shell = |script: &str, words: &[&str]| {
        Outcome::of(sandbox.command("sh").args(["-ec", script]).args(words)).expect_status(0)
    };
    let bait = format!("-DBAIT={:?}", sandbox.path("bait.c"));
    fs::rename(build(&sandbox, "lure.c", &[&bait, "-DNAME=open_function"]), sandbox.path("plain")).unwrap();
    build(&sandbox, "lure.c", &["-DBAIT=__FILE__", "-DNAME=secret_function"]);
    fs::write(sandbox.path("dump"), jitdump()).unwrap();
    shell(PREPARE, &[]);
    let mut lure = Running::start(sandbox.as_nobody(format!("./{program}")).stdout(Stdio::piped()));
    lure.0.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    shell(&format!("lay() {{ {lay}; }}{LAY}"), &[program, &lure.pid()]);

    let mut told = String::new();
    for command in COMMANDS {
        let line = format!("{command} --for 300ms --keep-source -q -o run.whycpu -p {}", lure.pid());
        let (status, errors) = finish(start(&sandbox, &line));
        assert_eq!(status, Some(0), "{command}: {errors}");
        told += &format!("{:?}", sandbox.capture("run.whycpu"));
    }
    fs::remove_file(format!("/tmp/perf-{}.map", lure.pid())).unwrap();
    SECRETS.into_iter().filter(|secret| told.contains(secret)).collect()
}

#[test]
#[ignore = "needs root"]
fn links_are_followed_to_the_users_own_files() {
    let lay = r#"ln -s "$1" "$2"; chown -R 65534 vault"#;
    assert_eq!(secrets_told("lure", lay), ["secret_dump", "secret_map", "secret_source"].into());
    assert_eq!(secrets_told("stripped", lay), ["secret_dump", "secret_function", "secret_map"].into());
}

#[test]
#[ignore = "needs root"]
fn links_to_roots_files_pipes_and_devices_give_nothing() {
    for lay in [
        r#"ln -s "$1" "$2""#,
        r#"ln -s "$1" "$2"; chmod 755 vault; chmod 600 "$1""#,
        r#"mkfifo "$2""#,
        r#"ln -s /dev/zero "$2""#,
    ] {
        for program in ["lure", "stripped"] {
            assert_eq!(secrets_told(program, lay), [].into(), "{program}: {lay}");
        }
    }
}
