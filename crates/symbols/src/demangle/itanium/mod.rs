//! C++ names, by the Itanium ABI's grammar with what GCC and Clang have added for C++20 and C++23.
//!
//! They are spelled as by `c++filt`, less return types, constraints and the types of literals. The parser has a
//! file for each of the grammar's three parts: names, types and expressions.
//!
//! The crate cpp_demangle, at version 0.6, leaves 376 of the 7,608 names of some C++20 and C++23 programs mangled, and
//! drops parameters from others.

mod expressions;
mod names;
mod print;
mod types;

use super::cursor::{Cursor, MAX_DEPTH};

/// An index into the nodes. A node refers only to earlier ones.
type Id = usize;

enum Node<'a> {
    Text(&'a str),
    Number(usize),
    /// Printed one after the other.
    Sequence(Vec<Id>),
    /// Printed with commas.
    List(Vec<Id>),
    /// `scope::name`
    Scoped(Id, Id),
    /// A name with an ABI tag or a module after it.
    Tagged(Id, Id),
    Module(Id),
    Template {
        name: Id,
        arguments: Vec<Id>,
    },
    /// A template parameter, which means what the function that is being printed says.
    Parameter(usize),
    Pack(Vec<Id>),
    Expansion(Id),
    /// A constructor or a destructor, with its class's name.
    Structor {
        prefix: &'a str,
        class: Id,
    },
    Conversion(Id),
    /// `declared` has the kind and the name's stem of each explicit template parameter.
    Lambda {
        declared: Vec<(Id, &'a str)>,
        parameters: Id,
        number: usize,
    },
    Qualified(Id, Id),
    /// With `*`, `&` or `&&`.
    Pointer(Id, &'a str),
    MemberPointer {
        class: Id,
        member: Id,
    },
    Array {
        element: Id,
        length: Id,
    },
    FunctionType {
        result: Id,
        parameters: Id,
        qualifiers: Id,
    },
    Function {
        name: Id,
        parameters: Id,
        qualifiers: Id,
    },
}

/// The compilers differ in how they write a dependent name, and the text does not always tell which it was.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Dialect {
    Clang,
    Gcc,
}

struct Parser<'a> {
    input: Cursor<'a>,
    dialect: Dialect,
    nodes: Vec<Node<'a>>,
    substitutions: Vec<Id>,
    depth: usize,
    /// In `operator T`, arguments after a template parameter are the operator's own.
    is_in_conversion: bool,
}

pub(super) fn demangle(raw: &str) -> Option<String> {
    let (mangled, suffixes) = raw.split_at(raw.find('.').unwrap_or(raw.len()));
    let mut name = encoding(mangled.strip_prefix("_Z")?)?;
    // Each suffix is a word, and any numbers after it.
    let words: Vec<_> = suffixes.split('.').skip(1).collect();
    for suffix in words.chunk_by(|_, next| next.bytes().all(|byte| byte.is_ascii_digit())) {
        name += &format!(" [clone .{}]", suffix.join("."));
    }
    Some(name)
}

/// Demangles what follows the `_Z` of a name that has no suffix.
pub(crate) fn encoding(rest: &str) -> Option<String> {
    [Dialect::Clang, Dialect::Gcc].into_iter().find_map(|dialect| {
        let (input, nodes) = (Cursor { rest }, Vec::with_capacity(64));
        let mut parser =
            Parser { input, dialect, nodes, substitutions: Vec::new(), depth: 0, is_in_conversion: false };
        let root = parser.encoding().filter(|_| parser.input.rest.is_empty())?;
        print::print(&parser.nodes, root)
    })
}

/// What a [`Node::Sequence`] is made from.
trait Piece<'a> {
    fn id(self, parser: &mut Parser<'a>) -> Id;
}

impl<'a> Piece<'a> for Id {
    fn id(self, _: &mut Parser<'a>) -> Id {
        self
    }
}

impl<'a> Piece<'a> for &'a str {
    fn id(self, parser: &mut Parser<'a>) -> Id {
        parser.text(self)
    }
}

/// Adds a sequence of texts and nodes, which are evaluated in order.
macro_rules! sequence {
    ($parser:ident: $($piece:expr),+) => {{
        let pieces = vec![$({ let piece = $piece; super::Piece::id(piece, $parser) }),+];
        $parser.add(Node::Sequence(pieces))
    }};
}
use sequence;

impl<'a> Parser<'a> {
    fn add(&mut self, node: Node<'a>) -> Id {
        self.nodes.push(node);
        self.nodes.len() - 1
    }

    fn text(&mut self, text: &'a str) -> Id {
        self.add(Node::Text(text))
    }

    /// Notes that a later `S_` may stand for `id`.
    fn substitutable(&mut self, id: Id) -> Id {
        self.substitutions.push(id);
        id
    }

    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        self.depth = Some(self.depth + 1).filter(|&depth| depth <= MAX_DEPTH)?;
        let parsed = parse(self);
        self.depth -= 1;
        parsed
    }

    /// Parses items up to `end`, and passes that.
    fn until(&mut self, end: &str, parse: impl Fn(&mut Self) -> Option<Id>) -> Option<Vec<Id>> {
        let mut items = Vec::new();
        while !self.input.eat(end) {
            items.push(parse(self)?);
        }
        Some(items)
    }

    /// `_` for 0, or a number and `_` for one more than that.
    fn ordinal(&mut self) -> Option<usize> {
        let ordinal = if self.input.peek(0) == b'_' { 0 } else { self.input.number()? + 1 };
        self.input.expect("_").and(Some(ordinal))
    }
}

/// The last part of a name, without its scope.
fn unscoped(nodes: &[Node], mut id: Id) -> Id {
    while let Node::Scoped(_, name) = nodes[id] {
        id = name;
    }
    id
}

/// The last part of a name, without its scope, template arguments and tags.
fn stem(nodes: &[Node], mut id: Id) -> Id {
    while let Node::Scoped(_, name) | Node::Template { name, .. } | Node::Tagged(name, _) = nodes[id] {
        id = name;
    }
    id
}
