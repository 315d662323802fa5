//! Deformable attention: for each query, a weighted sum of samples from several images.

use super::PerAxis;
use super::element::Elements;
use super::grid_expr::{GridExpr, SymbolicStrides};
use super::limits::{self, length};
use super::quantizer::Quantizers;
use super::sampling::{Image, Layout, SampleInputs, Sampling};
use tract_core::internal::*;

/// One image, and the samples that each query takes from it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct AttentionLevel {
    pub sampling: Sampling,
    /// The input that holds the image, channel-last.
    pub input: usize,
    /// Where each batch item starts.
    pub items: SymbolicStrides,
    pub sizes: TVec<TDim>,
    pub pixel_stride: TDim,
    /// The coordinates and then the weight, over `[batch, samples, queries]`.
    pub grid_expr: GridExpr,
    pub quantizers: Quantizers,
}

/// A level with its data.
pub struct BoundLevel<'a> {
    pub inputs: SampleInputs<'a>,
    pub quantizers: &'a Quantizers,
}

impl AttentionLevel {
    pub fn dims_mut(&mut self) -> impl Iterator<Item = &mut TDim> {
        self.items
            .dims_mut()
            .chain(&mut self.sizes)
            .chain([&mut self.pixel_stride])
            .chain(self.grid_expr.dims_mut())
    }

    /// `output` is `[batch, queries, heads, channels]`. The level may come from a file, so nothing about
    /// it is taken on trust.
    pub fn bind<'a>(
        &'a self,
        tensors: &'a [TValue],
        output: [usize; 4],
        symbols: &SymbolValues,
    ) -> TractResult<BoundLevel<'a>> {
        let [batch, queries, heads, channels] = output;
        let shape = self.grid_expr.resolve_shape(symbols)?;
        let batch = batch * heads;
        let sizes: PerAxis<usize> =
            self.sizes.iter().map(|size| length(size, symbols)).collect::<TractResult<_>>()?;
        let items = self.items.resolve(symbols)?;
        let stride = length(&self.pixel_stride, symbols)?;
        ensure!(
            matches!(shape[..], [items, _, points] if (items, points) == (batch, queries))
                && items.len() == batch
                && self.grid_expr.formulas.len() == limits::spatial_axes(sizes.len() + 2)? + 1,
            "a level samples {} images of {sizes:?} at {shape:?}, expected a match for the output {output:?}",
            items.len()
        );
        let tensor = tensors.get(self.input).filter(|tensor| tensor.datum_type().is_float());
        let data = Elements::of(tensor.context("a level has no input of floats")?, "the values")?;
        let last_pixel = limits::byte_size(&sizes, 1)?.saturating_sub(1).saturating_mul(stride);
        let end = items.end().saturating_add(last_pixel).saturating_add(channels).saturating_sub(1);
        ensure!(
            output.contains(&0) || end <= data.len(),
            "the values have {} elements, expected at least {end}",
            data.len()
        );
        let inputs = SampleInputs {
            sampling: self.sampling,
            image: Image { data, layout: Layout::ChannelLast, items, channels, sizes, stride },
            grid: self.grid_expr.bind(tensors, symbols)?,
            points: shape[1] * queries,
            width: queries,
        };
        inputs.validate()?;
        Ok(BoundLevel { inputs, quantizers: &self.quantizers })
    }
}
