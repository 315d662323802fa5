//! The Vulkan device of one command.

use clap::{Args, ValueEnum};
use std::io::Write;
use std::sync::OnceLock;
use tract_core::internal::*;
use tract_spatial::{Packing, RunnerOptions, Vulkan, VulkanOptions};

#[derive(Clone, Copy, ValueEnum)]
enum PackingFlag {
    Auto,
    Always,
    Never,
}

#[derive(Args)]
pub struct Device {
    /// The Vulkan device, by its number in `devices` or part of its name.
    #[arg(long, global = true)]
    device: Option<String>,
    /// When the device packs four channels to a vector.
    #[arg(long, global = true, value_enum, default_value_t = PackingFlag::Auto)]
    packing: PackingFlag,
    /// Makes `bench` report the time in shaders. Whole runs become slower.
    #[arg(long, global = true)]
    device_time: bool,
    /// Makes `bench` and `check` put their inputs where the device reads them without a copy.
    #[arg(long, global = true)]
    in_place: bool,
    #[arg(skip)]
    opened: OnceLock<Vulkan>,
}

impl Device {
    pub fn offload(&self, auto: bool, runner: &mut RunnerOptions) -> TractResult<()> {
        runner.vulkan = self.opened.get().cloned();
        if runner.vulkan.is_some() {
            return Ok(());
        }
        let packing = match self.packing {
            PackingFlag::Auto => Packing::Auto,
            PackingFlag::Always => Packing::Always,
            PackingFlag::Never => Packing::Never,
        };
        let options = VulkanOptions {
            device: self.device.clone(),
            packing,
            timing: self.device_time,
            ..VulkanOptions::default()
        };
        let vulkan = if auto { Vulkan::auto(options) } else { Vulkan::new(options)? };
        runner.vulkan = Some(self.opened.get_or_init(|| vulkan).clone());
        Ok(())
    }

    /// With `--in-place`, moves the inputs that are numbers to memory that the device reads.
    pub fn place(&self, inputs: &[TValue]) -> TractResult<TVec<TValue>> {
        fn copy<T: Datum + bytemuck::Pod>(vulkan: &Vulkan, input: &Tensor) -> TractResult<TValue> {
            let fill = |elements: &mut [T]| {
                elements.copy_from_slice(input.try_as_plain_ram()?.as_slice()?);
                Ok(())
            };
            Ok(vulkan.input(input.shape(), fill)?.into())
        }
        let Some(vulkan) = self.opened.get().filter(|_| self.in_place) else {
            ensure!(!self.in_place, "--in-place needs --backend vulkan or auto");
            return Ok(inputs.into());
        };
        let place = |input: &TValue| match input.datum_type() {
            kind if kind.is_number() && !kind.is_quantized() => {
                dispatch_numbers!(copy(kind)(vulkan, input))
            }
            _ => Ok(input.clone()),
        };
        inputs.iter().map(place).collect()
    }

    /// Says how much the device has really done.
    pub fn report(&self, out: &mut impl Write) -> TractResult<()> {
        if let Some((device, statistics)) =
            self.opened.get().and_then(|vulkan| Some((vulkan.device()?, vulkan.statistics())))
        {
            writeln!(
                out,
                "{} nodes ran on {}, and {} fell back to the CPU",
                statistics.nodes, device.name, statistics.fallbacks
            )?;
        }
        Ok(())
    }

    /// The median time in shaders, if that is being measured.
    pub fn milliseconds_per_run(
        &self,
        run: impl Fn() -> TractResult<()>,
    ) -> TractResult<Option<f64>> {
        let Some(vulkan) = self.opened.get().filter(|_| self.device_time) else { return Ok(None) };
        let mut times = [std::time::Duration::ZERO; 9];
        for time in &mut times {
            let before = vulkan.statistics().device_time;
            run()?;
            *time = vulkan.statistics().device_time - before;
        }
        times.sort();
        Ok(Some(times[times.len() / 2].as_secs_f64() * 1e3))
    }
}

pub fn list(out: &mut impl Write) -> TractResult<()> {
    match Vulkan::devices() {
        Ok(devices) if devices.is_empty() => writeln!(out, "Vulkan: no device")?,
        Ok(devices) => {
            for (number, device) in devices.iter().enumerate() {
                writeln!(
                    out,
                    "Vulkan {number}: {}{}",
                    device.name,
                    if device.is_software { " (software)" } else { "" }
                )?;
            }
        }
        Err(error) => writeln!(out, "Vulkan: {error:#}")?,
    }
    Ok(())
}
