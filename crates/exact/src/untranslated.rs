//! The translator's place on other architectures, where there never is one.

use crate::hooks::Change;
use crate::markers::Marker;
use crate::obstacle::{Hindrance, Obstacle};
use crate::program::Program;
use crate::space::SharedSpace;
use crate::tally::Tally;
use crate::tracer::Surfaced;
use std::sync::Arc;
use whycpu_linux::ptrace::{Registers, Tracee};

pub enum Translator {}

#[derive(Default)]
pub struct Spares(());

impl Spares {
    pub fn clear(&self) {}
}

impl Translator {
    pub fn create(_: Tracee, _: &mut Program, _: &Arc<SharedSpace>) -> Result<Self, Hindrance> {
        Err(Obstacle::Refused(crate::Error::NoTranslator.to_string()).into())
    }

    pub fn dive(
        &mut self,
        _: Tracee,
        _: &mut Program,
        _: &Registers,
        _: u64,
    ) -> Result<Registers, Hindrance> {
        match *self {}
    }

    pub fn surface(&mut self, _: Tracee, _: &mut Program, _: &mut Registers) -> Option<Surfaced> {
        match *self {}
    }

    pub fn follows_copy(&self, _: u64) -> bool {
        match *self {}
    }

    pub fn is_leaving_handler(&self, _: u32, _: u64) -> bool {
        match *self {}
    }

    pub fn reads_clock(&self, _: u64) -> bool {
        match *self {}
    }

    pub fn mapped_bytes(&self) -> u64 {
        match *self {}
    }

    pub fn lock_memory(&self, _: Tracee, _: &Program, _: u64) -> Result<i64, Hindrance> {
        match *self {}
    }

    pub fn read_ahead(&mut self, _: u32, _: &mut Program) {}

    pub fn is_reusable(&self, _: &Program) -> bool {
        match *self {}
    }

    pub fn pass_on(self, _: &Program) {}

    pub fn close(&self) {}

    pub fn dismiss(&mut self, _: u32, _: &mut Tally) {}

    pub fn follow_change(&mut self, _: &mut Program, _: Change) {}

    pub fn prepare_for(&mut self, _: u32, _: &mut Tally, _: &Marker) {}

    pub fn prepare_for_notices(&mut self, _: u32, _: &mut Tally) {}

    pub fn read_all_ahead(&mut self, _: &mut Program) {}

    pub fn respect_sandbox(&self, _: &Program) {}

    pub fn needs_renewal(&self) -> bool {
        match *self {}
    }

    pub fn renew(&mut self, _: &mut Program) -> Result<(), Obstacle> {
        match *self {}
    }

    pub fn remove(&mut self, _: Tracee, _: &Program) -> Result<(), Hindrance> {
        match *self {}
    }
}
