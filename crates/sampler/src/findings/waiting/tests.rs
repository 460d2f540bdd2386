//! A table of cases: the threads of a target, and the first sentence of each finding that they earn.

use super::*;
use crate::waiting::{Blocker, Holder, Lock, LockId, OtherProcess, Reason, SilentUpstream, Transfer};
use std::rc::Rc;

const MS: u64 = 1_000_000;

/// A thread that spends the whole second in one long wait, in `call` at a line of `function`.
fn thread(tid: u32, reason: Reason, call: &str, function: &str, line: u32) -> Waiter {
    let frames = vec![OwnFrame { function: function.into(), line: Some(("a.c".into(), line)) }];
    let place = Rc::new(Whereabouts { call: Some(call.into()), frames });
    let (total_ns, ongoing) = (1000 * MS, Some(0..1000 * MS));
    let occupations =
        vec![Occupation { reason: Some(reason), place, total_ns, count: 1, long_ns: total_ns, ongoing }];
    Waiter {
        label: format!("thread {tid}"),
        tid: Some(tid),
        pid: tid / 10 * 10,
        lifetime_ns: total_ns,
        occupations,
    }
}

fn changed(mut waiter: Waiter, change: impl Fn(&mut Occupation)) -> Waiter {
    change(&mut waiter.occupations[0]);
    waiter
}

/// The same thread with so many milliseconds of waits, none of which is long.
fn briefly(waiter: Waiter, total_ms: u64) -> Waiter {
    changed(waiter, |it| (it.total_ns, it.count, it.long_ns, it.ongoing) = (total_ms * MS, 50, 0, None))
}

fn locked(tid: u32, id: LockId, holder: Holder, function: &str) -> Waiter {
    thread(tid, Reason::Lock(Lock { id, holder, has_timeout: false }), "lock", function, 10)
}

fn at(address: u64) -> LockId {
    LockId::Address { pid: 10, address }
}

fn blocked(tid: u32, blocker: Blocker, call: &str) -> Waiter {
    thread(tid, Reason::Blocked(Rc::new(blocker)), call, "audit", 12)
}

/// The process 10 is called `parent`, and 20 is its child, which has used `child_ms` of CPU time.
fn target(parent: &str, child_ms: u64, waiters: Vec<Waiter>) -> Waiting {
    let process = |pid, name: &str| ProcessFacts { pid, name: name.into(), ..ProcessFacts::default() };
    let child = ProcessFacts {
        parent: Some(10),
        cpu_ns: child_ms * MS,
        is_idle_in_transaction: true,
        ..process(20, "child")
    };
    Waiting {
        duration_ns: 1000 * MS,
        waiters,
        processes: vec![process(10, parent), child],
        silent_upstreams: Vec::new(),
    }
}

#[track_caller]
fn check(waiting: &Waiting, expected: &[&str]) {
    let findings = of(waiting);
    let sentences: Vec<_> = findings.iter().map(|finding| finding.text.split(". ").next().unwrap()).collect();
    assert_eq!(sentences, expected);
}

#[test]
fn locks() {
    let by = |tid, holder| locked(tid, at(1), Holder::Thread(holder), "audit");
    let unowned = |tid| locked(tid, at(1), Holder::Unknown, "audit");
    let syncing = || blocked(13, Blocker::Disk(Some("/log".into())), "fsync");
    let sleeping = |line| thread(13, Reason::Sleep, "sleep", "audit", line);
    let elsewhere = |tid, function| thread(tid, Reason::Sleep, "sleep", function, 5);
    let file_holder = Holder::Process(Rc::new(OtherProcess { pid: 99, name: "cron".into() }));
    let cases: [(Vec<Waiter>, &[&str]); 16] = [
        (
            vec![by(11, 13), by(12, 13), briefly(syncing(), 700)],
            &[
                "2 threads wait for one lock in audit (a.c:10), held by thread 13, which is blocked in fsync under audit (a.c:12), \
               waiting for the disk on /log",
            ],
        ),
        (
            vec![by(11, 13), changed(sleeping(12), |it| it.reason = None)],
            &[
                "Thread 11 waits for a lock in audit (a.c:10), held by thread 13, which is running in sleep under audit (a.c:12)",
            ],
        ),
        (
            vec![by(11, 13), thread(13, Reason::Work, "epoll_wait", "main", 3)],
            &[
                "Thread 11 waits for a lock in audit (a.c:10), held by thread 13, which is waiting in epoll_wait under main (a.c:3)",
            ],
        ),
        (
            vec![unowned(11), sleeping(12)],
            &[
                "Thread 11 waits for a lock in audit (a.c:10), probably held by thread 13, which is asleep in sleep under audit (a.c:12)",
            ],
        ),
        (
            vec![unowned(11), sleeping(9)],
            &["Thread 11 waits for a lock in audit (a.c:10), which does not record its holder"],
        ),
        (
            vec![unowned(11), elsewhere(12, "main"), elsewhere(13, "refresh")],
            &[
                "Thread 11 waits for a lock in audit (a.c:10), perhaps held by thread 13, which is asleep in sleep under refresh (a.c:5)",
            ],
        ),
        (
            vec![unowned(11), elsewhere(12, "tick"), elsewhere(13, "refresh"), elsewhere(14, "sweep")],
            &["Thread 11 waits for a lock in audit (a.c:10), which does not record its holder"],
        ),
        (
            vec![locked(11, at(1), Holder::Missing(7), "audit")],
            &[
                "Thread 11 waits for a lock in audit (a.c:10), held by thread 7, which has ended or is out of sight",
            ],
        ),
        (
            vec![locked(11, LockId::File("/lock".into()), file_holder, "audit")],
            &["Thread 11 waits for a lock on /lock in audit (a.c:10), held by process 99 (cron)"],
        ),
        (
            vec![locked(11, LockId::Database, Holder::Unknown, "update")],
            &[
                "Thread 11 waits for a lock of the database in update (a.c:10), probably held by process 20, which is idle in an \
               open transaction",
            ],
        ),
        // Workers that take turns to wait for work, and locks that cost little.
        (vec![by(11, 13), by(12, 13), thread(13, Reason::Work, "accept", "audit", 11)], &[]),
        (vec![unowned(11), thread(13, Reason::Work, "recv", "audit", 10)], &[]),
        (vec![briefly(by(11, 13), 400)], &[]),
        (vec![changed(briefly(by(11, 13), 1000), |it| it.count = 1)], &[]),
        (vec![briefly(locked(11, LockId::Database, Holder::Unknown, "update"), 800)], &[]),
        ((11..19).map(|tid| briefly(by(tid, 19), 100)).collect(), &[]),
    ];
    cases.into_iter().for_each(|(waiters, expected)| check(&target("app", 0, waiters), expected));
}

