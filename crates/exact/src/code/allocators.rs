//! Recognises the functions by which a program asks for heap memory.

use memchr::memmem;
use whycpu_address::LinkAddress;
use whycpu_symbols::{FunctionSymbol, Image};

/// A function that takes requests for heap memory, by the arguments that tell their size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Allocator {
    /// Which argument is the size, counted from 0.
    pub size: u8,
    /// Whether that is the size of an element, and the argument before it their number.
    pub takes_array: bool,
}

impl Allocator {
    /// A request for a TiB or more counts no bytes. It is a test of failure, and a few would overflow the total.
    pub const SIZE_BITS: u8 = 40;

    const fn sized(size: u8) -> Self {
        Self { size, takes_array: false }
    }

    const fn array(elements: u8) -> Self {
        Self { size: elements + 1, takes_array: true }
    }

    /// The argument that is the number of elements, if there is one.
    pub fn elements(self) -> Option<u8> {
        self.takes_array.then(|| self.size - 1)
    }

    /// The bytes that a call asks for, which has these arguments.
    pub fn requested_bytes(self, argument: impl Fn(u8) -> u64) -> u64 {
        let bytes = argument(self.size).checked_mul(self.elements().map_or(1, argument));
        bytes.filter(|bytes| bytes >> Self::SIZE_BITS == 0).unwrap_or(0)
    }

    fn of(symbol: FunctionSymbol<'_>) -> Option<Self> {
        match symbol.name {
            [b'_', b'Z', b'n', b'w' | b'a', b'm', parameters @ ..] => operator_new(parameters),
            [b'_', b'R', b'N', b'v', b'C', ..] | [b'_', b'_', b'r', b'u', b's', b't', b'_', ..] => {
                rust(symbol)
            }
            [b'm', b'i', b'_', name @ ..] => mimalloc(name),
            [b't', b'c', b'_', name @ ..] => tcmalloc(name),
            name => jemalloc(strip_any(name, &[b"je_", b"_rjem_je_", b"_rjem_"])),
        }
    }
}

fn strip_any<'a>(name: &'a [u8], prefixes: &[&[u8]]) -> &'a [u8] {
    prefixes.iter().find_map(|prefix| name.strip_prefix(*prefix)).unwrap_or(name)
}

fn standard_c(name: &[u8]) -> Option<Allocator> {
    Some(match name {
        b"malloc" | b"valloc" | b"pvalloc" => Allocator::sized(0),
        b"realloc" | b"reallocf" | b"aligned_alloc" | b"memalign" => Allocator::sized(1),
        b"posix_memalign" => Allocator::sized(2),
        b"calloc" => Allocator::array(0),
        b"reallocarray" => Allocator::array(1),
        _ => return None,
    })
}

/// The replaceable forms of `new` and `new[]`, by their mangled `parameters` after the size. Any other is a placement.
fn operator_new(parameters: &[u8]) -> Option<Allocator> {
    let optional: [&[u8]; 3] = [b"St11align_val_t", b"RKSt9nothrow_t", b"12__hot_cold_t"];
    let rest = optional.iter().fold(parameters, |rest, parameter| strip_any(rest, &[parameter]));
    rest.is_empty().then_some(Allocator::sized(0))
}

/// The functions that lead to Rust's global allocator. Newer compilers mangle them, as items of the crate `__rustc`.
fn rust(symbol: FunctionSymbol<'_>) -> Option<Allocator> {
    let is = |plain: &[u8], mangled: &[u8]| symbol.name == plain || symbol.name.ends_with(mangled);
    if is(b"__rust_alloc", b"7___rustc12___rust_alloc")
        || is(b"__rust_alloc_zeroed", b"7___rustc19___rust_alloc_zeroed")
    {
        return Some(Allocator::sized(0));
    }
    // Link-time optimisation may drop the old size from its arguments. The allocator that it calls counts then.
    (is(b"__rust_realloc", b"7___rustc14___rust_realloc") && !symbol.is_local).then_some(Allocator::sized(3))
}

fn jemalloc(name: &[u8]) -> Option<Allocator> {
    match name {
        b"mallocx" => Some(Allocator::sized(0)),
        b"rallocx" | b"xallocx" => Some(Allocator::sized(1)),
        _ => standard_c(name),
    }
}

fn tcmalloc(name: &[u8]) -> Option<Allocator> {
    match strip_any(name, &[b"newarray", b"new"]) {
        b"" | b"_nothrow" | b"_aligned" | b"_aligned_nothrow" | b"malloc_skip_new_handler" => {
            Some(Allocator::sized(0))
        }
        _ => standard_c(name),
    }
}

