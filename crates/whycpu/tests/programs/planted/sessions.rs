//! A store of sessions, and a pool whose workers share one receiver. The argument plants a problem.

use std::sync::{Barrier, Mutex, mpsc};
use std::thread::{Builder, scope, sleep};
use std::time::Duration;

static SESSIONS: Mutex<u64> = Mutex::new(0);
static USERS: Mutex<u64> = Mutex::new(0);
static BOTH: Barrier = Barrier::new(2);

#[inline(never)]
fn renew(problem: &str) {
    let mut sessions = SESSIONS.lock().unwrap();
    if problem == "mutex" {
        sleep(Duration::from_millis(300));
    }
    *sessions += 1;
}

#[inline(never)]
fn log_in() {
    let mut sessions = SESSIONS.lock().unwrap();
    BOTH.wait();
    *sessions += *USERS.lock().unwrap();
}

#[inline(never)]
fn log_out() {
    let mut users = USERS.lock().unwrap();
    BOTH.wait();
    *users -= *SESSIONS.lock().unwrap();
}

#[inline(never)]
fn work(jobs: &Mutex<mpsc::Receiver<u32>>) {
    while let Ok(job) = jobs.lock().unwrap().recv() {
        println!("{job}");
    }
}

fn main() {
    let problem = std::env::args().nth(1).unwrap_or_default();
    let (_sender, receiver) = mpsc::channel();
    let jobs = Mutex::new(receiver);
    scope(|scope| {
        for number in 0..4 {
            Builder::new().name(format!("session-cleanup-worker-{number}")).spawn_scoped(scope, || work(&jobs)).unwrap();
            scope.spawn(|| {
                while problem != "deadlock" {
                    renew(&problem);
                    sleep(Duration::from_millis(5));
                }
            });
        }
        if problem == "deadlock" {
            scope.spawn(log_in);
            scope.spawn(log_out);
        }
        println!("ready");
    });
}
