use super::*;
use std::io::BufRead;
use std::os::unix::fs::MetadataExt;
use std::process::{Command, Stdio};

fn own() -> Process {
    Process::open(std::process::id()).unwrap()
}

#[test]
fn a_name_may_hold_spaces_and_brackets() {
    let text = "7 (a) R (b) S 1 7 7 0 -1 4194560 9 0 0 0 250 50 3 4 20 -5 2 0 1000 1 77 1 1 1 4096 0 0 0 0 0 0 0 0 0 17 1 0 2 0\n";
    let stat = Stat::parse(text).unwrap();
    assert_eq!((stat.name.as_str(), stat.state, stat.parent), ("a) R (b", State::Sleeping, 1));
    assert_eq!((stat.user_ns, stat.kernel_ns), (250 * tick_ns(), 50 * tick_ns()));
    assert_eq!((stat.nice, stat.threads, stat.stack_start, stat.policy), (-5, 2, 4096, libc::SCHED_RR));
    assert_eq!(Stat::parse("7 (cut) S 1"), None);
}

#[test]
fn a_mapped_path_may_hold_spaces_and_be_deleted() {
    let mapping =
        Mapping::parse(b"1000-3000 r-xp 00002000 fe:01 42      /opt/my app/a.so (deleted)").unwrap();
    assert_eq!((mapping.start, mapping.end, mapping.offset, mapping.inode), (0x1000, 0x3000, 0x2000, 42));
    assert_eq!((mapping.path.to_str(), mapping.deleted), (Some("/opt/my app/a.so"), true));
    assert!(mapping.executable && !mapping.writable);
    assert!(!Mapping::parse(b"1000-3000 rw-p 00000000 00:00 0 ").unwrap().has_file());
}

#[test]
fn reads_its_own_memory_and_code() {
    let (process, word) = (own(), std::hint::black_box(0x1122_3344_5566_7788_u64));
    assert_eq!(process.memory().unwrap().word(&raw const word as u64).unwrap(), word);
    let code = process.maps().unwrap().into_iter().find(|map| map.contains(own as *const () as u64)).unwrap();
    let inode = process.open_executable().unwrap().metadata().unwrap().ino();
    assert_eq!(process.open_mapped(&code).unwrap().metadata().unwrap().ino(), inode);
    assert!(process.open_mapped(&Mapping { inode: 1, ..code }).is_err());
    assert_eq!(process.status().unwrap().pid, std::process::id());
}

#[test]
#[ignore = "needs root"]
fn a_private_file_of_another_device_does_not_pass_for_a_mapped_one() {
    let private = tempfile::NamedTempFile::new().unwrap();
    let status = private.as_file().metadata().unwrap();
    let device = (libc::major(status.dev()), libc::minor(status.dev()));
    let mapping = Mapping { path: private.path().into(), inode: status.ino(), device, ..Mapping::default() };
    assert!(own().open_mapped(&mapping).is_ok());
    assert!(own().open_mapped(&Mapping { device: (device.0 + 1, 0), ..mapping }).is_err());
}

#[test]
fn finds_grandchildren_and_notices_an_exit() {
    let mut shell = Command::new("sh");
    shell.args(["-c", "sh -c 'echo $$; read line'; true"]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut shell = shell.spawn().unwrap();
    let line = io::BufReader::new(shell.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    assert!(own().descendants().contains(&line.parse().unwrap()));

    let process = Process::open(shell.id()).unwrap();
    let identity = process.identity().unwrap();
    assert!(process.is_alive() && process.cpu_ns().is_ok() && identity.open().is_some());
    assert!(Identity { started_ns: 0, ..identity }.open().is_none());
    shell.wait().unwrap();
    assert!(!process.is_alive() && process.cpu_ns().is_err() && identity.open().is_none());
}
