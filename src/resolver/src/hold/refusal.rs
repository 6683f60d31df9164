//! Why a caller is not passed on to a pod.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Refusal {
    /// A limit on held callers, memory or open files has been reached.
    Full,
    /// The caller has waited for `wake.hold`, and the start goes on.
    Starting,
    /// No pod could take it in time.
    Timeout,
    /// The wake has already lasted longer than anyone would be held.
    Down,
    /// The ElastiService's mode is Down.
    TurnedOff,
    /// The caller is a pod of the sleeping workload, or of its group.
    Member,
    /// The caller is a forgotten tab, which is trying to reopen its stream.
    ForgottenTab,
    /// The caller is a browser, and is shown the waiting page.
    WaitingPage,
    Malformed,
    HeadTooLarge,
    HeadTooSlow,
    /// The pod took the request, and gave no valid answer.
    BadGateway,
}

impl Refusal {
    /// The refusal's `cause` in the metrics. The waiting page is no failure, and is not counted.
    pub(crate) fn cause(self) -> Option<&'static str> {
        match self {
            Self::Full => Some("overflow"),
            Self::Starting => Some("starting"),
            Self::Timeout => Some("timeout"),
            Self::Down => Some("down"),
            Self::TurnedOff => Some("turned_off"),
            Self::Member => Some("member"),
            Self::ForgottenTab => Some("forgotten_tab"),
            Self::Malformed | Self::HeadTooLarge | Self::HeadTooSlow => Some("bad_request"),
            Self::BadGateway => Some("bad_gateway"),
            Self::WaitingPage => None,
        }
    }
}
