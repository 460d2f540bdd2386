//! What a thread waits for.

use std::rc::Rc;

/// What a blocked thread or a parked goroutine waits for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Reason {
    /// For something to do: in a condition variable, a join, `accept` or `epoll_wait`.
    Work,
    /// For input that it has not asked for, as on a client's idle connection.
    Input,
    /// For the answer to a request, which another goroutine is to read from the socket.
    Answer,
    /// For time to pass, or for a signal.
    Sleep,
    Lock(Lock),
    /// For a pipe or a socket. Who is at its other end is looked up only once the wait has become long.
    Descriptor(u32, Transfer),
    /// For whichever of a few descriptors is ready first, or for a socket without telling which. As for one
    /// descriptor, they are looked up only once the wait has become long.
    AnyDescriptor,
    /// For something outside the process, or for room in a queue.
    Blocked(Rc<Blocker>),
    Unknown,
}

impl Reason {
    /// Whether a later look may tell more, though the waiter has not run.
    pub fn is_open(&self) -> bool {
        matches!(self, Self::Descriptor(..) | Self::AnyDescriptor)
    }
}

impl From<Blocker> for Reason {
    fn from(blocker: Blocker) -> Self {
        Self::Blocked(Rc::new(blocker))
    }
}

/// What a call does with a descriptor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Transfer {
    Receive,
    Send,
    Connect,
}

/// What holds up a call.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Blocker {
    /// The other end of a socket, by its address if that is known.
    Socket(Option<String>, Transfer),
    /// A full pipe or terminal, with its path and its reader as far as they are known.
    Pipe(Option<String>, Option<OtherProcess>),
    /// The end or the output of the child with this id, or of any child.
    Child(Option<u32>),
    /// The disk, with the path of the file if there is one.
    Disk(Option<String>),
    /// Opening the file at this path.
    Open(String),
    /// A channel or queue that has no room.
    Queue,
}

/// A process that need not be one of the target.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct OtherProcess {
    pub pid: u32,
    pub name: String,
}

/// A lock that is waited for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Lock {
    pub id: LockId,
    pub holder: Holder,
    /// Whether the wait will give up by itself.
    pub has_timeout: bool,
}

/// Tells one lock from another.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum LockId {
    /// One in the memory of a process.
    Address { pid: u32, address: u64 },
    /// One in memory that processes share, by the inode of that and the offset in it.
    Shared { inode: u64, offset: u64 },
    /// One on the file at this path.
    File(Rc<str>),
    /// One of the tables, rows or transactions of PostgreSQL.
    Database,
    /// One whose waiters each sleep on a word of their own. Only the place where they wait tells it from others.
    Unknown { pid: u32 },
}

/// Who holds a lock.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Holder {
    /// The thread of the target with this id.
    Thread(u32),
    /// A thread that is not among the target's, by the id that the lock has for it.
    Missing(u32),
    Process(Rc<OtherProcess>),
    /// The lock does not record that, or did not at that instant.
    Unknown,
}
