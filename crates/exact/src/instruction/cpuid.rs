//! The CPU that a program sees under `--repeatable` and `whycpu valgrind`.

use std::sync::LazyLock;

static HAS_V3: LazyLock<bool> = LazyLock::new(|| {
    is_x86_feature_detected!("avx2")
        && is_x86_feature_detected!("bmi1")
        && is_x86_feature_detected!("bmi2")
        && is_x86_feature_detected!("fma")
        && is_x86_feature_detected!("f16c")
        && is_x86_feature_detected!("lzcnt")
        && is_x86_feature_detected!("movbe")
        && is_x86_feature_detected!("aes")
        && is_x86_feature_detected!("pclmulqdq")
});

/// The CPU that a program sees.
pub fn cpu_level() -> &'static str {
    if *HAS_V3 { "x86-64-v3" } else { "x86-64-v2" }
}

const fn bits(numbers: &[u32]) -> u32 {
    match numbers {
        [] => 0,
        [first, rest @ ..] => 1 << *first | bits(rest),
    }
}

/// `eax`, `ebx`, `ecx` and `edx` for a leaf of `cpuid`: a Haswell with no random-number instructions.
pub fn cpuid(leaf: u32, subleaf: u32) -> [u32; 4] {
    let v3 = |features: u32| if *HAS_V3 { features } else { 0 };
    let text = |bytes: &[u8; 4]| u32::from_le_bytes(*bytes);
    // A cache of 64-byte lines, as leaf 4 describes it.
    let cache = |kind: u32, level: u32, ways: u32, kib: u32| {
        [kind | level << 5 | 1 << 8, 63 | (ways - 1) << 22, kib * 16 / ways - 1, 0]
    };
    match (leaf, subleaf) {
        (0, _) => [0xd, text(b"Genu"), text(b"ntel"), text(b"ineI")],
        (1, _) => [
            0x306c3,
            0x0001_0800,
            // SSE3, SSSE3, CMPXCHG16B, SSE4.1, SSE4.2, POPCNT; PCLMULQDQ, FMA, MOVBE, AES, XSAVE, OSXSAVE, AVX, F16C.
            bits(&[0, 9, 13, 19, 20, 23]) | v3(bits(&[1, 12, 22, 25, 26, 27, 28, 29])),
            // FPU, TSC, CMPXCHG8B, CMOV, CLFLUSH, MMX, FXSR, SSE, SSE2.
            bits(&[0, 4, 8, 15, 19, 23, 24, 25, 26]),
        ],
        // One descriptor, which says to ask leaf 4.
        (2, _) => [0xff01, 0, 0, 0],
        (4, 0) => cache(1, 1, 8, 32),
        (4, 1) => cache(2, 1, 8, 32),
        (4, 2) => cache(3, 2, 8, 256),
        (4, 3) => cache(3, 3, 16, 8192),
        // BMI1, AVX2, BMI2, ERMS.
        (7, 0) => [0, v3(bits(&[3, 5, 8, 9])), 0, 0],
        // `xsave` writes what the real CPU has, so the size is that of the largest there is.
        (0xd, 0) => [7, 0x2b00, 0x2b00, 0],
        (0xd, 2) => [256, 576, 0, 0],
        (0x8000_0000, _) => [0x8000_0001, 0, 0, 0],
        // LAHF, LZCNT; SYSCALL, NX, long mode.
        (0x8000_0001, _) => [0, 0, 1 | v3(1 << 5), bits(&[11, 20, 29])],
        _ => [0; 4],
    }
}
