//! Carries out a client request, and under Valgrind's options answers those of Valgrind's core.

use super::{Program, printf};
use crate::accounting::ThreadProfiler;
use crate::accounting::markers::{ClientRequest, Marker};
use crate::api::RunEvent;

// The codes in `valgrind.h`.
const RUNNING_ON_VALGRIND: u64 = 0x1001;
const NON_SIMD_CALLS: std::ops::RangeInclusive<u64> = 0x1101..=0x1104;
const CLO_CHANGE: u64 = 0x1203;
const PRINTF: u64 = 0x1403;
const PRINTF_BACKTRACE: u64 = 0x1404;

impl Program {
    /// Carries out the request that thread `tid` has described at `address`, and gives its answer. With none, the
    /// program gets the default that it has named. `prepare` sees a marker before it acts.
    pub(super) fn serve(
        &mut self,
        tid: u32,
        address: u64,
        prepare: impl FnOnce(&mut ThreadProfiler, &Marker),
    ) -> Option<u64> {
        let request = ClientRequest::read(&self.code.memory, address)?;
        let tool = self.run.options.tool();
        let marker = request.marker(&self.code.memory, tool);
        let is_marker = marker.map(|marker| self.mark(tid, marker, prepare)).is_some();
        // Otherwise a program must not be able to tell that it is counted.
        tool?;
        let (pid, options) = (self.code.process.pid(), &self.run.options);
        let name = match request.code {
            RUNNING_ON_VALGRIND => return Some(1),
            PRINTF | PRINTF_BACKTRACE => {
                let text = printf::format(&self.code.memory, request.arguments[0], request.arguments[1])?;
                options.notice(RunEvent::Printed { pid, text: &String::from_utf8_lossy(&text) });
                return Some(text.len() as u64);
            }
            ClientRequest::MONITOR_COMMAND if is_marker => return Some(1),
            ClientRequest::MONITOR_COMMAND => "VALGRIND_MONITOR_COMMAND",
            CLO_CHANGE => "VALGRIND_CLO_CHANGE",
            code if NON_SIMD_CALLS.contains(&code) => "VALGRIND_NON_SIMD_CALL",
            _ => return is_marker.then_some(0),
        };
        options.notice(RunEvent::Unanswered { pid, request: name });
        None
    }
}
