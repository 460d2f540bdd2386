//! What every flag that takes a function means by the name that it is given.

use super::abbreviation::abbreviations;
use super::spelling::{is_in_word, original_name, outside_groups, spellings};
use crate::{INLINED_MARK, JIT_MODULE};
use std::collections::BTreeSet;
use std::path::Path;

/// How glibc's names for the implementations of a function go on, as in `__strlen_avx2`.
const PROCESSOR_VARIANTS: [&str; 21] = [
    "sse", "ssse3", "avx", "evex", "erms", "fma", "ia32", "generic", "base", "asimd", "advsimd", "simd",
    "nosimd", "sve", "mops", "mte", "zva", "a64fx", "falkor", "thunderx", "kunpeng",
];
/// What a demangler writes that the mangled name does not spell out.
const ABBREVIATED: &str = "std allocator basic_string basic_istream basic_ostream basic_iostream string istream \
    ostream iostream operator const volatile restrict noexcept requires";
/// How the files end whose functions have them as their module.
const SCRIPT_SUFFIXES: [&str; 9] = [".py", ".rb", ".php", ".java", ".kt", ".js", ".mjs", ".cjs", ".ts"];
/// What runtimes put around a function's name, as in `JS:*parse file.js:1:1`.
const DECORATIONS: [char; 7] = [' ', ':', '*', '~', '^', '+', '('];

/// How well a name fits a [`Pattern`], best first. In each module, only those that fit best are meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    /// The pattern has all of its scopes.
    Whole,
    /// The pattern leaves out a namespace, class or package.
    Unqualified,
    /// A `*` stands for a part of it.
    Wildcard,
}

/// A function's name as it was typed.
#[derive(Clone, Debug)]
pub struct Pattern {
    typed: String,
    /// Without blanks, which people type as they please.
    squeezed: String,
    /// The same with a `*` for each ellipsis, since not every view shortens a name in the same way.
    loose: String,
    /// Whether it starts with `::`, and so leaves out no scope.
    is_rooted: bool,
    /// Whether it has an ellipsis, as a name does that a report has shortened.
    is_abbreviated: bool,
    /// A word that each name that fits has, and one that it has when mangled too.
    word: String,
    mangled_word: String,
    /// The two parts of a pattern of the form `FILE:NAME`, for a function of a script.
    in_script: Option<(String, Box<Pattern>)>,
}

impl Pattern {
    /// The pattern that `typed` spells.
    pub fn new(typed: &str) -> Self {
        let typed = typed.trim();
        let rooted = typed.strip_prefix("::");
        let name = &with_wildcards(rooted.unwrap_or(typed));
        let start = name.split('*').next().and_then(|start| start.split("operator").next()).unwrap_or("");
        let words = outside_groups(start).flat_map(|part| start[part].split(|letter| !is_in_word(letter)));
        let is_implied = |word: &str| {
            let is_cut = name.contains(&format!("{word}*"));
            word.is_empty() || ABBREVIATED.split(' ').any(|it| it == word || is_cut && it.starts_with(word))
        };
        let is_script = |file: &str| SCRIPT_SUFFIXES.iter().any(|suffix| file.ends_with(suffix));
        let in_script =
            typed.split_once(':').filter(|(file, name)| is_script(file) && !name.contains(['/', ' ']));
        Self {
            in_script: in_script.map(|(file, name)| (file.into(), Box::new(Self::new(name)))),
            typed: typed.into(),
            squeezed: squeeze(name),
            loose: squeeze(name).replace('…', "*"),
            is_rooted: rooted.is_some(),
            is_abbreviated: typed.contains('…'),
            word: name.split(|letter| !is_in_word(letter)).max_by_key(|word| word.len()).unwrap_or("").into(),
            mangled_word: words.filter(|word| !is_implied(word)).last().unwrap_or("").into(),
        }
    }

    /// The pattern as it was typed.
    pub fn as_str(&self) -> &str {
        &self.typed
    }

    /// Whether a mangled name could fit. This spares demangling most of them.
    pub fn may_fit(&self, name: &str) -> bool {
        name.contains(&self.mangled_word)
    }

    /// The link-time address in a pattern of the form `MODULE+0xADDRESS`, if it is one of `module`.
    pub fn address_in(&self, module: &str) -> Option<u64> {
        u64::from_str_radix(self.typed.strip_prefix(module)?.strip_prefix("+0x")?, 16).ok()
    }

    /// How well it fits the function of `module` that has the demangled `name`.
    pub fn fit(&self, name: &str, module: &str) -> Option<Fit> {
        // A profile has the end of a script's path as the module's name.
        if let Some((file, function)) = &self.in_script
            && (Path::new(module).ends_with(file) || Path::new(file).ends_with(module) && !module.is_empty())
        {
            return function.fit(name, module);
        }
        if !name.contains(&self.word) {
            return None;
        }
        if module != JIT_MODULE {
            return self.fit_compiled(name);
        }
        // Code is generated bit by bit, so which name fits best is never known.
        let is_file = |word: &str| word.starts_with('/');
        let mut words = name.split(DECORATIONS).filter(|word| !word.is_empty());
        let fits = |word| !is_file(word) && self.fit_compiled(word).is_some();
        let is_decorated = name.replace("::", "").contains(':');
        let fit = self.fit_compiled(name).filter(|&fit| !is_decorated || fit != Fit::Unqualified);
        (fit.is_some() || words.any(fits)).then_some(Fit::Whole)
    }

