//! Buffers output, and leaves the writing of a long one to a second thread. Copying a listing into the kernel
//! takes about as long as making it.

use std::io::{self, Write};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread::{self, Scope};

const PIECE_BYTES: usize = 256 << 10;
/// How many pieces may wait to be written.
const BACKLOG: usize = 4;

type Sink<'a> = &'a mut (dyn Write + Send);

/// Runs `fill` with a buffered writer to `sink`. A failure of `sink` may reach `fill` some pieces late.
pub fn write_behind(
    sink: Sink,
    fill: impl FnOnce(&mut dyn Write) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    thread::scope(|scope| {
        let mut behind = Behind { scope, piece: Vec::new(), route: Route::Direct(sink) };
        fill(&mut behind)?;
        Ok(behind.finish()?)
    })
}

struct Behind<'scope, 'env> {
    scope: &'scope Scope<'scope, 'env>,
    piece: Vec<u8>,
    route: Route<'scope>,
}

enum Route<'a> {
    Direct(Sink<'a>),
    /// The thread gives each piece back empty, or else why it could not be written.
    Thread {
        full: SyncSender<Vec<u8>>,
        emptied: Receiver<io::Result<Vec<u8>>>,
    },
}

impl<'scope> Behind<'scope, '_> {
    fn pass_on(&mut self) -> io::Result<()> {
        self.start_thread();
        match &mut self.route {
            Route::Direct(sink) => sink.write_all(&self.piece).map(|()| self.piece.clear()),
            Route::Thread { full, emptied } => {
                let next = emptied.try_recv().ok().transpose()?.unwrap_or_default();
                // The thread leaves only after a failure, which is still to be received.
                let _ = full.send(std::mem::replace(&mut self.piece, next));
                Ok(())
            }
        }
    }

    /// The route stays direct if no thread can be had.
    fn start_thread(&mut self) {
        if matches!(self.route, Route::Thread { .. }) {
            return;
        }
        let (give_sink, take_sink) = mpsc::channel::<Sink<'scope>>();
        let (full, pieces) = mpsc::sync_channel::<Vec<u8>>(BACKLOG);
        let (give_back, emptied) = mpsc::channel();
        let write_all = move || {
            let Ok(sink) = take_sink.recv() else { return };
            let written = pieces.iter().try_for_each(|mut piece| {
                sink.write_all(&piece)?;
                piece.clear();
                let _ = give_back.send(Ok(piece));
                Ok(())
            });
            let _ = give_back.send(written.and_then(|()| sink.flush()).map(|()| Vec::new()));
        };
        if thread::Builder::new().spawn_scoped(self.scope, write_all).is_ok()
            && let Route::Direct(sink) = std::mem::replace(&mut self.route, Route::Thread { full, emptied })
        {
            let _ = give_sink.send(sink);
        }
    }

    fn finish(self) -> io::Result<()> {
        match self.route {
            Route::Direct(sink) => sink.write_all(&self.piece).and_then(|()| sink.flush()),
            Route::Thread { full, emptied } => {
                let _ = full.send(self.piece);
                drop(full);
                emptied.iter().try_for_each(|piece| piece.map(drop))
            }
        }
    }
}

impl Write for Behind<'_, '_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.piece.len() >= PIECE_BYTES {
            self.pass_on()?;
        }
        let taken = &bytes[..bytes.len().min(PIECE_BYTES)];
        self.piece.extend_from_slice(taken);
        Ok(taken.len())
    }

    /// All is written at the end.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_arrive_in_order_and_a_failure_at_any_point_is_reported() {
        let bytes: Vec<u8> = (0..12 * PIECE_BYTES).map(|index| (index % 251) as u8).collect();
        let write = |sink: Sink| {
            write_behind(sink, |out| Ok(bytes.chunks(9999).try_for_each(|it| out.write_all(it))?))
        };
        let mut copy = Vec::new();
        write(&mut copy).unwrap();
        assert!(copy == bytes);
        for room in [0, 3 * PIECE_BYTES, bytes.len() - 1] {
            assert!(write(&mut &mut copy[..room]).is_err(), "{room}");
        }
    }
}
