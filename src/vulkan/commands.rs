//! Records commands, submits them, and keeps what they use alive until they are done.
//!
//! Vulkan checks neither that a command's resources outlive it, nor that commands do not race.
//! `hold` serves the first: it keeps a resource until the device is done, and dropping `Commands`
//! waits for that too. Barriers serve the second.

use super::gpu::Gpu;
use super::parameters::PushConstants;
use ash::vk;
use std::any::Any;
use std::mem::{forget, take};
use std::time::{Duration, Instant};
use tract_core::internal::*;
use vulkano::buffer::Subbuffer;
use vulkano::command_buffer::{
    CommandBufferBeginInfo, CommandBufferLevel, CommandBufferUsage, CopyBufferInfo,
    RecordingCommandBuffer,
};
use vulkano::descriptor_set::DescriptorSet;
use vulkano::pipeline::{ComputePipeline, Pipeline, PipelineBindPoint};
use vulkano::query::{QueryPool, QueryPoolCreateInfo, QueryResultFlags, QueryType};
use vulkano::sync::fence::Fence;
use vulkano::sync::{AccessFlags, DependencyInfo, MemoryBarrier, PipelineStage, PipelineStages};
use vulkano::{VulkanError, VulkanObject};

/// Launches are timed this many times in a row, which hides the cost of the timestamps.
const REPEATS: u32 = 20;

/// How long to poll for the device before sleeping, since waking takes longer than most nodes do.
const POLLING: Duration = Duration::from_micros(200);
/// For a discrete GPU, which does not share its power with the core that polls.
const DISCRETE_POLLING: Duration = Duration::from_millis(2);

#[derive(Clone)]
pub struct Launch {
    pub pipeline: Arc<ComputePipeline>,
    pub set: Arc<DescriptorSet>,
    pub parameters: PushConstants,
    pub workgroups: u32,
    /// Loads and stores of all its threads.
    pub work: usize,
}

pub struct Commands<'g> {
    gpu: &'g Gpu,
    recording: Option<RecordingCommandBuffer>,
    /// That of the launches in `recording`.
    recorded_work: usize,
    pending: Vec<Fence>,
    held: Vec<Box<dyn Any>>,
    /// Keeps their pipelines and sets alive, and lets `time` repeat them.
    launches: Vec<Launch>,
}

impl<'g> Commands<'g> {
    pub fn new(gpu: &'g Gpu) -> Self {
        Self {
            gpu,
            recording: None,
            recorded_work: 0,
            pending: vec![],
            held: vec![],
            launches: vec![],
        }
    }

    /// Keeps `resource` until the commands so far are done.
    pub fn hold(&mut self, resource: impl Any) {
        self.held.push(Box::new(resource));
    }

    fn recording(&mut self) -> TractResult<&mut RecordingCommandBuffer> {
        let info = CommandBufferBeginInfo {
            usage: CommandBufferUsage::OneTimeSubmit,
            ..Default::default()
        };
        let begin = || {
            RecordingCommandBuffer::new(
                self.gpu.commands.clone(),
                self.gpu.queue.queue_family_index(),
                CommandBufferLevel::Primary,
                info,
            )
        };
        let recording = self.recording.take().map_or_else(begin, Ok)?;
        Ok(self.recording.insert(recording))
    }

    /// Orders what is recorded next, or the host's reads, after all earlier writes.
    fn barrier(&mut self, from: PipelineStages, to: PipelineStages) -> TractResult<()> {
        // Naming only the accesses that these stages make spares the device some cache flushes.
        let accesses = [
            (PipelineStages::COMPUTE_SHADER, AccessFlags::SHADER_WRITE, AccessFlags::SHADER_READ),
            (PipelineStages::ALL_TRANSFER, AccessFlags::TRANSFER_WRITE, AccessFlags::TRANSFER_READ),
            (PipelineStages::HOST, AccessFlags::HOST_WRITE, AccessFlags::HOST_READ),
        ];
        let mut barrier = MemoryBarrier { src_stages: from, dst_stages: to, ..Default::default() };
        for (stage, write, read) in accesses {
            barrier.src_access |= if from.contains(stage) { write } else { AccessFlags::empty() };
            barrier.dst_access |=
                if to.contains(stage) { write | read } else { AccessFlags::empty() };
        }
        let info = DependencyInfo {
            memory_barriers: [barrier].into_iter().collect(),
            ..Default::default()
        };
        // SAFETY: a barrier names no resource.
        unsafe { self.recording()?.pipeline_barrier(&info) }?;
        Ok(())
    }

