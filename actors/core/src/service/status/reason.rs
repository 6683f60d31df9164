//! The reasons of the `Asleep` condition, and their wording. Scripts read the names: change none.

/// Why a workload is in its phase.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reason {
    /// No workload is managed.
    Unmanaged,
    /// The workload is being handed back to its owner.
    Leaving,
    /// The workload is missing or unreadable.
    NoTarget,
    /// A Service is missing.
    NoService,
    /// A Service cannot be intercepted.
    UnsupportedService,
    /// A Service that the spec does not name would refuse its callers.
    UnlistedService,
    /// Nothing shows that a caller could wake its group.
    NoEntrance,
    /// A sleep would lose data.
    DataAtRisk,
    /// The spec lets it doze, and go no deeper.
    KeepsPods,
    /// No resolver could take its traffic.
    NoResolver,
    /// A resolver could not connect to its pods.
    PodsUnreachable,
    /// KEDA cannot be paused.
    KedaNotPausable,
    /// The workload has to be up, whatever the triggers say.
    KeepAwake(KeepAwake),
    /// A caller is waiting.
    Request,
    /// Another ElastiService that is in use needs it.
    Needed,
    /// A pod of its own application is calling it.
    PeerCall,
    /// Something that needs it has to sleep first.
    DependentsAwake,
    /// The workload's owner has suspended it.
    Suspended,
    /// A trigger is busy.
    TriggerBusy,
    /// One of its pods is working, with no caller.
    Working,
    /// A trigger has no usable answer.
    TriggerUnknown,
    /// The triggers have not been read yet.
    TriggersUnread,
    /// The workload has no triggers.
    NoTriggers,
    /// The workload has been idle for less than the cooldown.
    Cooldown,
    /// Something keeps undoing its sleep, so the next one is put off.
    ScaleFight,
    /// A caller keeps ending its sleep at once, so the next one is put off.
    WakeLoop,
    /// A connection still runs through a resolver.
    OpenConnection,
    /// The API server has been away, and proxies may not have caught up.
    AfterOutage,
    /// Some of its pods are of an earlier revision.
    RolloutUnfinished,
    /// The workload has been idle for the whole cooldown.
    Idle,
    /// A dozing pod has been taken away.
    Evicted,
    /// Someone asked for it to sleep.
    SleepAsked,
    /// Someone had it sleep although a trigger is busy.
    SleepForced,
    /// A Job is running in its group's namespace.
    JobRunning,
    /// The mode is DryRun, and it would be asleep otherwise.
    WouldSleep,
    /// The mode is Paused.
    Paused,
    /// The mode is Down.
    Down,
    /// The workload is at zero replicas, and nothing wants it.
    AtZero,
    /// Someone else scaled it up.
    ScaledUp,
    /// The workload lost its ready pods without having been asleep.
    NoReadyPod,
}

/// A reason for which the workload has to be up, whatever the triggers say.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum KeepAwake {
    /// The time is in `awakeHours`, or so near that the workload has to start.
    AwakeHours,
    /// The time is outside `enabledPeriod`.
    OutsidePeriod,
    /// Someone asked for it, with the `awake-until` annotation.
    Requested,
    /// The spec cannot be followed.
    InvalidSpec,
    /// The ElastiService, or an object that it depends on, is over a limit.
    OverLimit,
    /// The resolvers' NetworkPolicies cannot be made to admit its callers.
    PolicyNotMirrored,
    /// The workload is to take over from the Deployment that its template made before.
    Replacing,
}

