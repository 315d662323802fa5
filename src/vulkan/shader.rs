//! Puts a shader together from its WGSL files, and compiles it.

use super::Unsupported;
use super::parameters::{self, Field};
use crate::spec::element::Element;
use naga::back::spv;
use naga::proc::{BoundsCheckPolicies, BoundsCheckPolicy};
use smallvec::SmallVec;
use std::fmt::{Display, Write};
use tract_core::internal::*;
use vulkano::descriptor_set::layout::DescriptorType;

/// Every device has room for these.
pub const WORKGROUP_THREADS: usize = 128;

pub type BindingTypes = SmallVec<[DescriptorType; 8]>;

/// How a shader uses a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Access {
    /// Single elements of this many bytes.
    Read(usize),
    Write(usize),
    /// Whole packs of such elements.
    ReadPacks(usize),
    WritePacks(usize),
    /// The shader indexes an array of this WGSL type by itself.
    Array(&'static str),
    /// This many words of a uniform buffer, four to an element.
    Uniform(usize),
}

/// WGSL files of `shaders`, one after another. `source!` makes it.
#[derive(Clone, Copy, Debug)]
pub struct ShaderSource {
    pub files: &'static str,
    pub text: &'static str,
}

/// By the names of the files, since every launch looks its shader up.
impl PartialEq for ShaderSource {
    fn eq(&self, other: &Self) -> bool {
        self.files == other.files
    }
}

impl Eq for ShaderSource {}

impl Hash for ShaderSource {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.files.hash(state);
    }
}

