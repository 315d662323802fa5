//! `auto`: the first call at each size times both the CPU and the device, and later ones take the
//! winner.

use crate::vulkan::Unsupported;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};
use tract_core::internal::*;

/// The first compiles a shader and fills the pools.
const TRIALS: usize = 4;

/// A short call is timed more often, since it takes several to wake the CPU's threads and caches.
const MAX_CPU_TRIALS: usize = 32;
const CPU_TRIALS_TIME: Duration = Duration::from_millis(2);

/// Times the CPU's time. Noise does not explain a trial that takes longer.
const CLEARLY_SLOW: u32 = 3;
/// What the first trial may take beyond that.
const COMPILING: Duration = Duration::from_secs(1);
/// No round trip to a device is quicker.
const LATENCY: Duration = Duration::from_micros(20);

/// Whether the device has failed, for any node.
#[derive(Debug, Default)]
pub struct DeviceLost(AtomicBool);

impl DeviceLost {
    pub fn is_set(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

#[derive(Debug)]
pub struct AutoTuner {
    device_lost: Arc<DeviceLost>,
    /// By the number of bits in each input's length, which keeps the map small.
    device_wins: Mutex<HashMap<TVec<u32>, bool>>,
}

fn time<T>(run: impl Fn() -> TractResult<T>) -> TractResult<Duration> {
    let start = Instant::now();
    run()?;
    Ok(start.elapsed())
}

/// The best of some trials.
fn cpu_time(mut trial: impl FnMut() -> TractResult<Duration>) -> TractResult<Duration> {
    let mut best = Duration::MAX;
    for count in 1..=MAX_CPU_TRIALS {
        best = best.min(trial()?);
        if count >= TRIALS && (best <= LATENCY || best * count as u32 >= CPU_TRIALS_TIME) {
            break;
        }
    }
    Ok(best)
}

/// Whether one of some trials beats the CPU. A clearly slow one is the last.
fn beats(cpu: Duration, mut trial: impl FnMut() -> TractResult<Duration>) -> TractResult<bool> {
    for number in 0..TRIALS {
        let device = trial()?;
        let allowance = if number == 0 { COMPILING } else { Duration::ZERO };
        if device < cpu || device > CLEARLY_SLOW * cpu + allowance {
            return Ok(device < cpu);
        }
    }
    Ok(false)
}

impl AutoTuner {
    pub fn new(device_lost: Arc<DeviceLost>) -> Self {
        Self { device_lost, device_wins: Mutex::default() }
    }

    pub fn run<T>(
        &self,
        inputs: &[TValue],
        on_cpu: impl Fn() -> TractResult<T>,
        on_device: impl Fn() -> TractResult<T>,
    ) -> TractResult<T> {
        if self.device_lost.is_set() {
            return on_cpu();
        }
        let winners = || self.device_wins.lock().unwrap_or_else(PoisonError::into_inner);
        let size: TVec<u32> = inputs.iter().map(|input| input.len().leading_zeros()).collect();
        let known = winners().get(&size).copied();
        let device_wins = match known {
            Some(device_wins) => device_wins,
            None => {
                let cpu = cpu_time(|| time(&on_cpu))?;
                let device_wins = cpu > LATENCY
                    && self.unless_failed(beats(cpu, || time(&on_device))) == Some(true);
                *winners().entry(size).or_insert(device_wins)
            }
        };
        device_wins.then(|| self.unless_failed(on_device())).flatten().map_or_else(on_cpu, Ok)
    }

    fn unless_failed<T>(&self, result: TractResult<T>) -> Option<T> {
        let report = |error: &TractError| {
            if !error.is::<Unsupported>() && !self.device_lost.0.swap(true, Ordering::Relaxed) {
                log::warn!("the Vulkan device has failed, so the CPU takes over: {error:#}");
            }
        };
        result.inspect_err(report).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::cell::Cell;

    fn slow_cpu() -> TractResult<&'static str> {
        std::thread::sleep(Duration::from_millis(5));
        Ok("cpu")
    }

    #[test]
    fn a_device_that_fails_is_never_asked_again() {
        let device_lost = Arc::<DeviceLost>::default();
        let calls = Cell::new(0);
        let device = || {
            calls.set(calls.get() + 1);
            if calls.get() <= 2 { Ok("device") } else { bail!("device lost") }
        };
        let first = AutoTuner::new(device_lost.clone());
        let second = AutoTuner::new(device_lost);
        let answers = [&first, &first, &first, &second]
            .map(|auto_tuner| auto_tuner.run(&[], slow_cpu, device).unwrap());
        assert_eq!(answers, ["device", "cpu", "cpu", "cpu"]);
        assert_eq!(calls.get(), 3);
    }

    #[test]
    fn trials_end_with_a_win_or_with_a_clear_loss() {
        let race = |milliseconds: [u64; TRIALS]| {
            let mut left = milliseconds.map(Duration::from_millis).into_iter();
            let wins = beats(Duration::from_millis(10), || Ok(left.next().unwrap())).unwrap();
            (wins, TRIALS - left.len())
        };
        assert_eq!(race([5000, 1, 1, 1]), (false, 1));
        assert_eq!(race([500, 40, 1, 1]), (false, 2));
        assert_eq!(race([500, 12, 9, 9]), (true, 3));
        assert_eq!(race([500, 12, 11, 11]), (false, 4));
    }

    #[test]
    fn a_short_call_is_timed_until_the_cpu_is_warm() {
        let best = |cold: u64, warm: u64| {
            let mut times = [cold; 8].into_iter().chain([warm; 99]).map(Duration::from_micros);
            cpu_time(|| Ok(times.next().unwrap())).unwrap().as_micros()
        };
        assert_eq!(best(150, 90), 90);
        assert_eq!(best(1500, 900), 1500);
    }

    #[test]
    fn a_call_that_the_device_cannot_take_leaves_it_in_use() {
        let device_lost = Arc::<DeviceLost>::default();
        assert_eq!(
            AutoTuner::new(device_lost.clone())
                .run(&[], slow_cpu, || Err(Unsupported("f64".into()).into()))
                .unwrap(),
            "cpu"
        );
        assert_eq!(
            AutoTuner::new(device_lost).run(&[], slow_cpu, || Ok("device")).unwrap(),
            "device"
        );
    }
}
