//! Numbers that generated WGSL reads from a uniform buffer.
//!
//! A computed grid has more sizes and constants than push constants have room for. Written into
//! the shader, they would make it compile again for every shape.

use super::Unsupported;
use crate::spec::strided_index::StridedIndex;
use tract_core::internal::*;

/// Every device has room for this many words in a uniform buffer.
const MAX_WORDS: usize = 4096;

/// Each method that adds a number returns the WGSL expression that reads it.
#[derive(Default)]
pub struct Uniforms {
    words: Vec<u32>,
    /// Equal divisors share a word, so that the driver sees one division.
    divisors: HashMap<usize, String>,
}

impl Uniforms {
    pub fn words(&self) -> &[u32] {
        &self.words
    }

    fn uint(&mut self, value: impl TryInto<u32>) -> TractResult<String> {
        let at = self.words.len();
        let word = value.try_into().ok().filter(|_| at < MAX_WORDS);
        self.words.push(word.ok_or(Unsupported("a computed grid is too large".into()))?);
        Ok(format!("uniforms[{}][{}]", at / 4, at % 4))
    }

    pub fn float(&mut self, value: f32) -> TractResult<String> {
        Ok(format!("bitcast<f32>({})", self.uint(value.to_bits())?))
    }

    /// The element that a strided index names at position `variable`.
    ///
    /// A loop's counter is `position / inner % len`. The remainder is left out: the next loop takes
    /// back what this one has overshot, in arithmetic that wraps.
    pub fn position(&mut self, walk: &StridedIndex, variable: &str) -> TractResult<String> {
        let mut text = self.uint(walk.at(0))?;
        let mut inner = 1;
        let mut overshoot = 0;
        for step in walk.steps().rev() {
            let factor = (step.stride as u32).wrapping_sub(overshoot);
            if factor != 0 {
                text +=
                    &format!(" + {variable} / {} * {}", self.divisor(inner)?, self.uint(factor)?);
            }
            overshoot = (step.stride as u32).wrapping_mul(step.len as u32);
            inner *= step.len;
        }
        Ok(text)
    }

    fn divisor(&mut self, value: usize) -> TractResult<String> {
        if !self.divisors.contains_key(&value) {
            let text = if value == 1 { "1u".into() } else { self.uint(value)? };
            self.divisors.insert(value, text);
        }
        Ok(self.divisors[&value].clone())
    }
}
