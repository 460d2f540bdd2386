//! The names, source files and lines of Java methods.

use super::jvm::Jvm;
use super::stream::Stream;
use crate::runtime::{MixedFrame, ScriptFunction};
use rustc_hash::FxHashMap;
use std::ops::{Range, RangeInclusive};
use std::rc::Rc;
use std::sync::Arc;
use whycpu_address::RunAddress;
use whycpu_symbols::JvmMethod;

/// Stands for the source file of the class that the JVM spins for a lambda.
pub(super) const LAMBDA_FILE: &str = "<lambda>";
/// The table starts afresh at this size, so that memory stays flat in a long run.
const MAX_METHODS: usize = 20_000;
/// An entry of a table of lines has at most 11 bytes, and a method at most 65,535 instructions.
const MAX_TABLE_BYTES: u64 = 11 << 16;
const HAS_LINE_TABLE: u8 = 1;

/// A Java method. A *bci* is the offset of an instruction in its bytecode.
pub(super) struct Method {
    function: Arc<ScriptFunction>,
    pub bytecode: Range<u64>,
    /// The bci at which each line begins, sorted.
    lines: Vec<(u32, u32)>,
    /// The bcis of each loop.
    loops: Vec<RangeInclusive<u32>>,
    described: JvmMethod,
    /// The fixed part of its `ConstMethod`.
    header: Vec<u8>,
}

/// The methods that have been met, by the address of their `Method`, with the batch that last found them there.
#[derive(Default)]
pub(super) struct Methods(FxHashMap<u64, (Rc<Method>, u64)>);

impl Methods {
    /// The method at `address`. A class may be unloaded, so it is checked once in each `batch`.
    pub fn at(&mut self, jvm: &Jvm, batch: u64, address: u64) -> Option<Rc<Method>> {
        if let Some((method, checked)) = self.0.get_mut(&address)
            && (*checked == batch || method.still_lies_at(jvm, address))
        {
            *checked = batch;
            return Some(Rc::clone(method));
        }
        if self.0.len() >= MAX_METHODS {
            self.0.clear();
        }
        let method = Rc::new(Method::read(jvm, address)?);
        self.0.insert(address, (Rc::clone(&method), batch));
        Some(method)
    }
}

impl Method {
    fn read(jvm: &Jvm, address: u64) -> Option<Self> {
        let (layout, described) = (&jvm.methods, jvm.names.method(&**jvm, address)?);
        let start = described.const_method;
        let header = jvm.copy(RunAddress(start), layout.header_size as usize)?;
        let code = start + layout.header_size;
        let bytecode = code..code.checked_add(jvm.short_in(start, layout.code_size)?.into())?;
        let mut lines = Vec::new();
        if header.get(layout.flags as usize)? & HAS_LINE_TABLE != 0 {
            let end = start.checked_add(8 * u64::from(jvm.int_in(start, layout.size_in_words)?))?;
            let length = end.checked_sub(bytecode.end)?.min(MAX_TABLE_BYTES);
            let table = jvm.copy(RunAddress(bytecode.end), length as usize)?;
            lines = line_table(Stream::new(&table, jvm.version)).unwrap_or_default();
        }
        let loops = loops(&jvm.copy(RunAddress(code), (bytecode.end - code) as usize)?);
        let function = ScriptFunction { name: described.name.clone(), file: source_path(jvm, &described) };
        Some(Self { function: Arc::new(function), bytecode, lines, loops, described, header })
    }

    fn still_lies_at(&self, jvm: &Jvm, address: u64) -> bool {
        let JvmMethod { const_method, pool, class, ref class_name, .. } = self.described;
        // The last samples of a process are named after it has gone.
        let Some(found) = jvm.word_in(address, jvm.methods.const_method) else { return true };
        found == const_method
            && jvm.copy(RunAddress(const_method), self.header.len()).as_ref() == Some(&self.header)
            && jvm.word_in(pool, jvm.methods.pool_holder) == Some(class)
            && jvm.names.class_name(&**jvm, class).as_ref() == Some(class_name)
    }

    pub fn has_loop_around(&self, bci: u32) -> bool {
        self.loops.iter().any(|body| body.contains(&bci))
    }

    /// Its frame at `bci`. Where that is unknown, only a method of one line has a line.
    pub fn frame(&self, bci: Option<u32>) -> MixedFrame {
        let entry = match (bci, &self.lines[..]) {
            (Some(bci), lines) => lines[..lines.partition_point(|&(start, _)| start <= bci)].last(),
            (None, [only]) => Some(only),
            (None, _) => None,
        };
        MixedFrame::Script { function: Arc::clone(&self.function), line: entry.map(|&(_, line)| line) }
    }
}

/// The path of a method's source file below the root of its packages, such as `java/lang/Thread.java`.
fn source_path(jvm: &Jvm, method: &JvmMethod) -> String {
    let file = || {
        let pool = jvm.pointer(method.class, jvm.methods.class_pool)?;
        let owner = if jvm.version >= 17 { pool } else { method.class };
        let index = jvm.short_in(owner, jvm.methods.source_file_index).filter(|&index| index != 0)?;
        jvm.names.pooled_text(&**jvm, pool, index.into())
    };
    let class = &method.class_name;
    // Up to Java 14, a slash and a number end the name of a hidden class.
    let is_number = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit());
    let named =
        class.rsplit_once('/').filter(|(_, last)| is_number(last)).map_or(&**class, |(named, _)| named);
    match (file(), named.rsplit_once('/')) {
        (Some(file), Some((package, _))) => format!("{package}/{file}"),
        (Some(file), None) => file,
        (None, _) if class.contains("$$Lambda") => LAMBDA_FILE.to_owned(),
        (None, _) => format!("{named}.class"),
    }
}

/// From the target of each backward branch to that branch. An operand seldom looks like one, so none is skipped.
fn loops(bytecode: &[u8]) -> Vec<RangeInclusive<u32>> {
    let body = |(bci, bytes): (u32, &[u8])| {
        // `ifeq` to `goto`, `ifnull` and `ifnonnull`
        let &[0x99..=0xa7 | 0xc6 | 0xc7, high @ 0x80..=0xff, low] = bytes else { return None };
        Some(bci.checked_add_signed(i16::from_be_bytes([high, low]).into())?..=bci)
    };
    (0..).zip(bytecode.windows(3)).filter_map(body).collect()
}

/// Decodes a table of lines, as `CompressedLineNumberReadStream` does.
fn line_table(mut stream: Stream) -> Option<Vec<(u32, u32)>> {
    let (mut lines, mut bci, mut line) = (Vec::new(), 0u32, 0u32);
    loop {
        let (more_bytes, more_lines) = match stream.byte()? {
            0 => break,
            0xff => (stream.signed()?, stream.signed()?),
            both => ((both >> 3).into(), (both & 7).into()),
        };
        (bci, line) = (bci.checked_add_signed(more_bytes)?, line.checked_add_signed(more_lines)?);
        lines.push((bci, line));
    }
    lines.sort_by_key(|&(bci, _)| bci);
    Some(lines)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_of_lines_may_step_back_and_must_end() {
        let table = [0xff, 0, 40, 4 << 3 | 1, 0xff, 12, 1, 0];
        assert_eq!(line_table(Stream::new(&table, 17)).unwrap(), [(0, 20), (4, 21), (10, 20)]);
        assert_eq!(line_table(Stream::new(&table[..7], 17)), None);
    }
}
