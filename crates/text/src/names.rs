//! Names from a target, made safe and short enough to show.

use std::borrow::Cow;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};
use whycpu_profile::{abbreviations, familiar_name};

/// `text` with everything that could steer a terminal or reorder a line written as an escape.
pub fn neutralise(text: &str) -> Cow<'_, str> {
    let steers = |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(steers) {
        return text.into();
    }
    text.chars().map(|c| if steers(c) { c.escape_default().to_string() } else { c.into() }).collect()
}

/// A C++ or Rust name in at most `width` columns, with the standard library's strings under their usual names.
/// What tells least goes first: the mark of a clone, nested arguments, then all arguments, then outer scopes.
pub fn shorten(name: &str, width: usize) -> Cow<'_, str> {
    match familiar_name(name) {
        Cow::Borrowed(name) => fit(name, width),
        Cow::Owned(familiar) => fit(&familiar, width).into_owned().into(),
    }
}

fn fit(name: &str, width: usize) -> Cow<'_, str> {
    if name.width() <= width {
        return name.into();
    }
    let mut short = String::new();
    for abbreviation in abbreviations(name) {
        if abbreviation.width() <= width {
            return abbreviation.into();
        }
        short = abbreviation;
    }
    let tails = short.match_indices("::").map(|(at, _)| &short[at..]);
    let mut fitting = tails.filter(|tail| tail.len() < width * 4 && tail.width() < width);
    match fitting.next() {
        Some(tail) => format!("…{tail}").into(),
        None => cut(short.rsplit("::").next().unwrap_or(&short), width).into_owned().into(),
    }
}

/// The start of `text`, in at most `width` columns.
pub fn cut(text: &str, width: usize) -> Cow<'_, str> {
    if text.width() <= width {
        return text.into();
    }
    let mut used = 1;
    let fits = |c: &char| {
        used += c.width().unwrap_or(0);
        used <= width
    };
    text.chars().take_while(fits).chain(['…']).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_become_text() {
        assert_eq!(neutralise("a\x1b[2J\n\u{202e}é"), "a\\u{1b}[2J\\n\\u{202e}é");
    }

    #[test]
    fn the_least_telling_parts_go_first() {
        let name = "std::vector<std::pair<int, long>, std::allocator<int> >::push_back(int const&)";
        assert_eq!(shorten(name, 100), name);
        assert_eq!(shorten(name, 70), "std::vector<std::pair<…>, std::allocator<…> >::push_back(int const&)");
        assert_eq!(shorten(name, 30), "std::vector<…>::push_back(…)");
        assert_eq!(shorten(name, 26), "…::vector<…>::push_back(…)");
        assert_eq!(shorten(name, 6), "push_…");
        assert_eq!(shorten("Cart::check(int) [clone .isra.0]", 20), "Cart::check(int)");
    }

    #[test]
    fn a_name_can_be_passed_to_a_flag_however_it_was_shortened() {
        for name in [
            "std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char> >::compare(char*) const",
            "std::enable_if<is<A<B<C<D> > > >::value, void>::type ui::View::draw<int>(int (*)(long)) [clone .cold]",
            "(anonymous namespace)::Cart::total[abi:cxx11]() const::{lambda(Item const&)#1}::operator()(int) const",
            "Log& operator<< <std::pair<int, int> >(Log&, std::pair<int, int> const&)",
            "<&mut json::read::Reader<R> as serde::de::Deserializer>::deserialize_any",
            "<app::lexer::Lexer as core::iter::traits::iterator::Iterator>::next::{{closure}}",
            "core::fmt::num::<impl core::fmt::Display for u32>::fmt",
            "core::ptr::drop_in_place<alloc::vec::Vec<(u8, alloc::string::String)>>",
            "go/printer.(*printer).intersperseComments",
            "sqlite3VdbeRecordCompareWithSkip.constprop.0",
        ] {
            for width in 4..name.len() {
                let printed = shorten(name, width);
                let fit = whycpu_profile::Pattern::new(&printed).fit(name, "app");
                assert!(fit.is_some(), "{printed} does not find {name}");
            }
        }
    }

    #[test]
    fn a_string_has_its_usual_name() {
        let name =
            "add(std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char> > const&)";
        assert_eq!(shorten(name, 100), "add(std::string const&)");
    }

    #[test]
    fn operators_and_trait_methods_keep_their_brackets() {
        assert_eq!(shorten("Log::operator<<(char const*, int)", 20), "Log::operator<<(…)");
        assert_eq!(shorten("<Vec<Box<u8>> as Drop>::drop<Global>", 30), "<Vec<…> as Drop>::drop<…>");
        let name = "<&mut json::read::Reader<R> as serde::de::Deserializer>::any";
        assert_eq!(shorten(name, 40), "<&mut Reader<…> as Deserializer>::any");
        assert_eq!(shorten(name, 20), "&mut Reader<…>::any");
    }
}
