//! Whether a sleep would lose a workload's data, and whether it may sleep all the same.
//!
//! This one rule serves groups, hand-written ElastiServices, `elasti init` and `elasti run`.

mod stores;

use std::fmt;
use stores::{is_data_path, is_proxy, store_by_image, store_by_port};

/// What a workload's spec says about where it keeps its data.
#[derive(Clone, Debug, Default)]
pub struct StorageSpec {
    /// The workload is a StatefulSet.
    pub is_stateful_set: bool,
    /// The workload has claim templates, and `whenScaled: Delete`.
    pub deletes_claims: bool,
    /// The workload has a claim template, or its pods have a volume that outlives them.
    pub has_persistent_volume: bool,
    /// The workload's pods' containers, with their sidecars.
    pub containers: Vec<Container>,
}

/// One container of a pod template.
#[derive(Clone, Debug, Default)]
pub struct Container {
    /// The container's image, as the template names it.
    pub image: String,
    /// The container's `command` and `args`, joined by spaces.
    pub command_line: String,
    /// The numbers of the ports that it declares.
    pub ports: Vec<u16>,
    /// Where it may write to a volume that outlives its pod.
    pub persistent_paths: Vec<String>,
    /// Where it may write to one that does not, such as an `emptyDir`.
    pub scratch_paths: Vec<String>,
}

/// The little that is kept of a [`StorageSpec`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Storage {
    /// A sleep would lose nothing that the spec shows.
    #[default]
    Safe,
    /// Nothing that its pods write outlives them. A Service's port may yet show it to be a store.
    Ephemeral,
    /// A sleep would lose something.
    AtRisk(DataRisk),
}

/// What a sleep would lose.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DataRisk {
    /// Kubernetes deletes the claims of a StatefulSet that has `whenScaled: Delete`.
    ClaimsDeleted,
    /// The workload runs this store, with no persistent volume.
    Store(&'static str),
    /// A folder that usually holds data is on a volume that goes with the pod.
    ScratchData,
    /// The workload is a StatefulSet with no persistent volume.
    NoVolume,
}

/// Whether a workload's owner accepts that a sleep loses its data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Consent {
    /// Nobody has chosen this workload, or `discardData` is false.
    Withheld,
    /// Someone has written an ElastiService for it, and so has chosen to stop its pods.
    #[default]
    Implied,
    /// `discardData` is true.
    Given,
}

impl StorageSpec {
    /// Sums it up.
    pub fn judge(&self) -> Storage {
        let has_proxy = self
            .containers
            .iter()
            .any(|container| is_proxy(&container.image));
        if self.deletes_claims {
            Storage::AtRisk(DataRisk::ClaimsDeleted)
        } else if let Some(risk) = self.containers.iter().find_map(Container::risk) {
            Storage::AtRisk(risk)
        } else if self.has_persistent_volume {
            Storage::Safe
        } else if self.is_stateful_set {
            Storage::AtRisk(DataRisk::NoVolume)
        } else if has_proxy || self.containers.is_empty() {
            Storage::Safe
        } else {
            Storage::Ephemeral
        }
    }
}

impl Container {
    fn risk(&self) -> Option<DataRisk> {
        let has_data_path = |paths: &[String]| paths.iter().any(|path| is_data_path(path));
        let by_port = || self.ports.iter().copied().find_map(store_by_port);
        let store = store_by_image(&self.image, &self.command_line)
            .or_else(|| by_port().filter(|_| !is_proxy(&self.image)))
            .map(DataRisk::Store);
        if has_data_path(&self.persistent_paths) {
            None
        } else if has_data_path(&self.scratch_paths) {
            store.or(Some(DataRisk::ScratchData))
        } else {
            store.filter(|_| self.persistent_paths.is_empty())
        }
    }
}

impl Storage {
    /// What a sleep would lose, given the ports of the Services that select the workload.
    pub fn risk(self, service_ports: impl IntoIterator<Item = u16>) -> Option<DataRisk> {
        match self {
            Self::Safe => None,
            Self::Ephemeral => service_ports
                .into_iter()
                .find_map(store_by_port)
                .map(DataRisk::Store),
            Self::AtRisk(risk) => Some(risk),
        }
    }
}

impl Consent {
    /// What `sleep.discardData` says. Nobody has chosen the workload of an ElastiService that a group has written.
    pub fn of(discards_data: Option<bool>, is_in_group: bool) -> Self {
        match discards_data {
            Some(true) => Self::Given,
            None if !is_in_group => Self::Implied,
            _ => Self::Withheld,
        }
    }

    /// Whether the workload may sleep. To stop a pod is to lose what only that pod holds, but
    /// nobody expects it to delete a volume claim.
    pub fn covers(self, risk: DataRisk) -> bool {
        match self {
            Self::Withheld => false,
            Self::Implied => risk != DataRisk::ClaimsDeleted,
            Self::Given => true,
        }
    }
}

/// The cause and the loss, worded to follow the workload's name, or "it".
impl fmt::Display for DataRisk {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ClaimsDeleted => {
                out.write_str("has whenScaled: Delete, so a sleep deletes its volume claims")
            }
            Self::Store(store) => write!(
                out,
                "looks like {store} with no persistent volume for its data, so a sleep empties it"
            ),
            Self::ScratchData => out.write_str(
                "has a data folder on no persistent volume, so a sleep empties that folder",
            ),
            Self::NoVolume => {
                out.write_str("has no persistent volume, so a sleep may lose its data")
            }
        }
    }
}
