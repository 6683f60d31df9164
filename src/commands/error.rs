//! Why a command did not succeed.

/// Each kind has its own exit code; 2 is for a wrong command line.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Failed(String),
    /// The command worked, but the workload is not as it should be.
    #[error("{0}")]
    Unmet(String),
    #[error("{0}")]
    NotFound(String),
}

impl Error {
    pub fn code(&self) -> u8 {
        match self {
            Self::Failed(_) => 1,
            Self::Unmet(_) => 3,
            Self::NotFound(_) => 4,
        }
    }
}
