//! The sets of threads.

use super::event_set::{EventSet, Following};
use super::{EventSets, Session, Split, refused};
use crate::Error;
use whycpu_linux::perf::{OpenError, Scope};
use whycpu_linux::process::Process;
use whycpu_profile::Place;

/// How often a live process is attached to afresh because it started a thread meanwhile.
const ATTACH_ATTEMPTS: usize = 4;

impl Session {
    /// Gives rows to threads that have started, and lets go of those that have ended.
    pub(crate) fn follow_threads(&mut self) {
        for thread in self.open_threads(false) {
            self.threads[&thread].1.iter().for_each(|(_, set)| _ = set.start());
        }
    }

    pub(super) fn open_thread(&mut self, tid: u32, following: Following) -> Result<EventSets, OpenError> {
        let cpus = self.thread_cpus.clone();
        let open = |cpu| {
            Ok((self.row_of_cpu(cpu), EventSet::open(&self.plan, Scope::Thread { tid, cpu }, following)?))
        };
        cpus.into_iter().map(open).collect()
    }

    /// Inheritance misses the threads that exist already, so each is opened. Of a thread that starts
    /// meanwhile there is no telling whether it inherited, so then it all begins again.
    pub(super) fn attach(&mut self) -> Result<(), Error> {
        let mut threads = self.coverage.threads();
        for _ in 0..ATTACH_ATTEMPTS {
            self.families.clear();
            self.missed_threads.clear();
            let (mut refusal, mut reached) = (None, false);
            for &(pid, tid) in &threads {
                match self.open_thread(tid, Following { children: true, from_exec: false }) {
                    Ok(sets) => {
                        self.families.extend(sets);
                        reached |= self.coverage.names(pid);
                    }
                    Err(OpenError::Gone) => {}
                    Err(cause) if cause.is_permission() => {
                        self.missed_threads.insert(tid);
                        refusal.get_or_insert(refused(&format!("process {pid}"), OpenError::Denied));
                    }
                    Err(cause) => return Err(refused(&format!("process {pid}"), cause)),
                }
            }
            if let Some(refusal) = refusal.filter(|_| !reached) {
                return Err(refusal);
            }
            let before = std::mem::replace(&mut threads, self.coverage.threads());
            self.missed_threads.extend(threads.difference(&before).map(|(_, tid)| tid));
            if threads.is_subset(&before) {
                break;
            }
        }
        Ok(())
    }

    /// Brings the threads' own sets up to date, and names the new threads.
    pub(super) fn open_threads(&mut self, from_exec: bool) -> Vec<(u32, u32)> {
        if self.split != Split::Threads {
            return Vec::new();
        }
        let alive = self.coverage.threads();
        for (_, (row, sets)) in self.threads.extract_if(.., |thread, _| !alive.contains(thread)) {
            sets.into_iter().for_each(|(_, mut set)| _ = set.collect(&mut self.now.rows[row].1));
        }
        let mut opened = Vec::new();
        for &(pid, tid) in &alive {
            let name = Process::open(pid).and_then(|process| process.thread_name(tid));
            let Ok(place) = name.map(|name| Place::Thread { pid, tid, name }) else { continue };
            if let Some((row, _)) = self.threads.get(&(pid, tid)) {
                self.now.rows[*row].0 = place;
                continue;
            }
            match self.open_thread(tid, Following { children: false, from_exec }) {
                Ok(sets) => {
                    let row = self.add_row(place);
                    self.threads.insert((pid, tid), (row, sets));
                    opened.push((pid, tid));
                }
                Err(OpenError::Gone) => {}
                Err(_) => _ = self.missed_threads.insert(tid),
            }
        }
        opened
    }
}