impl Reason {
    /// The condition's `reason`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Unmanaged => "Unmanaged",
            Self::Leaving => "Leaving",
            Self::NoTarget => "NoTarget",
            Self::NoService => "NoService",
            Self::UnsupportedService => "UnsupportedService",
            Self::UnlistedService => "UnlistedService",
            Self::DataAtRisk => "DataAtRisk",
            Self::NoEntrance => "NoEntrance",
            Self::KeepsPods => "KeepsPods",
            Self::Evicted => "Evicted",
            Self::NoResolver => "NoResolver",
            Self::PodsUnreachable => "PodsUnreachable",
            Self::KedaNotPausable => "KedaNotPausable",
            Self::KeepAwake(KeepAwake::OutsidePeriod) => "OutsidePeriod",
            Self::KeepAwake(KeepAwake::AwakeHours) => "AwakeHours",
            Self::KeepAwake(KeepAwake::Requested) => "KeptAwake",
            Self::KeepAwake(KeepAwake::InvalidSpec) => "InvalidSpec",
            Self::KeepAwake(KeepAwake::OverLimit) => "OverLimit",
            Self::KeepAwake(KeepAwake::PolicyNotMirrored) => "PolicyNotMirrored",
            Self::KeepAwake(KeepAwake::Replacing) => "Replacing",
            Self::Request => "Request",
            Self::Needed => "Needed",
            Self::PeerCall => "PeerCall",
            Self::DependentsAwake => "DependentsAwake",
            Self::Suspended => "Suspended",
            Self::TriggerBusy => "TriggerBusy",
            Self::Working => "Working",
            Self::TriggerUnknown => "TriggerUnknown",
            Self::TriggersUnread => "Starting",
            Self::NoTriggers => "NoTriggers",
            Self::Cooldown => "Cooldown",
            Self::ScaleFight => "ScaleFight",
            Self::WakeLoop => "WakeLoop",
            Self::OpenConnection => "OpenConnection",
            Self::RolloutUnfinished => "RolloutUnfinished",
            Self::AfterOutage => "AfterOutage",
            Self::Idle => "Idle",
            Self::SleepAsked => "SleepAsked",
            Self::SleepForced => "SleepForced",
            Self::JobRunning => "JobRunning",
            Self::WouldSleep => "WouldSleep",
            Self::Paused => "Paused",
            Self::Down => "Down",
            Self::AtZero => "AtZero",
            Self::ScaledUp => "ScaledUp",
            Self::NoReadyPod => "NoReadyPod",
        }
    }

    /// The start of the condition's `message`.
    pub fn meaning(self) -> &'static str {
        match self {
            Self::Unmanaged => "nothing is managed; see the Ready condition",
            Self::Leaving => "the workload is being woken and handed back",
            Self::NoTarget => "the workload cannot be found; see the Ready condition",
            Self::NoService => "without its Service nothing could wake it",
            Self::UnsupportedService => {
                "the Service's traffic cannot be held; see the Ready condition"
            }
            Self::UnlistedService => {
                "another Service's callers would be refused; see the Ready condition"
            }
            Self::NoEntrance => {
                "nothing shows that a caller could wake its group; see the group's Ready condition"
            }
            Self::DataAtRisk => "a sleep would lose data; see the Ready condition",
            Self::NoResolver => "no resolver could hold its callers; see the Ready condition",
            Self::PodsUnreachable => "a resolver could not reach its pods; see the Ready condition",
            Self::KedaNotPausable => "KEDA cannot be paused; see the Ready condition",
            Self::KeepAwake(KeepAwake::OutsidePeriod) => {
                "it may sleep only inside spec.enabledPeriod"
            }
            Self::KeepAwake(KeepAwake::AwakeHours) => "it is kept awake for spec.awakeHours",
            Self::KeepAwake(KeepAwake::Requested) => "someone asked for it to be awake",
            Self::KeepAwake(KeepAwake::InvalidSpec) => {
                "the spec cannot be followed; see the Ready condition"
            }
            Self::KeepAwake(KeepAwake::OverLimit) => "it is over a limit; see the Ready condition",
            Self::KeepAwake(KeepAwake::PolicyNotMirrored) => {
                "its callers might not reach the resolvers; see the Ready condition"
            }
            Self::KeepAwake(KeepAwake::Replacing) => {
                "it is taking over from the Deployment that the spec named before"
            }
            Self::Request => "a caller woke it",
            Self::Needed => "something that needs it, or is in its group, is in use",
            Self::PeerCall => "a pod of its own application is calling it",
            Self::DependentsAwake => {
                "it sleeps once everything that needs it, or sleeps before it, has no pods left"
            }
            Self::Suspended => {
                "someone else has stopped it, so it is left alone until they resume it"
            }
            Self::TriggerBusy => "a trigger is busy",
            Self::Working => "one of its pods is working",
            Self::TriggerUnknown => "a trigger has no usable answer, and unknown is never idle",
            Self::TriggersUnread => "the triggers have not been read yet",
            Self::NoTriggers => {
                "with no triggers it is woken, but never put to sleep; add one to spec.triggers"
            }
            Self::Cooldown => {
                "it is idle, and sleeps once it has been so for the whole cooldownPeriod"
            }
            Self::ScaleFight => "something keeps undoing its sleep; see the Ready condition",
            Self::WakeLoop => "a caller keeps ending its sleep at once; see the Ready condition",
            Self::OpenConnection => {
                "a connection through a resolver keeps it awake, until that closes or has carried \
                 nothing for as long as the Helm value quietConnectionTime says"
            }
            Self::RolloutUnfinished => {
                "its rollout is unfinished, paused or stalled, and a wake would start only the new \
                 revision; it can sleep once the rollout has ended or been undone"
            }
            Self::AfterOutage => {
                "the API server has been away, and proxies get two minutes to catch up"
            }
            Self::Idle => "it has been idle for the whole cooldownPeriod",
            Self::KeepsPods => "it keeps its pods, since spec.sleep.depth is Doze",
            Self::Evicted => {
                "a dozing pod has been taken away, so it sleeps in place of starting another"
            }
            Self::SleepAsked => "someone asked for it to sleep",
            Self::SleepForced => {
                "someone forced it to sleep, and its triggers wake it only once they have been idle"
            }
            Self::JobRunning => "a Job is running in its namespace",
            Self::WouldSleep => "it would be asleep now",
            Self::Paused => "it is left alone while its mode is Paused; `elasti resume` ends that",
            Self::Down => {
                "it is kept at zero and its callers are refused while its mode is Down; \
                 `elasti resume` ends that"
            }
            Self::AtZero => "it has no replicas, and the next caller wakes it",
            Self::ScaledUp => "someone else scaled it up",
            Self::NoReadyPod => "it has replicas but no ready pod, and callers are held",
        }
    }
}
