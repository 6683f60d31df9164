//! What is known of `spec.template` and its objects. The template itself is never kept.

/// The facts about an ElastiService's template.
#[derive(Clone, Copy, Debug, Default)]
pub struct Template<'a> {
    /// The installation runs templates.
    pub is_enabled: bool,
    /// The spec has one.
    pub is_set: bool,
    /// It has had one, and the objects of that have not been let go.
    pub may_own_objects: bool,
    /// The managed workload is one of those.
    pub owns_workload: bool,
    /// The spec or the objects have changed since the last try, or it is time to try again.
    pub is_due: bool,
    /// How this actor's last try for the objects that the spec names has ended.
    pub result: Option<TemplateResult<'a>>,
}

/// How a try to apply a template has ended. Unless an object is foreign, none is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TemplateResult<'a> {
    /// The objects are as it says.
    Applied,
    /// The spec names new objects, and the former ones have not been deleted yet.
    Replacing {
        /// Callers still depend on the former pods, since the new ones are not ready.
        awaits_pods: bool,
    },
    /// It is not yet known whether the admission policy has admitted it.
    Waiting,
    /// An object has the name of one of them, and was not made by this ElastiService.
    Foreign {
        /// Its kind.
        kind: &'a str,
        /// Its name.
        name: &'a str,
    },
    /// The admission policy does not exist.
    NoPolicy,
    /// It was stored while that was so.
    NotAdmitted,
    /// It cannot be made into objects, or the API server refuses those.
    Refused {
        /// The cause.
        why: &'a str,
    },
}
