//! From what the user typed to running processes, or to an error that says what to do.

mod error;
mod names;
mod script;

pub use error::TargetError;
pub use names::has_name;

use crate::cgroup::{Cgroup, Mounts};
use crate::process::Process;
use std::collections::HashSet;
use std::ffi::OsStr;
use std::io::{self, Read};
use std::path::Path;

/// Running processes, as the user names them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Selector {
    /// One process. A thread's id stands for its process.
    Pid(u32),
    /// Every process with this name, executable, first argument or script.
    Name(String),
    /// Every process in a cgroup and below it.
    Cgroup(Cgroup),
    /// The processes of two or more of the others together.
    Several(Vec<Selector>),
}

impl Selector {
    /// A PID if `word` is a number, else a name.
    pub fn from_word(word: &str) -> Self {
        word.trim().parse().map_or_else(|_| Self::Name(word.to_owned()), Self::Pid)
    }

    /// All of `parts` together, unless there are none.
    pub fn all_of(mut parts: Vec<Self>) -> Option<Self> {
        parts.dedup();
        if parts.len() > 1 { Some(Self::Several(parts)) } else { parts.pop() }
    }

    /// The selectors that it is made of, or itself alone.
    pub fn parts(&self) -> &[Self] {
        if let Self::Several(parts) = self { parts } else { std::slice::from_ref(self) }
    }

    /// The cgroup with this folder or path.
    pub fn cgroup(path: &Path) -> Result<Self, TargetError> {
        Mounts::read().named(path).map(Self::Cgroup).ok_or_else(|| TargetError::NoSuchCgroup(path.into()))
    }

    /// The cgroup of the container whose id starts with `id`.
    pub fn container(id: &str) -> Result<Self, TargetError> {
        match Mounts::read().containers(id).as_slice() {
            [] => Err(TargetError::NoSuchContainer(id.to_owned())),
            [group] => Ok(Self::Cgroup(group.clone())),
            groups => Err(TargetError::AmbiguousContainer { id: id.to_owned(), count: groups.len() }),
        }
    }

    /// The ids of the matching processes, at least one for each part, without their descendants.
    pub fn pids(&self) -> Result<Vec<u32>, TargetError> {
        match self {
            Self::Pid(pid) => Ok(vec![open(*pid)?.pid()]),
            Self::Name(name) => names::pids_named(name),
            Self::Cgroup(group) => match group.pids() {
                pids if pids.is_empty() => Err(TargetError::EmptyCgroup(group.path.clone())),
                pids => Ok(pids),
            },
            Self::Several(parts) => {
                let lists = parts.iter().map(Self::pids).collect::<Result<Vec<_>, _>>()?;
                let mut seen = HashSet::new();
                Ok(lists.into_iter().flatten().filter(|&pid| seen.insert(pid)).collect())
            }
        }
    }

    /// The only matching process, having passed [`check_measurable`].
    pub fn one(&self) -> Result<Process, TargetError> {
        if matches!(self, Self::Several(_)) {
            return Err(TargetError::Several(self.to_string()));
        }
        let pids = self.pids()?;
        let &[pid] = pids.as_slice() else {
            let matches = pids.into_iter().map(|pid| (pid, short_command(pid))).collect();
            return Err(TargetError::Ambiguous { name: self.to_string(), matches });
        };
        let process = open(pid)?;
        check_measurable(&process)?;
        Ok(process)
    }
}

impl std::fmt::Display for Selector {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Pid(pid) => write!(f, "process {pid}"),
            Self::Name(name) => f.write_str(name),
            Self::Cgroup(group) => write!(f, "cgroup {}", group.path.display()),
            Self::Several(parts) => {
                f.write_str(&parts.iter().map(Self::to_string).collect::<Vec<_>>().join(" and "))
            }
        }
    }
}

/// The live process that has the id `id`, or a thread with that id.
pub fn open(id: u32) -> Result<Process, TargetError> {
    let missing = |error: io::Error| match error.raw_os_error() {
        Some(libc::ENOENT | libc::ESRCH) if Path::new("/proc/self").exists() => TargetError::NoSuchPid(id),
        _ => error.into(),
    };
    let pid = Process::open(id).and_then(|thread| thread.status()).map_err(missing)?.pid;
    let process = Process::open(pid).map_err(missing)?;
    if process.is_alive() { Ok(process) } else { Err(TargetError::Exited(pid)) }
}

/// Checks that whycpu may look inside `process`, and that it is a 64-bit program.
pub fn check_measurable(process: &Process) -> Result<(), TargetError> {
    let pid = process.pid();
    if process.executable_path().is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied) {
        let uid = process.status()?.uid;
        let other_user = ![uid, 0].contains(&crate::identity::user());
        return Err(if other_user {
            TargetError::OtherUser { pid, uid }
        } else {
            TargetError::Protected(pid)
        });
    }
    let mut header = [0; 5];
    match process.open_executable().and_then(|mut file| file.read_exact(&mut header)) {
        Ok(()) if header == *b"\x7fELF\x01" => Err(TargetError::ThirtyTwoBit(pid)),
        _ => Ok(()),
    }
}

fn short_command(pid: u32) -> String {
    let arguments = Process::open(pid).and_then(|process| process.arguments()).unwrap_or_default();
    arguments.join(OsStr::new(" ")).to_string_lossy().chars().take(66).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::os::unix::process::CommandExt;
    use std::process::{Command, Stdio};

    #[test]
    fn a_name_finds_one_process_or_lists_the_matches() {
        let name = format!("a-name-longer-than-the-kernel-keeps-{}", std::process::id());
        let selector = Selector::from_word(&name);
        let start = || {
            let mut shell = Command::new("sh");
            shell.arg0(&name).args(["-c", "echo; read line"]).stdin(Stdio::piped()).stdout(Stdio::piped());
            let mut shell = shell.spawn().unwrap();
            shell.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
            shell
        };
        assert!(matches!(selector.one(), Err(TargetError::NoSuchName { .. })));
        let mut first = start();
        assert_eq!(selector.one().unwrap().pid(), first.id());
        let mut second = start();
        assert!(selector.one().unwrap_err().to_string().contains(&second.id().to_string()));
        first.wait().unwrap();
        second.wait().unwrap();
        assert!(matches!(Selector::Pid(first.id()).one(), Err(TargetError::NoSuchPid(_))));
    }
}
