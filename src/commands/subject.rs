//! What the names on a command line stand for: ElastiServices and ElastiGroups.

use super::{
    error::Error,
    kinds::{self, names_kind},
    namespaces::explain_absence,
    session::{Session, call},
};
use clap::Args;
use elasti_crds::{ElastiGroup, ElastiService, GROUP, GroupMember, Mode};
use kube::{ResourceExt, api::ListParams};

#[derive(Args)]
pub(super) struct Names {
    /// ElastiServices, groups or their members. Write group/NAME if an ElastiService has the same name
    #[arg(
        required_unless_present = "all",
        value_name = "NAME",
        value_delimiter = ','
    )]
    names: Vec<String>,
    /// Every group and ElastiService in the namespace
    #[arg(long, conflicts_with = "names")]
    all: bool,
}

pub(super) enum Subject {
    Service(Box<ElastiService>),
    Group(Box<ElastiGroup>),
}

/// A name, perhaps after a kind as kubectl takes it.
#[derive(Clone, Copy)]
pub(super) enum Reference<'a> {
    Any(&'a str),
    Service(&'a str),
    Group(&'a str),
    /// Whichever ElastiService manages this workload or Service.
    Managed {
        kind: &'a str,
        name: &'a str,
    },
}

impl<'a> Reference<'a> {
    pub(super) fn parse(text: &'a str) -> Self {
        match text.split_once('/') {
            None => Self::Any(text),
            Some((kind, name)) if names_kind(kind, kinds::ELASTI_SERVICE) => Self::Service(name),
            Some((kind, name)) if names_kind(kind, kinds::ELASTI_GROUP) => Self::Group(name),
            Some((kind, name)) => Self::Managed { kind, name },
        }
    }

    /// Whether it may mean this ElastiService.
    pub(super) fn matches(self, service: &ElastiService) -> bool {
        let (spec, target) = (&service.spec, &service.spec.scale_target_ref);
        let is_member = service.labels().contains_key(GROUP);
        match self {
            Self::Any(name) if is_member && target.name == name => true,
            Self::Any(name) | Self::Service(name) => service.name_any() == name,
            Self::Group(_) => false,
            Self::Managed { kind, name } if names_kind(kind, kinds::SERVICE) => {
                spec.services().contains(&name)
            }
            Self::Managed { kind, name } => target.name == name && is_kind(kind, &target.kind),
        }
    }

    /// The name of the ElastiService that it may mean.
    pub(super) fn service(self) -> Option<&'a str> {
        match self {
            Self::Any(name) | Self::Service(name) => Some(name),
            Self::Group(_) | Self::Managed { .. } => None,
        }
    }

    /// The name of the group that it may mean.
    pub(super) fn group(self) -> Option<&'a str> {
        match self {
            Self::Any(name) | Self::Group(name) => Some(name),
            Self::Service(_) | Self::Managed { .. } => None,
        }
    }
}

/// A manifest may have its target's kind in the plural, as KubeElasti's do.
fn is_kind(word: &str, kind: &str) -> bool {
    names_kind(word, kind.strip_suffix('s').unwrap_or(kind))
}

/// The names in `web, db`, without the empty one that the comma leaves.
pub(super) fn given(names: &[String]) -> impl Iterator<Item = &str> {
    names
        .iter()
        .map(|name| name.trim())
        .filter(|name| !name.is_empty())
}

impl Names {
    /// What the names stand for in any namespace. With none, that is every group and every ElastiService of one's own.
    pub(super) async fn resolve_everywhere(
        &self,
        session: &Session,
    ) -> Result<Vec<Subject>, Error> {
        let references = Vec::from_iter(given(&self.names).map(Reference::parse));
        let mut groups = session.list_groups(true).await?;
        let mut services = session.list_elasti_services(true).await?;
        if references.is_empty() {
            services.retain(|service| !service.labels().contains_key(GROUP));
        } else {
            groups.retain(|group| {
                references
                    .iter()
                    .any(|name| name.group() == group.metadata.name.as_deref())
            });
            services.retain(|service| references.iter().any(|name| name.matches(service)));
        }
        let groups = groups
            .into_iter()
            .map(|group| Subject::Group(Box::new(group)));
        let subjects = Vec::from_iter(
            groups.chain(
                services
                    .into_iter()
                    .map(|service| Subject::Service(Box::new(service))),
            ),
        );
        match subjects.is_empty() {
            true => Err(Error::NotFound(
                "no namespace has such an ElastiService or group".into(),
            )),
            false => Ok(subjects),
        }
    }

    /// Whether exactly one name was given. Output for scripts is then that one object.
    pub(super) fn is_single(&self) -> bool {
        given(&self.names).count() == 1
    }

