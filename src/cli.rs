//! The command line.

use crate::{
    commands,
    connect::ClusterFlags,
    hooks::{adopt_crd, release},
    installation,
    programs::{operator, resolver},
};
use clap::{CommandFactory, Parser, Subcommand};
use clap_complete::Shell;
use std::{ffi::OsString, io::Write};

const EXIT_CODES: &str =
    "Exit codes: 0 done, 1 failed, 2 wrong usage, 3 not ready or not reached, 4 not found.";

/// Scales idle Kubernetes workloads to zero, and wakes them on the next connection.
#[derive(Parser)]
#[command(version, after_help = EXIT_CODES)]
pub struct Cli {
    #[command(flatten)]
    pub cluster: ClusterFlags,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Show each group's and workload's phase, its next sleep and what it saves
    Status(commands::status::Flags),
    /// Explain why a group or a workload is in its phase, and what to fix
    Why(commands::why::Flags),
    /// Wake a group or a workload, and wait until it is up
    Wake(commands::drive::WakeFlags),
    /// Put a group or a workload to sleep without waiting for its cooldown, and end any hold
    Sleep(commands::drive::SleepFlags),
    /// Wake a group or a workload once, and then leave it alone
    Pause(commands::mode::Flags),
    /// Keep a group or a workload at zero, and refuse its callers
    Down(commands::mode::Flags),
    /// End a pause or a down
    Resume(commands::mode::Flags),
    /// Add up the CPU, memory and GPU requests that sleep has saved, by namespace
    Savings(commands::savings::Flags),
    /// Show what was reserved and what was saved, by namespace or by team, and what is left to save
    Report(commands::report::Flags),
    /// Print an ElastiService for a Service or a workload, or an ElastiGroup, and warn of what would go wrong
    Init(commands::init::Flags),
    /// Print an ElastiService that runs an image, with no Deployment or Service of your own
    Run(commands::run::Flags),
    /// Check an installation, and name the fix for each fault. It looks in --namespace [default: all]
    Doctor(commands::doctor::Flags),
    /// Print the completion script for a shell
    Completions { shell: Shell },
    /// Wake every workload and remove what Elasti added. It first stops the operator in --namespace [default: elasti]
    Release(release::Flags),
    /// Stop a KubeElasti operator, so that this one can replace it (the chart runs this)
    Takeover(installation::Flags),
    /// Update a CRD that another Helm release has left, and give it to this one (the chart runs this)
    AdoptCrd(adopt_crd::Flags),
    /// Decide when workloads sleep and wake (the chart runs this)
    Operator(Box<operator::Flags>),
    /// Hold and forward the connections of sleeping workloads (the chart runs this)
    Resolver(resolver::Flags),
    /// Tell the operator who has called the managed pods of one node (the chart runs this)
    #[cfg(target_os = "linux")]
    Agent(crate::programs::agent::Flags),
}

/// The program's arguments. KubeElasti's operator is a Go program, so its flags may be written with one dash.
pub fn arguments() -> impl Iterator<Item = OsString> {
    let operator = std::env::args_os()
        .nth(1)
        .is_some_and(|command| command == "operator");
    std::env::args_os().map(move |argument| match argument.to_str() {
        Some(flag)
            if operator && flag.len() > 2 && flag.starts_with('-') && !flag.starts_with("--") =>
        {
            format!("-{flag}").into()
        }
        Some(path) if path.ends_with("kubectl-elasti") => "kubectl elasti".into(),
        _ => argument,
    })
}

pub fn completions(shell: Shell) -> std::io::Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "elasti", &mut script);
    std::io::stdout().write_all(&script)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_flag_of_kubeelastis_operator_is_accepted() {
        Cli::command().debug_assert();
        let flags = "--watch-namespace=a --metrics-bind-address 0 --health-probe-bind-address=:8081 --leader-elect --metrics-secure=false \
            --enable-http2 --kubeconfig /k --zap-devel --zap-encoder=json --zap-log-level 2 --zap-stacktrace-level=error --zap-time-encoding epoch";
        let cli = Cli::try_parse_from(
            ["elasti", "operator"]
                .into_iter()
                .chain(flags.split_whitespace()),
        )
        .unwrap();
        assert!(
            matches!(cli.command, Command::Operator(flags) if flags.leader_elect && flags.metrics_bind_address == "0")
        );
    }
}
