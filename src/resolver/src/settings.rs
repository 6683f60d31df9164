//! What an ElastiService's spec and status tell the resolver.

use crate::admission::{Account, ExpressionShare};
use elasti_crds::{
    Mode, Phase,
    rules::{ProbeRule, Rules},
};
use elasti_watch::ElastiService;
use k8s_openapi::jiff::Timestamp;
use std::{net::IpAddr, rc::Rc, time::Duration};

pub(crate) struct Settings {
    /// The ElastiService, for as long as it manages the Service.
    pub(crate) object: Option<Rc<ElastiService>>,
    rules: RuleState,
    /// How long a caller is held.
    pub(crate) timeout: Duration,
    /// `wake.hold`, unless that is longer.
    pub(crate) hold: Option<Duration>,
    pub(crate) waiting_page: bool,
    pub(crate) ignores_scrapes: bool,
    pub(crate) ignores_bots: bool,
    ignores_monitors: bool,
}

/// The probe rules of a spec.
#[derive(Clone)]
enum RuleState {
    None,
    Compiled(Rc<ChargedRules>),
    /// There is no room for their regular expressions.
    Skipped,
}

struct ChargedRules {
    rules: Rules,
    _share: ExpressionShare,
}

impl RuleState {
    fn compile(specs: &[ProbeRule], account: &Account) -> Self {
        let compiled = Rules::compile(specs);
        if compiled.rules.is_empty() {
            return Self::None;
        }
        let service = account.metrics.service();
        match ExpressionShare::try_take(&account.budget, service, compiled.expression_bytes) {
            Some(share) => Self::Compiled(Rc::new(ChargedRules {
                rules: compiled.rules,
                _share: share,
            })),
            None => Self::Skipped,
        }
    }
}

impl Settings {
    pub(crate) fn unmanaged(default_timeout: Duration) -> Self {
        Self {
            object: None,
            rules: RuleState::None,
            timeout: default_timeout,
            hold: None,
            waiting_page: false,
            ignores_scrapes: true,
            ignores_bots: false,
            ignores_monitors: false,
        }
    }

    /// The settings for a newer version of the object. Rules that have not changed are not compiled
    /// again, unless they were skipped.
    pub(crate) fn updated(
        &self,
        object: Rc<ElastiService>,
        default_timeout: Duration,
        account: &Account,
    ) -> Self {
        let spec = object.spec.as_ref().ok();
        let old_spec = self.object.as_ref().and_then(|old| old.spec.as_ref().ok());
        let rules = match (spec, old_spec) {
            (Some(new), Some(old))
                if new.probe_response == old.probe_response && !self.rules_are_skipped() =>
            {
                self.rules.clone()
            }
            (Some(new), _) => RuleState::compile(&new.probe_response, account),
            (None, _) => RuleState::None,
        };

        let wake = spec.and_then(|spec| spec.wake.clone()).unwrap_or_default();
        let ignore = wake.ignore.unwrap_or_default();
        let timeout = spec
            .and_then(|spec| spec.wake_timeout())
            .unwrap_or(default_timeout);
        Self {
            rules,
            timeout,
            hold: spec
                .and_then(|spec| spec.wake_hold())
                .filter(|hold| *hold <= timeout),
            ignores_scrapes: ignore.scrapes.unwrap_or(true),
            ignores_bots: ignore.bots.unwrap_or(false),
            ignores_monitors: spec.is_some_and(|spec| spec.ignores_monitors(&object.status)),
            waiting_page: wake.waiting_page.unwrap_or(false),
            object: Some(object),
        }
    }

    pub(crate) fn phase(&self) -> Option<Phase> {
        self.object.as_ref()?.status.phase
    }

    pub(crate) fn is_in_application(&self) -> bool {
        self.object
            .as_ref()
            .is_some_and(|object| object.status.in_application)
    }

    /// Whether the operator has found a caller to be a pod of the sleeping workload, or of its group.
    pub(crate) fn refuses(&self, caller: IpAddr) -> bool {
        let mut refused = self
            .object
            .iter()
            .flat_map(|object| &object.status.refused_callers);
        refused.any(|address| *address == caller.to_canonical())
    }

    /// Whether well-known monitors are told that all is well. During an outage that would hide it.
    pub(crate) fn answers_monitors(&self) -> bool {
        self.ignores_monitors && !self.is_outage() && !self.is_turned_off()
    }

    /// Whether its mode is Down.
    pub(crate) fn is_turned_off(&self) -> bool {
        let object = self.object.as_ref();
        object.is_some_and(|object| object.mode() == Mode::Down)
    }

    /// The probe rules, if there are any that may answer. During an outage they would hide it.
    pub(crate) fn active_rules(&self) -> Option<&Rules> {
        match &self.rules {
            RuleState::Compiled(charged) if !self.is_outage() => Some(&charged.rules),
            _ => None,
        }
    }

    /// Whether the workload has lost its pods, or has failed to start, and not just gone to sleep.
    pub(crate) fn is_outage(&self) -> bool {
        let Some(status) = self.object.as_ref().map(|object| &object.status) else {
            return false;
        };
        status.wake.as_ref().is_some_and(|wake| wake.outage)
            || status.failed_start.is_some()
            || self.wake_is_overdue()
    }

    pub(crate) fn rules_are_skipped(&self) -> bool {
        matches!(self.rules, RuleState::Skipped)
    }

    /// Whether a start has failed for a cause that its pods have shown, and is not just slow.
    pub(crate) fn start_is_failing(&self) -> bool {
        let failed = self
            .object
            .as_ref()
            .and_then(|object| object.status.failed_start.as_ref());
        failed.is_some_and(|failed| failed.message.is_some())
    }

    /// How long the wake has lasted, if there is one. Its start is recorded in whole seconds, rounded down.
    pub(crate) fn waking_for(&self) -> Option<Duration> {
        let status = &self.object.as_ref()?.status;
        let since = status
            .phase_since
            .as_ref()
            .filter(|_| status.phase == Some(Phase::Waking))?;
        Timestamp::now().duration_since(since.0).try_into().ok()
    }

    /// How long the wake before this one took.
    pub(crate) fn last_wake_seconds(&self) -> Option<u64> {
        self.object
            .as_ref()?
            .status
            .last_wake_seconds()?
            .try_into()
            .ok()
    }

    /// Whether a wake has already lasted longer than anyone would be held.
    pub(crate) fn wake_is_overdue(&self) -> bool {
        self.waking_for() > Some(self.timeout + Duration::from_secs(1))
    }
}
