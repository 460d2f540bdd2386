//! The name of a Java method, spelled as in the JVM's perf map: `long a.Busy.fib(int)`.

use super::layout::JvmLayout;
use super::{bytes, word};
use crate::jit::functions::MAX_NAME_BYTES;
use whycpu_address::RunAddress;
use whycpu_os::process::ReadMemory;

/// The name of the `Method` at `method`.
pub(super) fn name(memory: &dyn ReadMemory, layout: &JvmLayout, method: u64) -> Option<String> {
    let symbol = |symbol: u64| {
        let length = u16::from_ne_bytes(bytes(memory, symbol, layout.symbol_length)?);
        let mut text = vec![0; usize::from(length).min(MAX_NAME_BYTES)];
        let is_whole =
            memory.read_some(RunAddress(symbol) + layout.symbol_body, &mut text).len() == text.len();
        Some(String::from_utf8_lossy(&text).into_owned()).filter(|text| is_whole && !text.is_empty())
    };
    let constants = word(memory, method, layout.method_constants)?;
    let pool = word(memory, constants, layout.constants_pool)?;
    let pooled = |field| {
        let index = u16::from_ne_bytes(bytes(memory, constants, field)?);
        symbol(word(memory, pool, layout.pool_size.checked_add(8 * u64::from(index))?)?)
    };
    let class = symbol(word(memory, word(memory, pool, layout.pool_holder)?, layout.class_name)?)?;
    spell(&class, &pooled(layout.constants_name_index)?, &pooled(layout.constants_signature_index)?)
}

fn spell(class: &str, method: &str, descriptor: &str) -> Option<String> {
    let (mut parameters, mut result) = descriptor.strip_prefix('(')?.split_once(')')?;
    let mut types = Vec::new();
    while !parameters.is_empty() {
        types.push(next_type(&mut parameters)?);
    }
    // The JVM adds its address to the name of a hidden class, such as a lambda's.
    let class = class.replace('/', ".").replace("+0x", "/0x");
    Some(format!("{} {class}.{method}({})", next_type(&mut result)?, types.join(", ")))
}

/// Takes one field descriptor from the start of `descriptors`.
fn next_type(descriptors: &mut &str) -> Option<String> {
    let element = descriptors.trim_start_matches('[');
    let dimensions = descriptors.len() - element.len();
    let (letter, mut rest) = element.split_at_checked(1)?;
    let name = match letter {
        "B" => "byte",
        "C" => "char",
        "D" => "double",
        "F" => "float",
        "I" => "int",
        "J" => "long",
        "S" => "short",
        "V" => "void",
        "Z" => "boolean",
        "L" => {
            let class;
            (class, rest) = rest.split_once(';')?;
            class
        }
        _ => return None,
    };
    *descriptors = rest;
    Some(name.replace('/', ".") + &"[]".repeat(dimensions))
}

#[cfg(test)]
mod tests {
    use super::spell;

    #[test]
    fn a_descriptor_reads_as_java() {
        let name = spell("a/B", "run", "(I[[Ljava/lang/String;Z)[J");
        assert_eq!(name.unwrap(), "long[] a.B.run(int, java.lang.String[][], boolean)");
        assert_eq!(spell("a/B", "run", "(Lunended)V"), None);
    }
}
