//! The `elasti` program.

mod cli;
mod commands;
mod connect;
mod fatal;
mod hooks;
mod installation;
mod lease;
mod programs;

use clap::Parser;
use cli::{Cli, Command};
use std::process::ExitCode;

fn main() -> ExitCode {
    // reqwest panics without it. It fails only if a provider is installed already.
    #[expect(
        deprecated,
        reason = "kube brings ring, and a second provider would double the build"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let cli = Cli::parse_from(cli::arguments());
    match run(cli) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            error.downcast_ref().map_or(1, commands::Error::code).into()
        }
    }
}

/// Everything runs on one thread, which is enough for 10,000 ElastiServices and saves memory.
fn run(Cli { cluster, command }: Cli) -> anyhow::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let tasks = tokio::task::LocalSet::new();
    let outcome = tasks.block_on(&runtime, async {
        match command {
            Command::Status(flags) => commands::status::run(&cluster, flags).await?,
            Command::Why(flags) => commands::why::run(&cluster, flags).await?,
            Command::Wake(flags) => commands::drive::wake(&cluster, flags).await?,
            Command::Sleep(flags) => commands::drive::sleep(&cluster, flags).await?,
            Command::Pause(flags) => commands::mode::pause(&cluster, flags).await?,
            Command::Down(flags) => commands::mode::down(&cluster, flags).await?,
            Command::Resume(flags) => commands::mode::resume(&cluster, flags).await?,
            Command::Savings(flags) => commands::savings::run(&cluster, flags).await?,
            Command::Report(flags) => commands::report::run(&cluster, flags).await?,
            Command::Init(flags) => commands::init::run(&cluster, flags).await?,
            Command::Run(flags) => commands::run::run(&cluster, flags).await?,
            Command::Doctor(flags) => commands::doctor::run(&cluster, flags).await?,
            Command::Completions { shell } => cli::completions(shell)?,
            Command::Release(flags) => hooks::release::run(&cluster, flags).await?,
            Command::Takeover(flags) => hooks::kubeelasti::take_over(&cluster, flags).await?,
            Command::AdoptCrd(flags) => hooks::adopt_crd::run(&cluster, flags).await?,
            Command::Operator(flags) => programs::operator::run(&cluster, *flags).await?,
            Command::Resolver(flags) => programs::resolver::run(&cluster, flags).await?,
            #[cfg(target_os = "linux")]
            Command::Agent(flags) => programs::agent::run(&cluster, flags).await?,
        }
        anyhow::Ok(())
    });
    // Dropping the tasks would run each actor once more, outside the runtime.
    std::mem::forget(tasks);
    runtime.shutdown_background();
    outcome
}
