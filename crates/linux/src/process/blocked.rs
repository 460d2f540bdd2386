//! Where a thread is blocked, as its `syscall` file tells without stopping it.

use super::Process;
use nix::fcntl::OFlag;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

/// The registers of a blocked thread that the kernel shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BlockedCall {
    /// Its system call. A thread that waits for a page, or that a signal has stopped, may be in none.
    pub number: Option<i64>,
    /// The arguments of that call.
    pub arguments: [u64; 6],
    /// Its stack pointer in user mode.
    pub stack_pointer: u64,
    /// The instruction at which it will go on.
    pub instruction_pointer: u64,
}

impl BlockedCall {
    /// Parses the text of a `syscall` file, unless the thread is running or has no user mode.
    fn parse(text: &str) -> Option<Self> {
        let mut words = text.split_ascii_whitespace();
        let number = Some(words.next()?.parse().ok()?).filter(|&number| number >= 0);
        let mut values = words.map(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok());
        let mut arguments = [0; 6];
        for argument in arguments.iter_mut().filter(|_| number.is_some()) {
            *argument = values.next()??;
        }
        Some(Self { number, arguments, stack_pointer: values.next()??, instruction_pointer: values.next()?? })
    }
}

/// The files of one thread, held open so that they can be read within microseconds of each other.
#[derive(Debug)]
pub struct ThreadProbe<'a> {
    process: &'a Process,
    tid: u32,
    schedstat: Option<File>,
    syscall: Option<File>,
}

impl ThreadProbe<'_> {
    /// Opens the file that [`Self::turns`] reads.
    pub fn prepare_turns(&mut self) {
        self.schedstat =
            self.process.open_entry(&format!("task/{}/schedstat", self.tid), OFlag::O_RDONLY).ok();
    }

    /// How often the thread has been given a CPU, if the kernel counts that. While it stays, so does a blocked stack.
    pub fn turns(&self) -> Option<u64> {
        let mut buffer = [0; 80];
        let text = read_anew(self.schedstat.as_ref()?, &mut buffer).ok()?;
        text.split_ascii_whitespace().nth(2)?.parse().ok().filter(|&turns| turns > 0)
    }

    /// Opens the file that [`Self::call`] reads. That takes longer than reading it.
    pub fn prepare_call(&mut self) -> io::Result<()> {
        self.syscall = Some(self.process.open_entry(&format!("task/{}/syscall", self.tid), OFlag::O_RDONLY)?);
        Ok(())
    }

    /// Where the thread is blocked, or `None` if it is running. This takes the rights of a debugger.
    pub fn call(&self) -> io::Result<Option<BlockedCall>> {
        let file = self.syscall.as_ref().ok_or(io::ErrorKind::NotFound)?;
        Ok(BlockedCall::parse(read_anew(file, &mut [0; 256])?))
    }
}

fn read_anew<'a>(file: &File, buffer: &'a mut [u8]) -> io::Result<&'a str> {
    let length = file.read_at(buffer, 0)?;
    Ok(str::from_utf8(&buffer[..length]).unwrap_or_default())
}

impl Process {
    /// A probe for one of its threads.
    pub fn probe(&self, tid: u32) -> ThreadProbe<'_> {
        ThreadProbe { process: self, tid, schedstat: None, syscall: None }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_of_the_file_is_read() {
        let read = |text| BlockedCall::parse(text).map(|it| (it.number, it.arguments[1], it.stack_pointer));
        assert_eq!(read("202 0x10 0x80 0x2 0x0 0x0 0x0 0x7ffc 0x7f10\n"), Some((Some(202), 0x80, 0x7ffc)));
        assert_eq!(read("-1 0x7ffc 0x7f10\n"), Some((None, 0, 0x7ffc)));
        assert_eq!([read("running\n"), read("202 0x10"), read("")], [None; 3]);
    }
}
