//! Pipes for `splice`, which moves bytes between sockets without copying them. A few are shared by all tunnels, each
//! borrowed only while it has bytes in it.

use rustix::pipe::{PipeFlags, SpliceFlags, fcntl_setpipe_size, pipe_with, splice};
use std::{
    cell::{Cell, RefCell},
    io,
    os::fd::OwnedFd,
};
use tokio::net::TcpStream;

const PIPES: usize = 8;
const BYTES: usize = 512 << 10;
const FLAGS: SpliceFlags = SpliceFlags::MOVE.union(SpliceFlags::NONBLOCK);

thread_local! {
    static SPARE: RefCell<Vec<(OwnedFd, OwnedFd)>> = const { RefCell::new(Vec::new()) };
    static BORROWED: Cell<usize> = const { Cell::new(0) };
}

pub struct Pipe {
    /// The reading and the writing end, until this is dropped.
    ends: Option<(OwnedFd, OwnedFd)>,
    length: usize,
}

impl Pipe {
    pub fn borrow() -> Option<Self> {
        let ends = SPARE.with_borrow_mut(Vec::pop).or_else(|| {
            let ends = (BORROWED.get() < PIPES)
                .then(|| pipe_with(PipeFlags::NONBLOCK | PipeFlags::CLOEXEC))?
                .ok()?;
            let _ = fcntl_setpipe_size(&ends.1, BYTES);
            Some(ends)
        })?;
        BORROWED.set(BORROWED.get() + 1);
        Some(Self {
            ends: Some(ends),
            length: 0,
        })
    }

    pub fn is_empty(&self) -> bool {
        self.length == 0
    }

    pub fn fill(&mut self, from: &TcpStream) -> io::Result<usize> {
        self.length = splice(from, None, &self.ends().1, None, BYTES, FLAGS)?;
        Ok(self.length)
    }

    pub fn drain(&mut self, to: &TcpStream) -> io::Result<()> {
        self.length -= splice(&self.ends().0, None, to, None, self.length, FLAGS)?;
        Ok(())
    }

    fn ends(&self) -> &(OwnedFd, OwnedFd) {
        self.ends.as_ref().expect("they are taken only on drop")
    }
}

impl Drop for Pipe {
    fn drop(&mut self) {
        BORROWED.set(BORROWED.get() - 1);
        // A pipe with bytes left in it is closed, or the next tunnel would get them.
        SPARE.with_borrow_mut(|spare| spare.extend(self.ends.take().filter(|_| self.length == 0)));
    }
}
