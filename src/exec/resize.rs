//! Cuts a Resize into passes, and shares out their rows.

use crate::cpu::convert::Converter;
use crate::cpu::scratch::Scratch;
use crate::cpu::separable::nearest::Copier;
use crate::cpu::separable::pass::{ColumnTaps, Pass};
use crate::cpu::separable::rows::{RowTaps, Source};
use crate::host::buffers::{Buffers, Lease};
use crate::host::threads::ThreadBudget;
use crate::simd::{Rounding, SimdLevel, Storable};
use crate::spec::limits;
use crate::spec::resize::{ResizeCall, ResizedAxis};
use tract_core::internal::*;

/// A pixel of this many channels is long enough to be blended as a row.
const LONG_PIXEL: usize = 16;

/// Where a type is converted, a task has about this many values, so that they stay in the cache.
const STAGED_VALUES: usize = 32 << 10;

pub fn resize(buffers: &Buffers, call: &ResizeCall, input: &Tensor) -> TractResult<Tensor> {
    let mut output = buffers.output(input.datum_type(), &call.output)?;
    if output.len() == 0 {
        return Ok(output);
    }
    let bytes = output.as_bytes_mut();
    match call.axes.last() {
        None => bytes.copy_from_slice(input.as_bytes()),
        Some(columns) if call.copies() => copy(call, columns, input.as_bytes(), bytes)?,
        Some(_) if call.element.fits_f32() => blend::<f32>(buffers, call, input.as_bytes(), bytes)?,
        Some(_) => blend::<f64>(buffers, call, input.as_bytes(), bytes)?,
    }
    for axis in call.axes.iter().filter(|axis| axis.taps.lists().any(<[_]>::is_empty)) {
        extrapolate(call, axis, call.extrapolated(input.datum_type())?.as_bytes(), bytes);
    }
    Ok(output)
}

/// Puts `value` wherever an output has no taps along `axis`.
fn extrapolate(call: &ResizeCall, axis: &ResizedAxis, value: &[u8], output: &mut [u8]) {
    let slice_bytes = call.output[axis.axis + 1..].iter().product::<usize>() * value.len();
    let slices = output.chunks_exact_mut(slice_bytes).zip(axis.taps.lists().cycle());
    for (slice, _) in slices.filter(|(_, taps)| taps.is_empty()) {
        slice.chunks_exact_mut(value.len()).for_each(|element| element.copy_from_slice(value));
    }
}

fn copy(
    call: &ResizeCall,
    columns: &ResizedAxis,
    input: &[u8],
    output: &mut [u8],
) -> TractResult<()> {
    let copier = Copier::new(SimdLevel::current()?.level, call, columns, input);
    let budget = ThreadBudget::for_work(output.len() as u64 / 12);
    let rows_each = (output.len() / copier.row_bytes()).div_ceil(budget.tasks());
    let tasks = (0..).step_by(rows_each).zip(output.chunks_mut(rows_each * copier.row_bytes()));
    budget.run(tasks, |tasks| {
        tasks.for_each(|(first, rows)| copier.run(first, rows));
        Ok(())
    })
}

/// The axes of one pass.
struct Step<'a> {
    rows: Option<&'a ResizedAxis>,
    columns: Option<&'a ResizedAxis>,
}

impl Step<'_> {
    fn axes(&self) -> impl Iterator<Item = &ResizedAxis> {
        self.rows.into_iter().chain(self.columns)
    }
}

/// A pass for each axis, except that the last two share one if they are neighbours and a pixel is short.
fn steps(call: &ResizeCall) -> Vec<Step<'_>> {
    let mut axes: Vec<_> = call.axes.iter().collect();
    let pixel_len = |last: &ResizedAxis| call.input[last.axis + 1..].iter().product::<usize>();
    let columns = axes.pop_if(|last| pixel_len(last) < LONG_PIXEL);
    let rows = axes.pop_if(|rows| columns.is_some_and(|columns| rows.axis + 1 == columns.axis));
    let mut steps: Vec<_> = columns.map(|_| Step { rows, columns }).into_iter().collect();
    // What shrinks goes first, so no tensor in between is larger than both the input and the output.
    let growth = |step: &Step| -> f64 {
        step.axes().map(|it| call.output[it.axis] as f64 / call.input[it.axis] as f64).product()
    };
    for step in axes.into_iter().rev().map(|rows| Step { rows: Some(rows), columns: None }) {
        let at = if growth(&step) < 1.0 { 0 } else { steps.len() };
        steps.insert(at, step);
    }
    steps
}

