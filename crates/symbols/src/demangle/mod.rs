//! Turns a linker's name into the programmer's.

mod cursor;
mod d;
mod itanium;

pub(crate) use itanium::encoding as demangle_cpp_encoding;

/// Rust's demangler can take time exponential in the length, so longer names stay as they are.
const MAX_RUST_BYTES: usize = 4096;

/// A C++, Rust or D name demangled, without a hash, return type or symbol version. Others stay as they are.
pub fn demangle(raw: &str) -> String {
    // Link-time optimisation renames a function that it has not changed.
    let raw = without_version(raw).split(".lto_priv.").next().unwrap_or(raw);
    if raw.starts_with('_')
        && raw.len() <= MAX_RUST_BYTES
        && let Ok(rust) = rustc_demangle::try_demangle(raw)
    {
        return format!("{rust:#}");
    }
    (itanium::demangle(raw).or_else(|| d::demangle(raw)))
        .unwrap_or_else(|| raw.strip_suffix(".abi0").unwrap_or(raw).to_owned())
}

/// Whether `raw` begins as the mangled names of C++, Rust and D do.
pub(crate) fn is_mangled(raw: &str) -> bool {
    matches!(raw.as_bytes(), [b'_', b'Z' | b'R', ..] | [b'_', b'D', b'0'..=b'9', ..])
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
            ("_Z5twiceITk6NumberiET_S0_", "twice<int>(int)"),
            ("_Z3allITpTkSt14convertible_toIlEJicEElDpT_", "all<int, char>(int, char)"),
            ("_Z2mkITtTpTyESt6vectorET_IJiEEv", "mk<std::vector>()"),
            (
                "_ZNKSt6ranges4lessclIRiS2_Q20totally_ordered_withIT_T0_EEEbOS3_OS4_",
                "std::ranges::less::operator()<int&, int&>(int&, int&) const",
            ),
            ("_Z1fIiEvT_QrQS0__XplfL0p_fp_E", "f<int>(int)"),
            ("_ZNH2Pt3getIRS_EEiOT_", "Pt::get<Pt&>(this Pt&)"),
            ("_ZW3geoW4flat4areai", "area@geo.flat(int)"),
            (
                "_ZZ4mainENKUlTyT_E_clIiEEDaS_",
                "main::{lambda<typename $T0>($T0)#1}::operator()<int>(int) const",
            ),
            ("_ZNK2PtcvPT_IiEEv", "Pt::operator int*<int>() const"),
            (
                "_Z4takePFviEM2PtKFiiRERA3_A4_i",
                "take(void (*)(int), int (Pt::*)(int) const &, int (&) [3][4])",
            ),
            ("_Zli2_ky", "operator\"\" _k(unsigned long long)"),
            ("_ZThn8_N1A1fB5cxx11Ev", "non-virtual thunk to A::f[abi:cxx11]()"),
            ("_Dmain", "D main"),
            ("_D3app5Shape4areaMxFNaNbiAyaZd", "app.Shape.area(int, immutable(char)[]) const"),
            ("_D3app__T5twiceTiVii3ZQnFiZi", "app.twice!(int, 3).twice(int)"),
            ("_DYNAMIC", "_DYNAMIC"),
        ] {
            assert_eq!(demangle(raw), expected);
        }
    }
}
