//! The grammar of the expressions in template arguments, `decltype` and constraints.

use super::{Dialect, Id, Node, Parser, sequence};

/// How an operator is written, and what follows its code.
#[derive(Clone, Copy)]
pub(super) enum Form {
    Prefix,
    /// `++` or `--`, which is a prefix if `_` follows.
    Step,
    Infix,
    /// `.` or `->`
    Member,
    Call,
    Index,
    Conditional,
    New,
    /// It applies to a type, as `sizeof` can.
    OfType,
    Cast,
}

use Form::*;

#[rustfmt::skip]
pub(super) const OPERATORS: &[(&str, (&str, Form))] = &[
    ("aN", ("&=", Infix)), ("aS", ("=", Infix)), ("aa", ("&&", Infix)), ("ad", ("&", Prefix)),
    ("an", ("&", Infix)), ("at", ("alignof ", OfType)), ("aw", ("co_await ", Prefix)), ("az", ("alignof ", Prefix)),
    ("cc", ("const_cast", Cast)), ("cl", ("()", Call)), ("cm", (",", Infix)), ("co", ("~", Prefix)),
    ("cp", ("()", Call)), ("dV", ("/=", Infix)), ("da", ("delete[] ", Prefix)), ("dc", ("dynamic_cast", Cast)),
    ("de", ("*", Prefix)), ("dl", ("delete ", Prefix)), ("ds", (".*", Infix)), ("dt", (".", Member)),
    ("dv", ("/", Infix)), ("eO", ("^=", Infix)), ("eo", ("^", Infix)), ("eq", ("==", Infix)),
    ("ge", (">=", Infix)), ("gt", (">", Infix)), ("ix", ("[]", Index)), ("lS", ("<<=", Infix)),
    ("le", ("<=", Infix)), ("ls", ("<<", Infix)), ("lt", ("<", Infix)), ("mI", ("-=", Infix)),
    ("mL", ("*=", Infix)), ("mi", ("-", Infix)), ("ml", ("*", Infix)), ("mm", ("--", Step)),
    ("na", ("new[] ", New)), ("ne", ("!=", Infix)), ("ng", ("-", Prefix)), ("nt", ("!", Prefix)),
    ("nw", ("new ", New)), ("nx", ("noexcept", Prefix)), ("oR", ("|=", Infix)), ("oo", ("||", Infix)),
    ("or", ("|", Infix)), ("pL", ("+=", Infix)), ("pl", ("+", Infix)), ("pm", ("->*", Infix)),
    ("pp", ("++", Step)), ("ps", ("+", Prefix)), ("pt", ("->", Member)), ("qu", ("?", Conditional)),
    ("rM", ("%=", Infix)), ("rS", (">>=", Infix)), ("rc", ("reinterpret_cast", Cast)), ("rm", ("%", Infix)),
    ("rs", (">>", Infix)), ("sZ", ("sizeof...", Prefix)), ("sc", ("static_cast", Cast)), ("ss", ("<=>", Infix)),
    ("st", ("sizeof ", OfType)), ("sz", ("sizeof ", Prefix)), ("te", ("typeid ", Prefix)),
    ("ti", ("typeid ", OfType)), ("tw", ("throw ", Prefix)),
];

