//! `whycpu generate`: man pages and shell completions, made from the definitions of the flags.

use super::Cli;
use crate::exit;
use crate::output::Destination;
use anyhow::{Context, Result};
use clap::{CommandFactory, Subcommand};
use clap_complete::Shell;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, roman};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use whycpu_render::Format;

const EXAMPLES: &str = "\
Examples:
  whycpu generate completions bash > ~/.local/share/bash-completion/completions/whycpu
  whycpu generate man ~/.local/share/man/man1";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(subcommand)]
    product: Product,
}

#[derive(Debug, Subcommand)]
enum Product {
    /// Print the completions for a shell
    Completions {
        /// The shell
        shell: Shell,
    },
    /// Write a man page for each command
    Man {
        /// The folder for the pages, which is created
        folder: PathBuf,
    },
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let mut whycpu = Cli::command().disable_help_subcommand(true);
        match self.product {
            Product::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut whycpu, "whycpu", &mut script);
                Destination::Stdout.stream(&script)?;
            }
            Product::Man { folder } => {
                std::fs::create_dir_all(&folder)
                    .with_context(|| format!("cannot create {}", folder.display()))?;
                whycpu.build();
                write_pages(&whycpu, &folder)?;
            }
        }
        Ok(exit::SUCCESS)
    }
}

fn write_pages(command: &clap::Command, folder: &Path) -> Result<()> {
    let page = Man::new(command.clone()).source(concat!("whycpu ", env!("CARGO_PKG_VERSION")));
    Destination::check(&folder.join(page.get_filename()))?
        .write(Format::Text, |out| Ok(render(command, &page, out)?))?;
    command.get_subcommands().try_for_each(|subcommand| write_pages(subcommand, folder))
}

/// The library's own page would run the examples together as one paragraph.
fn render(command: &clap::Command, page: &Man, out: &mut dyn Write) -> io::Result<()> {
    page.render_title(out)?;
    page.render_name_section(out)?;
    page.render_synopsis_section(out)?;
    page.render_description_section(out)?;
    page.render_options_section(out)?;
    if command.has_subcommands() {
        page.render_subcommands_section(out)?;
    }
    let Some(examples) = command.get_after_help().map(ToString::to_string) else { return Ok(()) };
    let mut roff = Roff::new();
    roff.control("SH", ["EXAMPLES"]).control("nf", []);
    for line in examples.lines().filter(|line| *line != "Examples:") {
        roff.text([roman(line.strip_prefix("  ").unwrap_or(line))]);
    }
    roff.control("fi", []).to_writer(out)
}
