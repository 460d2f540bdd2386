//! `whycpu doctor`: what works on this machine, and how to get the rest.

use crate::exit;
use crate::output::{Destination, OutputArgs};
use anyhow::{Result, ensure};
use whycpu_render::{Format, doctor};

const EXAMPLES: &str = "\
Examples:
  whycpu doctor                  what works for this user
  whycpu doctor --format json    the same, for a script";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
#[command(mut_args(|arg| { let is_idle = ["rows", "keep_source", "keep_args", "cost", "inlined", "app", "not_app"].contains(&arg.get_id().as_str()); arg.hide(is_idle) }))]
pub struct Args {
    #[command(flatten)]
    output: OutputArgs,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let mut destinations = self.output.destinations(|format| {
            ensure!(
                matches!(format, Format::Text | Format::Json),
                "doctor writes text or json, not {format}"
            );
            Ok(())
        })?;
        if self.output.prints_text(&destinations) {
            destinations.push((Format::Text, Destination::Stdout));
        }
        let checks = whycpu_sampler::examine().into_iter().map(|check| (check.what, check.obstacle));
        let checks: Vec<_> = checks
            .map(|(what, obstacle)| doctor::Check { what, works: obstacle.is_none(), obstacle })
            .collect();
        for (format, destination) in destinations {
            destination.write(format, |out| match format {
                Format::Json => Ok(doctor::json(&checks, out)?),
                _ => Ok(out.write_all(doctor::text(&checks, destination.style()).as_bytes())?),
            })?;
        }
        Ok(exit::SUCCESS)
    }
}