impl Parser<'_> {
    pub(super) fn expression(&mut self) -> Option<Id> {
        self.nested(|parser| {
            if parser.input.eat("gs") {
                return Some(sequence!(parser: "::", parser.expression()?));
            }
            if let Some((symbol, form)) = parser.input.choose(OPERATORS) {
                return parser.operation(symbol, form);
            }
            match parser.input.rest.as_bytes() {
                [b'L', ..] => parser.literal(),
                [b'T', ..] => parser.template_parameter().and_then(|name| parser.with_arguments(name)),
                [b'f', b'p', ..] | [b'f', b'L', b'0'..=b'9', ..] => parser.function_parameter(),
                [b'0'..=b'9', ..] | [b'o' | b'd', b'n', ..] => parser.unresolved_name(None),
                [b'u', b'0'..=b'9', ..] => {
                    parser.input.eat("u");
                    Some(sequence!(parser: parser.source_name()?, "(", parser.arguments()?, ")"))
                }
                _ => parser.other_expression(),
            }
        })
    }

    /// Expressions up to an `E`, as a list.
    pub(super) fn expressions(&mut self) -> Option<Id> {
        let list = self.until("E", Self::expression)?;
        Some(self.add(Node::List(list)))
    }

    fn arguments(&mut self) -> Option<Id> {
        let list = self.until("E", Self::template_argument)?;
        Some(self.add(Node::List(list)))
    }

    /// An expression, in brackets unless it is a name.
    fn operand(&mut self) -> Option<Id> {
        let is_name = matches!(
            self.input.rest.as_bytes(),
            [b'0'..=b'9', ..] | [b'f', b'p', ..] | [b's', b'r', ..] | [b'L', b'_', ..]
        );
        let inner = self.expression()?;
        Some(if is_name && !matches!(self.nodes[inner], Node::Template { .. }) {
            inner
        } else {
            sequence!(self: "(", inner, ")")
        })
    }

    fn operation(&mut self, symbol: &'static str, form: Form) -> Option<Id> {
        Some(match form {
            Step if !self.input.eat("_") => sequence!(self: self.operand()?, symbol),
            Prefix | Step => sequence!(self: symbol, self.operand()?),
            Infix if symbol == ">" => sequence!(self: "(", self.operand()?, symbol, self.operand()?, ")"),
            Infix => sequence!(self: self.operand()?, symbol, self.operand()?),
            Member => sequence!(self: self.operand()?, symbol, self.expression()?),
            Call => sequence!(self: self.operand()?, "(", self.expressions()?, ")"),
            Index => sequence!(self: self.operand()?, "[", self.expression()?, "]"),
            Conditional => sequence!(self: self.operand()?, "?", self.operand()?, " : ", self.operand()?),
            OfType => sequence!(self: symbol, "(", self.type_()?, ")"),
            Cast => sequence!(self: symbol, "<", self.type_()?, ">(", self.expression()?, ")"),
            New => {
                self.until("_", Self::expression)?;
                let made = sequence!(self: symbol, self.type_()?);
                match self.input.choose(&[("E", None), ("pi", Some(("(", ")"))), ("il", Some(("{", "}")))])? {
                    Some((open, close)) => sequence!(self: made, open, self.expressions()?, close),
                    None => made,
                }
            }
        })
    }

    fn other_expression(&mut self) -> Option<Id> {
        Some(match self.input.take(2)? {
            "sr" => self.dependent_name()?,
            "sp" => {
                let pattern = self.expression()?;
                self.add(Node::Expansion(pattern))
            }
            "sP" => sequence!(self: "sizeof...(", self.arguments()?, ")"),
            "cv" => {
                let target = self.type_()?;
                let value = if self.input.eat("_") {
                    sequence!(self: "(", self.expressions()?, ")")
                } else {
                    self.operand()?
                };
                sequence!(self: "(", target, ")", value)
            }
            "tl" => sequence!(self: self.type_()?, "{", self.expressions()?, "}"),
            "il" => sequence!(self: "{", self.expressions()?, "}"),
            "di" => sequence!(self: ".", self.source_name()?, "=", self.expression()?),
            "dx" => sequence!(self: "[", self.expression()?, "]=", self.expression()?),
            "dX" => {
                sequence!(self: "[", self.expression()?, " ... ", self.expression()?, "]=", self.expression()?)
            }
            "tr" => self.text("throw"),
            fold @ ("fl" | "fr" | "fL" | "fR") => {
                let ((symbol, _), first) = (self.input.choose(OPERATORS)?, self.operand()?);
                match fold {
                    "fl" => sequence!(self: "(...", symbol, first, ")"),
                    "fr" => sequence!(self: "(", first, symbol, "...)"),
                    _ => sequence!(self: "(", first, symbol, "...", symbol, self.operand()?, ")"),
                }
            }
            // A part of an object, or a converted pointer to a member, as a template argument.
            "so" | "mc" => {
                let value = sequence!(self: "(", self.type_()?, ")", self.operand()?);
                self.input.take_while(|byte| byte.is_ascii_digit() || b"n_p".contains(byte));
                self.input.expect("E").and(Some(value))?
            }
            "rq" => self.requirements()?,
            "rQ" => {
                self.parameters()?;
                self.input.expect("_")?;
                self.requirements()?
            }
            _ => return None,
        })
    }

    fn requirements(&mut self) -> Option<Id> {
        let requirements = self.until("E", |parser| match parser.input.take(1)? {
            "T" => Some(sequence!(parser: " typename ", parser.type_()?, ";")),
            "Q" => Some(sequence!(parser: " requires ", parser.expression()?, ";")),
            "X" => {
                let mut simple = sequence!(parser: " {", parser.expression()?, "}", if parser.input.eat("N") { " noexcept" } else { "" });
                if parser.input.eat("R") {
                    simple = sequence!(parser: simple, " -> ", parser.name()?);
                }
                Some(sequence!(parser: simple, ";"))
            }
            _ => None,
        })?;
        Some(sequence!(self: "requires {", self.add(Node::Sequence(requirements)), " }"))
    }

    fn literal(&mut self) -> Option<Id> {
        self.input.expect("L")?;
        let value = if self.input.eat("_Z") || self.input.eat("Z") {
            self.encoding()?
        } else {
            let kind = self.type_()?;
            let sign = if self.input.eat("n") { "-" } else { "" };
            match (&self.nodes[kind], self.input.take_while(|&byte| byte != b'E')) {
                (Node::Text("bool"), digit) => self.text(if digit == "0" { "false" } else { "true" }),
                (Node::Text("std::nullptr_t"), _) => self.text("nullptr"),
                (Node::Text("float" | "double" | "long double"), bits) => {
                    sequence!(self: "(", kind, ")[", bits, "]")
                }
                (_, "") => kind,
                (_, digits) => sequence!(self: sign, digits),
            }
        };
        self.input.expect("E").and(Some(value))
    }

    fn function_parameter(&mut self) -> Option<Id> {
        if self.input.eat("fpT") {
            return Some(self.text("this"));
        }
        if self.input.eat("fL") {
            self.input.number()?;
        }
        self.input.choose(&[("fp", ()), ("p", ())])?;
        self.qualifiers();
        let number = Node::Number(self.ordinal()? + 1);
        Some(sequence!(self: "{parm#", self.add(number), "}"))
    }

    /// A name in a scope that depends on template parameters. GCC writes the scope as a type. Clang writes it as
    /// plain names, which no substitution may refer to, after at most a parameter or a `decltype`.
    fn dependent_name(&mut self) -> Option<Id> {
        let mut scope = None;
        let has_plain_names = self.dialect == Dialect::Clang
            && match self.input.rest.as_bytes() {
                [b'0'..=b'9', ..] => true,
                [b'N', ..] if self.starts_with_dependent_type() => {
                    self.input.eat("N");
                    scope = Some(self.type_()?);
                    true
                }
                _ => false,
            };
        if !has_plain_names {
            scope = Some(self.type_()?);
        }
        while has_plain_names && !self.input.eat("E") {
            scope = Some(self.unresolved_name(scope)?);
        }
        self.unresolved_name(scope)
    }

    /// Whether the `N` that comes next is followed by a template parameter or a `decltype`.
    fn starts_with_dependent_type(&mut self) -> bool {
        let before = self.input;
        self.input.eat("N");
        let is_dependent = matches!(self.input.peek(0), b'T' | b'D')
            || self
                .substitution()
                .is_some_and(|known| matches!(self.nodes[known], Node::Parameter(_) | Node::Sequence(_)));
        self.input = before;
        is_dependent
    }

    fn unresolved_name(&mut self, scope: Option<Id>) -> Option<Id> {
        let name = if self.input.eat("dn") {
            let class = if self.input.peek(0).is_ascii_digit() { self.source_name()? } else { self.type_()? };
            let name = sequence!(self: "~", class);
            scope.map_or(name, |scope| self.add(Node::Scoped(scope, name)))
        } else {
            self.input.eat("on");
            self.unqualified_name(scope, None)?
        };
        self.with_arguments(name)
    }
}
