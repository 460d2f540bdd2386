//! D names, by the "Name Mangling" section of D's ABI, spelled as by `c++filt -s dlang`.

use super::cursor::{Cursor, MAX_DEMANGLED_BYTES, MAX_DEPTH};

/// Back references and guesses that fail let a short name take long.
const MAX_STEPS: usize = 1 << 16;

#[rustfmt::skip]
const BUILT_IN: &[(&str, &str)] = &[
    ("v", "void"), ("g", "byte"), ("h", "ubyte"), ("s", "short"), ("t", "ushort"), ("i", "int"), ("k", "uint"),
    ("l", "long"), ("m", "ulong"), ("zi", "cent"), ("zk", "ucent"), ("f", "float"), ("d", "double"), ("e", "real"),
    ("o", "ifloat"), ("p", "idouble"), ("j", "ireal"), ("q", "cfloat"), ("r", "cdouble"), ("c", "creal"),
    ("b", "bool"), ("a", "char"), ("u", "wchar"), ("w", "dchar"), ("n", "typeof(null)"), ("Nn", "typeof(*null)"),
];
const MODIFIERS: &[(&str, &str)] = &[("O", "shared"), ("x", "const"), ("y", "immutable"), ("Ng", "inout")];
#[rustfmt::skip]
const CONVENTIONS: &[(&str, &str)] = &[
    ("F", ""), ("U", "extern(C) "), ("W", "extern(Windows) "), ("R", "extern(C++) "), ("Y", "extern(Objective-C) "),
];
#[rustfmt::skip]
const ATTRIBUTES: &[(&str, &str)] = &[
    ("Na", "pure "), ("Nb", "nothrow "), ("Nc", "ref "), ("Nd", "@property "), ("Ne", "@trusted "), ("Nf", "@safe "),
    ("Ni", "@nogc "), ("Nj", "return "), ("Nl", "scope "), ("Nm", "@live "),
];
const STORAGE: &[(&str, &str)] =
    &[("M", "scope "), ("Nk", "return "), ("I", "in "), ("J", "out "), ("K", "ref "), ("L", "lazy ")];

struct Parser<'a> {
    whole: &'a str,
    input: Cursor<'a>,
    steps: usize,
    depth: usize,
}

/// A function's type, without its result.
struct Signature {
    convention: &'static str,
    attributes: String,
    parameters: String,
}

pub(super) fn demangle(raw: &str) -> Option<String> {
    if raw == "_Dmain" {
        return Some("D main".into());
    }
    let (whole, suffix) = raw.split_at(raw.find('.').unwrap_or(raw.len()));
    let mut parser = Parser { whole, input: Cursor { rest: whole }, steps: 0, depth: 0 };
    let mut prefix = "";
    // The thunk of an interface's method, as GDC and as LDC write it.
    if parser.input.eat("_DThn") {
        parser.input.number().and(parser.input.expect("_"))?;
        prefix = "thunk to ";
    } else if parser.input.eat("_DT") {
        parser.input.eat("i");
        parser.input.number().and(parser.input.expect("_D"))?;
        prefix = "thunk to ";
    } else {
        parser.input.expect("_D")?;
    }
    let name = parser.symbol().filter(|_| parser.input.rest.is_empty())?;
    Some(format!("{prefix}{name}{suffix}"))
}

