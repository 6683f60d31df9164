//! What the names on a command line stand for: ElastiServices and ElastiGroups.

use super::{
    error::Error,
    session::{Session, call},
};
use clap::Args;
use elasti_crds::{ElastiGroup, ElastiService, GROUP, GroupMember, Mode};
use kube::{ResourceExt, api::ListParams};

#[derive(Args)]
pub(super) struct Names {
    /// ElastiServices, groups or their members. Write group/NAME if an ElastiService has the same name
    #[arg(required_unless_present = "all", value_name = "NAME")]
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
}

impl<'a> Reference<'a> {
    pub(super) fn parse(text: &'a str) -> Result<Self, Error> {
        let Some((kind, name)) = text.split_once('/') else {
            return Ok(Self::Any(text));
        };
        let kind = kind.split('.').next().unwrap_or_default().to_lowercase();
        match kind.as_str() {
            "els" | "elastiservice" | "elastiservices" => Ok(Self::Service(name)),
            "elg" | "group" | "groups" | "elastigroup" | "elastigroups" => Ok(Self::Group(name)),
            _ => Err(Error::NotFound(format!(
                "{text} is no ElastiService or group; write {name} alone, els/{name} or group/{name}"
            ))),
        }
    }

    /// The name of the ElastiService that it may mean.
    pub(super) fn service(self) -> Option<&'a str> {
        match self {
            Self::Any(name) | Self::Service(name) => Some(name),
            Self::Group(_) => None,
        }
    }

    /// The name of the group that it may mean.
    pub(super) fn group(self) -> Option<&'a str> {
        match self {
            Self::Any(name) | Self::Group(name) => Some(name),
            Self::Service(_) => None,
        }
    }
}

impl Names {
    /// Whether exactly one name was given. Output for scripts is then that one object.
    pub(super) fn is_single(&self) -> bool {
        self.names.len() == 1
    }

    pub(super) async fn resolve(&self, session: &Session) -> Result<Vec<Subject>, Error> {
        let mut subjects = Vec::new();
        for name in &self.names {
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
            return Err(Error::NotFound(format!(
                "namespace {namespace} has no ElastiService or group; `elasti status -A` lists them"
            )));
        }
        Ok(subjects)
    }
}

impl Subject {
    /// An ElastiService of that name, or else a group, or else a group's member.
    pub(super) async fn find(session: &Session, text: &str) -> Result<Self, Error> {
        let reference = Reference::parse(text)?;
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
        let members: Vec<_> = members.filter(|member| member.name == text).collect();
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
            ([], None) => Err(Error::NotFound(format!(
                "there is no ElastiService {text} in namespace {namespace}, and no such group; \
                 `elasti status -A` lists them"
            ))),
            _ => Err(Error::NotFound(format!(
                "{text} could mean {}; write one",
                names.join(" or ")
            ))),
        }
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
