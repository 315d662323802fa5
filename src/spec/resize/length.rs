//! The length of a resized axis.

use super::AspectRatio;
use tract_core::internal::*;

/// A scale is tried as a fraction with up to this denominator.
const MAX_DENOMINATOR: i64 = 1024;

/// What is asked of an axis.
#[derive(Clone, Debug, PartialEq)]
pub enum Request {
    Scale(f32),
    Size(TDim),
}

impl Request {
    pub fn validate(&self) -> TractResult<()> {
        match self {
            Self::Scale(scale) => ensure!(
                scale.is_finite() && *scale > 0.0,
                "a scale is {scale}, expected a finite value above 0"
            ),
            Self::Size(size) => ensure!(
                size.as_i64().is_none_or(|size| size >= 0),
                "a size is {size}, expected no negative value"
            ),
        }
        Ok(())
    }
}

/// The length of the output, and the scale that has led to it if it was not given as a size.
#[derive(Clone)]
pub struct Outcome {
    pub length: TDim,
    pub scale: Option<f32>,
}

/// An outcome for each length of the input with its request, or `None` where only a run can tell.
pub fn outcomes(
    aspect_ratio: AspectRatio,
    axes: &[(&TDim, Option<&Request>)],
) -> Vec<Option<Outcome>> {
    let ratio = |&(input, request): &(&TDim, Option<&Request>)| match request? {
        Request::Size(size) => Some(size.as_i64()? as f32 / input.as_i64()? as f32),
        Request::Scale(_) => None,
    };
    let ratios: Option<Vec<_>> = axes.iter().map(ratio).collect();
    let pick = if aspect_ratio == AspectRatio::NotLarger { f32::min } else { f32::max };
    let shared_scale = ratios.and_then(|ratios| ratios.into_iter().reduce(pick));
    let outcome = |&(input, request): &(&TDim, Option<&Request>)| match request? {
        &Request::Scale(scale) => {
            Some(Outcome { length: scaled(input, scale)?, scale: Some(scale) })
        }
        Request::Size(size) if aspect_ratio == AspectRatio::Stretch => {
            Some(Outcome { length: size.clone(), scale: None })
        }
        Request::Size(_) => {
            let length = (input.as_i64()? as f32 * shared_scale?).round();
            Some(Outcome { length: TDim::Val(length as i64), scale: shared_scale })
        }
    };
    axes.iter().map(outcome).collect()
}

/// `floor(length * scale)`. The product is an f32, as in onnxruntime, so that 0.7 of 10 is 7.
pub fn scaled(length: &TDim, scale: f32) -> Option<TDim> {
    let floor = |length: i64| match scale.fract() {
        0.0 => length.saturating_mul(scale as i64),
        _ => (length as f32 * scale) as i64,
    };
    if let Some(length) = length.as_i64() {
        return Some(TDim::Val(floor(length)));
    }
    // A fraction stands for the scale only if it gives the same lengths.
    let fraction = |denominator: i64| {
        let numerator = (scale * denominator as f32).round() as i32;
        let agrees = |length| floor(length) == length * i64::from(numerator) / denominator;
        (1..=16 * MAX_DENOMINATOR).all(agrees).then(|| length.clone() * numerator / denominator)
    };
    (1..=MAX_DENOMINATOR).find_map(fraction)
}
