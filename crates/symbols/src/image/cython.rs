//! The names that Cython's functions have in Python, such as `shop.Cart.total`.
//!
//! Cython puts each name among the module's constants, for tracebacks. That settles what a symbol leaves open, and
//! names the functions of a stripped module.

use super::Image;
use crate::elf::string_at;
use iced_x86::{Decoder, DecoderOptions, Mnemonic};
use memchr::memmem;
use whycpu_address::LinkAddress;

/// What every module of Cython has among its constants.
const MARK: &[u8] = b"cython_runtime\0";
/// A longer function is not searched for its name.
const MAX_FUNCTION_BYTES: u64 = 1 << 20;
const MAX_SCOPES: usize = 16;

impl Image {
    /// Python's name for the function that C calls `name`, if it is one of Cython's.
    pub(crate) fn cython_name(&self, name: &str) -> Option<String> {
        // C++ adds the parameters, and a compiler a suffix for each copy.
        let symbol = name.strip_prefix("__pyx_")?.split(['(', '.']).next()?;
        let mut readings = readings(symbol)?;
        if readings.len() > 1 {
            let constants = self.section_bytes(".rodata")?;
            readings.retain(|name| memmem::find(constants, format!("{name}\0").as_bytes()).is_some());
        }
        <[String; 1]>::try_from(readings).ok().map(|[name]| name)
    }

    /// The name that the function at `address` gives to tracebacks, unless it has those of others inlined too.
    pub(super) fn traceback_name(&self, address: LinkAddress) -> Option<String> {
        let (module, tag) = self.module_name().split_once('.')?;
        if !(tag.starts_with("cpython-") && tag.contains("x86_64")) {
            return None;
        }
        let bounds = self.function_at(address).filter(|it| it.end - it.start <= MAX_FUNCTION_BYTES)?;
        let code = self.bytes_at(bounds.start)?.get(..(bounds.end - bounds.start) as usize)?;
        let constants = self.section_addresses(".rodata")?;
        let is_name = |text: &&str| {
            let parts = || text.split('.');
            parts().all(|part| !part.is_empty() && part.chars().all(|it| it.is_alphanumeric() || it == '_'))
                && parts().any(|part| part == module)
                && parts()
                    .next_back()
                    .is_some_and(|last| ![module, "c", "cpp", "py", "pyx", "pxd"].contains(&last))
        };
        let mut names = (Decoder::with_ip(64, code, bounds.start.0, DecoderOptions::NONE).into_iter())
            .filter(|it| it.mnemonic() == Mnemonic::Lea && it.is_ip_rel_memory_operand())
            .map(|it| LinkAddress(it.ip_rel_memory_address()))
            .filter(|constant| constants.contains(constant))
            .filter_map(|constant| str::from_utf8(string_at(self.bytes_at(constant)?, 0)?).ok())
            .filter(is_name);
        let name = names.next().filter(|first| names.all(|other| other == *first))?;
        memmem::find(self.section_bytes(".rodata")?, MARK).map(|_| name.to_owned())
    }
}

/// What a symbol may mean, given without its `__pyx_`. Each scope has its length in front, and a `def` function has a
/// serial number there, so `pf_4shop_4make_up` is either `shop.make_up` or `shop.make.up`.
fn readings(symbol: &str) -> Option<Vec<String>> {
    // The copies of a function with fused types.
    let symbol =
        symbol.strip_prefix("fuse_").and_then(|it| it.split_once("__pyx_")).map_or(symbol, |it| it.1);
    let (kind, mut rest) = symbol.split_once('_')?;
    // A `cdef` function, the body of a `def` function, and the wrapper that unpacks its arguments.
    let (may_be_numbered, may_be_bare) = match kind {
        "f" => (false, true),
        "pf" => (true, true),
        "pw" => (true, false),
        _ => return None,
    };
    let (mut scopes, mut readings) = (Vec::new(), Vec::new());
    while scopes.len() <= MAX_SCOPES {
        let name = rest.trim_start_matches(|it: char| it.is_ascii_digit());
        let number = rest[..rest.len() - name.len()].parse::<usize>().ok();
        if !scopes.is_empty()
            && !name.is_empty()
            && if number.is_some() { may_be_numbered } else { may_be_bare }
        {
            readings.push(format!("{}.{name}", scopes.join(".")));
        }
        let scope = number.and_then(|length| name.split_at_checked(length));
        let Some((scope, inner)) = scope.and_then(|(scope, inner)| Some((scope, inner.strip_prefix('_')?)))
        else {
            break;
        };
        scopes.push(scope);
        rest = inner;
    }
    Some(readings)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_symbol_has_each_reading_that_its_numbers_allow() {
        for (symbol, expected) in [
            ("f_3pkg_4shop_make_up", "pkg.shop.make_up"),
            ("fuse_0_1__pyx_f_4shop_4Cart_add", "shop.Cart.add"),
            ("pf_4shop_total", "shop.total"),
            ("pf_4shop_4make_up", "shop.make_up shop.make.up"),
            ("pw_4shop_3add_one", "shop.add_one"),
            ("pw_4shop_4Cart_1add", "shop.Cart_1add shop.Cart.add"),
            ("f_99999999999999999999999shop", ""),
            ("tp_new_4shop_Cart", ""),
        ] {
            assert_eq!(super::readings(symbol).unwrap_or_default().join(" "), expected);
        }
    }
}