    fn fit_compiled(&self, name: &str) -> Option<Fit> {
        let original = original_name(name);
        let mut spellings = spellings(original);
        if self.is_abbreviated || name.starts_with('<') {
            let shorter: BTreeSet<_> = spellings.iter().flat_map(|it| abbreviations(it)).collect();
            spellings.extend(shorter);
        }
        let whole = spellings.iter().map(String::as_str).chain([name]).chain(implemented(name));
        let inner = spellings.iter().flat_map(|spelling| without_outer_scopes(spelling));
        // A clone can also be named by itself.
        let clones = without_outer_scopes(name).filter(|tail| tail.len() > name.len() - original.len());
        // The shortest form of a name starts after its last scope, whatever kind that is.
        let cut = spellings.iter().filter(|_| self.is_abbreviated).filter_map(|it| it.rsplit("::").next());
        let inner = inner.chain(clones).chain(cut).filter(|_| !self.is_rooted);
        let tails = whole.map(|tail| (tail, Fit::Whole)).chain(inner.map(|tail| (tail, Fit::Unqualified)));
        let fits = tails.filter_map(|(tail, fit)| match squeeze(tail) {
            tail if tail == self.squeezed => Some(fit),
            tail => matches_wildcards(&self.loose, &tail).then_some(Fit::Wildcard),
        });
        fits.min()
    }
}

/// Whether `name` is `pattern`, in which `*` stands for any text.
pub fn matches_wildcards(pattern: &str, name: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == name };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inside = name.strip_prefix(start).and_then(|name| name.strip_suffix(end));
    inside.is_some_and(|inside| {
        middle.split('*').try_fold(inside, |left, part| Some(left.split_once(part)?.1)).is_some()
    })
}

/// The names in a list with commas between them.
pub fn split_names(list: &str) -> Vec<&str> {
    let commas = outside_groups(list)
        .flat_map(|part| list[part.clone()].match_indices(',').map(move |(at, _)| part.start + at));
    let mut start = 0;
    commas.chain([list.len()]).map(|end| list[std::mem::replace(&mut start, end + 1)..end].trim()).collect()
}

/// A name as a report prints it, without the mark of an inlined function, and with `*` where an end was cut off.
fn with_wildcards(printed: &str) -> String {
    let name = printed.strip_suffix(INLINED_MARK).unwrap_or(printed);
    let star = |is_cut| if is_cut { "*" } else { "" };
    [star(name.starts_with('…')), name.trim_matches('…'), star(name.ends_with('…'))].concat()
}

fn squeeze(name: &str) -> String {
    name.replace(' ', "")
}

/// `name` from each of its inner scopes on, and from after a return type.
fn without_outer_scopes(name: &str) -> impl Iterator<Item = &str> {
    /// Bounds the work on a hostile name.
    const MOST_SCOPES: usize = 32;
    let ends = outside_groups(name).flat_map(move |part| {
        name[part.clone()].match_indices([':', '.', '/', ' ']).map(move |(at, _)| part.start + at + 1)
    });
    // What follows the word `operator`, or a blank after a bracket, starts no name.
    let starts =
        ends.take_while(move |&at| !name[..at].ends_with("operator ") && !name[..at].ends_with(") "));
    starts.map(move |at| &name[at..]).filter(|tail| !tail.starts_with(':')).take(MOST_SCOPES)
}

/// `strlen` for `__strlen_avx2`, which glibc picks at load time.
fn implemented(name: &str) -> Option<&str> {
    let name = name.strip_prefix("__")?;
    let is_variant =
        |at: &usize| PROCESSOR_VARIANTS.iter().any(|variant| name[at + 1..].starts_with(variant));
    name.match_indices('_').map(|(at, _)| at).find(is_variant).map(|at| &name[..at])
}

#[cfg(test)]
mod tests {
    use super::{Fit::*, *};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    #[test]
    fn a_star_stands_for_any_text() {
        let matches = matches_wildcards;
        assert!(matches("work*", "worker-1") && matches("*", "") && matches("a*b*c", "a-b-b-c"));
        assert!(!matches("work", "worker") && !matches("ab*ba", "aba") && !matches("a*x*c", "abc"));
    }

