//! Where to watch.

use kube::Client;

/// An API server, and the namespaces that are served.
#[derive(Clone)]
pub struct Scope {
    /// The API server.
    pub client: Client,
    /// The namespaces. An empty list means the whole cluster.
    pub namespaces: Vec<String>,
}