    const ALL: PipelineStages = PipelineStages::COMPUTE_SHADER.union(PipelineStages::ALL_TRANSFER);

    /// With `after_shaders`, the copy waits for all earlier commands.
    ///
    /// # Safety
    /// Until `wait` returns or `self` is dropped, the memory of both buffers stays allocated and
    /// the host leaves it alone. Without `after_shaders`, no unfinished command writes `from` or
    /// uses the bytes of `to`.
    pub unsafe fn copy(
        &mut self,
        from: Subbuffer<[u8]>,
        to: Subbuffer<[u8]>,
        after_shaders: bool,
    ) -> TractResult<()> {
        if after_shaders {
            self.barrier(Self::ALL, PipelineStages::ALL_TRANSFER)?;
        }
        // SAFETY: the caller keeps the buffers, and either it or the barrier rules out a race.
        unsafe { self.recording()?.copy_buffer(&CopyBufferInfo::buffers(from, to)) }?;
        Ok(())
    }

    /// Runs a shader after all earlier commands.
    ///
    /// # Safety
    /// The set has a buffer for each binding of the pipeline, and the shader
    /// stays inside them. Until `wait` returns or `self` is dropped, their memory stays allocated
    /// and the host leaves it alone.
    pub unsafe fn launch(&mut self, launch: Launch) -> TractResult<()> {
        self.make_room(&launch)?;
        self.barrier(Self::ALL, PipelineStages::COMPUTE_SHADER)?;
        // SAFETY: the caller's promise, and `launches` keeps the pipeline and the set.
        unsafe {
            self.bind(&launch)?;
            self.dispatch(&launch)?;
        }
        self.gpu.count(|statistics| statistics.launches += 1);
        self.launches.push(launch);
        Ok(())
    }

    /// Submits what has been recorded, if one more launch would make too long a submission.
    fn make_room(&mut self, launch: &Launch) -> TractResult<()> {
        let work = self.recorded_work.saturating_add(launch.work);
        if self.recorded_work > 0 && work > self.gpu.options.limits.work {
            self.submit()?;
        }
        self.recorded_work = self.recorded_work.saturating_add(launch.work);
        Ok(())
    }

    /// # Safety
    /// As for `launch`, and the pipeline and the set outlive the commands.
    unsafe fn bind(
        &mut self,
        Launch { pipeline, set, parameters, .. }: &Launch,
    ) -> TractResult<()> {
        // SAFETY: the caller's promise.
        unsafe {
            self.recording()?
                .bind_pipeline_compute(pipeline)?
                .bind_descriptor_sets(
                    PipelineBindPoint::Compute,
                    pipeline.layout(),
                    0,
                    &[set.as_raw()],
                    &[],
                )?
                .push_constants(pipeline.layout(), 0, parameters)?;
        }
        Ok(())
    }

    /// # Safety
    /// `launch` was the last to be bound.
    unsafe fn dispatch(&mut self, launch: &Launch) -> TractResult<()> {
        // SAFETY: the caller's promise.
        unsafe { self.recording()?.dispatch([launch.workgroups, 1, 1]) }?;
        Ok(())
    }

    /// Starts what has been recorded.
    pub fn submit(&mut self) -> TractResult<()> {
        let Some(recording) = self.recording.take() else { return Ok(()) };
        self.recorded_work = 0;
        let queue = &self.gpu.queue;
        let device = self.gpu.queue.device();
        let mut state = self.gpu.lock();
        ensure!(!state.is_hung, "the device has not finished earlier work in time");
        let fence = state
            .fences
            .pop()
            .map_or_else(|| Fence::new(device.clone(), Default::default()), Ok)?;
        // SAFETY: no render pass or query is open.
        let commands = unsafe { recording.end() }?;
        let handles = [commands.handle()];
        let info = vk::SubmitInfo::default().command_buffers(&handles);
        // SAFETY: `state` is the lock on the queue, the fence is reset, and `held` gets the commands.
        unsafe { (device.fns().v1_0.queue_submit)(queue.handle(), 1, &info, fence.handle()) }
            .result()
            .context("submitting to the device")?;
        state.statistics.submissions += 1;
        drop(state);
        self.hold(commands);
        self.pending.push(fence);
        Ok(())
    }

