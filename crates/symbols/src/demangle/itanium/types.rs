//! The grammar of types, and of template parameters and arguments.

use super::{Id, Node, Parser, sequence};

const BUILT_IN: &[(&str, &str)] = &[
    ("v", "void"),
    ("w", "wchar_t"),
    ("b", "bool"),
    ("c", "char"),
    ("a", "signed char"),
    ("h", "unsigned char"),
    ("s", "short"),
    ("t", "unsigned short"),
    ("i", "int"),
    ("j", "unsigned int"),
    ("l", "long"),
    ("m", "unsigned long"),
    ("x", "long long"),
    ("y", "unsigned long long"),
    ("n", "__int128"),
    ("o", "unsigned __int128"),
    ("f", "float"),
    ("d", "double"),
    ("e", "long double"),
    ("g", "__float128"),
    ("z", "..."),
    ("Dd", "decimal64"),
    ("De", "decimal128"),
    ("Df", "decimal32"),
    ("Dh", "half"),
    ("Di", "char32_t"),
    ("Ds", "char16_t"),
    ("Du", "char8_t"),
    ("Da", "auto"),
    ("Dc", "decltype(auto)"),
    ("Dn", "std::nullptr_t"),
    ("DF16b", "std::bfloat16_t"),
];

impl<'a> Parser<'a> {
    pub(super) fn type_(&mut self) -> Option<Id> {
        if let Some(name) = self.input.choose(BUILT_IN) {
            return Some(self.text(name));
        }
        if self.input.eat("DF") {
            return Some(
                sequence!(self: "_Float", self.input.digits(), self.input.choose(&[("_", ""), ("x", "x")])?),
            );
        }
        if self.input.peek(0) == b'S' && self.input.peek(1) != b't' {
            let before = self.input;
            let known = self.substitution()?;
            if self.input.peek(0) != b'I' && !matches!(self.nodes[known], Node::Module(_)) {
                return Some(known);
            }
            self.input = before;
        }
        let compound = self.nested(Self::compound_type)?;
        Some(self.substitutable(compound))
    }

    fn compound_type(&mut self) -> Option<Id> {
        let qualifiers = self.qualifiers();
        if matches!(self.input.rest.as_bytes(), [b'F', ..] | [b'D', b'o' | b'O' | b'w' | b'x', ..]) {
            return self.function_type(qualifiers);
        }
        let node = if !qualifiers.is_empty() {
            Node::Qualified(self.type_()?, self.add(Node::Sequence(qualifiers)))
        } else if let Some(symbol) = self.input.choose(&[("P", "*"), ("R", "&"), ("O", "&&")]) {
            Node::Pointer(self.type_()?, symbol)
        } else if let Some(word) = self.input.choose(&[("C", " _Complex"), ("G", " _Imaginary")]) {
            Node::Qualified(self.type_()?, self.text(word))
        } else if self.input.eat("M") {
            Node::MemberPointer { class: self.type_()?, member: self.type_()? }
        } else if self.input.eat("A") {
            Node::Array { length: self.dimension()?, element: self.type_()? }
        } else if self.input.eat("Dp") {
            Node::Expansion(self.type_()?)
        } else {
            return self.named_type();
        };
        Some(self.add(node))
    }

    fn named_type(&mut self) -> Option<Id> {
        if self.input.eat("Dv") {
            if !self.input.peek(0).is_ascii_digit() {
                self.input.eat("_");
            }
            let length = self.dimension()?;
            Some(sequence!(self: self.type_()?, " __vector(", length, ")"))
        } else if let Some(name) = self.input.choose(&[("DB", "_BitInt("), ("DU", "unsigned _BitInt(")]) {
            Some(sequence!(self: name, self.dimension()?, ")"))
        } else if let Some(placeholder) = self.input.choose(&[("Dk", " auto"), ("DK", " decltype(auto)")]) {
            Some(sequence!(self: self.name()?, placeholder))
        } else if self.input.eat("u") {
            let name = self.source_name()?;
            if self.input.peek(0) != b'I' {
                return Some(name);
            }
            let arguments = Node::List(self.template_arguments()?);
            Some(sequence!(self: name, "(", self.add(arguments), ")"))
        } else if self.input.peek(0) == b'U' && self.input.peek(1).is_ascii_digit() {
            self.input.eat("U");
            let name = self.source_name()?;
            let qualifier = sequence!(self: " ", self.with_arguments(name)?);
            let inner = self.type_()?;
            Some(self.add(Node::Qualified(inner, qualifier)))
        } else if let Some(keyword) =
            self.input.choose(&[("Ts", "struct "), ("Tu", "union "), ("Te", "enum ")])
        {
            Some(sequence!(self: keyword, self.name()?))
        } else if self.input.peek(0) == b'T' {
            let parameter = self.template_parameter()?;
            if self.input.peek(0) != b'I' || self.is_in_conversion {
                return Some(parameter);
            }
            self.substitutable(parameter);
            self.with_arguments(parameter)
        } else if self.input.peek(0) == b'D' {
            self.decltype()
        } else {
            matches!(self.input.peek(0), b'0'..=b'9' | b'N' | b'Z' | b'S' | b'U' | b'W' | b'L')
                .then(|| self.name())?
        }
    }

