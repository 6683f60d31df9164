//! The buffers between a caller and a pod. Left to itself, the kernel lets each of the four grow to
//! megabytes, and charges them to our container.
//!
//! So each is given a fixed size, and all are charged before the pod is dialled. The first few
//! transfers get wide buffers and full speed. A crowd gets narrow ones, so that many fit.

use crate::{
    admission::{Account, Load, Ticket},
    socket::{self, BufferSizes, UNREAD_BYTES},
};
use std::{io, net::SocketAddr, rc::Rc};
use tokio::net::TcpStream;

/// The socket to the pod, and the state of an exchange.
const FIXED_BYTES: usize = 6 << 10;
/// The HTTP/2 library's own buffers for a connection to a pod, and those of its first stream.
const H2_BYTES: usize = (64 + 96) << 10;

/// What a transfer has to carry.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Traffic {
    /// A small request that has arrived in full, and its answer.
    Download,
    /// Any amount, both ways.
    BothWays,
    /// The same, inside HTTP/2.
    H2,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Width {
    Wide,
    Medium,
    Narrow,
}

impl Width {
    fn sizes(self) -> BufferSizes {
        match self {
            Self::Wide => BufferSizes::WIDE,
            Self::Medium => BufferSizes::MEDIUM,
            Self::Narrow => BufferSizes::NARROW,
        }
    }

    /// The most memory that a transfer can take.
    fn load(self, traffic: Traffic) -> Load {
        // One way has a receive buffer, a piece in our hands, and a send buffer.
        let sizes = self.sizes();
        let one_way = sizes.kernel + sizes.piece + sizes.most_unsent();
        let both_ways = 2 * one_way + UNREAD_BYTES.saturating_sub(sizes.kernel);
        Load::pod_connection(
            FIXED_BYTES
                + match traffic {
                    Traffic::Download => one_way + BufferSizes::NARROW.kernel,
                    Traffic::BothWays => both_ways,
                    Traffic::H2 => both_ways + H2_BYTES,
                },
        )
    }
}

/// The buffers of one transfer. They are charged until this is dropped.
pub(crate) struct Buffers {
    width: Width,
    traffic: Traffic,
    _ticket: Ticket,
}

impl Buffers {
    /// The widest that there is room for.
    pub(crate) fn try_take(account: &Rc<Account>, traffic: Traffic) -> Option<Self> {
        let with_parts = [(Width::Wide, 12), (Width::Medium, 5), (Width::Narrow, 1)];
        with_parts.into_iter().find_map(|(width, parts)| {
            let load = width.load(traffic);
            let is_modest = account.budget.transfers_stay_below(parts, load.bytes());
            let ticket = is_modest.then(|| account.try_take(load))??;
            Some(Self {
                width,
                traffic,
                _ticket: ticket,
            })
        })
    }

    /// The least that a transfer needs.
    pub(crate) fn smallest_load(traffic: Traffic) -> Load {
        Width::Narrow.load(traffic)
    }

    /// How much to read or write at a time.
    pub(crate) fn piece(&self) -> usize {
        self.width.sizes().piece
    }

    pub(crate) fn is_wide(&self) -> bool {
        self.width == Width::Wide
    }

    pub(crate) fn can_carry(&self, traffic: Traffic) -> bool {
        traffic == Traffic::Download || traffic == self.traffic
    }

    /// Waits until a caller has been sent all that its socket holds, and narrows that again.
    pub(crate) async fn release(self, caller: &TcpStream) {
        socket::flush(caller).await;
        if self.width != Width::Narrow {
            let _ = socket::set_sizes(&caller.into(), UNREAD_BYTES, BufferSizes::NARROW);
        }
    }

    /// Connects to a pod.
    pub(crate) async fn dial(&self, address: SocketAddr) -> io::Result<TcpStream> {
        let send = match self.traffic {
            Traffic::Download => BufferSizes::NARROW,
            Traffic::BothWays | Traffic::H2 => self.width.sizes(),
        };
        socket::dial_with(address, self.width.sizes().kernel, send).await
    }

    /// Gives the caller's socket its sizes.
    pub(crate) fn widen(&self, caller: &TcpStream) {
        let sizes = self.width.sizes();
        let receive = match self.traffic {
            Traffic::Download => UNREAD_BYTES,
            Traffic::BothWays | Traffic::H2 => sizes.kernel.max(UNREAD_BYTES),
        };
        if self.width != Width::Narrow {
            // It fails only for a connection that has failed, which the next read or write shows.
            let _ = socket::set_sizes(&caller.into(), receive, sizes);
        }
    }
}
