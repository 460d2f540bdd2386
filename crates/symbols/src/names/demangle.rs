//! Turns a linker's name into the programmer's.

use cpp_demangle::DemangleOptions;

/// Longer names stay as they are: demangling can take time exponential in the length.
const MAX_MANGLED_BYTES: usize = 4096;
const MAX_DEMANGLED_BYTES: usize = 64 << 10;

/// A C++ or Rust name demangled, without a hash, return type or symbol version. Others stay as they are.
pub fn demangle(raw: &str) -> String {
    // Link-time optimisation renames a function that it has not changed.
    let raw = without_version(raw).split(".lto_priv.").next().unwrap_or(raw);
    if raw.len() > MAX_MANGLED_BYTES {
        return raw.to_owned();
    }
    if let Ok(rust) = rustc_demangle::try_demangle(raw)
        && raw.starts_with('_')
    {
        return format!("{rust:#}");
    }
    cpp(raw).unwrap_or_else(|| raw.strip_suffix(".abi0").unwrap_or(raw).to_owned())
}

fn cpp(raw: &str) -> Option<String> {
    // Without this prefix, the demangler would read a C function called `f` as the type `float`.
    if !raw.starts_with("_Z") {
        return None;
    }
    let mut name = Capped(String::new());
    let options = DemangleOptions::new().no_return_type().hide_expression_literal_types();
    cpp_demangle::Symbol::new(raw).ok()?.structured_demangle(&mut name, &options).ok()?;
    // An empty parameter pack leaves its comma behind.
    Some(name.0.replace(", >", ">"))
}

struct Capped(String);

impl std::fmt::Write for Capped {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        self.0.push_str(text);
        if self.0.len() > MAX_DEMANGLED_BYTES { Err(std::fmt::Error) } else { Ok(()) }
    }
}

pub(crate) fn without_version(raw: &str) -> &str {
    raw.split_once('@').map_or(raw, |(name, _)| name)
}

#[cfg(test)]
mod tests {
    use super::demangle;

    #[test]
    fn names_read_as_their_programmers_wrote_them() {
        for (raw, expected) in [
            ("f", "f"),
            ("memcpy@@GLIBC_2.14", "memcpy"),
            ("_ZN2ns3addEii", "ns::add(int, int)"),
            ("_Z3maxIiET_S0_S0_", "max<int>(int, int)"),
            ("_ZN1AILm4EJEE3runEv", "A<4>::run()"),
            ("_Z4workv.isra.0", "work() [clone .isra.0]"),
            ("_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write"),
            ("_ZN4core3fmt5write17h0123456789abcdefE.llvm.1234", "core::fmt::write"),
            ("_RNvCs1234_7mycrate4main", "mycrate::main"),
            ("runtime.memmove.abi0", "runtime.memmove"),
            ("work.lto_priv.0", "work"),
            ("_Znonsense", "_Znonsense"),
        ] {
            assert_eq!(demangle(raw), expected);
        }
    }
}
