//! Writes a parsed name as C++. A type has a part before and a part after the name that it would declare.

use super::super::cursor::MAX_DEPTH;
use super::{Id, Node, unscoped};
use crate::demangle::cursor::MAX_DEMANGLED_BYTES;

/// Substitutions let a short name stand for a huge tree, not all of which prints anything.
const MAX_STEPS: usize = 1 << 20;

/// What template parameters mean at some place in a name.
#[derive(Clone, Copy, Default)]
struct Scope<'a> {
    /// Those of the function that is being printed, and the scope in which they were written.
    arguments: Option<(&'a [Id], &'a Scope<'a>)>,
    /// In a lambda's parameters: the template parameters that it declares.
    lambda: Option<&'a [(Id, &'a str)]>,
    /// In an expansion: which element of each pack is meant.
    element: Option<usize>,
}

struct Printer<'a> {
    nodes: &'a [Node<'a>],
    text: String,
    steps: usize,
    depth: usize,
    /// How many more levels of template arguments are written out.
    levels: usize,
}

/// A name that would be too long loses its inner template arguments.
pub(super) fn print(nodes: &[Node], root: Id) -> Option<String> {
    [usize::MAX, 2].into_iter().find_map(|levels| {
        let mut printer = Printer { nodes, text: String::with_capacity(128), steps: 0, depth: 0, levels };
        printer.whole(root, Scope::default()).map(|()| printer.text)
    })
}

impl<'a> Printer<'a> {
    fn put(&mut self, text: &str) -> Option<()> {
        self.text.push_str(text);
        (self.text.len() <= MAX_DEMANGLED_BYTES).then_some(())
    }

    fn step<T>(&mut self, work: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        (self.steps, self.depth) = (self.steps + 1, self.depth + 1);
        let done = (self.steps <= MAX_STEPS && self.depth <= 2 * MAX_DEPTH).then(|| work(self));
        self.depth -= 1;
        done?
    }

