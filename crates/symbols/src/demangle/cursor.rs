//! Reads a mangled name from left to right.

/// Names nest a few dozen deep; this keeps a hostile one from overflowing the stack.
pub(super) const MAX_DEPTH: usize = 256;
/// A short name that refers back to its own parts can stand for text of any length.
pub(super) const MAX_DEMANGLED_BYTES: usize = 64 << 10;

#[derive(Clone, Copy)]
pub(super) struct Cursor<'a> {
    pub rest: &'a str,
}

impl<'a> Cursor<'a> {
    /// The byte that lies `ahead`, or 0 past the end.
    pub fn peek(&self, ahead: usize) -> u8 {
        self.rest.as_bytes().get(ahead).copied().unwrap_or(0)
    }

    /// Passes `prefix` if it comes next.
    pub fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).inspect(|rest| self.rest = rest).is_some()
    }

    pub fn expect(&mut self, prefix: &str) -> Option<()> {
        self.eat(prefix).then_some(())
    }

    /// Passes the first code of `table` that comes next, and gives its meaning.
    pub fn choose<T: Copy>(&mut self, table: &[(&str, T)]) -> Option<T> {
        let first = self.peek(0);
        table
            .iter()
            .find(|(code, _)| code.as_bytes()[0] == first && self.eat(code))
            .map(|&(_, meaning)| meaning)
    }

    pub fn take(&mut self, length: usize) -> Option<&'a str> {
        let taken;
        (taken, self.rest) = self.rest.split_at_checked(length)?;
        Some(taken)
    }

    pub fn take_while(&mut self, is_wanted: impl Fn(&u8) -> bool) -> &'a str {
        self.take(self.rest.bytes().take_while(is_wanted).count()).unwrap_or_default()
    }

    pub fn digits(&mut self) -> &'a str {
        self.take_while(u8::is_ascii_digit)
    }

    pub fn number(&mut self) -> Option<usize> {
        self.digits().parse::<u32>().ok().map(|number| number as usize)
    }

    /// A length, and that many bytes.
    pub fn counted(&mut self) -> Option<&'a str> {
        let length = self.number().filter(|&length| length > 0)?;
        self.take(length)
    }
}
