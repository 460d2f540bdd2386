//! Requests that are meant to wait until there is news. On the wire they are like stuck ones, but their names tell.

use super::facts::Whereabouts;
use crate::waiting::{Blocker, Reason, Transfer};

/// Words that mean such a request in whichever function near the call they stand.
const CERTAIN: &[&str] =
    &["long poll", "long polling", "longpoll", "blpop", "brpop", "blmove", "xread", "xreadgroup", "pubsub"];
/// Words that mean one in the function that makes the call. Further out, they may name a loop that also handles the news.
const LIKELY: &[&str] = &[
    "watch",
    "subscribe",
    "subscriber",
    "subscription",
    "notifies",
    "notifications",
    "get updates",
    "receive message",
    "receive messages",
    "next job",
    "next event",
    "next message",
    "poll for",
    "wait for work",
    "wait for job",
    "wait for event",
    "wait for events",
    "wait for change",
    "wait for changes",
];
const NEAR_FRAMES: usize = 3;

impl Whereabouts {
    /// What a wait for `reason` amounts to in this place.
    pub fn judge(&self, reason: &Reason) -> Reason {
        let is_request = match reason {
            Reason::Blocked(blocker) => matches!(**blocker, Blocker::Socket(_, Transfer::Receive)),
            other => *other == Reason::Answer,
        };
        match reason {
            _ if is_request && is_long_poll(self) => Reason::Input,
            Reason::AnyDescriptor => Reason::Work,
            other => other.clone(),
        }
    }
}

/// Whether the request that is made at `place` is named as one that waits for news.
fn is_long_poll(place: &Whereabouts) -> bool {
    let names =
        |frames| place.call.iter().chain(place.frames.iter().take(frames).map(|frame| &frame.function));
    names(NEAR_FRAMES).any(|name| has_any(name, CERTAIN)) || names(1).any(|name| has_any(name, LIKELY))
}

/// Whether one of `phrases` is among the words of `name`, in snake case or camel case.
fn has_any(name: &str, phrases: &[&str]) -> bool {
    let (mut words, mut is_after_lowercase) = (String::from(" "), false);
    for letter in name.chars() {
        words.extend((letter.is_uppercase() && is_after_lowercase).then_some(' '));
        words.push(if letter.is_alphabetic() { letter.to_ascii_lowercase() } else { ' ' });
        is_after_lowercase = letter.is_lowercase();
    }
    words.push(' ');
    phrases.iter().any(|phrase| words.contains(&format!(" {phrase} ")))
}

#[cfg(test)]
mod tests {
    use super::super::OwnFrame;
    use super::*;

    #[test]
    fn names_near_the_call_tell_a_long_poll() {
        for (call, functions, expected) in [
            ("read", &["read_line", "http_get", "long_poll_config"][..], true),
            ("net/http.Get", &["main.(*Config).watchKeys"], true),
            ("Redis.blpop", &["work"], true),
            ("poll", &["fetch_quote"], false),
            ("read", &["watchdog"], false),
            ("recv", &["save_order", "watch_orders"], false),
        ] {
            let frames = functions.iter().map(|&it| OwnFrame { function: it.into(), line: None }).collect();
            assert_eq!(
                is_long_poll(&Whereabouts { call: Some(call.into()), frames }),
                expected,
                "{functions:?}"
            );
        }
    }
}