/// Its functions come in variants that take further arguments at the end, or a heap at the start.
fn mimalloc(name: &[u8]) -> Option<Allocator> {
    let in_heap = name.strip_prefix(b"heap_");
    let name = in_heap.map_or(name, |name| strip_any(name, &[b"alloc_"]));
    let variants: [&[u8]; 4] = [b"_nothrow", b"_at", b"_aligned", b"_small"];
    let allocator =
        match variants.iter().fold(name, |name, variant| name.strip_suffix(*variant).unwrap_or(name)) {
            // `mi_heap_new` makes a heap.
            b"new" if in_heap == Some(b"new") => return None,
            b"zalloc" | b"new" => Allocator::sized(0),
            b"rezalloc" | b"new_realloc" => Allocator::sized(1),
            b"mallocn" | b"new_n" => Allocator::array(0),
            b"reallocn" | b"recalloc" | b"new_reallocn" => Allocator::array(1),
            name => standard_c(name)?,
        };
    Some(Allocator { size: allocator.size + u8::from(in_heap.is_some()), ..allocator })
}

/// The allocators of one ELF file.
#[derive(Default)]
pub struct Allocators {
    /// By their starts.
    found: Vec<(LinkAddress, Allocator)>,
    /// Whether it has one whose name was stripped.
    pub is_any_hidden: bool,
}

impl Allocators {
    pub fn of(image: &Image) -> Self {
        let pick = |symbol: FunctionSymbol<'_>| Some((symbol.start, Allocator::of(symbol)?));
        let mut found = image.pick_functions(pick);
        let has_own = found.is_empty() && image.is_stripped() && has_allocator_linked_in(image);
        if has_own || found.is_empty() && image.is_stripped() && is_static(image) {
            found = image.pick_debug_functions(pick);
        }
        Self { is_any_hidden: has_own && found.is_empty(), found }
    }

    pub fn is_empty(&self) -> bool {
        self.found.is_empty()
    }

    pub fn starting_at(&self, start: LinkAddress) -> Option<Allocator> {
        self.found.iter().find(|found| found.0 == start).map(|found| found.1)
    }
}

fn is_static(image: &Image) -> bool {
    image.section_bytes(".dynsym").is_none_or(|symbols| symbols.len() <= size_of::<libc::Elf64_Sym>())
}

/// Whether a Rust program has the messages of jemalloc or mimalloc. In C and C++ those replace `malloc`, and so have
/// to export it.
fn has_allocator_linked_in(image: &Image) -> bool {
    let has = |section, text: &str| {
        image.section_bytes(section).is_some_and(|bytes| memmem::find(bytes, text.as_bytes()).is_some())
    };
    has(".comment", "rustc version") && (has(".rodata", "<jemalloc>: ") || has(".rodata", "mimalloc: "))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What a call of the function `name` asks for, if its arguments are 2, 3, 5, 7 and 11.
    fn bytes(name: &str, is_local: bool) -> Option<u64> {
        let allocator =
            Allocator::of(FunctionSymbol { name: name.as_bytes(), start: LinkAddress(0), is_local })?;
        Some(allocator.requested_bytes(|index| [2, 3, 5, 7, 11][usize::from(index)]))
    }

    #[test]
    fn a_name_tells_where_the_size_is() {
        let cases: [(&[&str], _); 8] = [
            (
                &[
                    "malloc",
                    "_rjem_mallocx",
                    "tc_newarray_aligned",
                    "mi_zalloc_aligned_at",
                    "mi_new_aligned_nothrow",
                ],
                Some(2),
            ),
            (&["_Znwm", "_ZnamSt11align_val_tRKSt9nothrow_t", "_RNvCs1x_7___rustc12___rust_alloc"], Some(2)),
            (
                &[
                    "realloc",
                    "je_aligned_alloc",
                    "mi_aligned_alloc",
                    "mi_heap_malloc_small",
                    "mi_heap_alloc_new",
                ],
                Some(3),
            ),
            (&["posix_memalign", "tc_posix_memalign", "mi_heap_realloc_aligned"], Some(5)),
            (&["calloc", "_rjem_calloc", "mi_calloc_aligned", "mi_new_n"], Some(2 * 3)),
            (&["reallocarray", "mi_heap_calloc", "mi_recalloc"], Some(3 * 5)),
            (&["__rust_realloc", "_RNvCs1x_7___rustc14___rust_realloc"], Some(7)),
            (
                &[
                    "_ZnwmPv",
                    "mi_heap_new",
                    "malloc.part.0",
                    "xmalloc",
                    "malloc_trim",
                    "__rust_dealloc",
                    "tc_free",
                ],
                None,
            ),
        ];
        for (names, expected) in cases {
            names.iter().for_each(|name| assert_eq!(bytes(name, false), expected, "{name}"));
        }
        assert_eq!((bytes("__rust_alloc", true), bytes("__rust_realloc", true)), (Some(2), None));
    }
}
