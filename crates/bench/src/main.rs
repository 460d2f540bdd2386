//! The benchmark: whycpu, the native program and the peer side by side, as Markdown tables.

mod bench;
mod job;
mod suites;
mod synthetic;
mod table;
mod usage;
mod workloads;

use anyhow::{Context, Result, ensure};
use bench::{Bench, Method};
use clap::Parser;
use clap::builder::PossibleValuesParser;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

/// Runs whycpu, the native program and the peer side by side, and prints ratios of time and peak memory.
#[derive(Debug, Parser)]
struct Options {
    /// The suites to run; all of them when left out
    #[arg(value_parser = PossibleValuesParser::new(suites::ALL.iter().map(|(name, _)| *name)))]
    suites: Vec<String>,
    #[command(flatten)]
    method: Method,
    /// Measure this binary instead of building one
    #[arg(long, value_name = "FILE")]
    whycpu: Option<PathBuf>,
    /// Run this suite in this very process
    #[arg(long, hide = true)]
    here: Option<String>,
}

fn main() -> Result<ExitCode> {
    let options = Options::parse();
    let whycpu = match &options.whycpu {
        Some(file) => file.canonicalize().with_context(|| format!("cannot find {}", file.display()))?,
        None => build_whycpu()?,
    };
    if let Some((name, suite)) = suites::ALL.iter().find(|(name, _)| options.here.as_deref() == Some(name)) {
        suite(&Bench::new(&whycpu, &options.method)?).with_context(|| format!("the {name} suite failed"))?;
        return Ok(ExitCode::SUCCESS);
    }
    let chosen = |name: &str| options.suites.is_empty() || options.suites.iter().any(|suite| suite == name);
    println!("{}", hardware());
    let mut status = ExitCode::SUCCESS;
    for (name, _) in suites::ALL.iter().filter(|(name, _)| chosen(name)) {
        println!("\n## {name}");
        // A child's peak memory starts at its parent's size, so no suite may inherit what another has left.
        let mut suite = Command::new(std::env::current_exe()?);
        suite.args(std::env::args_os().skip(1)).args(["--here", name]);
        if options.whycpu.is_none() {
            suite.arg("--whycpu").arg(&whycpu);
        }
        if !suite.status()?.success() {
            status = ExitCode::FAILURE;
        }
    }
    Ok(status)
}

fn build_whycpu() -> Result<PathBuf> {
    let cargo = std::env::var_os("CARGO").unwrap_or("cargo".into());
    let mut build = Command::new(cargo);
    build.args(["build", "--release", "--bin", "whycpu"]).current_dir(bench::repository(""));
    ensure!(build.status()?.success(), "whycpu did not build");
    Ok(std::env::current_exe()?.with_file_name("../release/whycpu").canonicalize()?)
}

fn hardware() -> String {
    let read = |file| std::fs::read_to_string(file).unwrap_or_default();
    let cpuinfo = read("/proc/cpuinfo");
    let model = cpuinfo.lines().find_map(|line| line.strip_prefix("model name\t: "));
    let cpus = whycpu_linux::machine::online_cpus().unwrap_or_default().len();
    let kernel = read("/proc/sys/kernel/osrelease");
    format!("{}, {cpus} CPUs, Linux {}.", model.unwrap_or(std::env::consts::ARCH), kernel.trim())
}
