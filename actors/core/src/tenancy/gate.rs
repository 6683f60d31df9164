//! When the resolvers are put behind NetworkPolicies, and in which order, so that no caller is shut out.
//!
//! The first policy that selects a pod closes every port that it does not name. So the policies for
//! the namespaces cannot be written one at a time, or deleted so, while the resolvers have callers.
//! One more policy, the *gate*, admits everyone for as long as that takes.
//!
//! ```text
//!         some port is restricted          every namespace has its policy
//! Absent ─────────────────────────▶ Open ─────────────────────────────────▶ Closed
//!        ◀─────────────────────────      ◀─────────────────────────────────
//!         no namespace has a policy        no port is restricted
//! ```

/// The state of the gate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Gate {
    /// No policy of ours selects the resolvers.
    Absent,
    /// The gate admits everyone, to every port.
    Open,
    /// The gate admits only to the resolvers' own ports. The namespaces' policies open the rest.
    Closed,
}

/// What the gate depends on.
#[derive(Clone, Copy, Debug)]
pub struct GateFacts {
    /// The stored gate.
    pub gate: Gate,
    /// Some port of the resolvers must not admit everyone.
    pub any_restricted: bool,
    /// Every namespace has been looked at, so that `any_restricted` is not false for lack of looking.
    pub all_seen: bool,
    /// Some other policy of ours selects the resolvers.
    pub is_isolated: bool,
    /// Every namespace's policy is as [`GateFacts::wants_policies`] says, and has been for long enough
    /// that the network plugin enforces it.
    pub is_settled: bool,
}

impl GateFacts {
    fn is_needed(&self) -> bool {
        self.any_restricted || !self.all_seen
    }

    /// Whether each namespace should have its policy.
    pub fn wants_policies(&self) -> bool {
        match self.gate {
            Gate::Absent => self.is_isolated,
            Gate::Open => self.is_needed(),
            Gate::Closed => true,
        }
    }

    /// What the gate should be now.
    pub fn next(&self) -> Gate {
        match self.gate {
            // Someone has deleted it. To open it would let anyone in.
            Gate::Absent if self.is_isolated => Gate::Closed,
            Gate::Absent if self.any_restricted => Gate::Open,
            Gate::Open if self.is_settled && self.any_restricted => Gate::Closed,
            Gate::Open if self.is_settled && !self.is_needed() && !self.is_isolated => Gate::Absent,
            Gate::Closed if !self.is_needed() => Gate::Open,
            unchanged => unchanged,
        }
    }
}
