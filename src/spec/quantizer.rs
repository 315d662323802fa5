//! QuantizeLinear and DequantizeLinear in a row, as one function of a float.

use tract_core::internal::*;

/// `clamp(round(x * inverse_scale), lowest, highest) * scale`, where NaN rounds to 0.
#[derive(Clone, Copy, Debug)]
pub struct Quantizer {
    pub inverse_scale: f32,
    /// In steps from the zero point.
    pub lowest: f32,
    pub highest: f32,
    pub scale: f32,
}

impl Quantizer {
    pub fn numbers(&self) -> [f32; 4] {
        [self.inverse_scale, self.lowest, self.highest, self.scale]
    }
}

impl PartialEq for Quantizer {
    fn eq(&self, other: &Self) -> bool {
        self.numbers().map(f32::to_bits) == other.numbers().map(f32::to_bits)
    }
}

impl Eq for Quantizer {}

impl Hash for Quantizer {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.numbers().map(f32::to_bits).hash(state);
    }
}

/// As NNEF files hold it.
impl std::fmt::Display for Quantizer {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let [inverse_scale, lowest, highest, scale] = self.numbers();
        write!(f, "q:{inverse_scale:?}:{lowest:?}:{highest:?}:{scale:?}")
    }
}

impl std::str::FromStr for Quantizer {
    type Err = TractError;

    fn from_str(text: &str) -> TractResult<Self> {
        let numbers = text.strip_prefix("q:").unwrap_or_default().split(':').map(str::parse);
        let Ok(&[inverse_scale, lowest, highest, scale]) =
            numbers.collect::<Result<Vec<_>, _>>().as_deref()
        else {
            bail!("a quantizer is {text:?}, expected q: and four numbers")
        };
        Ok(Self { inverse_scale, lowest, highest, scale })
    }
}

/// What a QDQ graph does to each term of an attention.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Quantizers {
    /// In order, before a sample is weighted.
    pub samples: Vec<Quantizer>,
    /// And after.
    pub products: Vec<Quantizer>,
}

impl Quantizers {
    pub fn is_empty(&self) -> bool {
        self.samples.is_empty() && self.products.is_empty()
    }
}
