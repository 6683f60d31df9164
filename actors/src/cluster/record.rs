//! Reads and writes the ConfigMaps of the record, and reads the labels that go into it.

use super::client::{ApiClient, Error, apply_params, patch_params};
use elasti_crds::{
    Day,
    record::{self, Entry, Labels},
};
use elasti_watch::read::{Field, fields, request_for, whole};
use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use kube::{
    ResourceExt,
    api::{GetParams, Patch},
    core::{ApiResource, Request},
};
use serde_json::{Value, json};
use std::collections::BTreeMap;

const LABELS: Field = fields("metadata", &[whole("labels").at_most(16, 256)]);
/// The API server limits the data to 1 MiB.
const PAGE: &[Field] = &[LABELS, whole("data")];

/// One day's entries, by namespace.
pub(crate) type Entries = BTreeMap<String, Entry>;

/// The entries of a day, unless it has never been written.
pub(crate) async fn read_page(
    client: &ApiClient,
    home: &str,
    day: Day,
) -> Result<Option<Entries>, Error> {
    let request = config_maps(home).get(&record::page_of(day), &GetParams::default());
    let page: ConfigMap = match client.call_decoded(request, PAGE).await {
        Err(Error::Missing) => return Ok(None),
        outcome => outcome?,
    };
    let is_that_day = page.labels().get(record::DAY_LABEL) == Some(&day.number().to_string());
    let entries = page.data.into_iter().flatten();
    let entries = entries
        .filter_map(|(namespace, text)| Some((namespace, serde_json::from_str(&text).ok()?)));
    Ok(is_that_day.then(|| entries.collect()))
}

/// Replaces whatever is in the day's slot.
pub(crate) async fn write_page(
    client: &ApiClient,
    home: &str,
    day: Day,
    entries: &Entries,
) -> Result<(), Error> {
    let data = BTreeMap::from_iter(
        entries
            .iter()
            .map(|(namespace, entry)| (namespace, as_text(entry))),
    );
    let name = record::page_of(day);
    let metadata = json!({"name": name, "labels": {record::DAY_LABEL: day.number().to_string()}});
    let page = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data});
    apply(client, home, &name, page).await
}

/// Puts an entry into its namespace's own copy, beside the other days.
pub(crate) async fn write_copy(
    client: &ApiClient,
    namespace: &str,
    entry: &Entry,
) -> Result<(), Error> {
    let mut entry = entry.clone();
    entry.labels.clear();
    let patch =
        Patch::Merge(json!({"data": {record::slot(entry.day).to_string(): as_text(&entry)}}));
    let add = || {
        client.call_and_discard(config_maps(namespace).patch(record::COPY, &patch_params(), &patch))
    };
    match add().await {
        Err(Error::Missing) => {}
        outcome => return outcome,
    }
    // RBAC can limit a creation to one name only if that is an apply.
    let empty =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": record::COPY}});
    apply(client, namespace, record::COPY, empty).await?;
    add().await
}

pub(crate) async fn read_labels(client: &ApiClient, namespace: &str) -> Result<Labels, Error> {
    let request = request_for(&ApiResource::erase::<Namespace>(&()), "")
        .get(namespace, &GetParams::default());
    let namespace: Namespace = client.call_decoded(request, &[LABELS]).await?;
    Ok(record::kept_labels(
        namespace.metadata.labels.unwrap_or_default(),
    ))
}

async fn apply(
    client: &ApiClient,
    namespace: &str,
    name: &str,
    object: Value,
) -> Result<(), Error> {
    let request = config_maps(namespace).patch(name, &apply_params(), &Patch::Apply(object));
    client.call_and_discard(request).await
}

fn as_text(entry: &Entry) -> String {
    serde_json::to_string(entry).expect("it has only text and numbers")
}

fn config_maps(namespace: &str) -> Request {
    request_for(&ApiResource::erase::<ConfigMap>(&()), namespace)
}
