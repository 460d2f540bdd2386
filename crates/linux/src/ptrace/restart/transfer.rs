//! What is left of an interrupted call that moves bytes or messages, or that waits on a socket.
#![allow(non_upper_case_globals, reason = "libc spells the numbers so")]

use super::Cause;
use super::descriptor::{Borrowed, Descriptor, Kind, is_at_end};
use super::plan::{Form, Plan, Situation, Timeout, Wait};
use crate::process::read_stack;
use crate::ptrace::SystemCall;
use libc::*;
use nix::sys::socket::sockopt::{ReceiveTimeout, SendTimeout};

/// The kernel moves no more than this in one call.
const MAX_BYTES: u64 = 0x7fff_f000;
const MAX_BUFFERS: u64 = 1024;
const MMSGHDR_BYTES: u64 = 64;
#[cfg(target_arch = "aarch64")]
const SYS_sendfile: i64 = 71;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Direction {
    In,
    Out,
}

/// How a call's arguments say what to move.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Shape {
    /// An address in this argument, and a length in the next.
    Buffer(usize),
    /// An array of `iovec`, and its length.
    Vector,
    /// A `msghdr`.
    Message,
    /// An array of `mmsghdr`, and its length.
    Messages,
    /// A length in this argument. The kernel keeps the positions.
    Copy(usize),
    /// A connection.
    Nothing,
}

struct Transfer<'a> {
    situation: &'a Situation,
    direction: Direction,
    shape: Shape,
    /// The `MSG_` flags, and the argument that holds them.
    flags: i32,
    flags_at: Option<usize>,
}

/// `None` if the call is no transfer, is over, or needs only to be repeated.
pub fn plan(situation: &Situation) -> Option<Plan> {
    use Direction::{In, Out};
    use Shape::*;
    let SystemCall { number, arguments } = situation.call;
    let (direction, shape, flags_at) = match number {
        SYS_read | SYS_pread64 => (In, Buffer(1), None),
        SYS_readv | SYS_preadv | SYS_preadv2 => (In, Vector, None),
        SYS_recvfrom => (In, Buffer(1), Some(3)),
        SYS_recvmsg => (In, Message, Some(2)),
        SYS_recvmmsg => (In, Messages, Some(3)),
        SYS_getrandom => (In, Buffer(0), None),
        SYS_accept | SYS_accept4 => (In, Nothing, None),
        SYS_write => (Out, Buffer(1), None),
        SYS_writev | SYS_pwritev2 => (Out, Vector, None),
        SYS_sendto => (Out, Buffer(1), Some(3)),
        SYS_sendmsg => (Out, Message, Some(2)),
        SYS_sendmmsg => (Out, Messages, Some(3)),
        SYS_sendfile => (Out, Copy(3), None),
        SYS_splice | SYS_copy_file_range => (Out, Copy(4), None),
        SYS_connect => (Out, Nothing, None),
        _ => return None,
    };
    let flags = match number {
        SYS_preadv2 | SYS_pwritev2 if arguments[5] as i32 & RWF_NOWAIT != 0 => MSG_DONTWAIT,
        _ => flags_at.map_or(0, |index| arguments[index] as i32),
    };
    let transfer = Transfer { situation, direction, shape, flags, flags_at };
    (situation.has_failed || situation.done > 0 && shape != Nothing).then(|| transfer.plan())?
}

