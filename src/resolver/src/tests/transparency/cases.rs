//! Runs generated cases, directly and through a wake.

use crate::tests::{
    rig::{LOOPBACK, Rig},
    wire::{Pod, Wire, in_time},
};
use futures_util::{StreamExt, stream};
use hyper::HeaderMap;
use proptest::{
    strategy::{Strategy, ValueTree},
    test_runner::TestRunner,
};
use serde_json::json;
use std::{fmt::Debug, future::ready, pin::pin};
use tokio::net::TcpStream;

const CASES: usize = 40;

/// `call` gives all that the caller saw, or nothing if the pod refused the request. `serve` is the pod.
pub async fn compare<Case: Debug>(
    cases: impl Strategy<Value = Case>,
    call: impl AsyncFn(&Case, Wire) -> Option<String>,
    serve: impl AsyncFn(&Case, Wire),
) {
    Rig::run(async |rig| {
        let is_compared = async |(number, case): (usize, Case)| {
            let pod = Pod::listen().await;
            let exchange = async |port| {
                let caller = Wire(TcpStream::connect((LOOPBACK, port)).await.unwrap());
                let server = async { serve(&case, pod.accept().await).await };
                in_time("an answer", beside(call(&case, caller), server)).await
            };
            let Some(direct) = exchange(pod.port()).await else {
                return false;
            };

            let service = rig.asleep(&format!("case-{number}"), "any").await;
            let wake = async {
                service.holds(1).await;
                service.list_pod(pod.port(), json!({"ready": true}));
            };
            let cold = beside(exchange(service.resolver_port), wake)
                .await
                .unwrap_or_default();
            assert!(
                cold == direct,
                "{:.600}\n{direct:.600}\n{cold:.600}",
                format!("{case:?}")
            );
            true
        };

        let mut random = TestRunner::deterministic();
        let cases = (0..CASES).map(|_| cases.new_tree(&mut random).unwrap().current());
        let results = stream::iter(cases.enumerate())
            .map(&is_compared)
            .buffer_unordered(8);
        let compared = results
            .filter(|is_compared| ready(*is_compared))
            .count()
            .await;
        assert!(
            compared > CASES / 2,
            "only {compared} cases passed directly"
        );
    })
    .await;
}

/// Runs `main` to its end, and `other` for as long as that takes.
async fn beside<T>(main: impl Future<Output = T>, other: impl Future<Output = ()>) -> T {
    let mut main = pin!(main);
    tokio::select! {
        output = &mut main => output,
        () = other => main.await,
    }
}

/// Header fields as text, without those that the resolver adds.
pub fn fields(headers: &HeaderMap) -> String {
    let own = headers
        .iter()
        .filter(|(name, _)| !name.as_str().starts_with("x-forwarded-"));
    own.map(|(name, value)| format!("{name}: {value:?}\n"))
        .collect()
}
