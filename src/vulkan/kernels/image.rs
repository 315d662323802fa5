//! An image that a shader reads a pack of channels at a time, in pack4 or in row-major order.

use super::geometry::Strides;
use crate::spec::sampling::Layout;
use crate::vulkan::Packing;
use crate::vulkan::job::{Binding, Job, JobInput};
use crate::vulkan::shader::Access;
use crate::vulkan::tensor::{DeviceTensor, Pack4};
use std::ops::Range;
use tract_core::internal::*;

/// What a kernel makes of pack4.
#[derive(Clone, Copy, PartialEq)]
pub enum Pack4Use {
    Impossible,
    /// Not worth a conversion.
    Possible,
    Pays,
}

impl Pack4Use {
    pub fn new(is_possible: bool, pays: bool) -> Self {
        match (is_possible, pays) {
            (false, _) => Self::Impossible,
            (true, false) => Self::Possible,
            (true, true) => Self::Pays,
        }
    }
}

pub enum Image<'a> {
    /// It is never cut into slabs.
    Pack4(DeviceTensor),
    RowMajor(JobInput<'a>),
}

impl<'a> Image<'a> {
    /// With `Packing::Auto`, pack4 is taken if the tensor has it already or if it pays.
    pub fn new(job: &mut Job, tensor: &'a Tensor, pack4: Pack4Use) -> TractResult<Self> {
        let input = job.input(tensor)?;
        let is_wanted = match job.packing() {
            _ if pack4 == Pack4Use::Impossible => false,
            Packing::Auto => pack4 == Pack4Use::Pays || input.pack4().is_some(),
            packing => packing == Packing::Always,
        };
        let fits = |layout: &Pack4| job.fits(4 * layout.packs() * tensor.datum_type().size_of());
        let Some(layout) = Pack4::of(tensor.shape()).filter(|it| is_wanted && fits(it)) else {
            return job.row_major(tensor).map(Self::RowMajor);
        };
        let data = job.on_device(&input)?;
        if data.pack4 == Some(layout) {
            Ok(Self::Pack4(data))
        } else {
            job.relayout(&data, Some(layout)).map(Self::Pack4)
        }
    }

    pub fn is_pack4(&self) -> bool {
        matches!(self, Self::Pack4(_))
    }

    pub fn access(&self, element_size: usize) -> Access {
        if self.is_pack4() { Access::ReadPacks(element_size) } else { Access::Read(element_size) }
    }

    /// Binds some elements of a tensor of `shape`, or all of one in pack4. `layout` is that of the
    /// row-major order.
    pub fn read(
        &self,
        job: &mut Job,
        layout: Layout,
        shape: Pack4,
        elements: Range<usize>,
    ) -> TractResult<(Binding, Strides)> {
        match self {
            Self::Pack4(data) => Ok((data.whole(), Strides::pack4(shape))),
            Self::RowMajor(input) => {
                let binding = job.read(input, elements)?;
                let strides = Strides::row_major(layout, binding.base, shape);
                Ok((binding, strides))
            }
        }
    }
}
