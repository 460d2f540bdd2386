//! PHP's functions and lines, with default flags, in the oldest and the newest version and in Debian's FPM.

use crate::loads::{self, share};
use crate::scripts::{
    expect_backtrace, expect_shares, expect_split, inspect_whole, interpreters, line_of, sandbox_with,
};
use crate::support::{Running, assert_contains, eventually};
use std::path::PathBuf;
use std::process::Stdio;

const FILE: &str = "loads.php";
const SPLIT: [&str; 3] = [r"Shop\Cart::parse", r"Shop\Cart::render", r"Shop\leaf"];

fn phps() -> Vec<PathBuf> {
    interpreters("php", "8.1 8.5")
}

#[test]
#[ignore = "needs the PHPs that .ci/run installs"]
fn two_callers_of_one_leaf_get_their_shares() {
    let sandbox = sandbox_with(FILE);
    for php in phps() {
        let target = loads::start(sandbox.command(&php).args([FILE, "split"]));
        expect_split(&sandbox, &inspect_whole(&sandbox, &target, &php), FILE, SPLIT);
    }
}

#[test]
#[ignore = "needs the PHPs that .ci/run installs"]
fn stacks_are_whole_under_callbacks_generators_fibers_and_compiled_patterns() {
    let sandbox = sandbox_with(FILE);
    for php in phps() {
        let target = loads::start(sandbox.command(&php).args([FILE, "chores"]));
        let (summary, context) = inspect_whole(&sandbox, &target, &php);
        assert!(share(&summary, r"Shop\chores") > 0.5, "{context}");
        let line = line_of(&sandbox, FILE, "usort");
        for name in [&format!("{{closure}}:{line}"), r"Shop\numbers", SPLIT[2], "php_pcre_match_impl"] {
            assert!(share(&summary, name) > 0.0, "{name} in {context}");
        }
    }
}

#[test]
#[ignore = "needs the PHPs that .ci/run installs"]
fn the_code_of_the_jit_has_whole_stacks_and_its_functions() {
    const JIT: [&str; 3] =
        ["-dopcache.enable_cli=1", "-dopcache.jit=tracing", "-dopcache.jit_buffer_size=16M"];
    let sandbox = sandbox_with(FILE);
    for php in interpreters("php", "8.5") {
        let mut command = sandbox.command(&php);
        command.args(JIT).args(["-dopcache.file_update_protection=0", FILE, "split"]);
        expect_shares(&inspect_whole(&sandbox, &loads::start(&mut command), &php), SPLIT);
    }
}

#[test]
#[ignore = "needs root, to make namespaces, and the PHPs that .ci/run installs"]
fn in_a_container_stacks_agrees_with_php_s_own_backtrace() {
    let sandbox = sandbox_with(FILE);
    for php in phps() {
        let target = loads::start(sandbox.isolated(&php).args([FILE, "stuck"]));
        let closure = format!("{{closure}}:{}", line_of(&sandbox, FILE, "array_map"));
        expect_backtrace(&sandbox, &target, FILE, [&closure, r"Shop\Shelf::wait", "{main}"]);
    }
}

#[test]
#[ignore = "needs root, to make namespaces, and php-fpm and cgi-fcgi"]
fn brief_requests_to_fpm_get_their_shares_with_opcache_and_without() {
    const POOL: &str =
        "error_log = /dev/null\n[shop]\nlisten = fpm.socket\npm = static\npm.max_children = 2\n";
    const CLIENT: &str = "while :; do cgi-fcgi -bind -connect fpm.socket; done";
    let sandbox = sandbox_with(FILE);
    std::fs::write(sandbox.path("fpm.conf"), POOL).unwrap();
    let programs = std::fs::read_dir("/usr/sbin").unwrap().map(|entry| entry.unwrap().path());
    let fpm = programs.filter(|path| path.to_string_lossy().contains("php-fpm")).max().unwrap();
    for opcache in ["opcache.enable=1", "opcache.enable=0"] {
        let mut server = sandbox.isolated(&fpm);
        server.args(["-F", "-R", "-y", "fpm.conf", "-d", "opcache.file_update_protection=0", "-d", opcache]);
        let server = Running::start(server.arg("-p").arg(sandbox.path("")));
        let mut client = sandbox.isolated("sh");
        client.args(["-c", CLIENT]).env("SCRIPT_FILENAME", sandbox.path(FILE)).stdin(Stdio::null());
        client.envs([("REQUEST_METHOD", "GET"), ("MODE", "split"), ("ROUNDS", "500")]);
        let _client = Running::start(client.stdout(Stdio::null()).stderr(Stdio::null()));
        eventually(|| std::fs::metadata(sandbox.path("fpm.socket")).map_err(|error| error.to_string()));
        expect_split(&sandbox, &inspect_whole(&sandbox, &server, opcache), FILE, SPLIT);
    }
}

#[test]
#[ignore = "needs PHP"]
fn a_vendored_library_is_not_blamed_and_an_unknown_version_is_told() {
    let sandbox = sandbox_with(FILE);
    std::fs::create_dir(sandbox.path("vendor")).unwrap();
    std::fs::write(sandbox.path("vendor/spin.php"), "<?php function spin() { for ($n = 0;; $n++); }")
        .unwrap();
    let script = r#"<?php require "vendor/spin.php"; function own() { spin(); } echo "ready\n"; own();"#;
    std::fs::write(sandbox.path("app.php"), script).unwrap();
    let summary = sandbox.inspect_busy(&loads::start(sandbox.command("/usr/bin/php").arg("app.php")));
    assert_eq!((&summary["culprit"]["function"], share(&summary, "spin") > 0.9), (&"own".into(), true));

    let patch = "sed s/API20/API30/g /usr/bin/php > php; chmod +x php; exec ./php -n app.php";
    let summary = sandbox.inspect_busy(&loads::start(sandbox.command("sh").args(["-c", patch])));
    assert_contains(&summary["caveats"].to_string(), "whycpu reads only PHP 8.1 to 8.5");
    assert!(share(&summary, "zend_execute") > 0.9);
}
