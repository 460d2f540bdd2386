//! Programs that waste the CPU in a library, at the bidding of one of their own functions.

use super::causes::under_load;
use super::{Inspected, source};
use crate::loads::{await_line, number, start};
use crate::servers::{Service, connect, postgresql_tool};
use crate::support::{Outcome, Running, Sandbox, WHYCPU, assert_contains};
use std::io::Write;
use std::process::{Command, Stdio};

/// The argument that plants a problem, the function to blame, and what it spends its time in. The problems of a file
/// come in the order of its lines that are marked `planted`.
type Problem<'a> = (&'a str, &'a str, &'a str);

/// Checks that each problem is blamed on its function and line, and that the healthy program gets no finding.
fn expect_blamed(sandbox: &Sandbox, file: &str, command: impl Fn() -> Command, problems: &[Problem]) {
    let text = std::fs::read_to_string(source(file)).unwrap();
    let lines: Vec<_> = (1..).zip(text.lines()).filter(|(_, line)| line.ends_with(" planted")).collect();
    assert_eq!(lines.len(), problems.len());
    for ((mode, function, callee), (line, _)) in problems.iter().zip(lines) {
        let inspected = Inspected::of_busy(sandbox, &start(command().arg(mode)).pid());
        inspected.expect_cause(&[function, &format!("({file}:{line})"), callee]);
        let culprit = &inspected.summary["culprit"];
        assert_contains(culprit["function"].as_str().unwrap(), function);
        assert_eq!((&culprit["file"], &culprit["line"]), (&source(file).into(), &line.into()));
        assert!((0.2..=1.0).contains(&number(&culprit["share"])), "{culprit}");
    }
    Inspected::of_busy(sandbox, &start(&mut command()).pid()).expect_no_finding();
}

#[test]
fn in_c() {
    let sandbox = Sandbox::new();
    let program = sandbox.compile("planted/orders.c", &["-O2", "-w"]);
    let problems = [("regex", "validate_sku", "regcomp"), ("sort", "cheapest_first", "qsort")];
    expect_blamed(&sandbox, "orders.c", || sandbox.command(&program), &problems);

    let both = Inspected::of_busy(&sandbox, &start(sandbox.command(&program).arg("both")).pid());
    both.expect_cause(&["validate_sku", "cheapest_first"]);
    let report =
        |flags: &[&str]| sandbox.run(&[&["report", "a.whycpu"], flags].concat()).expect_status(0).stdout;
    let corrected = report(&["--not-app", "validate_sku", "--not-app", "cheapest_first"]);
    assert_contains(corrected.lines().next().unwrap(), "is under handle_order (orders.c:");
    let mistyped = sandbox.run(&[
        "report",
        "a.whycpu",
        "--not-app",
        "validate_skew",
        "--app",
        "libc",
        "--app",
        "orders.c",
    ]);
    assert_contains(&mistyped.stderr, "--not-app validate_skew matches no function");
    assert_eq!(mistyped.expect_status(0).stderr.lines().count(), 1);
}

#[test]
fn in_cpp() {
    let sandbox = Sandbox::new();
    let program = sandbox.compile("planted/catalog.cpp", &["-O2"]);
    let problems = [("copy", "Catalog::price_of", "map"), ("throw", "Catalog::parse_quantity", "stol")];
    expect_blamed(&sandbox, "catalog.cpp", || sandbox.command(&program), &problems);
}

#[test]
fn in_rust() {
    let sandbox = Sandbox::new();
    Outcome::of(sandbox.command("rustc").args(["-O", "-g", &source("visitors.rs")])).expect_status(0);
    let problems = [("scan", "visitors::is_known", "contains"), ("clone", "visitors::snapshot", "clone")];
    expect_blamed(&sandbox, "visitors.rs", || sandbox.command(sandbox.path("visitors")), &problems);
}

