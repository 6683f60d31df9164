//! The two resources that a pod can give back.

use std::{
    fmt,
    ops::{Index, IndexMut},
};

/// The most requests of one workload that are lowered, counting each pod, container and resource.
pub const MAX_REQUESTS: usize = 256;

/// What a pod can give back. Kubernetes accepts or refuses a resize as a whole, so each is written by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Resource {
    /// In millicores.
    Cpu,
    /// In bytes.
    Memory,
}

/// An amount of each resource.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Amounts {
    /// CPU.
    pub millicores: u64,
    /// Memory.
    pub bytes: u64,
}

impl Resource {
    /// Both, with the one that matters most to a caller first.
    pub const ALL: [Self; 2] = [Self::Cpu, Self::Memory];

    /// Its key among a container's requests.
    pub fn key(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::Memory => "memory",
        }
    }
}

impl fmt::Display for Resource {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Cpu => "CPU",
            Self::Memory => "memory",
        })
    }
}

impl Index<Resource> for Amounts {
    type Output = u64;

    fn index(&self, resource: Resource) -> &u64 {
        match resource {
            Resource::Cpu => &self.millicores,
            Resource::Memory => &self.bytes,
        }
    }
}

impl IndexMut<Resource> for Amounts {
    fn index_mut(&mut self, resource: Resource) -> &mut u64 {
        match resource {
            Resource::Cpu => &mut self.millicores,
            Resource::Memory => &mut self.bytes,
        }
    }
}
