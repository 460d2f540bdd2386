//! The forms in which a report prints a name that is too long for its place.

/// Nesting past this depth is dropped in one step, which bounds the work on a hostile name.
const DEEPEST_KEPT: usize = 3;

/// Ever shorter forms of a C++ or Rust name. The mark of a clone goes first, then nested arguments, then all
/// arguments, then the scopes and the trait in Rust's `<Type as Trait>::method`.
pub fn abbreviations(name: &str) -> impl Iterator<Item = String> {
    let name = name.split_once(" [clone ").map_or(name, |(original, _)| original);
    let folded = (0..=DEEPEST_KEPT).rev().map(move |depth| fold_brackets(name, depth));
    folded.chain(std::iter::once_with(move || trait_method(&fold_brackets(name, 0))).flatten().flatten())
}

/// For `<a::Type as b::Trait>::method`: `<Type as Trait>::method` and `Type::method`.
fn trait_method(name: &str) -> Option<[String; 2]> {
    let (types, method) = name.strip_prefix('<')?.split_once(">::")?;
    let types: Vec<String> = types.split(' ').map(without_scopes).collect();
    let implementor = types.split(|word| word == "as").next()?.join(" ");
    Some([format!("<{}>::{method}", types.join(" ")), format!("{implementor}::{method}")])
}

/// `&a::b::Type` as `&Type`.
fn without_scopes(word: &str) -> String {
    let path = word.trim_start_matches(|c: char| !c.is_alphanumeric() && c != '_');
    [&word[..word.len() - path.len()], path.rsplit("::").next().unwrap_or(path)].concat()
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
