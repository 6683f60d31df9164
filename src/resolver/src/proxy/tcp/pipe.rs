//! A pool of pipes for `splice`, which moves bytes between sockets without copying them. A tunnel
//! borrows one only while it has bytes in it.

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
    static SPARE: RefCell<Vec<Ends>> = const { RefCell::new(Vec::new()) };
    static BORROWED: Cell<usize> = const { Cell::new(0) };
}

struct Ends {
    read: OwnedFd,
    write: OwnedFd,
}

fn open() -> Option<Ends> {
    if BORROWED.get() >= PIPES {
        return None;
    }
    let (read, write) = pipe_with(PipeFlags::NONBLOCK | PipeFlags::CLOEXEC).ok()?;
    // A smaller pipe works too.
    let _ = fcntl_setpipe_size(&write, BYTES);
    Some(Ends { read, write })
}

pub(super) struct Pipe {
    /// The ends go back to the pool when this is dropped.
    ends: Option<Ends>,
    length: usize,
}

impl Pipe {
    /// A spare pipe or a new one, unless all are in use.
    pub(super) fn borrow() -> Option<Self> {
        let ends = SPARE.with_borrow_mut(Vec::pop).or_else(open)?;
        BORROWED.set(BORROWED.get() + 1);
        Some(Self {
            ends: Some(ends),
            length: 0,
        })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.length == 0
    }

    pub(super) fn fill(&mut self, from: &TcpStream) -> io::Result<usize> {
        self.length = splice(from, None, &self.ends().write, None, BYTES, FLAGS)?;
        Ok(self.length)
    }

    pub(super) fn drain(&mut self, to: &TcpStream) -> io::Result<()> {
        self.length -= splice(&self.ends().read, None, to, None, self.length, FLAGS)?;
        Ok(())
    }

    fn ends(&self) -> &Ends {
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
