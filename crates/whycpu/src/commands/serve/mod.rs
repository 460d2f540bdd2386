//! `whycpu serve`: the counters for Prometheus, and CPU profiles for the scrapers of pprof.

mod http;
mod profiles;
mod scrape;

use super::stat::EventArgs;
use crate::target::parse_duration;
use crate::{console, exit};
use anyhow::{Context, Result, bail, ensure};
use http::Endpoints;
use profiles::Profiler;
use scrape::Exporter;
use std::cell::RefCell;
use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;
use whycpu_counters::{Catalog, Coverage, Monitor, Prober, Reach, Split};
use whycpu_linux::target::Selector;

const EXAMPLES: &str = "\
Examples:
  whycpu serve                                       the usual counters at http://127.0.0.1:9479/metrics
  whycpu serve --listen 0.0.0.0:9479 -M cache,tlb    with miss rates, for a Prometheus elsewhere
  whycpu serve --cgroup system.slice/nginx.service   one service as well
  whycpu serve --profile nginx                       its CPU profile too, at /debug/pprof/profile";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Where to listen. Without an address, on loopback; port 0 picks a free one
    #[arg(long, value_name = "ADDRESS:PORT", default_value = "127.0.0.1:9479", value_parser = parse_address)]
    listen: SocketAddr,
    #[command(flatten)]
    events: EventArgs,
    /// Publish this cgroup too: its folder, or its path in /proc/PID/cgroup. May repeat
    #[arg(long, value_name = "PATH")]
    cgroup: Vec<PathBuf>,
    /// Publish the container whose id starts with ID too. May repeat
    #[arg(long, value_name = "ID")]
    container: Vec<String>,
    /// Answer /debug/pprof/profile with samples of this PID, process name or script. May repeat
    #[arg(long, value_name = "TARGET")]
    profile: Vec<String>,
    /// Answer it with samples of every process in this cgroup. May repeat
    #[arg(long, value_name = "PATH")]
    profile_cgroup: Vec<PathBuf>,
    /// Derived metrics cover the last one to two of these
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = parse_duration)]
    window: Duration,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        ensure!(self.window >= Duration::from_millis(10), "the shortest --window is 10ms");
        let profiler = self.profiler()?;
        let exporter = match self.exporter() {
            // Sampling one's own processes takes fewer rights than counting whole CPUs.
            Err(error) if profiler.is_enabled() && is_for_lack_of_rights(&error) => {
                console::warn(&format!("/metrics is off: {error:#}"));
                None
            }
            exporter => Some(RefCell::new(exporter?)),
        };
        let listener = TcpListener::bind(self.listen)
            .with_context(|| format!("cannot listen on {}; pick another with --listen", self.listen))?;
        http::serve(listener, Endpoints { exporter, profiler }, self.window)?;
        Ok(exit::SUCCESS)
    }

    fn profiler(&self) -> Result<Profiler> {
        let mut profiler = Profiler::default();
        for word in &self.profile {
            profiler.add(word.clone(), Selector::from_word(word))?;
        }
        for path in &self.profile_cgroup {
            profiler.add(path.to_string_lossy().into_owned(), Selector::cgroup(path)?)?;
        }
        Ok(profiler)
    }

    fn exporter(&self) -> Result<Exporter> {
        let catalog = Catalog::of_machine();
        let prober = Prober::new(&catalog, Reach::Cpus);
        let plan = self.events.plan(&prober, true)?;
        plan.caveats.iter().for_each(|caveat| console::warn(caveat));
        let mut exporter = Exporter::new(Monitor::start(plan, Coverage::Machine, Split::Cpus)?);
        let named = self.cgroup.iter().map(|path| Selector::cgroup(path));
        let mut cgroup_plan = None;
        for selector in named.chain(self.container.iter().map(|id| Selector::container(id))) {
            let selector = selector?;
            let Ok(Coverage::Cgroup(group)) = Coverage::of(&selector) else {
                bail!(
                    "cannot count {selector} as a whole: its tree lacks the perf_event controller; name a cgroup of version 2"
                );
            };
            let plan = cgroup_plan.take().map_or_else(|| self.events.plan(&prober, false), Ok)?;
            let name = group.path.to_string_lossy().into_owned();
            exporter.add_cgroup(name, Monitor::start(plan.clone(), Coverage::Cgroup(group), Split::Total)?);
            cgroup_plan = Some(plan);
        }
        Ok(exporter)
    }
}

fn is_for_lack_of_rights(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(whycpu_counters::Error::Refused { cause, .. }) if cause.is_permission())
}

fn parse_address(text: &str) -> Result<SocketAddr, String> {
    let port = text.trim().trim_start_matches(':').parse::<u16>();
    let found =
        port.map_or_else(|_| text.trim().to_socket_addrs(), |port| ("127.0.0.1", port).to_socket_addrs());
    let first = found.ok().and_then(|addresses| addresses.min_by_key(SocketAddr::is_ipv6));
    first.ok_or_else(|| "expected an address and a port, such as 127.0.0.1:9479 or [::]:9479".to_owned())
}
