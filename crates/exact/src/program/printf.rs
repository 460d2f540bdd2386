//! The text of a `VALGRIND_PRINTF`, whose format and arguments lie in the target.
//!
//! The conversions are those of Valgrind's own `printf` for integers, characters and strings.

use whycpu_linux::process::Memory;

/// A format, a string or a field is cut here.
const MAX_BYTES: usize = 1 << 12;

/// The integers and pointers of a `va_list`: first those that were passed in registers, then those on the stack.
struct Arguments<'a> {
    memory: &'a Memory,
    saved_registers: std::ops::Range<u64>,
    stack: u64,
}

impl<'a> Arguments<'a> {
    /// The psABI's `va_list` is `{gp_offset, fp_offset, overflow_arg_area, reg_save_area}`.
    #[cfg(target_arch = "x86_64")]
    fn read(memory: &'a Memory, list: u64) -> Option<Self> {
        let [offsets, stack, saved] = memory.words(list).ok()?;
        let saved_registers = saved.wrapping_add(offsets & 0xffff_ffff)..saved.wrapping_add(6 * 8);
        Some(Self { memory, saved_registers, stack })
    }

    /// The AAPCS's `va_list` is `{stack, gr_top, vr_top, gr_offs, vr_offs}`.
    #[cfg(target_arch = "aarch64")]
    fn read(memory: &'a Memory, list: u64) -> Option<Self> {
        let [stack, top, _, offsets] = memory.words(list).ok()?;
        Some(Self { memory, saved_registers: top.wrapping_add_signed((offsets as i32).into())..top, stack })
    }

    fn take(&mut self) -> Option<u64> {
        let next =
            if self.saved_registers.is_empty() { &mut self.stack } else { &mut self.saved_registers.start };
        let address = std::mem::replace(next, next.wrapping_add(8));
        self.memory.word(address).ok()
    }
}

/// What the format at `format` prints with the `va_list` at `list`. `None` if either cannot be read.
pub fn format(memory: &Memory, format: u64, list: u64) -> Option<Vec<u8>> {
    let (format, mut arguments) = (memory.c_string(format, MAX_BYTES), Arguments::read(memory, list)?);
    let (mut text, mut rest) = (Vec::new(), &format[..]);
    while let Some(at) = rest.iter().position(|&byte| byte == b'%') {
        let length = rest[at + 1..].iter().position(|byte| !b"-+ #,'.*0123456789hlzjt".contains(byte));
        let Some(end) = length.map(|length| at + 1 + length) else { break };
        text.extend(&rest[..at]);
        text.extend(convert(str::from_utf8(&rest[at + 1..end]).ok()?, rest[end], &mut arguments)?);
        rest = &rest[end + 1..];
    }
    text.extend(rest);
    Some(text)
}

/// One conversion, where `specification` is what stands between the `%` and its `letter`.
fn convert(specification: &str, letter: u8, arguments: &mut Arguments) -> Option<Vec<u8>> {
    let sizes = specification.trim_start_matches(['-', '+', ' ', '#', ',', '\'', '0']);
    let flags = &specification[..specification.len() - sizes.len()];
    let sizes = sizes.trim_end_matches(char::is_alphabetic);
    let mut size = |text: &str| {
        let size = if text == "*" { arguments.take()? as u32 as usize } else { text.parse().ok()? };
        Some(size.min(MAX_BYTES))
    };
    let (width, precision) = sizes.split_once('.').unwrap_or((sizes, ""));
    let (width, precision) = (size(width).unwrap_or(0), size(precision));
    let is_long = specification.contains(['l', 'z', 'j', 't']);
    let unsigned = |value: u64| if is_long { value } else { (value as u32).into() };
    let signed = |value: u64| if is_long { value.cast_signed() } else { (value as i32).into() };
    let mut text: Vec<u8> = match letter {
        b'%' => vec![b'%'],
        b'c' => vec![arguments.take()? as u8],
        b's' => arguments.memory.c_string(arguments.take()?, precision.unwrap_or(MAX_BYTES)),
        b'd' | b'i' => signed(arguments.take()?).to_string().into(),
        b'u' => unsigned(arguments.take()?).to_string().into(),
        b'o' => format!("{:o}", unsigned(arguments.take()?)).into(),
        b'x' => format!("{:x}", unsigned(arguments.take()?)).into(),
        b'X' => format!("{:X}", unsigned(arguments.take()?)).into(),
        b'p' => format!("{:#X}", arguments.take()?).into(),
        _ => format!("%{specification}{}", char::from(letter)).into(),
    };
    let (at, fill) = match (flags.contains('-'), flags.contains('0')) {
        (true, _) => (text.len(), b' '),
        (false, true) => (usize::from(text.starts_with(b"-")), b'0'),
        (false, false) => (0, b' '),
    };
    text.splice(at..at, std::iter::repeat_n(fill, width.saturating_sub(text.len())));
    Some(text)
}