    /// What `id` stands for if it is a template parameter, and the scope of that.
    fn resolve<'s>(&self, mut id: Id, mut scope: Scope<'s>) -> Option<(Id, Scope<'s>)> {
        while let (&Node::Parameter(index), None) = (&self.nodes[id], scope.lambda) {
            let (arguments, outer) = scope.arguments?;
            id = *arguments.get(index)?;
            if let (Node::Pack(elements), Some(element)) = (&self.nodes[id], scope.element) {
                id = *elements.get(element)?;
            }
            scope = *outer;
        }
        Some((id, scope))
    }

    /// What a pointer or a reference points to, and its symbol. A reference to a reference collapses.
    fn pointee<'s>(
        &self,
        mut id: Id,
        mut symbol: &'a str,
        mut scope: Scope<'s>,
    ) -> Option<(Id, &'a str, Scope<'s>)> {
        loop {
            (id, scope) = self.resolve(id, scope)?;
            match self.nodes[id] {
                Node::Pointer(inner, other) if symbol != "*" && other != "*" => {
                    (id, symbol) = (inner, symbol.min(other))
                }
                _ => return Some((id, symbol, scope)),
            }
        }
    }

    /// What opens the brackets that a pointer to `id` needs, if it does.
    fn opening(&self, mut id: Id, mut scope: Scope) -> Option<&'static str> {
        loop {
            (id, scope) = self.resolve(id, scope)?;
            match self.nodes[id] {
                Node::Qualified(inner, _) => id = inner,
                Node::Array { .. } => return Some(" ("),
                Node::FunctionType { .. } => return Some("("),
                _ => return None,
            }
        }
    }

    fn whole(&mut self, id: Id, scope: Scope) -> Option<()> {
        self.before(id, scope)?;
        self.after(id, scope)
    }

    /// An empty pack leaves no comma behind.
    fn list<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        mut print: impl FnMut(&mut Self, T) -> Option<()>,
    ) -> Option<()> {
        let start = self.text.len();
        for item in items {
            let before = self.text.len();
            self.put(if before > start { ", " } else { "" })?;
            let after_comma = self.text.len();
            print(self, item)?;
            if self.text.len() == after_comma {
                self.text.truncate(before);
            }
        }
        Some(())
    }

    fn before(&mut self, id: Id, scope: Scope) -> Option<()> {
        let (id, scope) = self.resolve(id, scope)?;
        let nodes = self.nodes;
        self.step(|this| match &nodes[id] {
            Node::Text(text) => this.put(text),
            Node::Number(number) => this.put(&number.to_string()),
            Node::Sequence(pieces) => pieces.iter().try_for_each(|&piece| this.whole(piece, scope)),
            Node::List(items) | Node::Pack(items) => this.list(items, |this, &item| this.whole(item, scope)),
            &Node::Scoped(outer, name) => this.joined(outer, "::", name, scope),
            &Node::Tagged(name, tag) => this.joined(name, "", tag, scope),
            &Node::Module(name) => this.whole(name, scope),
            Node::Template { name, arguments } => this.template(*name, arguments, scope),
            &Node::Parameter(index) => this.put(&match scope.lambda?.get(index) {
                Some((_, stem)) => format!("{stem}{index}"),
                None => format!("auto:{}", index + 1),
            }),
            &Node::Expansion(pattern) => match this.pack_length(pattern, scope) {
                Some(length) => {
                    this.list(0..length, |this, at| this.whole(pattern, Scope { element: Some(at), ..scope }))
                }
                None => this.put("(").and(this.whole(pattern, scope)).and(this.put(")...")),
            },
            &Node::Structor { prefix, class } => this.put(prefix).and(this.whole(class, scope)),
            &Node::Conversion(target) => this.put("operator ").and(this.whole(target, scope)),
            Node::Lambda { declared, parameters, number } => this.lambda(declared, *parameters, *number),
            &Node::Qualified(inner, words) => this.qualified(inner, words, scope),
            &Node::Pointer(inner, symbol) => {
                let (inner, symbol, scope) = this.pointee(inner, symbol, scope)?;
                this.before(inner, scope)?;
                this.put(this.opening(inner, scope).unwrap_or("")).and(this.put(symbol))
            }
            &Node::MemberPointer { class, member } => {
                this.before(member, scope)?;
                this.put(this.opening(member, scope).unwrap_or(" "))?;
                this.whole(class, scope).and(this.put("::*"))
            }
            &Node::Array { element, .. } => this.before(element, scope),
            &Node::FunctionType { result, .. } => {
                this.before(result, scope)?;
                this.put(if this.text.ends_with("(*") || this.text.ends_with("(&") { "" } else { " " })
            }
            &Node::Function { name, parameters, qualifiers } => {
                let inner = match &nodes[unscoped(nodes, name)] {
                    Node::Template { arguments, .. } => {
                        Scope { arguments: Some((arguments, &scope)), ..Scope::default() }
                    }
                    _ => scope,
                };
                this.whole(name, scope)?;
                this.signature(parameters, qualifiers, inner)
            }
        })
    }

    fn after(&mut self, id: Id, scope: Scope) -> Option<()> {
        let (id, scope) = self.resolve(id, scope)?;
        let (inner, scope) = match self.nodes[id] {
            Node::Qualified(inner, _) => (inner, scope),
            Node::Pointer(inner, symbol) => {
                let (inner, _, scope) = self.pointee(inner, symbol, scope)?;
                self.put(self.opening(inner, scope).map_or("", |_| ")"))?;
                (inner, scope)
            }
            Node::MemberPointer { member, .. } => {
                self.put(self.opening(member, scope).map_or("", |_| ")"))?;
                (member, scope)
            }
            Node::Array { element, length } => {
                self.put(if self.text.ends_with(']') { "[" } else { " [" })?;
                self.whole(length, scope).and(self.put("]"))?;
                (element, scope)
            }
            Node::FunctionType { result, parameters, qualifiers } => {
                self.step(|this| this.signature(parameters, qualifiers, scope))?;
                (result, scope)
            }
            _ => return Some(()),
        };
        self.step(|this| this.after(inner, scope))
    }

    fn joined(&mut self, first: Id, separator: &str, second: Id, scope: Scope) -> Option<()> {
        self.whole(first, scope)?;
        self.put(separator)?;
        self.whole(second, scope)
    }

    /// `const T` is `const` once, even if `T` is too.
    fn qualified(&mut self, inner: Id, words: Id, scope: Scope) -> Option<()> {
        self.before(inner, scope)?;
        let end = self.text.len();
        self.whole(words, scope)?;
        if self.text[..end].ends_with(&self.text[end..]) {
            self.text.truncate(end);
        }
        Some(())
    }

    fn signature(&mut self, parameters: Id, qualifiers: Id, scope: Scope) -> Option<()> {
        self.put("(")?;
        self.joined(parameters, ")", qualifiers, scope)
    }

    fn template(&mut self, name: Id, arguments: &[Id], scope: Scope) -> Option<()> {
        match self.nodes[name] {
            // The target of a conversion is written in terms of the arguments that follow it.
            Node::Scoped(outer, last)
                if matches!(self.nodes[super::stem(self.nodes, last)], Node::Conversion(_)) =>
            {
                self.whole(outer, scope).and(self.put("::"))?;
                self.whole(last, Scope { arguments: Some((arguments, &scope)), ..Scope::default() })?;
            }
            _ => self.whole(name, scope)?,
        }
        self.put(if self.text.ends_with('<') { " <" } else { "<" })?;
        if self.levels == 0 {
            return self.put("...>");
        }
        self.levels -= 1;
        self.list(arguments, |this, &argument| this.whole(argument, scope))?;
        self.levels += 1;
        self.put(if self.text.ends_with('>') { " >" } else { ">" })
    }

    fn lambda(&mut self, declared: &[(Id, &str)], parameters: Id, number: usize) -> Option<()> {
        let scope = Scope { lambda: Some(declared), ..Scope::default() };
        self.put(if declared.is_empty() { "{lambda" } else { "{lambda<" })?;
        self.list(declared.iter().enumerate(), |this, (index, &(kind, stem))| {
            this.whole(kind, scope).and(this.put(&format!(" {stem}{index}")))
        })?;
        self.put(if declared.is_empty() { "(" } else { ">(" })?;
        self.whole(parameters, scope)?;
        self.put(&format!(")#{number}}}"))
    }

    /// The length of the first pack that `id` mentions.
    fn pack_length(&mut self, id: Id, scope: Scope) -> Option<usize> {
        let nodes = self.nodes;
        self.step(|this| {
            let mut first = |ids: &[Id]| ids.iter().find_map(|&id| this.pack_length(id, scope));
            match &nodes[id] {
                &Node::Parameter(index) => match &nodes[*scope.arguments?.0.get(index)?] {
                    Node::Pack(elements) => Some(elements.len()),
                    _ => None,
                },
                Node::Sequence(ids) | Node::List(ids) | Node::Pack(ids) => first(ids),
                Node::Template { name, arguments } => first(&[*name]).or_else(|| first(arguments)),
                &(Node::Qualified(inner, _) | Node::Pointer(inner, _)) => first(&[inner]),
                &(Node::Scoped(a, b)
                | Node::MemberPointer { class: a, member: b }
                | Node::Array { element: a, length: b }
                | Node::FunctionType { result: a, parameters: b, .. }) => first(&[a, b]),
                _ => None,
            }
        })
    }
}
