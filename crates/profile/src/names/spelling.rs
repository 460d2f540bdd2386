//! The shorter ways to write a demangled name.

use std::borrow::Cow;
use std::ops::Range;

/// What compilers append to the name of a specialised or split-off copy of a function.
const CLONE_MARKS: [&str; 10] = [
    " [clone ",
    ".isra.",
    ".constprop.",
    ".part.",
    ".cold",
    ".llvm.",
    ".lto_priv.",
    ".specialized.",
    ".__uniq.",
    ".localalias",
];
/// What a demangler spells out, and what the source said.
pub const FAMILIAR: [(&str, &str); 4] = [
    ("std::__cxx11::", "std::"),
    ("std::__1::", "std::"),
    ("std::basic_string<char, std::char_traits<char>, std::allocator<char> >", "std::string"),
    ("std::basic_string_view<char, std::char_traits<char> >", "std::string_view"),
];
/// The operators that are written with brackets, each before those that it starts with.
const OPERATORS: [&str; 10] = ["()", "[]", "<=>", "<<", ">>", "->", "<=", ">=", "<", ">"];
/// What may follow a function's parameters.
const QUALIFIERS: [&str; 6] = ["const", "volatile", "restrict", "noexcept", "&", "&&"];

/// Whether `text` is a hash as Rust puts them in the names of symbols and libraries.
pub fn is_hash(text: &str) -> bool {
    text.len() == 16 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// `name` without its hash and the marks of a clone, which change from one build to the next.
pub fn original_name(name: &str) -> &str {
    let is_mark = |at: usize, mark: &str| {
        !name[at + mark.len()..].starts_with(char::is_alphabetic) || mark.ends_with(' ')
    };
    let marks =
        CLONE_MARKS.iter().filter_map(|mark| name.find(mark).filter(|&at| at > 0 && is_mark(at, mark)));
    let name = &name[..marks.min().unwrap_or(name.len())];
    name.rsplit_once("::h").filter(|(_, hash)| is_hash(hash)).map_or(name, |(path, _)| path)
}

/// `name` with the C++ library's namespace and strings as programs write them.
pub fn familiar_name(name: &str) -> Cow<'_, str> {
    if !name.contains("std::") {
        return name.into();
    }
    FAMILIAR.iter().fold(name.to_owned(), |name, (spelled, usual)| name.replace(spelled, usual)).into()
}

/// `name`, and what is left of it without each of the parts that people leave out, outer scopes aside.
pub(super) fn spellings(name: &str) -> Vec<String> {
    let steps: [fn(&str) -> Option<String>; 10] = [
        |name| Some(name.replace("(anonymous namespace)::", "")),
        without_abi_tags,
        |name| Some(familiar_name(name).into_owned()),
        |name| Some(name[..parameters(name)?.end].to_owned()),
        |name| Some(name[..parameters(name)?.start].trim_end().to_owned()),
        |name| Some(implementation(name)?.0),
        |name| implementation(name)?.1,
        |name| Some(name.replacen(".(*", ".", 1).replacen(").", ".", 1)).filter(|_| name.contains(".(*")),
        |name| without_type_arguments(name, |group| group.end == name.len()),
        |name| without_type_arguments(name, |_| true),
    ];
    let mut spellings = vec![name.to_owned()];
    for step in steps {
        for index in 0..spellings.len() {
            spellings.extend(step(&spellings[index]).filter(|shorter| !spellings.contains(shorter)));
        }
    }
    spellings
}

/// The outermost brackets of `name`, each with its contents.
pub(super) fn groups(name: &str) -> Vec<Range<usize>> {
    let (mut groups, mut depth, mut start, mut operator_end) = (Vec::new(), 0usize, 0, 0);
    for (at, letter) in name.match_indices(['(', ')', '<', '>', '[', ']', '{', '}', '-']) {
        let before = &name[..at];
        if before.strip_suffix("operator").is_some_and(|rest| !rest.ends_with(is_in_word)) {
            let operator = OPERATORS.iter().find(|operator| name[at..].starts_with(**operator));
            operator_end = at + operator.map_or(0, |operator| operator.len());
        }
        match letter {
            _ if at < operator_end => {}
            "-" => {}
            ">" if before.ends_with('-') => {}
            "(" | "<" | "[" | "{" => {
                start = if depth == 0 { at } else { start };
                depth += 1;
            }
            _ => {
                groups.extend((depth == 1).then_some(start..at + 1));
                depth = depth.saturating_sub(1);
            }
        }
    }
    groups.extend((depth > 0).then_some(start..name.len()));
    groups
}