    /// Returns once all commands are done and the host can read what they wrote.
    pub fn wait(&mut self) -> TractResult<()> {
        if self.gpu.options.timing && !self.launches.is_empty() {
            self.time()?;
        }
        if self.recording.is_some() || !self.pending.is_empty() {
            self.barrier(Self::ALL, PipelineStages::HOST)?;
        }
        self.submit()?;
        self.drain()
    }

    /// Returns once the submissions so far are done.
    fn finish_pending(&self) -> TractResult<()> {
        let timeout = self.gpu.options.limits.timeout;
        let polling = if self.gpu.is_discrete { DISCRETE_POLLING } else { POLLING };
        let start = Instant::now();
        let is_running = || self.pending.last().is_some_and(|it| it.is_signaled() == Ok(false));
        while start.elapsed() < polling.min(timeout) && is_running() {
            std::hint::spin_loop();
        }
        for fence in &self.pending {
            let is_hung = self.gpu.lock().is_hung;
            match fence.wait(Some(if is_hung { Duration::ZERO } else { timeout })) {
                Err(VulkanError::Timeout) => {
                    self.gpu.lock().is_hung = true;
                    bail!("the device has not finished its work in {timeout:?}");
                }
                result => result.context("waiting for the device")?,
            }
        }
        Ok(())
    }

    /// Waits for the device, and lets go of what the commands use. After an error, it may still be
    /// using that.
    pub fn drain(&mut self) -> TractResult<()> {
        if !self.pending.is_empty() {
            self.finish_pending()?;
            // SAFETY: they are all signalled.
            unsafe { Fence::multi_reset(&self.pending) }?;
            self.gpu.lock().fences.append(&mut self.pending);
        }
        self.launches.clear();
        self.held.clear();
        Ok(())
    }

    /// Runs the launches again between timestamps. Repeating them all, in order, changes no result.
    fn time(&mut self) -> TractResult<()> {
        let device = self.gpu.queue.device();
        let launches = self.launches.clone();
        let queries = QueryPool::new(
            device.clone(),
            QueryPoolCreateInfo {
                query_count: 2,
                ..QueryPoolCreateInfo::query_type(QueryType::Timestamp)
            },
        )?;
        self.hold(queries.clone());
        self.barrier(Self::ALL, Self::ALL)?;
        // SAFETY: the queries are held, reset here, and written once each.
        unsafe {
            self.recording()?.reset_query_pool(&queries, 0..2)?.write_timestamp(
                &queries,
                0,
                PipelineStage::BottomOfPipe,
            )
        }?;
        for repeat in 0..REPEATS {
            for launch in &launches {
                self.make_room(launch)?;
                let is_bound = launches.len() == 1 && repeat > 0 && self.recording.is_some();
                self.barrier(PipelineStages::COMPUTE_SHADER, PipelineStages::COMPUTE_SHADER)?;
                // SAFETY: what was promised to `launch` lasts until `wait` returns. A lone launch
                // stays bound until its commands are submitted.
                unsafe {
                    if !is_bound {
                        self.bind(launch)?;
                    }
                    self.dispatch(launch)?;
                }
            }
        }
        // SAFETY: the query is held, and has not been written since its reset.
        unsafe { self.recording()?.write_timestamp(&queries, 1, PipelineStage::BottomOfPipe) }?;
        self.submit()?;
        self.finish_pending()?;
        let mut ticks = [0u64; 2];
        queries.get_results(0..2, &mut ticks, QueryResultFlags::WAIT)?;
        let elapsed = ticks[1].wrapping_sub(ticks[0]) & u64::MAX >> (64 - self.gpu.timestamp_bits);
        let nanoseconds =
            elapsed as f64 * f64::from(device.physical_device().properties().timestamp_period);
        let time = Duration::from_nanos(nanoseconds as u64) / REPEATS;
        self.gpu.count(|statistics| statistics.device_time += time);
        Ok(())
    }
}

impl Drop for Commands<'_> {
    fn drop(&mut self) {
        // After an error, earlier submissions may still run. If they never end, nothing may be freed.
        if self.drain().is_err() {
            forget((take(&mut self.pending), take(&mut self.held), take(&mut self.launches)));
        }
        let evictions = self.gpu.memory.evictions();
        self.gpu.lock().pipelines.follow_evictions(evictions);
    }
}
