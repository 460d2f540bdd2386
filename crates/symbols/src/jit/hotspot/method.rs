//! The name of a Java method, spelled as in the JVM's perf map: `long a.Busy.fib(int)`.

use super::layout::JvmLayout;
use crate::jit::functions::MAX_NAME_BYTES;
use whycpu_address::RunAddress;
use whycpu_os::process::ReadMemory;

/// A Java method, and the addresses of the JVM's objects that describe it.
#[derive(Debug, PartialEq, Eq)]
pub struct JvmMethod {
    /// Its whole name.
    pub name: String,
    /// The name of its class as the JVM keeps it, such as `java/lang/Thread`.
    pub class_name: String,
    /// Its `ConstMethod`, which its bytecode follows.
    pub const_method: u64,
    /// Its `ConstantPool`.
    pub pool: u64,
    /// Its `InstanceKlass`.
    pub class: u64,
}

impl JvmLayout {
    /// The `Method` at `method`, if there is one.
    pub fn method(&self, memory: &dyn ReadMemory, method: u64) -> Option<JvmMethod> {
        let const_method = memory.word_in(method, self.method_constants)?;
        let pool = memory.word_in(const_method, self.constants_pool)?;
        let class = memory.word_in(pool, self.pool_holder)?;
        let pooled = |field| self.pooled_text(memory, pool, memory.short_in(const_method, field)?.into());
        let class_name = self.class_name(memory, class)?;
        let (name, descriptor) =
            (pooled(self.constants_name_index)?, pooled(self.constants_signature_index)?);
        Some(JvmMethod {
            name: spell(&class_name, &name, &descriptor)?,
            class_name,
            const_method,
            pool,
            class,
        })
    }

    /// The name of the `Klass` at `class`.
    pub fn class_name(&self, memory: &dyn ReadMemory, class: u64) -> Option<String> {
        self.symbol(memory, memory.word_in(class, self.class_name)?)
    }

    /// The text at `index` in the `ConstantPool` at `pool`.
    pub fn pooled_text(&self, memory: &dyn ReadMemory, pool: u64, index: u32) -> Option<String> {
        self.symbol(memory, memory.word_in(pool, self.pool_size.checked_add(8 * u64::from(index))?)?)
    }

    fn symbol(&self, memory: &dyn ReadMemory, symbol: u64) -> Option<String> {
        let length = usize::from(memory.short_in(symbol, self.symbol_length)?).min(MAX_NAME_BYTES);
        let text = memory.copy(RunAddress(symbol) + self.symbol_body, length)?;
        Some(String::from_utf8_lossy(&text).into_owned()).filter(|text| !text.is_empty())
    }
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