impl Parser<'_> {
    fn nested(&mut self, parse: impl FnOnce(&mut Self) -> Option<String>) -> Option<String> {
        (self.steps, self.depth) = (self.steps + 1, self.depth + 1);
        let text = (self.steps <= MAX_STEPS && self.depth <= MAX_DEPTH).then(|| parse(self));
        self.depth -= 1;
        text?.filter(|text| text.len() <= MAX_DEMANGLED_BYTES)
    }

    /// Parses the earlier text that the back reference which comes next points to.
    fn referred<T>(&mut self, parse: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let position = self.whole.len() - self.input.rest.len();
        self.input.expect("Q")?;
        let digits = self.input.take_while(u8::is_ascii_uppercase).bytes().map(|digit| digit - b'A');
        let last = self.input.take(1)?.bytes().next().filter(u8::is_ascii_lowercase)? - b'a';
        let distance = digits
            .chain([last])
            .try_fold(0usize, |sum, digit| sum.checked_mul(26)?.checked_add(digit.into()))?;
        let earlier =
            Cursor { rest: self.whole.get(position.checked_sub(distance).filter(|_| distance > 0)?..)? };
        let after = std::mem::replace(&mut self.input, earlier);
        let parsed = parse(self);
        self.input = after;
        parsed
    }

    /// The next byte, or the first of the text that it refers back to.
    fn upcoming(&mut self) -> u8 {
        let before = self.input;
        let referred = self.referred(|parser| Some(parser.input.peek(0)));
        self.input = before;
        referred.unwrap_or(self.input.peek(0))
    }

    /// A qualified name, and its type or result, which is not shown.
    fn symbol(&mut self) -> Option<String> {
        let name = self.qualified_name()?;
        if !self.input.eat("Z") {
            self.type_()?;
        }
        Some(name)
    }

    fn qualified_name(&mut self) -> Option<String> {
        let mut parts = Vec::new();
        while self.upcoming().is_ascii_digit() || self.input.rest.starts_with("__") {
            // An anonymous scope is a 0, and `__S` numbers the locals of one name.
            if self.input.eat("0") {
                continue;
            }
            let mut part = self.nested(Self::name)?;
            if part.strip_prefix("__S").is_some_and(|number| number.parse::<u32>().is_ok()) {
                continue;
            }
            let before = self.input;
            match self.parameters_of_scope().filter(|_| !self.input.rest.is_empty()) {
                Some(_) if part == "__postblit" && before.rest.starts_with("MFZ") => {
                    part = "this(this)".into()
                }
                Some(parameters) => part += &parameters,
                None => self.input = before,
            }
            parts.push(part);
        }
        (!parts.is_empty()).then(|| parts.join("."))
    }

    /// The parameters of a function in a qualified name, and the modifiers of its `this`.
    fn parameters_of_scope(&mut self) -> Option<String> {
        let modifiers = if self.input.eat("M") { self.modifiers() } else { String::new() };
        Some(self.signature()?.parameters + &modifiers)
    }

    fn modifiers(&mut self) -> String {
        std::iter::from_fn(|| self.input.choose(MODIFIERS)).flat_map(|word| [" ", word]).collect()
    }

    fn name(&mut self) -> Option<String> {
        if self.input.peek(0) == b'Q' {
            return self.referred(|parser| parser.input.counted().map(spell));
        }
        // Compilers before 2.077 put a length before a template instance.
        let mut ahead = self.input;
        ahead.digits();
        if !(ahead.eat("__T") || ahead.eat("__U")) {
            return self.input.counted().map(spell);
        }
        self.input = ahead;
        let name = self.nested(Self::name)?;
        let mut arguments = Vec::new();
        while !self.input.eat("Z") {
            self.input.eat("H");
            arguments.push(match self.input.take(1)? {
                "T" => self.type_()?,
                "S" if self.input.eat("_D") => self.symbol()?,
                "S" => self.qualified_name()?,
                "X" => self.input.counted()?.to_owned(),
                "V" => {
                    let (code, kind) = (self.upcoming(), self.type_()?);
                    self.value(code, &kind)?
                }
                _ => return None,
            });
        }
        Some(format!("{name}!({})", arguments.join(", ")))
    }

    fn signature(&mut self) -> Option<Signature> {
        let convention = self.input.choose(CONVENTIONS)?;
        let attributes = std::iter::from_fn(|| self.input.choose(ATTRIBUTES)).collect();
        let mut parameters = Vec::new();
        let ending = loop {
            if let Some(ending) = self.input.choose(&[("Z", ""), ("X", "..."), ("Y", ", ...")]) {
                break ending;
            }
            let storage: String = std::iter::from_fn(|| self.input.choose(STORAGE)).collect();
            parameters.push(storage + &self.type_()?);
        };
        let ending = if parameters.is_empty() { ending.trim_start_matches(", ") } else { ending };
        Some(Signature { convention, attributes, parameters: format!("({}{ending})", parameters.join(", ")) })
    }

    fn function_type(&mut self) -> Option<String> {
        if self.input.peek(0) == b'Q' {
            return self.referred(|parser| parser.nested(Self::function_type));
        }
        let Signature { convention, attributes, parameters } = self.signature()?;
        Some(format!("{convention}{}{parameters} {attributes}", self.type_()?))
    }

    fn type_(&mut self) -> Option<String> {
        self.nested(|parser| {
            let is_function = |code: u8| CONVENTIONS.iter().any(|known| known.0.as_bytes() == [code]);
            if let Some(name) = parser.input.choose(BUILT_IN) {
                return Some(name.to_owned());
            }
            if let Some(word) =
                parser.input.choose(MODIFIERS).or_else(|| parser.input.choose(&[("Nh", "__vector")]))
            {
                return Some(format!("{word}({})", parser.type_()?));
            }
            match parser.input.peek(0) {
                b'Q' => return parser.referred(Self::type_),
                code if is_function(code) => return Some(parser.function_type()? + "function"),
                _ => {}
            }
            match parser.input.take(1)? {
                "A" => Some(parser.type_()? + "[]"),
                "G" => {
                    parser.input.number().and_then(|length| Some(format!("{}[{length}]", parser.type_()?)))
                }
                "H" => parser.type_().and_then(|key| Some(format!("{}[{key}]", parser.type_()?))),
                "P" if is_function(parser.input.peek(0)) => parser.type_(),
                "P" => Some(parser.type_()? + "*"),
                "C" | "S" | "E" | "T" => parser.qualified_name(),
                "D" => {
                    let modifiers = parser.modifiers();
                    Some(format!("{}delegate{modifiers}", parser.function_type()?))
                }
                "B" => Some(format!("Tuple!({})", parser.counted_list(Self::type_)?)),
                _ => None,
            }
        })
    }

    fn counted_list(&mut self, parse: impl Fn(&mut Self) -> Option<String>) -> Option<String> {
        Some((0..self.input.number()?).map(|_| parse(self)).collect::<Option<Vec<_>>>()?.join(", "))
    }

    /// A value of the type called `kind`, whose mangled form begins with `code`.
    fn value(&mut self, code: u8, kind: &str) -> Option<String> {
        self.nested(|parser| {
            let element = |parser: &mut Self| parser.value(0, "");
            let first = if parser.input.peek(0).is_ascii_digit() { "i" } else { parser.input.take(1)? };
            match first {
                "n" => Some("null".into()),
                "i" => integer(parser.input.digits(), code),
                "N" => Some(format!("-{}", integer(parser.input.digits(), code)?)),
                "e" => parser.real(),
                "c" => Some(format!(
                    "{}+{}i",
                    parser.real()?,
                    parser.input.expect("c").and_then(|()| parser.real())?
                )),
                "a" | "w" | "d" => Some(format!("\"{}\"{}", parser.string()?, first.trim_start_matches('a'))),
                "A" if code == b'H' => {
                    let pair = |parser: &mut Self| Some(format!("{}:{}", element(parser)?, element(parser)?));
                    Some(format!("[{}]", parser.counted_list(pair)?))
                }
                "A" => Some(format!("[{}]", parser.counted_list(element)?)),
                "S" => Some(format!("{kind}({})", parser.counted_list(element)?)),
                "f" => parser.input.expect("_D").and_then(|()| parser.symbol()),
                _ => None,
            }
        })
    }

    fn real(&mut self) -> Option<String> {
        if let Some(special) = self.input.choose(&[("NAN", "NaN"), ("INF", "Inf"), ("NINF", "-Inf")]) {
            return Some(special.into());
        }
        let sign = |input: &mut Cursor| if input.eat("N") { "-" } else { "" };
        let minus = sign(&mut self.input);
        let (first, fraction) = self.input.take_while(u8::is_ascii_hexdigit).split_at_checked(1)?;
        self.input.expect("P")?;
        Some(format!("{minus}0x{first}.{fraction}p{}{}", sign(&mut self.input), self.input.digits()))
    }

    fn string(&mut self) -> Option<String> {
        let length = self.input.number()?;
        self.input.expect("_")?;
        let character = |_| match u8::from_str_radix(self.input.take(2)?, 16).ok()? {
            byte @ b' '..=b'~' => Some(char::from(byte).to_string()),
            byte => Some(byte.escape_ascii().to_string()),
        };
        (0..length).map(character).collect()
    }
}

fn spell(name: &str) -> String {
    match name {
        "__ctor" => "this",
        "__dtor" => "~this",
        _ => name,
    }
    .to_owned()
}

/// The literal with these `digits`, of the type whose mangled form begins with `code`.
fn integer(digits: &str, code: u8) -> Option<String> {
    let number: u64 = digits.parse().ok()?;
    Some(match code {
        b'b' => (number != 0).to_string(),
        b'a' if (0x20..0x7f).contains(&number) => format!("'{}'", char::from(number as u8)),
        b'a' => format!("'\\x{number:02x}'"),
        b'u' => format!("'\\u{number:04x}'"),
        b'w' => format!("'\\U{number:08x}'"),
        b'h' | b't' | b'k' => format!("{digits}u"),
        b'l' => format!("{digits}L"),
        b'm' => format!("{digits}uL"),
        _ => digits.to_owned(),
    })
}