    pub(super) async fn resolve(&self, session: &Session) -> Result<Vec<Subject>, Error> {
        let mut subjects = Vec::new();
        for name in given(&self.names) {
            subjects.push(Subject::find(session, name).await?);
        }
        if self.all {
            let groups = session.list_groups(false).await?.into_iter();
            subjects.extend(groups.map(|group| Subject::Group(Box::new(group))));
            let written = ListParams::default().labels(&format!("!{GROUP}"));
            let api = session.elasti_services();
            let services = call("list ElastiServices", api.list(&written))
                .await?
                .into_iter();
            subjects.extend(services.map(|service| Subject::Service(Box::new(service))));
        }
        if subjects.is_empty() {
            let namespace = &session.namespace;
            let missing = format!(
                "namespace {namespace} has no ElastiService or group; `elasti status -A` lists them"
            );
            return Err(explain_absence(session, missing).await);
        }
        Ok(subjects)
    }
}

impl Subject {
    /// An ElastiService of that name, or else a group, or else a group's member.
    pub(super) async fn find(session: &Session, text: &str) -> Result<Self, Error> {
        let reference = Reference::parse(text);
        if let Reference::Managed { .. } = reference {
            let mut services = session.list_elasti_services(false).await?.into_iter();
            if let Some(service) = services.find(|service| reference.matches(service)) {
                return Ok(Self::Service(Box::new(service)));
            }
        }
        if let Some(name) = reference.service() {
            match session.elasti_service(name).await {
                Err(Error::NotFound(_)) => {}
                found => return Ok(Self::Service(Box::new(found?))),
            }
        }
        let groups = session.list_groups(false).await?;
        let name = reference.group();
        if let Some(group) = groups
            .iter()
            .find(|group| group.metadata.name.as_deref() == name)
        {
            return Ok(Self::Group(Box::new(group.clone())));
        }

        let namespace = &session.namespace;
        let members = groups.iter().flat_map(members_of);
        let members: Vec<_> = members
            .filter(|member| match reference {
                Reference::Managed { kind, name } => {
                    member.name == name && names_kind(kind, &member.kind)
                }
                _ => member.name == text,
            })
            .collect();
        let names: Vec<_> = members
            .iter()
            .filter_map(|member| member.elasti_service.as_deref())
            .collect();
        match (
            &names[..],
            members.first().and_then(|member| member.left_out.as_ref()),
        ) {
            ([name], _) => Ok(Self::Service(Box::new(session.elasti_service(name).await?))),
            ([], Some(why)) => Err(Error::NotFound(format!(
                "its group leaves {text} out: {why}"
            ))),
            ([], None) => {
                let missing = match reference {
                    Reference::Managed { .. } => {
                        format!("no ElastiService in namespace {namespace} manages {text}")
                    }
                    _ => format!(
                        "there is no ElastiService {text} in namespace {namespace}, and no such group"
                    ),
                };
                Err(
                    explain_absence(session, format!("{missing}; `elasti status -A` lists them"))
                        .await,
                )
            }
            _ => Err(Error::NotFound(format!(
                "{text} could mean {}; write one",
                names.join(" or ")
            ))),
        }
    }

    pub(super) fn namespace(&self) -> String {
        match self {
            Self::Service(service) => service.namespace(),
            Self::Group(group) => group.namespace(),
        }
        .unwrap_or_default()
    }

    pub(super) fn name(&self) -> String {
        match self {
            Self::Service(service) => service.name_any(),
            Self::Group(group) => format!("group/{}", group.name_any()),
        }
    }

    /// The subject's `spec.mode`.
    pub(super) fn mode_in_spec(&self) -> Option<Mode> {
        match self {
            Self::Service(service) => service.spec.mode,
            Self::Group(group) => group.spec.mode,
        }
    }

    /// The mode in force.
    pub(super) fn mode(&self) -> Mode {
        let annotations = match self {
            Self::Service(service) => service.annotations(),
            Self::Group(group) => group.annotations(),
        };
        elasti_crds::mode_in_force(
            elasti_crds::annotated_mode(annotations),
            self.mode_in_spec(),
        )
    }

    /// The names of its ElastiServices. Of a group's, only those of the members that pass a test.
    pub(super) fn elasti_services(
        &self,
        test: impl Fn(&GroupMember) -> bool,
    ) -> Result<Vec<String>, Error> {
        let group = match self {
            Self::Service(service) => return Ok(vec![service.name_any()]),
            Self::Group(group) => group,
        };
        if members_of(group)
            .iter()
            .all(|member| member.elasti_service.is_none())
        {
            let name = self.name();
            return Err(Error::Unmet(format!(
                "{name} has no members; `elasti why {name}` says why"
            )));
        }
        let members = members_of(group)
            .iter()
            .filter(|member| member.left_out.is_none() && test(member));
        Ok(members
            .filter_map(|member| member.elasti_service.clone())
            .collect())
    }
}

/// The workloads that a group's status lists, with those that it leaves out.
pub(super) fn members_of(group: &ElastiGroup) -> &[GroupMember] {
    group.status.as_ref().map_or(&[], |status| &status.members)
}
