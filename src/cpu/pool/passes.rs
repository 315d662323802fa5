//! Runs the passes of a plan on one chunk.

use super::best::{Maxima, level_for};
use super::chunks::Chunk;
use super::columns::{self, OuterPass};
use super::doubling::{self, RowBuffers};
use super::keys::OwnKeys;
use super::layout::{ChunkLayout, MARGIN};
use super::plan::{FirstPass, LaterPass, PoolPlan};
use super::shuffle::{ANY, Shuffle};
use super::sliding::slide;
use super::workspace::MaximaBuffers;
use super::{gather, reduce};
use crate::simd::prelude::*;

pub struct Passes<'a, R: Real> {
    pub level: Level,
    pub plan: &'a PoolPlan,
    pub chunk: &'a Chunk<'a>,
    pub layout: &'a ChunkLayout<'a, R>,
    /// Starts and ends with a margin.
    pub data: &'a [R],
}

pub struct Pooled<'b, 's, R: Real> {
    pub maxima: &'b mut Maxima<'s, R>,
    /// False if it is sure that no window holds a NaN.
    pub may_have_nan: bool,
}

impl<R: Real + Pixel<R>> Passes<'_, R> {
    pub fn run<'b, 's, const INDICES: bool>(
        &self,
        buffers: &'b mut MaximaBuffers<'s, R>,
    ) -> Pooled<'b, 's, R> {
        let Self { level, plan, chunk, layout, data } = *self;
        let level = level_for::<R, INDICES>(level);
        let tails = &mut buffers.tails;
        let mut from = &mut buffers.first;
        let mut to = &mut buffers.second;
        let may_have_nan = match plan.first {
            FirstPass::Shuffle => self.shuffle::<INDICES>(from),
            FirstPass::Gather => gather::pool::<R, INDICES>(level, layout, data, from),
            FirstPass::Doubling => {
                let buffers = RowBuffers {
                    padded: buffers.padded.reborrow(),
                    tails: tails.reborrow(),
                    slid: to.reborrow(),
                };
                doubling::pool::<R, INDICES>(level, layout, &data[MARGIN..], buffers, from);
                true
            }
            FirstPass::Reduce => {
                let data = &data[MARGIN..];
                dispatch!(level, simd => reduce::pool::<R, _, INDICES>(simd, layout, data, from));
                true
            }
        };
        for (index, kernel) in plan.later.iter().enumerate().rev() {
            let pass = OuterPass {
                outer: chunk.inputs_before(index),
                axis: chunk.axis(index),
                inner: chunk.outputs_from(index + 1),
            };
            if *kernel == LaterPass::Sliding {
                slide::<R, INDICES>(level, pass, from, tails, to);
            } else {
                dispatch!(level, simd => columns::pool::<R, _, INDICES>(simd, pass, from, to));
            }
            (from, to) = (to, from);
        }
        Pooled { maxima: from, may_have_nan }
    }

    fn shuffle<const INDICES: bool>(&self, to: &mut Maxima<R>) -> bool {
        match self.layout.axis.stride {
            2 if size_of::<R>() == 4 => self.shuffle_by::<2, INDICES>(to),
            3 if size_of::<R>() == 4 => self.shuffle_by::<3, INDICES>(to),
            4 if size_of::<R>() == 4 => self.shuffle_by::<4, INDICES>(to),
            _ => self.shuffle_by::<1, INDICES>(to),
        }
    }

    fn shuffle_by<const STRIDE: usize, const INDICES: bool>(&self, to: &mut Maxima<R>) -> bool {
        let Self { layout, data, .. } = *self;
        let shuffle = Shuffle::<R, OwnKeys, ANY, STRIDE> {
            layout: *layout,
            keys: OwnKeys,
            data,
            first_position: R::index(0),
        };
        let level = level_for::<R, INDICES>(self.level);
        dispatch!(level, simd => shuffle.pool::<_, INDICES>(simd, to.reborrow()))
    }
}