/// The stretches of `name` that lie outside all brackets.
pub(super) fn outside_groups(name: &str) -> impl Iterator<Item = Range<usize>> {
    let mut start = 0;
    let groups = groups(name).into_iter().chain(std::iter::once(name.len()..name.len()));
    groups.map(move |group| std::mem::replace(&mut start, group.end)..group.start)
}

pub(super) fn is_in_word(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || letter == '_'
}

fn without_abi_tags(name: &str) -> Option<String> {
    let (first, tagged) = name.split_once("[abi:")?;
    let rests = tagged.split("[abi:").map(|part| part.split_once(']').map_or(part, |(_, rest)| rest));
    Some([first].into_iter().chain(rests).collect())
}

/// The list of parameters that ends `name`, but for qualifiers and constraints.
fn parameters(name: &str) -> Option<Range<usize>> {
    groups(name).into_iter().find(|group| {
        let mut after = name[group.end..].split_whitespace().take_while(|word| *word != "requires");
        group.start > 0
            && name[group.start..].starts_with('(')
            && after.all(|word| QUALIFIERS.contains(&word))
    })
}

/// Without those of the lists such as `<int>`, Rust's `::<u8>` and Go's `[...]` that are `chosen`.
fn without_type_arguments(name: &str, chosen: impl Fn(&Range<usize>) -> bool) -> Option<String> {
    let is_go = |before: &str| before.contains('.') && !before.ends_with(' ');
    let is_list = |group: &Range<usize>| {
        let (before, list) = name.split_at(group.start);
        !before.is_empty() && (list.starts_with('<') || list.starts_with('[') && is_go(before))
    };
    let (mut shorter, mut start) = (String::new(), 0);
    for group in groups(name).into_iter().filter(is_list).filter(chosen) {
        shorter += name[start..group.start].trim_end_matches([':', ' ']);
        start = group.end;
    }
    (start > 0).then(|| shorter + &name[start..])
}

/// For Rust's `<Type as Trait>::f`, `<Type>::f` and `m::<impl Trait for Type>::f`: `Type::f` and `Trait::f`.
fn implementation(name: &str) -> Option<(String, Option<String>)> {
    let is_block = |group: &Range<usize>| {
        name[group.start..].starts_with(if group.start == 0 { "<" } else { "<impl " })
            && name[group.end..].starts_with("::")
    };
    let block = groups(name).into_iter().find(is_block)?;
    let (inside, method) = (&name[block.start + 1..block.end - 1], &name[block.end..]);
    let split = |text: &'_ str, word: &str| {
        let at = outside_groups(text).find_map(|part| Some(part.start + text[part].find(word)?))?;
        Some((format!("{}{method}", &text[..at]), format!("{}{method}", &text[at + word.len()..])))
    };
    let (both, whole) = match inside.strip_prefix("impl ") {
        Some(inside) => (split(inside, " for ").map(|(of_trait, of_type)| (of_type, of_trait)), inside),
        None => (split(inside, " as "), inside),
    };
    Some(both.map_or((format!("{whole}{method}"), None), |(of_type, of_trait)| (of_type, Some(of_trait))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_rebuild_changes_is_left_out_of_a_name() {
        for (name, original) in [
            ("parse.isra.0", "parse"),
            ("parse.constprop.2.part.0", "parse"),
            ("parse.cold", "parse"),
            ("ns::f(int) [clone .isra.0]", "ns::f(int)"),
            ("app::run::h0123456789abcdef", "app::run"),
            ("app::run.llvm.91823", "app::run"),
            ("main.coldStart", "main.coldStart"),
            ("org.part.Parser.run", "org.part.Parser.run"),
            ("app::hash", "app::hash"),
        ] {
            assert_eq!(original_name(name), original);
        }
    }
}
