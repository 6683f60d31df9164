//! The `elasti` program.

mod admin;
mod cli;
mod commands;
mod handover;
mod operator;
mod process;
mod resolver;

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

/// Everything runs on one thread: the actors and the resolver share their state through `Rc`, with no locks.
fn run(Cli { place, command }: Cli) -> anyhow::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let tasks = tokio::task::LocalSet::new();
    let outcome = tasks.block_on(&runtime, async {
        match command {
            Command::Status(flags) => commands::status::run(&place, flags).await?,
            Command::Why(flags) => commands::why::run(&place, flags).await?,
            Command::Wake(flags) => commands::drive::wake(&place, flags).await?,
            Command::Sleep(flags) => commands::drive::sleep(&place, flags).await?,
            Command::Init(flags) => commands::init::run(&place, flags).await?,
            Command::Completions { shell } => cli::completions(shell)?,
            Command::Release(flags) => handover::release(&place, flags).await?,
            Command::Takeover(flags) => handover::takeover(&place, flags).await?,
            Command::Operator(flags) => operator::run(&place, *flags).await?,
            Command::Resolver(flags) => resolver::run(&place, flags).await?,
        }
        anyhow::Ok(())
    });
    // Dropping the tasks would run each actor once more, outside the runtime.
    std::mem::forget(tasks);
    runtime.shutdown_background();
    outcome
}
