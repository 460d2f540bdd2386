//! The user's command, which runs after each capture while the watch goes on.

use crate::console;
use std::ffi::{OsStr, OsString};
use std::path::Path;
use whycpu_linux::launch::{Child, Held, Launch, LaunchError, Status};
use whycpu_profile::Profile;
use whycpu_render::term::neutralise;

pub struct Hook {
    command: Option<String>,
    running: Vec<Child>,
}

impl Hook {
    pub fn new(command: Option<String>) -> Self {
        Self { command, running: Vec::new() }
    }

    /// What the target has a say in goes into variables, never into the command's text.
    pub fn start(&mut self, file: Option<&Path>, profile: &Profile) {
        let Some(command) = &self.command else { return };
        let variable = |name: &str, value: &OsStr| [OsStr::new(name), value].join(OsStr::new("="));
        let pid = profile.processes.first().map_or(String::new(), |process| process.pid.to_string());
        let words: [OsString; 7] = [
            "env".into(),
            variable("WHYCPU_FILE", file.map_or(OsStr::new(""), Path::as_os_str)),
            variable("WHYCPU_PID", pid.as_ref()),
            variable("WHYCPU_ANSWER", neutralise(&whycpu_render::text::answer(profile)).as_ref().as_ref()),
            "sh".into(),
            "-c".into(),
            command.into(),
        ];
        match Held::spawn(&Launch { command: &words, fixed_addresses: false }) {
            Ok(held) => self.running.push(held.release()),
            Err(error) => report(Err(error)),
        }
    }

    /// Takes the status of the commands that have ended.
    pub fn collect(&mut self) {
        self.running.retain_mut(|child| child.try_wait().transpose().map(report).is_none());
    }

    pub fn wait(self) {
        self.running.into_iter().for_each(|mut child| report(child.wait()));
    }
}

fn report(outcome: Result<Status, LaunchError>) {
    match outcome.map(Status::exit_code) {
        Ok(0) => {}
        Ok(status) => console::warn(&format!("the --run command ended with status {status}")),
        Err(error) => console::warn(&format!("the --run command failed: {error}")),
    }
}
