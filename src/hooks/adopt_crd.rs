//! `elasti adopt-crd`: brings a CRD up to date, and makes it a Helm release's own.
//!
//! An uninstall leaves the CRD, with the name of its release. Helm then refuses to install the
//! chart under any other name.

use crate::{connect::ClusterFlags, fatal::Fatal};
use clap::Args;
use elasti_watch::text::root_cause;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{
    Api, ResourceExt,
    api::{Patch, PatchParams},
};

#[derive(Args)]
pub struct Flags {
    /// The Helm release, which is in --namespace
    #[arg(long)]
    release: String,
    /// The CRD
    #[arg(long, default_value = "elastiservices.elasti.truefoundry.com")]
    crd: String,
}

pub async fn run(cluster: &ClusterFlags, flags: Flags) -> Result<(), Fatal> {
    let client = cluster.client().await?;
    let namespace = cluster
        .namespace
        .as_deref()
        .unwrap_or(client.default_namespace());
    let decode = |yaml| serde_saphyr::from_str(yaml).expect("it is generated from the types");
    let mut all = elasti_crds::CRD_YAMLS.into_iter().map(decode);
    let mut crd = all
        .find(|crd: &CustomResourceDefinition| crd.name_any() == flags.crd)
        .ok_or_else(|| Fatal(format!("{} is no CRD of Elasti's", flags.crd)))?;
    crd.labels_mut()
        .insert("app.kubernetes.io/managed-by".into(), "Helm".into());
    crd.annotations_mut().extend([
        ("meta.helm.sh/release-name".into(), flags.release),
        ("meta.helm.sh/release-namespace".into(), namespace.into()),
    ]);

    // Under Helm's own name, so that its next upgrade meets no conflict.
    let params = PatchParams::apply("helm").force();
    let (api, name) = (Api::<CustomResourceDefinition>::all(client), crd.name_any());
    match api.patch(&name, &params, &Patch::Apply(&crd)).await {
        Ok(_) => Ok(()),
        Err(error) => Err(Fatal(format!(
            "cannot update CustomResourceDefinition {name}: {}; \
             if someone else keeps it, set the Helm value crds.install to false",
            root_cause(&error)
        ))),
    }
}