#[test]
#[ignore = "needs Go"]
fn in_go() {
    let sandbox = Sandbox::new();
    Outcome::of(sandbox.command("go").args(["build", "-o", "routes", &source("routes.go")])).expect_status(0);
    let problems = [
        ("regexp", "main.matchRoute", "regexp.MustCompile"),
        ("json", "main.loadSettings", "json.Unmarshal"),
    ];
    expect_blamed(&sandbox, "routes.go", || sandbox.command(sandbox.path("routes")), &problems);
}

#[test]
#[ignore = "needs Python, and the right to read its memory"]
fn in_python() {
    let sandbox = Sandbox::new();
    let python = || {
        let mut command = sandbox.command("/usr/bin/python3");
        command.arg(source("carts.py"));
        command
    };
    expect_blamed(
        &sandbox,
        "carts.py",
        python,
        &[("deepcopy", "new_cart", "deepcopy"), ("hash", "check_token", "")],
    );
}

#[test]
#[ignore = "needs Redis, and root"]
fn in_redis_that_is_asked_for_all_keys() {
    let sandbox = Sandbox::new();
    let service = Service::redis(&sandbox);
    let mut client = connect(service.port);
    client.write_all(b"EVAL \"for n = 1, 100000 do redis.call('SET', n, n) end\" 0\r\n").unwrap();
    await_line(&mut client, "$-1");
    let inspect = || Inspected::of_busy(&sandbox, &service.process.pid());
    under_load(&service, "KEYS nothing*\r\n", inspect).expect_cause(&["keysCommand"]);
}

#[test]
#[ignore = "needs nginx, and root"]
fn in_nginx_that_compresses_every_answer() {
    let sandbox = Sandbox::new();
    let text: String = (0..9000u64).map(|number| format!("{} ", number * number % 1009)).collect();
    std::fs::write(sandbox.path("page"), text).unwrap();
    let service =
        Service::nginx(&sandbox, "keepalive_requests 1000000000; gzip on; gzip_types *; gzip_comp_level 9;");
    let request = "GET /page HTTP/1.1\r\nHost: test\r\nAccept-Encoding: gzip\r\n\r\n";
    under_load(&service, request, || Inspected::of_busy(&sandbox, &service.process.pid()))
        .expect_cause(&["deflate"]);
}

#[test]
#[ignore = "needs PostgreSQL, and root"]
fn in_postgresql_that_compiles_a_pattern_for_each_row() {
    let sandbox = Sandbox::new();
    let service = Service::postgresql(&sandbox);
    let query = "select count(*) from generate_series(1, 99999) a, generate_series(1, 99999) b where a::text ~ ('^(1+' || a + b || ')+x')";
    let mut client = postgresql_tool(&sandbox, service.port, "psql -c");
    let _client = Running::start(
        client.arg(format!("set jit = off; {query}")).stdout(Stdio::null()).stderr(Stdio::null()),
    );
    Inspected::of_busy(&sandbox, &service.process.pid()).expect_cause(&["pg_regcomp"]);
}

#[test]
#[ignore = "needs Python, and the right to read its memory"]
fn the_report_on_a_hundred_threads_fits_one_screen() {
    let sandbox = Sandbox::new();
    let idlers = "import runpy, sys, threading\n\
                  for _ in range(100): threading.Thread(target=threading.Event().wait, daemon=True).start()\n\
                  del sys.argv[0]; runpy.run_path(sys.argv[0])";
    let target =
        start(sandbox.command("/usr/bin/python3").args(["-c", idlers, &source("carts.py"), "deepcopy"]));
    Inspected::of_busy(&sandbox, &target.pid());
    let report = |flags: &[&str]| {
        let mut command = sandbox.command(WHYCPU);
        Outcome::of(command.args(["report", "a.whycpu"]).args(flags).env("COLUMNS", "100"))
            .expect_status(0)
            .stdout
    };
    let screen = report(&[]);
    assert!(
        screen.lines().count() <= 48 && screen.lines().all(|line| line.chars().count() <= 100),
        "{screen}"
    );
    ["handle > new_cart", "and 100 idle threads: 100 asleep in"]
        .iter()
        .for_each(|it| assert_contains(&screen, it));
    assert!(!screen.contains("No CPU limit applies") && report(&["--rows", "0"]).lines().count() > 100);
}