impl Transfer<'_> {
    fn plan(&self) -> Option<Plan> {
        let Situation { tracee, call, done, has_failed, cause, .. } = *self.situation;
        // These are often short for other reasons.
        let is_often_short = matches!(call.number, SYS_splice | SYS_copy_file_range)
            || self.direction == Direction::In
                && self.flags & MSG_WAITALL == 0
                && self.shape != Shape::Messages;
        let total = self.total()?;
        if !has_failed && (done >= total || is_often_short && cause == Cause::Unknown) {
            return None;
        }
        let offset = || self.situation.words(call.arguments[2]).map(|[offset]| offset);
        if call.number == SYS_sendfile
            && !has_failed
            && is_at_end(tracee.0, call.arguments[1] as u32, offset())
        {
            return None;
        }
        if call.number == SYS_getrandom {
            return self.rest(total).filter(|_| !has_failed);
        }
        let target =
            Descriptor::of(tracee.0, call.arguments[if self.shape == Shape::Copy(4) { 2 } else { 0 }])?;
        match (target.kind, self.shape) {
            // Only a copy is ended by a signal there. A write is short for want of room, and another may be fatal.
            (Kind::File, Shape::Copy(_)) if cause == Cause::Seen && call.number != SYS_splice => {}
            (Kind::MemoryDevice, _) => {}
            // A copy into a pipe ends when that is full.
            (Kind::File, _) | (Kind::Pipe, Shape::Copy(_)) => return None,
            _ if self.flags & (MSG_DONTWAIT | MSG_ERRQUEUE) != 0 || !target.blocks() => return None,
            _ => return self.after_waiting(&target, total),
        }
        self.rest(total).filter(|_| !has_failed)
    }

    /// The plan for a call that sleeps until `target` is ready.
    fn after_waiting(&self, target: &Descriptor, total: u64) -> Option<Plan> {
        let Situation { call, done, has_failed, .. } = *self.situation;
        let settings = (target.kind != Kind::Pipe).then(|| target.borrow()).flatten();
        let (wanted, timeout) = match (target.kind, self.direction) {
            (Kind::Socket, Direction::In) => self.receiving(settings.as_ref(), total),
            (Kind::Socket, Direction::Out) => {
                (total, settings.as_ref().and_then(|socket| self.send_timeout(socket)))
            }
            (Kind::Terminal, Direction::In) => self.typing(settings.as_ref()?),
            (_, Direction::In) => (1, None),
            (_, Direction::Out) => (total, None),
        };
        let wanted = wanted.min(total);
        if if has_failed { timeout.is_none() } else { done >= wanted } {
            return None;
        }
        let is_socket = target.kind == Kind::Socket;
        let (events, failures) = match self.direction {
            Direction::In => (POLLIN, POLLERR),
            Direction::Out => (POLLOUT, POLLHUP),
        };
        let expiry = match call.number {
            SYS_connect => -EINPROGRESS,
            _ if is_socket => -EAGAIN,
            _ => 0,
        };
        let failures = if is_socket && !has_failed { failures } else { 0 };
        let is_local =
            settings.as_ref().is_some_and(|socket| is_socket && socket.number(SO_DOMAIN) == Some(AF_UNIX));
        // `poll` would wait for a terminal's least number of bytes anew, for room that a drained pipe does not need,
        // and past the shutdown of a Unix socket.
        let may_wait_too_long = match self.direction {
            Direction::In => target.kind == Kind::Terminal,
            Direction::Out => call.number == SYS_splice || is_local || is_socket && settings.is_none(),
        };
        let wait = Wait { fd: target.fd, events, failures, expiry: expiry.into() };
        let wait = (timeout.is_some() || !may_wait_too_long).then_some(wait);
        let rest = if has_failed { Plan { last: call, ..Plan::default() } } else { self.rest(wanted)? };
        let plan = Plan { wait, timeout, ..rest };
        match (is_socket && !has_failed).then(|| self.rest_without_signal()).flatten() {
            Some(quiet) => Some(Plan { wait, timeout, fallback: Some(Box::new(plan)), ..quiet }),
            None => Some(plan),
        }
    }

    /// The rest of a write to a socket, by calls that raise no `SIGPIPE`. One that has sent something raises none.
    fn rest_without_signal(&self) -> Option<Plan> {
        let [fd, ..] = self.situation.call.arguments;
        let flags = (self.flags & !(MSG_FASTOPEN | MSG_ZEROCOPY) | MSG_NOSIGNAL).cast_unsigned().into();
        match (self.direction, self.shape) {
            (Direction::Out, Shape::Buffer(_)) => {
                let [_, address, length, ..] = self.rest(self.total()?)?.last.arguments;
                Some(Plan {
                    last: SystemCall { number: SYS_sendto, arguments: [fd, address, length, flags, 0, 0] },
                    ..Plan::default()
                })
            }
            (Direction::Out, Shape::Vector | Shape::Message) => {
                self.rest_of_buffers(SystemCall { number: SYS_sendmsg, arguments: [fd, 0, flags, 0, 0, 0] })
            }
            _ => None,
        }
    }

    /// How much a call waits for on `socket`, and for how long.
    fn receiving(&self, socket: Option<&Borrowed>, total: u64) -> (u64, Option<Timeout>) {
        let Some(socket) = socket else { return (1, None) };
        let is_stream =
            || socket.number(SO_TYPE) == Some(SOCK_STREAM) && self.flags & (MSG_PEEK | MSG_OOB) == 0;
        let wanted = match self.shape {
            Shape::Messages
                if self.flags & MSG_WAITFORONE == 0 && self.was_interrupted_between_messages(socket) =>
            {
                total
            }
            Shape::Messages | Shape::Nothing => 1,
            // A read ends where descriptors come. The kernel has also overwritten the size of the room for them.
            _ if socket.number(SO_DOMAIN) == Some(AF_UNIX)
                && (self.situation.cause == Cause::Unknown
                    || self.shape == Shape::Message && self.has_control_buffer()) =>
            {
                1
            }
            _ if !is_stream() => 1,
            _ if self.flags & MSG_WAITALL != 0 => total,
            Shape::Buffer(_) => socket.number(SO_RCVLOWAT).map_or(1, |bytes| bytes.cast_unsigned().into()),
            _ => 1,
        };
        let form = if self.shape == Shape::Messages && self.situation.done > 0 {
            Form::Renewed
        } else {
            Form::Timespec
        };
        (wanted, timeout(socket.option(ReceiveTimeout), form))
    }

    /// `recvmmsg` keeps the error of its last step for the next call. This takes it, if a signal has caused it.
    fn was_interrupted_between_messages(&self, socket: &Borrowed) -> bool {
        const ERESTARTSYS: i32 = 512;
        let Situation { has_failed, cause, .. } = *self.situation;
        has_failed || cause == Cause::Seen && matches!(socket.number(SO_ERROR), Some(0 | EINTR | ERESTARTSYS))
    }

    fn has_control_buffer(&self) -> bool {
        self.situation.words::<5>(self.situation.call.arguments[1]).is_none_or(|header| header[4] != 0)
    }

    fn send_timeout(&self, socket: &Borrowed) -> Option<Timeout> {
        let Situation { call, done, cause, .. } = *self.situation;
        let is_local = socket.number(SO_DOMAIN) == Some(AF_UNIX);
        // Such a socket starts its timeout again whenever its peer makes room.
        let got_on = is_local && cause == Cause::Seen && done > socket.bytes_queued();
        // And no `poll` tells when its peer can take a connection.
        let limit = socket.option(SendTimeout).filter(|_| !(is_local && call.number == SYS_connect));
        timeout(limit, if got_on { Form::Renewed } else { Form::Timespec })
    }

    /// How much a read of a terminal waits for, and for how long.
    fn typing(&self, terminal: &Borrowed) -> (u64, Option<Timeout>) {
        let (bytes, tenths) = terminal.terminal_wait().unwrap_or((1, 0));
        // With a least number of bytes, the time is that between two of them.
        let is_timed = tenths > 0 && (bytes == 0 || self.situation.done > 0);
        let wanted = if matches!(self.shape, Shape::Buffer(_)) { bytes.max(1) } else { 1 };
        let form = if bytes == 0 { Form::Timespec } else { Form::Renewed };
        (wanted.into(), is_timed.then_some(Timeout { ns: u64::from(tenths) * 100_000_000, form }))
    }

    /// The result of the call once it is whole.
    fn total(&self) -> Option<u64> {
        let arguments = self.situation.call.arguments;
        let total = match self.shape {
            Shape::Buffer(index) => arguments[index + 1],
            Shape::Copy(index) => arguments[index],
            Shape::Messages => u64::from(arguments[2] as u32).min(MAX_BUFFERS),
            Shape::Nothing => 1,
            Shape::Vector | Shape::Message => {
                self.buffers(self.array()?)?.iter().map(|buffer| buffer[1]).fold(0, u64::saturating_add)
            }
        };
        Some(total.min(MAX_BYTES))
    }

    /// The address and length of the call's array of `iovec`.
    fn array(&self) -> Option<[u64; 2]> {
        let [_, address, count, ..] = self.situation.call.arguments;
        match self.shape {
            Shape::Message => self.situation.words(address.wrapping_add(16)),
            _ => Some([address, count]),
        }
    }

    fn buffers(&self, [address, count]: [u64; 2]) -> Option<Vec<[u64; 2]>> {
        let mut words = vec![[[0; 8]; 2]; count.min(MAX_BUFFERS) as usize];
        let bytes = words.as_flattened_mut().as_flattened_mut();
        let is_whole = bytes.len() == read_stack(self.situation.tracee.0, address, bytes).len();
        is_whole.then(|| words.into_iter().map(|buffer| buffer.map(u64::from_ne_bytes)).collect())
    }

    /// The calls that bring the result from what is done up to `wanted`.
    fn rest(&self, wanted: u64) -> Option<Plan> {
        let Situation { mut call, done, .. } = *self.situation;
        let left = wanted.checked_sub(done)?;
        if let Some(index) = self.flags_at {
            // A second call would connect again, or take a number that the program expects for its next.
            call.arguments[index] &= !((MSG_FASTOPEN | MSG_ZEROCOPY) as u64);
        }
        let arguments = &mut call.arguments;
        match self.shape {
            Shape::Buffer(index) => {
                (arguments[index], arguments[index + 1]) = (arguments[index].wrapping_add(done), left);
                if self.flags_at.is_some() {
                    // The peer's address.
                    (arguments[4], arguments[5]) = (0, 0);
                }
            }
            Shape::Copy(index) => {
                arguments[index] = left;
                if call.number == SYS_splice {
                    // The first call would not have waited for its pipe to fill again.
                    arguments[5] |= u64::from(SPLICE_F_NONBLOCK);
                }
            }
            Shape::Messages => {
                let next = arguments[1].wrapping_add(done * MMSGHDR_BYTES);
                (self.direction == Direction::In || self.was_sent_whole(next.wrapping_sub(MMSGHDR_BYTES))?)
                    .then_some(())?;
                (arguments[1], arguments[2]) = (next, left);
            }
            Shape::Vector | Shape::Message => return self.rest_of_buffers(call),
            Shape::Nothing => return None,
        }
        Some(Plan { last: call, ..Plan::default() })
    }

    fn was_sent_whole(&self, message: u64) -> Option<bool> {
        let [_, _, address, count, .., sent] = self.situation.words::<8>(message)?;
        let total =
            self.buffers([address, count])?.iter().map(|buffer| buffer[1]).fold(0, u64::saturating_add);
        Some(u64::from(sent as u32) == total)
    }

    /// One call for the buffer that is half done, and one for those after it. So the program's array stays as it is.
    fn rest_of_buffers(&self, call: SystemCall) -> Option<Plan> {
        let [address, count] = self.array()?;
        let mut skipped = self.situation.done;
        let (index, [start, length]) = (0..)
            .zip(self.buffers([address, count])?)
            .find(|(_, [_, length])| skipped.checked_sub(*length).map(|rest| skipped = rest).is_none())?;
        let mut data = vec![start.wrapping_add(skipped), length - skipped];
        let mut with_array = |address: u64, count: u64| {
            let mut call = call;
            if [SYS_sendmsg, SYS_recvmsg].contains(&call.number) {
                call.arguments[1] = self.situation.data_address + 8 * data.len() as u64;
                data.extend([0, 0, address, count, 0, 0, 0]);
            } else {
                (call.arguments[1], call.arguments[2]) = (address, count);
            }
            call
        };
        let half_done = with_array(self.situation.data_address, 1);
        let (first, last) = match count - index - 1 {
            0 => (None, half_done),
            later => (Some((half_done, length - skipped)), with_array(address + 16 * (index + 1), later)),
        };
        Some(Plan { first, last, data, ..Plan::default() })
    }
}

/// A socket's timeout, of which 0 means none.
fn timeout(limit: Option<nix::sys::time::TimeVal>, form: Form) -> Option<Timeout> {
    let limit = limit?;
    let ns = u64::try_from(limit.tv_sec())
        .ok()?
        .checked_mul(1_000_000_000)?
        .checked_add(1000 * limit.tv_usec() as u64)?;
    (ns > 0).then_some(Timeout { ns, form })
}
