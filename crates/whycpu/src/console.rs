//! whycpu's own words on stderr. Unlike `eprintln!`, these survive a closed stream.

use std::io::{self, Write};
use whycpu_render::term::{Style, Tone, neutralise};

/// Tells the user what is going on.
pub fn note(message: &str) {
    say(Tone::Plain, "", message);
}

/// Tells of a problem that does not stop the command.
pub fn warn(message: &str) {
    say(Tone::Warning, "whycpu: warning: ", message);
}

/// Tells why the command failed.
pub fn error(message: &str) {
    say(Tone::Bad, "whycpu: ", message);
}

fn say(tone: Tone, lead: &str, message: &str) {
    let lines: Vec<_> = message.lines().map(neutralise).collect();
    let text = format!("{}{}\n", Style::of(&io::stderr()).paint(tone, lead), lines.join("\n"));
    let _ = io::stderr().write_all(text.as_bytes());
}