macro_rules! source {
    ($($file:literal),*) => {
        $crate::vulkan::shader::ShaderSource {
            files: concat!($($file, " "),*),
            text: concat!($(include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/shaders/", $file, ".wgsl"))),*),
        }
    };
}
pub(super) use source;

/// A source file, and all that specializes it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Shader {
    source: ShaderSource,
    /// Constants and generated functions.
    pub header: String,
    buffers: Vec<ShaderBuffer>,
    pub workgroup_threads: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct ShaderBuffer {
    name: Cow<'static, str>,
    access: Access,
    /// If not, only code that the constants switch off names it, and it takes no binding.
    is_used: bool,
}

/// The name of an element type in `prelude.wgsl`.
pub fn type_name(element: Element) -> TractResult<&'static str> {
    match element {
        Element::F32 => Ok("F32"),
        Element::F16 => Ok("F16"),
        Element::U8 => Ok("U8"),
        Element::I8 => Ok("I8"),
        _ => Err(Unsupported(format!("the shaders do not take {element:?}")).into()),
    }
}

impl Shader {
    /// `channels` bounds the lanes of a pack that are in use, so that the shader skips the others.
    pub fn new(source: ShaderSource, channels: usize) -> Self {
        Self {
            source,
            header: String::new(),
            buffers: vec![],
            workgroup_threads: WORKGROUP_THREADS,
        }
        .number("LANES", channels.min(4))
    }

    pub fn workgroup(self, threads: usize) -> Self {
        Self { workgroup_threads: threads, ..self }
    }

    pub fn constant(mut self, name: &str, value: impl Display) -> Self {
        let _ = writeln!(self.header, "const {name} = {value};");
        self
    }

    pub fn number(self, name: &str, value: usize) -> Self {
        self.constant(name, format_args!("{value}u"))
    }

    /// Takes the next binding.
    pub fn buffer(self, name: impl Into<Cow<'static, str>>, access: Access) -> Self {
        self.buffer_if(true, name, access)
    }

    /// Declares a buffer, which takes the next binding only if it `is_used`.
    pub fn buffer_if(
        mut self,
        is_used: bool,
        name: impl Into<Cow<'static, str>>,
        access: Access,
    ) -> Self {
        self.buffers.push(ShaderBuffer { name: name.into(), access, is_used });
        self
    }

    pub fn bindings(&self) -> BindingTypes {
        let kind = |buffer: &ShaderBuffer| match buffer.access {
            Access::Uniform(_) => DescriptorType::UniformBuffer,
            _ => DescriptorType::StorageBuffer,
        };
        self.buffers.iter().filter(|buffer| buffer.is_used).map(kind).collect()
    }

    fn text(&self, fields: &[Field]) -> String {
        let parameters = parameters::declaration(fields);
        let prelude = source!("prelude", "division").text;
        let mut source = [&self.header, &parameters, prelude, self.source.text].concat();
        source += &format!("const WORKGROUP_THREADS = {}u;\n", self.workgroup_threads);
        let mut binding = 0;
        for ShaderBuffer { name, access, is_used } in &self.buffers {
            let (template, size) = match *access {
                Access::Read(size) => (source!("access/read").text.into(), size),
                Access::Write(4) => (source!("access/write", "access/write_lanes").text.into(), 4),
                Access::Write(size) => {
                    (source!("access/write_narrow", "access/write_lanes").text.into(), size)
                }
                Access::ReadPacks(size) => (source!("access/read_packs").text.into(), size),
                Access::WritePacks(size) => (source!("access/write_packs").text.into(), size),
                Access::Array(of) => (format!("var<storage, read_write> $name: array<{of}>;\n"), 4),
                Access::Uniform(words) => {
                    let len = words.div_ceil(4).max(1);
                    (format!("var<uniform> $name: array<vec4<u32>, {len}>;\n"), 4)
                }
            };
            let pack = if size == 1 { "u32".into() } else { format!("vec{size}<u32>") };
            let text = template
                .replace("$name", name)
                .replace("$size", &size.to_string())
                .replace("$pack", &pack);
            // An unused buffer shares the first binding, so that it counts against no limit.
            source += &format!("@group(0) @binding({}) {text}", if *is_used { binding } else { 0 });
            binding += usize::from(*is_used);
        }
        source
    }

    /// To SPIR-V, for parameters with these fields. A device that `is_robust` keeps accesses inside
    /// their buffers by itself, and at less cost.
    pub fn compile(&self, fields: &[Field], is_robust: bool) -> TractResult<Vec<u32>> {
        use naga::valid::{Capabilities, ValidationFlags, Validator};
        let source = self.text(fields);
        let module = naga::front::wgsl::parse_str(&source)
            .map_err(|error| format_err!("{}", error.emit_to_string(&source)))?;
        let capabilities = Capabilities::IMMEDIATES;
        let info = Validator::new(ValidationFlags::all() - ValidationFlags::BINDINGS, capabilities)
            .validate(&module);
        let info = info.map_err(|error| format_err!("{}", error.emit_to_string(&source)))?;
        ensure!(
            !divides_floats(&module, &info),
            "a shader divides floats, expected a call of `divide`"
        );
        let options = spv::Options {
            lang_version: (1, 3),
            flags: spv::WriterFlags::empty(),
            capabilities: Some([spv::Capability::Shader].into_iter().collect()),
            // Every loop has a bound of its own, and a counter would keep drivers from unrolling.
            force_loop_bounding: false,
            // Shaders write their shared memory before they read it.
            zero_initialize_workgroup_memory: spv::ZeroInitializeWorkgroupMemoryMode::None,
            // No index leaves its array or its buffer, so a wrong parameter cannot corrupt memory.
            bounds_check_policies: BoundsCheckPolicies {
                index: BoundsCheckPolicy::Restrict,
                buffer: if is_robust {
                    BoundsCheckPolicy::Unchecked
                } else {
                    BoundsCheckPolicy::Restrict
                },
                ..BoundsCheckPolicies::default()
            },
            ..spv::Options::default()
        };
        Ok(spv::write_vec(&module, &info, &options, None)?)
    }
}

/// Whether any function leaves a division to the driver, but for the one of `division.wgsl`.
fn divides_floats(module: &naga::Module, info: &naga::valid::ModuleInfo) -> bool {
    use naga::{BinaryOperator, Expression, ScalarKind};
    let functions = module.functions.iter();
    let mut others = functions.filter(|(_, it)| it.name.as_deref() != Some("estimate_quotient"));
    others.any(|(handle, function)| {
        function.expressions.iter().any(|(result, expression)| {
            let kind = info[handle][result].ty.inner_with(&module.types).scalar_kind();
            kind == Some(ScalarKind::Float)
                && matches!(expression, Expression::Binary { op: BinaryOperator::Divide, .. })
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::vulkan::parameters::Parameters;

    #[test]
    fn a_shader_that_divides_floats_by_itself_is_refused() {
        let compile = |body: &str| {
            let mut shader = Shader::new(source!("fill"), 1).buffer("output", Access::Write(4));
            shader.header += &format!("fn third(x: f32) -> f32 {{ return {body}; }}");
            let parameters = Parameters::new().uint("output_base", 0).uint("bits", 0);
            shader.compile(parameters.for_threads(0..1).fields(), false)
        };
        assert!(compile("divide(x, 3.0)").is_ok());
        assert!(compile("x / 3.0").unwrap_err().to_string().contains("divides floats"));
    }
}