fn blend<R: Storable>(
    buffers: &Buffers,
    call: &ResizeCall,
    input: &[u8],
    output: &mut [u8],
) -> TractResult<()> {
    let level = SimdLevel::current()?.level;
    let rounding = Rounding::new(call.tolerance(R::EPSILON), call.rounds().then_some((1.0, 0)));
    let stored = Converter::<R>::new(level, call.element, rounding)?;
    let working = Converter::<R>::new(level, R::ELEMENT, Rounding::EXACT)?;
    let steps = steps(call);
    let mut shape = call.input.clone();
    let mut between: Option<Lease> = None;
    for (index, step) in steps.iter().enumerate() {
        let len_from = |axis: usize| shape[axis..].iter().product::<usize>();
        let rows = step.rows.map(|it| RowTaps { taps: &it.taps, input_rows: shape[it.axis] });
        let columns =
            step.columns.map(|it| ColumnTaps { taps: &it.taps, channels: len_from(it.axis + 1) });
        let row_axis = step.rows.map(|it| it.axis + 1).or(step.columns.map(|it| it.axis));
        let pass = Pass::new(level, rows, columns, len_from(row_axis.unwrap_or(0)));
        let size = limits::byte_size(&shape, size_of::<R>())?;
        step.axes().for_each(|it| shape[it.axis] = it.taps.len());

        let from = between.as_ref().map_or((stored, input), |lease| (working, &lease[..size]));
        if index + 1 == steps.len() {
            return run(buffers, &pass, from, (stored, output));
        }
        let size = limits::byte_size(&shape, size_of::<R>())?;
        let mut next = buffers.scratch(size)?;
        run(buffers, &pass, from, (working, &mut next[..size]))?;
        between = Some(next);
    }
    Ok(())
}

fn run<R: Storable>(
    buffers: &Buffers,
    pass: &Pass<R>,
    (reader, input): (Converter<R>, &[u8]),
    (writer, output): (Converter<R>, &mut [u8]),
) -> TractResult<()> {
    let input_row_bytes = pass.input_len * reader.element_size;
    let output_row_bytes = pass.output_len * writer.element_size;
    let rows = output.len() / output_row_bytes;
    let values = (input.len() / reader.element_size).max(rows * pass.output_len);
    let budget = ThreadBudget::for_work(values as u64 / 2);
    let is_staged = reader.converts() || writer.converts();
    let task_count = if is_staged { values / STAGED_VALUES } else { 0 }.max(budget.tasks());
    let rows_each = rows.div_ceil(task_count).next_multiple_of(pass.group_rows()).min(rows);

    let tasks = (0..).step_by(rows_each).zip(output.chunks_mut(rows_each * output_row_bytes));
    budget.run(tasks, |tasks| {
        let mut lease = Lease::default();
        for (first, output) in tasks {
            let count = output.len() / output_row_bytes;
            let reach = match reader.converts() {
                true => pass.reach(first..first + count),
                false => 0..input.len() / input_row_bytes,
            };
            let stage_lens = [
                reader.stage_len(reach.len() * pass.input_len),
                writer.stage_len(count * pass.output_len),
            ];
            let size = Scratch::total::<R>(&stage_lens).saturating_add(pass.scratch_size());
            if lease.len() < size {
                lease = buffers.scratch(size)?;
            }
            let mut scratch = Scratch(&mut lease);
            let [input_stage, output_stage] = stage_lens.map(|len| scratch.take::<R>(len));
            let input = &input[reach.start * input_row_bytes..reach.end * input_row_bytes];
            let source = Source::new(reader.read(input, input_stage), pass.input_len, reach.start);
            writer.write(output, output_stage, |output| pass.run(source, first, output, scratch));
        }
        Ok(())
    })
}
