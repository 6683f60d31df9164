//! Tests on a real cluster. `tests/run` starts it and runs them.
//!
//! Tests start in the order of their names. Those in `beside` share one installation and run
//! together; those in `solo` change or break it, and run one at a time on a cluster. Those in
//! `nodes` need the cluster that `tests/nodes` starts.
#![expect(clippy::unwrap_used, reason = "a panic is the report, in helpers too")]

mod beside {
    mod applications;
    mod argo_cd;
    mod commands;
    mod connections;
    mod cycle;
    mod data;
    mod doze;
    mod early_release;
    mod edges;
    mod example_templates;
    mod fleet;
    mod groups;
    mod headless;
    mod http;
    mod lifecycle;
    mod limits;
    mod modes;
    mod protocols;
    mod services;
    mod shipped;
    mod targets;
    mod templates;
    mod triggers;
    mod waiting_page;
    mod work;
}

mod nodes {
    mod across;
    mod local_policy;
    mod losses;
}

mod solo {
    mod agent;
    mod doctor;
    mod doze;
    mod faults;
    mod installing;
    mod label;
    mod no_errors;
    mod policies;
    mod release;
    mod settings;
    mod shared_cluster;
    mod takeover;
    mod traffic;
    mod upgrade;
    mod workloads;
}
