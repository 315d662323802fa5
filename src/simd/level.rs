//! The choice of instruction set.

use fearless_simd::{Level, Simd};
use std::cell::Cell;
use std::fmt;
use std::str::FromStr;
use std::sync::LazyLock;
use tract_core::internal::*;

const VARIABLE: &str = "TRACT_SPATIAL_SIMD";

static DEFAULT: LazyLock<Result<SimdLevel, String>> =
    LazyLock::new(|| match std::env::var(VARIABLE) {
        Ok(name) if !name.is_empty() => {
            name.parse().map_err(|error| format!("{VARIABLE}: {error}"))
        }
        _ => Ok(SimdLevel::available()[0]),
    });

thread_local! {
    static SCOPED: Cell<Option<SimdLevel>> = const { Cell::new(None) };
}

/// An instruction set that this CPU has.
///
/// Kernels use the best one, unless the environment variable `TRACT_SPATIAL_SIMD` or
/// [`SimdLevel::scope`] caps it. They never go below the `target-cpu` of the build.
///
/// ```
/// use tract_spatial::SimdLevel;
///
/// for level in SimdLevel::available() {
///     assert_eq!(level.scope(SimdLevel::current)?, level);
/// }
/// # Ok::<(), tract_core::prelude::TractError>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct SimdLevel {
    name: &'static str,
    pub(crate) level: Level,
}

/// Every level of this architecture, best first, with a proof of those that the CPU has.
fn ladder() -> Vec<(&'static str, Option<Level>)> {
    let best = Level::new();
    let mut levels = vec![
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        ("avx512", best.as_avx512().map(Simd::level)),
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        ("avx2", best.as_avx2().map(Simd::level)),
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        ("sse4.2", best.as_sse4_2().map(Simd::level)),
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        ("sse2", best.as_sse2().map(Simd::level)),
        #[cfg(target_arch = "aarch64")]
        ("neon", best.as_neon().map(Simd::level)),
        #[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
        ("simd128", best.as_wasm_simd128().map(Simd::level)),
    ];
    if best.is_fallback() {
        levels.push(("scalar", Some(best)));
    }
    levels
}

/// The best level up to `level` with at most `lanes` f32 lanes, or else the narrowest one.
/// `dispatch!` raises it again to the baseline of the build.
#[inline]
pub fn narrowed(level: Level, lanes: usize) -> Level {
    #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
    match lanes {
        16.. => {}
        8.. => return level.as_avx2().map_or(level, Simd::level),
        _ => return level.as_sse4_2().map_or(level, Simd::level),
    }
    let _ = lanes;
    level
}

/// Whether a level is worth the size of specialized loops. CPUs with no more than SSE2 are rare.
#[inline(always)]
pub fn specializes(level: Level) -> bool {
    #[cfg(target_arch = "x86_64")]
    if let Level::Sse2(_) = level {
        return false;
    }
    let _ = level;
    true
}

impl SimdLevel {
    /// The levels that this CPU has, best first.
    pub fn available() -> Vec<Self> {
        ladder()
            .into_iter()
            .filter_map(|(name, level)| Some(Self { name, level: level? }))
            .collect()
    }

    /// The level of a model that runs on this thread. Fails if `TRACT_SPATIAL_SIMD` names none.
    pub fn current() -> TractResult<Self> {
        SCOPED.get().map_or_else(|| DEFAULT.clone().map_err(TractError::msg), Ok)
    }

    /// Runs `task`. The models that it runs use this level, on their worker threads too.
    pub fn scope<T>(self, task: impl FnOnce() -> T) -> T {
        struct Restore(Option<SimdLevel>);
        impl Drop for Restore {
            fn drop(&mut self) {
                SCOPED.set(self.0);
            }
        }
        let _restore = Restore(SCOPED.replace(Some(self)));
        task()
    }
}

/// Gives the best available level that is not above the named one.
impl FromStr for SimdLevel {
    type Err = TractError;

    fn from_str(cap: &str) -> TractResult<Self> {
        let mut allowed =
            ladder().into_iter().skip_while(|(name, _)| !name.eq_ignore_ascii_case(cap));
        allowed.find_map(|(name, level)| Some(Self { name, level: level? })).with_context(|| {
            let names: Vec<_> = ladder().into_iter().map(|(name, _)| name).collect();
            format!("the SIMD level is {cap:?}, expected one of {}", names.join(", "))
        })
    }
}

impl fmt::Display for SimdLevel {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name)
    }
}

impl PartialEq for SimdLevel {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for SimdLevel {}