    #[test]
    fn a_function_is_found_by_each_of_its_spellings() {
        let string = "std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char> >";
        let compare = format!("{string}::compare(char const*) const");
        for (typed, name, expected) in [
            ("parse", "parse.constprop.0.isra.0", Some(Whole)),
            ("parse.isra.0", "parse.isra.0", Some(Whole)),
            ("parse.isra.0", "parse", None),
            ("isra*", "parse.isra.0", None),
            ("parse", "parse(int) [clone .isra.0]", Some(Whole)),
            ("parse", "(anonymous namespace)::parse()", Some(Whole)),
            ("parse", "app::Parser::parse(char const*) const &", Some(Unqualified)),
            ("::parse", "app::parse()", None),
            ("parse(char const *)", "app::parse(char const*) const", Some(Unqualified)),
            ("parse(long)", "parse(int)", None),
            ("parse", "int parse<int>(int)", Some(Unqualified)),
            ("parse<int>", "parse<int>(int) requires (sizeof (int) > 1)", Some(Whole)),
            ("parse", "app::parse::<u8>", Some(Unqualified)),
            ("parse", "main.parse[go.shape.int]", Some(Unqualified)),
            ("parse", "reparse", None),
            ("parse", "parse_all", None),
            ("parse", "app::parse::{{closure}}", None),
            ("parse", "parse()::{lambda()#1}::operator()() const", None),
            ("parse", "parse<int>::step()", None),
            ("parse", "parse [resolver]", None),
            ("parse*", "run<app::parse>", None),
            ("const", "A::size() const", None),
            ("render", "render[abi:cxx11](int)", Some(Whole)),
            ("View::render(int)", "View[abi:a][abi:b]::render[abi:cxx11](int)", Some(Whole)),
            ("render[abi:cxx11]", "render[abi:cxx11](int)", Some(Whole)),
            ("rend*", "ui::render[abi:cxx11](int)", Some(Wildcard)),
            ("*der", "render[abi:cxx11](int)", Some(Wildcard)),
            ("vector::clear", "std::vector<int, std::allocator<int> >::clear()", Some(Unqualified)),
            ("Box<int>::get", "Box<int>::get<long>()", Some(Whole)),
            ("std::string::compare", &compare, Some(Whole)),
            ("operator()", "Less::operator()(int, int) const", Some(Unqualified)),
            ("operator<", "operator< <int>(Box<int>, Box<int>)", Some(Whole)),
            ("operator<", "operator<<(Log&, int)", None),
            ("Ptr::operator->", "Ptr<int>::operator->()", Some(Whole)),
            ("operator new", "operator new(unsigned long)", Some(Whole)),
            ("operator new", "operator new[](unsigned long)", None),
            ("new", "operator new(unsigned long)", None),
            ("HashMap::entry", "std::collections::HashMap<K,V,S>::entry", Some(Unqualified)),
            ("Lexer::next", "<app::Lexer<R> as core::iter::Iterator>::next", Some(Unqualified)),
            ("Iterator::next", "<app::Lexer<R> as core::iter::Iterator>::next", Some(Unqualified)),
            ("app::Lexer::new", "<app::Lexer>::new", Some(Whole)),
            ("u32::fmt", "core::fmt::num::<impl core::fmt::Display for u32>::fmt", Some(Whole)),
            ("main.(*T).run", "main.(*T).run", Some(Whole)),
            ("T.run", "main.(*T).run", Some(Unqualified)),
            ("peek [inlined]", "peek", Some(Whole)),
            ("Box<…>::get(…)", "Box<int>::get(long) const", Some(Whole)),
            ("Box<…>::get(…)", "Box<int>::put(long)", None),
            ("…::Box<…>::get", "ui::Box<int>::get(long)", Some(Wildcard)),
            ("strlen", "__strlen_avx2_rtm", Some(Whole)),
            ("memcpy", "__memcpy_chk_avx_unaligned", None),
        ] {
            assert_eq!(Pattern::new(typed).fit(name, "app"), expected, "{typed} in {name}");
        }
    }

    #[test]
    fn what_a_runtime_puts_around_a_name_may_be_left_out() {
        for (typed, name) in [
            ("parse", "JS:*parse /app/file.js:1:1"),
            ("pars*", "JS:~parse /app/file.js:1:1"),
            ("Lexer.parse", "py::Lexer.parse:/app/file.py"),
            ("Lexer.parse", "int app.Lexer.parse(java.lang.String)"),
        ] {
            assert_eq!(Pattern::new(typed).fit(name, JIT_MODULE), Some(Whole), "{typed} in {name}");
        }
        let in_module = ["job.py", "/srv/job.py", "other.py", "python3"]
            .map(|it| Pattern::new("job.py:main").fit("main", it));
        assert_eq!(in_module, [Some(Whole), Some(Whole), None, None]);
        assert_eq!(Pattern::new("js").fit("JS:*parse /app/file.js:1:1", JIT_MODULE), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), ..ProptestConfig::default() })]

        #[test]
        fn any_name_fits_itself(name in r"a(operator|impl | as |\[abi:|::|[]a é*.<>()\[{}-]){0,12}a") {
            prop_assert_eq!(Pattern::new(&name).fit(&name, "app"), Some(Whole));
        }
    }
}
