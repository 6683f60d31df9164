//! Lists pods. They are never watched: that would cost more memory than everything else together.

use super::client::{ApiClient, Error};
use k8s_openapi::api::core::v1::Pod;
use kube::api::{ListParams, ObjectList};

const PAGE_SIZE: u32 = 16;

/// The pods of one workload that have not ended.
pub(crate) struct PodQuery {
    pub(crate) namespace: String,
    pub(crate) label_selector: String,
}

impl PodQuery {
    /// The first few.
    pub(crate) async fn first_page(&self, client: &ApiClient) -> Result<Vec<Pod>, Error> {
        Ok(self.page(client, None).await?.items)
    }

    /// Visits them all, with only a few in memory at a time.
    pub(crate) async fn for_each(
        &self,
        client: &ApiClient,
        mut visit: impl FnMut(Pod),
    ) -> Result<(), Error> {
        let mut next = None;
        loop {
            let page = self.page(client, next).await?;
            page.items.into_iter().for_each(&mut visit);
            next = page.metadata.continue_.filter(|token| !token.is_empty());
            if next.is_none() {
                return Ok(());
            }
        }
    }

    async fn page(
        &self,
        client: &ApiClient,
        continue_token: Option<String>,
    ) -> Result<ObjectList<Pod>, Error> {
        let params = ListParams {
            continue_token,
            ..ListParams::default()
        }
        .labels(&self.label_selector)
        .fields("status.phase!=Failed,status.phase!=Succeeded")
        .limit(PAGE_SIZE);
        client
            .call(client.namespaced(&self.namespace).list(&params))
            .await
    }
}
