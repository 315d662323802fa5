//! The `tract-spatial` program.

mod bench;
mod case;
mod check;
mod compare;
mod convert;
#[cfg_attr(not(feature = "vulkan"), path = "no_device.rs")]
mod device;
mod devices;
mod engine;
mod files;
mod inputs;
mod inspect;
mod model;
mod npy;
mod picture;
mod run;
mod whole;

use clap::{Parser, Subcommand};
use std::process::ExitCode;

/// Runs, checks and times ONNX and NNEF models on tract, with fast spatial operators.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    engine: engine::Engine,
}

#[derive(Subcommand)]
enum Command {
    Run(run::Run),
    Check(check::Check),
    Bench(bench::Bench),
    Inspect(inspect::Inspect),
    Convert(convert::Convert),
    /// Shows the SIMD level in use and the Vulkan devices.
    Devices,
}

fn main() -> ExitCode {
    env_logger::Builder::from_env(
        env_logger::Env::default().default_filter_or("tract_spatial=warn"),
    )
    .init();
    let Cli { command, engine } = Cli::parse();
    let out = &mut std::io::stdout();
    // `as_error` reports it.
    std::panic::set_hook(Box::new(|panic| log::debug!("{panic}")));
    let run = || match command {
        Command::Run(command) => command.run(&engine, out),
        Command::Check(command) => command.run(&engine, out),
        Command::Bench(command) => command.run(&engine, out),
        Command::Inspect(command) => command.run(&engine, out),
        Command::Convert(command) => command.run(&engine),
        Command::Devices => devices::run(out),
    };
    match engine.scope(|| tract_spatial::panics::as_error(run)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
