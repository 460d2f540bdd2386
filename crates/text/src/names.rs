//! Names from a target, made safe and short enough to show.

use std::borrow::Cow;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};
use whycpu_profile::familiar_name;

/// Nesting past this depth is dropped in one step, which bounds the work on a hostile name.
const DEEPEST_KEPT: usize = 3;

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
    let name = name.split_once(" [clone ").map_or(name, |(original, _)| original);
    let mut short = String::new();
    for depth in (0..=DEEPEST_KEPT).rev() {
        short = fold_brackets(name, depth);
        if short.width() <= width {
            return short.into();
        }
    }
    if let Some((types, method)) = short.strip_prefix('<').and_then(|rest| rest.split_once(">::")) {
        let types: Vec<String> = types.split(' ').map(without_scopes).collect();
        let implementor = types.split(|word| word == "as").next().unwrap_or_default().join(" ");
        let with_trait = format!("<{}>::{method}", types.join(" "));
        short = if with_trait.width() <= width { with_trait } else { format!("{implementor}::{method}") };
        if short.width() <= width {
            return short.into();
        }
    }
    let tails = short.match_indices("::").map(|(at, _)| &short[at..]);
    let mut fitting = tails.filter(|tail| tail.len() < width * 4 && tail.width() < width);
    match fitting.next() {
        Some(tail) => format!("…{tail}").into(),
        None => cut(short.rsplit("::").next().unwrap_or(&short), width).into_owned().into(),
    }
}

/// `&a::b::Type` as `&Type`.
fn without_scopes(word: &str) -> String {
    let path = word.trim_start_matches(|c: char| !c.is_alphanumeric() && c != '_');
    [&word[..word.len() - path.len()], path.rsplit("::").next().unwrap_or(path)].concat()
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

/// `name` with the contents of brackets nested deeper than `kept` replaced by an ellipsis.
fn fold_brackets(name: &str, kept: usize) -> String {
    // Rust's `<Type as Trait>::method` opens with a bracket that holds the most telling part.
    let kept_inside_first = kept + usize::from(name.starts_with('<'));
    let (mut folded, mut depth, mut limit) = (String::new(), 0usize, kept_inside_first);
    for (at, c) in name.char_indices() {
        let before = &name[..at];
        let in_operator = || {
            before
                .strip_suffix(['<', '>', '-', '='])
                .unwrap_or(before)
                .trim_end_matches('<')
                .ends_with("operator")
        };
        let opens = c == '(' || (c == '<' && !in_operator());
        let closes = c == ')' || (c == '>' && !before.ends_with('-') && !in_operator());
        depth = depth.saturating_sub(usize::from(closes));
        if depth <= limit {
            folded.push(c);
        } else if !folded.ends_with('…') {
            folded.push('…');
        }
        if closes && depth == 0 {
            limit = kept;
        }
        depth += usize::from(opens);
    }
    folded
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
