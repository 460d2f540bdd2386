//! Stands in for the code cache on the architectures that have no translator. It can never be created.

use super::space::SharedSpace;
use super::stop::Recovered;
use crate::accounting::ThreadProfiler;
use crate::accounting::markers::Marker;
use crate::api::{Obstacle, TraceError};
use crate::hooks::Change;
use crate::program::Program;
use std::sync::Arc;
use whycpu_address::CacheAddress;
use whycpu_linux::ptrace::{Registers, Tracee};

pub enum CodeCache {}

#[derive(Default)]
pub struct CachePool(());

impl CachePool {
    pub fn clear(&self) {}
}

impl CodeCache {
    pub fn create(_: Tracee, _: &mut Program, _: &Arc<SharedSpace>) -> Result<Self, TraceError> {
        Err(Obstacle::Refused(crate::api::Error::NoTranslator.to_string()).into())
    }

    pub fn enter(
        &mut self,
        _: Tracee,
        _: &mut Program,
        _: &Registers,
        _: u64,
    ) -> Result<Registers, TraceError> {
        match *self {}
    }

    pub fn recover_state(&mut self, _: Tracee, _: &mut Program, _: &mut Registers) -> Option<Recovered> {
        match *self {}
    }

    pub fn follows_copy(&self, _: CacheAddress) -> bool {
        match *self {}
    }

    pub fn is_leaving_handler(&self, _: u32, _: CacheAddress) -> bool {
        match *self {}
    }

    pub fn copies_text(&self, _: CacheAddress) -> bool {
        match *self {}
    }

    pub fn reads_clock(&self, _: CacheAddress) -> bool {
        match *self {}
    }

    pub fn mapped_bytes(&self) -> u64 {
        match *self {}
    }

    pub fn lock_memory(&self, _: Tracee, _: &Program, _: u64) -> Result<i64, TraceError> {
        match *self {}
    }

    pub fn read_ahead(&mut self, _: u32, _: &mut Program) {}

    pub fn is_reusable(&self, _: &Program) -> bool {
        match *self {}
    }

    pub fn return_to_pool(self, _: &Program) {}

    pub fn close(&self) {}

    pub fn remove_thread(&mut self, _: u32, _: &mut ThreadProfiler) {}

    pub fn follow_change(&mut self, _: &mut Program, _: Change) {}

    pub fn prepare_for(&mut self, _: u32, _: &mut ThreadProfiler, _: &Marker) {}

    pub fn prepare_for_notices(&mut self, _: u32, _: &mut ThreadProfiler) {}

    pub fn read_all_ahead(&mut self, _: &mut Program) {}

    pub fn respect_sandbox(&self, _: &Program) {}

    pub fn needs_flush(&self) -> bool {
        match *self {}
    }

    pub fn flush(&mut self, _: &mut Program) -> Result<(), Obstacle> {
        match *self {}
    }

    pub fn remove(&mut self, _: Tracee, _: &Program) -> Result<(), TraceError> {
        match *self {}
    }
}