    /// A number, an expression or nothing, and the `_` after it.
    fn dimension(&mut self) -> Option<Id> {
        let digits = self.input.digits();
        let length = if self.input.peek(0) == b'_' { self.text(digits) } else { self.expression()? };
        self.input.expect("_").and(Some(length))
    }

    pub(super) fn qualifiers(&mut self) -> Vec<Id> {
        let found =
            [("r", " restrict"), ("V", " volatile"), ("K", " const")].map(|code| self.input.choose(&[code]));
        found.into_iter().rev().flatten().map(|word| self.text(word)).collect()
    }

    fn function_type(&mut self, mut qualifiers: Vec<Id>) -> Option<Id> {
        let exceptions = if self.input.eat("Do") {
            self.text(" noexcept")
        } else if self.input.eat("DO") {
            sequence!(self: " noexcept(", self.expressions()?, ")")
        } else if self.input.eat("Dw") {
            let thrown = Node::List(self.until("E", Self::type_)?);
            sequence!(self: " throw(", self.add(thrown), ")")
        } else {
            self.text("")
        };
        self.input.eat("Dx");
        self.input.choose(&[("FY", ()), ("F", ())])?;
        let (result, parameters) = (self.type_()?, self.parameters()?);
        let reference = self.input.choose(&[("E", ""), ("RE", " &"), ("OE", " &&")])?;
        qualifiers.extend([self.text(reference), exceptions]);
        let qualifiers = self.add(Node::Sequence(qualifiers));
        Some(self.add(Node::FunctionType { result, parameters, qualifiers }))
    }

    /// The types of a function's parameters, as a list.
    pub(super) fn parameters(&mut self) -> Option<Id> {
        let mut types = vec![self.type_()?];
        while !matches!(self.input.rest.as_bytes(), [] | [b'E' | b'Q' | b'_', ..] | [b'R' | b'O', b'E', ..]) {
            types.push(self.type_()?);
        }
        types.pop_if(|&mut only| matches!(self.nodes[only], Node::Text("void")));
        Some(self.add(Node::List(types)))
    }

    pub(super) fn decltype(&mut self) -> Option<Id> {
        self.input.choose(&[("Dt", ()), ("DT", ())])?;
        Some(sequence!(self: "decltype (", self.expressions()?, ")"))
    }

    pub(super) fn template_parameter(&mut self) -> Option<Id> {
        self.input.expect("T")?;
        // The level of nesting, which only constraints and generic lambdas give.
        if self.input.eat("L") {
            self.ordinal()?;
        }
        let index = self.ordinal()?;
        Some(self.add(Node::Parameter(index)))
    }

    /// `name`, with the template arguments that follow, if any do.
    pub(super) fn with_arguments(&mut self, name: Id) -> Option<Id> {
        if self.input.peek(0) != b'I' {
            return Some(name);
        }
        let arguments = self.template_arguments()?;
        Some(self.add(Node::Template { name, arguments }))
    }

    pub(super) fn template_arguments(&mut self) -> Option<Vec<Id>> {
        self.input.expect("I")?;
        let outer = std::mem::replace(&mut self.is_in_conversion, false);
        let arguments =
            self.until("E", |parser| parser.template_argument().filter(|_| parser.constraint().is_some()));
        self.is_in_conversion = outer;
        arguments
    }

    pub(super) fn template_argument(&mut self) -> Option<Id> {
        self.nested(|parser| {
            if parser.is_at_declaration() {
                parser.declaration()?;
            }
            if parser.input.eat("X") {
                parser.expression().filter(|_| parser.input.eat("E"))
            } else if parser.input.eat("J") || parser.input.eat("I") {
                let pack = parser.until("E", Self::template_argument)?;
                Some(parser.add(Node::Pack(pack)))
            } else if parser.input.peek(0) == b'L' {
                parser.expression()
            } else {
                parser.type_()
            }
        })
    }

    pub(super) fn is_at_declaration(&self) -> bool {
        matches!(self.input.rest.as_bytes(), [b'T', b'y' | b'k' | b'n' | b't' | b'p', ..])
    }

    /// The kind of a template parameter, and the stem of the name that it is given.
    pub(super) fn declaration(&mut self) -> Option<(Id, &'a str)> {
        self.nested(|parser| match parser.input.take(2)? {
            "Ty" => Some((parser.text("typename"), "$T")),
            "Tk" => Some((parser.name()?, "$T")),
            "Tn" => Some((parser.type_()?, "$N")),
            "Tt" => {
                let inner = parser.until("E", |parser| {
                    Some(parser.declaration()?.0).filter(|_| parser.constraint().is_some())
                })?;
                Some((sequence!(parser: "template<", parser.add(Node::List(inner)), "> class"), "$TT"))
            }
            "Tp" => parser.declaration().map(|(kind, stem)| (sequence!(parser: kind, "..."), stem)),
            _ => None,
        })
    }

    /// Passes a `requires` clause, if one comes next.
    pub(super) fn constraint(&mut self) -> Option<()> {
        if self.input.eat("Q") { self.expression().map(drop) } else { Some(()) }
    }
}
