//! What the keys mean.

/// A request from the keyboard.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Key {
    /// By this many rows, down if positive.
    Move(isize),
    Open,
    Back,
    Pause,
    Save,
    Redraw,
    Quit,
}

const ESCAPE: u8 = 0x1b;

/// The keys in what was `typed`. A page has `page_rows` rows.
pub fn parse(mut typed: &[u8], page_rows: isize) -> Vec<Key> {
    let mut keys = Vec::new();
    while !typed.is_empty() {
        let length = match typed {
            [ESCAPE, b'[' | b'O', rest @ ..] => {
                rest.iter().position(|byte| (b'@'..=b'~').contains(byte)).map_or(typed.len(), |last| last + 3)
            }
            _ => 1,
        };
        let key;
        (key, typed) = typed.split_at(length);
        let (letter, sequence) = (key[0].to_ascii_lowercase(), key.get(2..).unwrap_or(b" "));
        keys.push(match (letter, sequence) {
            (b'k', _) | (_, b"A") => Key::Move(-1),
            (b'j', _) | (_, b"B") => Key::Move(1),
            (_, b"5~") => Key::Move(-page_rows),
            (_, b"6~") => Key::Move(page_rows),
            (_, b"H" | b"1~") => Key::Move(isize::MIN),
            (b'\n' | b'\r' | b'l', _) | (_, b"C") => Key::Open,
            (0x7f | 0x08 | b'h', _) | (_, b"D") | (ESCAPE, b" ") => Key::Back,
            (b' ' | b'p', _) => Key::Pause,
            (b's', _) => Key::Save,
            (b'q', _) => Key::Quit,
            (0x0c, _) => Key::Redraw,
            _ => continue,
        });
    }
    keys
}

#[cfg(test)]
mod tests {
    use super::{Key::*, parse};

    #[test]
    fn the_letters_inside_a_sequence_are_no_keys() {
        assert_eq!(parse(b"\x1b[A\x1bOB\x1b[6~\n\x1b", 20), [Move(-1), Move(1), Move(20), Open, Back]);
        assert_eq!(parse(b"\x1bOQ\x1b[1;5S\xc3\xa9Q\x1b[", 20), [Quit]);
    }
}
