//! Puts a shader together from its WGSL files, and compiles it.

use super::supported;
use crate::spec::element::Element;
use naga::back::spv;
use std::fmt::{Display, Write};
use tract_core::internal::*;

/// As in `prelude.wgsl`.
pub const WORKGROUP_THREADS: usize = 128;

const PRELUDE: &str = include_str!("../../shaders/prelude.wgsl");

/// How a shader uses a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Access {
    /// Elements of this many bytes.
    Read(usize),
    Write(usize),
    /// Four such elements at a time.
    ReadPacks(usize),
    WritePacks(usize),
    /// The shader indexes an array of this WGSL type by itself.
    Array(&'static str),
}

/// The files of a shader, and all that specializes them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Shader {
    name: &'static str,
    /// Constants and generated functions.
    pub header: String,
    /// Without a binding, a buffer is named by code that these constants never reach.
    buffers: Vec<(Cow<'static, str>, Access, bool)>,
}

macro_rules! sources {
    ($($file:literal),*) => {
        concat!($(include_str!(concat!("../../shaders/", $file, ".wgsl"))),*)
    };
}

/// The name of an element type in `prelude.wgsl`.
pub fn type_name(element: Element) -> TractResult<&'static str> {
    let kinds =
        [(Element::F32, "F32"), (Element::F16, "F16"), (Element::U8, "U8"), (Element::I8, "I8")];
    let kind = kinds.into_iter().find(|(known, _)| *known == element).map_or("", |(_, kind)| kind);
    supported!(!kind.is_empty(), "the shaders do not take {element:?}");
    Ok(kind)
}

impl Shader {
    /// `lanes` is how many of a pack's four channels can be real.
    pub fn new(name: &'static str, lanes: usize) -> Self {
        Self { name, ..Self::default() }.number("LANES", lanes.min(4))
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

    pub fn buffer_if(
        mut self,
        is_used: bool,
        name: impl Into<Cow<'static, str>>,
        access: Access,
    ) -> Self {
        self.buffers.push((name.into(), access, is_used));
        self
    }

    pub fn bindings(&self) -> usize {
        self.buffers.iter().filter(|(.., is_used)| *is_used).count()
    }

    fn body(&self) -> &'static str {
        match self.name {
            "grid_sample" => sources!("taps", "blend", "grid_sample"),
            "attention" => sources!("taps", "blend", "attention"),
            "gradient" => sources!("taps", "gradient"),
            "affine_grid" => sources!("affine_grid"),
            "max_pool" => sources!("max_pool"),
            "max_unpool" => sources!("max_unpool"),
            "relayout" => sources!("relayout"),
            _ => sources!("fill"),
        }
    }

    fn source(&self) -> String {
        let mut source =
            [&self.header, "var<immediate> p: Parameters;\n", PRELUDE, self.body()].concat();
        let mut binding = 0;
        for (name, access, is_used) in &self.buffers {
            let (template, size) = match *access {
                Access::Read(size) => (sources!("access/read").into(), size),
                Access::Write(4) => (sources!("access/write", "access/write_lanes").into(), 4),
                Access::Write(size) => {
                    (sources!("access/write_narrow", "access/write_lanes").into(), size)
                }
                Access::ReadPacks(size) => (sources!("access/read_packs").into(), size),
                Access::WritePacks(size) => (sources!("access/write_packs").into(), size),
                Access::Array(of) => (format!("var<storage, read_write> $name: array<{of}>;\n"), 4),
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

    pub fn compile(&self) -> TractResult<Vec<u32>> {
        use naga::valid::{Capabilities, ValidationFlags, Validator};
        let source = self.source();
        let module = naga::front::wgsl::parse_str(&source)
            .map_err(|error| format_err!("{}", error.emit_to_string(&source)))?;
        let capabilities = Capabilities::IMMEDIATES;
        let info = Validator::new(ValidationFlags::all() - ValidationFlags::BINDINGS, capabilities)
            .validate(&module);
        let info = info.map_err(|error| format_err!("{}", error.emit_to_string(&source)))?;
        let options = spv::Options {
            lang_version: (1, 3),
            flags: spv::WriterFlags::empty(),
            capabilities: Some([spv::Capability::Shader].into_iter().collect()),
            // Every loop has a bound of its own, and a counter would keep drivers from unrolling.
            force_loop_bounding: false,
            ..spv::Options::default()
        };
        Ok(spv::write_vec(&module, &info, &options, None)?)
    }
}
