//! What one HTTP/2 connection makes the `h2` library keep, apart from the requests that it hands to us.
//!
//! The library tells nothing of that, so it is worked out from the frames that pass. Only the connection's
//! own task and its streams touch this.

use super::frames::Frame;
use crate::admission::{Account, Load, Ticket};
use std::{
    cell::RefCell,
    collections::{HashSet, VecDeque},
    rc::Rc,
};

/// A connection's tables of streams and frames never shrink. This is one stream's place in them.
const STREAM_SLOT_BYTES: usize = 1 << 10;
/// A frame of data smaller than this takes this much anyway, so windows do not bound such frames.
const SMALL_FRAME_BYTES: usize = 256;
/// The most that a head takes while it is arriving, if it is made of thousands of tiny fields.
const CONTINUED_HEAD_BYTES: usize = 320 << 10;

pub(super) struct Meter(RefCell<Counts>);

struct Counts {
    ticket: Ticket,
    /// The streams whose answer has not all been written.
    open: HashSet<u32>,
    latest_stream: u32,
    /// The streams that have a [`StreamCharge`].
    charged_streams: usize,
    most_charged_streams: usize,
    /// The charges of streams that we have finished with, but whose end the library has yet to write.
    unwritten: VecDeque<Vec<Ticket>>,
    small_frames: usize,
    most_small_frames: usize,
    has_continued_head: bool,
    is_refusing: bool,
}

/// What one stream is charged with. It is given back once the library has written the stream's end.
pub(super) struct StreamCharge {
    meter: Rc<Meter>,
    pub(super) tickets: Vec<Ticket>,
}

impl Meter {
    pub(super) fn new(ticket: Ticket) -> Rc<Self> {
        Rc::new(Self(RefCell::new(Counts {
            ticket,
            open: HashSet::new(),
            latest_stream: 0,
            charged_streams: 0,
            most_charged_streams: 0,
            unwritten: VecDeque::new(),
            small_frames: 0,
            most_small_frames: 0,
            has_continued_head: false,
            is_refusing: false,
        })))
    }

    /// Takes note of a frame from the caller. Returns false if there is no room for it.
    pub(super) fn admit(&self, frame: Frame) -> bool {
        let counts = &mut *self.0.borrow_mut();
        if frame.is_reset() {
            counts.close(frame.stream);
        } else if frame.is_head() && frame.stream > counts.latest_stream {
            counts.latest_stream = frame.stream;
            counts.open.insert(frame.stream);
        }

        if frame.is_continued() && !counts.has_continued_head {
            counts.has_continued_head = counts.ticket.try_add(Load::memory(CONTINUED_HEAD_BYTES));
            return counts.has_continued_head;
        }
        if frame.is_data() && is_small(frame.length) && counts.open.contains(&frame.stream) {
            counts.small_frames += 1;
            // The first of each stream is part of that stream's own charge.
            if counts.small_frames > counts.most_small_frames + counts.open.len() {
                counts.most_small_frames += 1;
                return counts.ticket.try_add(Load::memory(SMALL_FRAME_BYTES));
            }
        }
        true
    }

    /// Takes note of a frame that has been written to the caller.
    pub(super) fn written(&self, frame: Frame) {
        if frame.is_last() {
            self.0.borrow_mut().close(frame.stream);
        }
    }

    /// Takes note that a piece of a request's body has been passed on.
    pub(super) fn passed_on(&self, length: usize) {
        let counts = &mut *self.0.borrow_mut();
        counts.small_frames = counts.small_frames.saturating_sub(is_small(length).into());
    }

    /// Charges a new stream with this much, if there is room.
    pub(super) fn charge_stream(
        self: &Rc<Self>,
        account: &Rc<Account>,
        bytes: usize,
    ) -> Option<StreamCharge> {
        let counts = &mut *self.0.borrow_mut();
        counts.is_refusing = true;
        let ticket = account.try_take(Load::memory(bytes))?;
        if counts.charged_streams == counts.most_charged_streams {
            counts
                .ticket
                .try_add(Load::memory(STREAM_SLOT_BYTES))
                .then_some(())?;
            counts.most_charged_streams += 1;
        }
        counts.is_refusing = false;
        counts.charged_streams += 1;
        Some(StreamCharge {
            meter: self.clone(),
            tickets: vec![ticket],
        })
    }

    /// Whether the library has yet to write the end of a stream that we have finished with.
    pub(super) fn has_unwritten(&self) -> bool {
        !self.0.borrow().unwritten.is_empty()
    }

    /// Whether there was no room for the latest stream.
    pub(super) fn is_refusing(&self) -> bool {
        self.0.borrow().is_refusing
    }
}

fn is_small(length: usize) -> bool {
    length < SMALL_FRAME_BYTES
}

impl Counts {
    fn close(&mut self, stream: u32) {
        self.open.remove(&stream);
        if self.open.is_empty() {
            self.small_frames = 0;
        }
        self.release_written();
    }

    /// It is not known which charge is whose, so the oldest go first.
    fn release_written(&mut self) {
        let unwritten = self.open.len().saturating_sub(self.charged_streams);
        self.unwritten
            .drain(..self.unwritten.len().saturating_sub(unwritten));
    }
}

impl StreamCharge {
    /// Adds to it, if there is room.
    pub(super) fn add(&mut self, account: &Rc<Account>, load: Load) -> bool {
        account
            .try_take(load)
            .map(|ticket| self.tickets.push(ticket))
            .is_some()
    }
}

impl Drop for StreamCharge {
    fn drop(&mut self) {
        let counts = &mut *self.meter.0.borrow_mut();
        counts.charged_streams -= 1;
        counts
            .unwritten
            .push_back(std::mem::take(&mut self.tickets));
        counts.release_written();
    }
}