#[test]
fn deadlocks() {
    let by = |tid, lock, holder, function| locked(tid, at(lock), Holder::Thread(holder), function);
    let unowned = |tid, lock, function| locked(tid, at(lock), Holder::Unknown, function);
    let during = |waiter, from, to| changed(briefly(waiter, 100), |it| it.ongoing = Some(from * MS..to * MS));
    let cases: [(Vec<Waiter>, &[&str]); 4] = [
        (
            vec![by(11, 1, 13, "behind"), by(12, 1, 13, "pay"), by(13, 2, 12, "refund")],
            &[
                "Deadlock: thread 13 waits in refund (a.c:10) for a lock held by thread 12, which waits in pay (a.c:10) for a lock \
               held by thread 13",
            ],
        ),
        (
            vec![by(11, 1, 11, "pay")],
            &["Deadlock: thread 11 waits in pay (a.c:10) for a lock that it holds itself"],
        ),
        (
            vec![unowned(11, 1, "pay"), unowned(12, 2, "refund")],
            &[
                "Probably a deadlock: thread 11 waits in pay (a.c:10) for one lock, thread 12 waits in refund (a.c:10) for another, \
               and none of them has moved",
            ],
        ),
        // Each was seen waiting for the other, but not at one time.
        (vec![during(by(11, 1, 12, "pay"), 800, 850), during(by(12, 2, 11, "refund"), 900, 950)], &[]),
    ];
    cases.into_iter().for_each(|(waiters, expected)| check(&target("app", 0, waiters), expected));
}

#[test]
fn blocked_calls() {
    let asking = |tid| blocked(tid, Blocker::Socket(Some("10.0.0.7:5432".into()), Transfer::Receive), "read");
    let syncing = || blocked(11, Blocker::Disk(Some("/log".into())), "fsync");
    let family =
        |child| vec![blocked(10, Blocker::Child(Some(20)), "wait4"), thread(20, child, "sleep", "nap", 2)];
    let idle = [Reason::Work, Reason::Input, Reason::Sleep, Reason::Unknown]
        .map(|it| thread(11, it, "wait", "serve", 1));
    let upstream = SilentUpstream { pid: 10, peer: "10.0.0.7:80".into(), requests: 2, longest_ns: 3000 * MS };
    let cases: [(Waiting, &[&str]); 11] = [
        (
            target("app", 0, vec![asking(11), asking(12)]),
            &["2 threads are blocked in read under audit (a.c:12), waiting for an answer from 10.0.0.7:5432"],
        ),
        (
            target("app", 0, vec![briefly(syncing(), 900)]),
            &["Thread 11 is blocked in fsync under audit (a.c:12), waiting for the disk on /log"],
        ),
        (
            target("app", 0, family(Reason::Sleep)),
            &[
                "Thread 10 is blocked in wait4 under audit (a.c:12), waiting for child 20 (child), which is asleep in sleep under \
               nap (a.c:2)",
            ],
        ),
        (
            Waiting { silent_upstreams: vec![upstream], ..target("nginx", 0, Vec::new()) },
            &["Process 10 (nginx) is waiting for 10.0.0.7:80 to answer 2 requests, for up to 3 s"],
        ),
        (target("app", 0, vec![briefly(asking(11), 950)]), &[]),
        (target("app", 0, vec![briefly(syncing(), 600)]), &[]),
        (target("app", 900, family(Reason::Sleep)), &[]),
        (target("app", 0, family(Reason::Work)), &[]),
        (target("sh", 0, family(Reason::Sleep)), &[]),
        (target("app", 0, vec![blocked(11, Blocker::Queue, "send")]), &[]),
        (target("app", 0, idle.into()), &[]),
    ];
    cases.iter().for_each(|(waiting, expected)| check(waiting, expected));
}
