//! A shader's parameters, by name.
//!
//! The code that launches a shader is their only definition. The WGSL `struct Parameters` is
//! generated from the same list that supplies the values, so the two cannot disagree, and a shader
//! that reads a name which is not in the list does not compile.

use super::Unsupported;
use std::ops::Range;
use tract_core::internal::*;

/// Every device has room for this many words of push constants.
const MAX_WORDS: usize = 32;

/// The values of parameters, as the device takes them.
pub type PushConstants = [u32; MAX_WORDS];

/// One word, which a shader reads as `p.name` or `p.record.name`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field {
    record: Option<&'static str>,
    name: &'static str,
    is_float: bool,
}

/// Named values that may change from one launch of a shader to the next.
#[derive(Clone)]
pub struct Parameters {
    fields: Vec<Field>,
    /// For each field. `None` if its value did not fit.
    words: Vec<Option<u32>>,
}

impl Parameters {
    pub fn new() -> Self {
        Self { fields: Vec::with_capacity(MAX_WORDS), words: Vec::with_capacity(MAX_WORDS) }
    }

    fn with(mut self, field: Field, word: Option<u32>) -> Self {
        self.fields.push(field);
        self.words.push(word);
        self
    }

    /// A `u32`. No value is wrapped to fit: one that does not makes the launch [`Unsupported`].
    pub fn uint(self, name: &'static str, value: impl TryInto<u32>) -> Self {
        self.with(Field { record: None, name, is_float: false }, value.try_into().ok())
    }

    /// An `f32`.
    pub fn float(self, name: &'static str, value: f32) -> Self {
        self.with(Field { record: None, name, is_float: true }, Some(value.to_bits()))
    }

    /// A struct of `u32`, each checked as by [`Self::uint`].
    pub fn record<T: TryInto<u32>>(
        self,
        record: &'static str,
        members: impl IntoIterator<Item = (&'static str, T)>,
    ) -> Self {
        members.into_iter().fold(self, |parameters, (name, value)| {
            let field = Field { record: Some(record), name, is_float: false };
            parameters.with(field, value.try_into().ok())
        })
    }

    /// Adds what `prelude.wgsl` reads: the threads to run, and a 0 that the compiler cannot see.
    pub fn for_threads(&self, threads: Range<usize>) -> Self {
        self.clone().record("launch", [("first", threads.start), ("end", threads.end), ("zero", 0)])
    }

    pub fn fields(&self) -> &[Field] {
        &self.fields
    }

    pub fn push_constants(&self) -> TractResult<PushConstants> {
        let count = self.words.len();
        ensure!(
            count <= MAX_WORDS,
            "a shader has {count} parameters, expected at most {MAX_WORDS}"
        );
        let mut constants = [0; MAX_WORDS];
        for ((constant, word), field) in constants.iter_mut().zip(&self.words).zip(&self.fields) {
            *constant = word.ok_or_else(|| {
                let record = field.record.map_or(String::new(), |record| format!("{record}."));
                Unsupported(format!("the parameter {record}{} does not fit a u32", field.name))
            })?;
        }
        Ok(constants)
    }
}

/// The WGSL that declares `p`. Its words lie in the order of `fields`, with no padding.
pub fn declaration(fields: &[Field]) -> String {
    let members = |fields: &[Field]| -> String {
        let member = |field: &Field| {
            format!("{}: {}, ", field.name, if field.is_float { "f32" } else { "u32" })
        };
        fields.iter().map(member).collect()
    };
    let mut records = String::new();
    let mut outer = String::new();
    for run in fields.chunk_by(|a, b| a.record == b.record) {
        match run[0].record {
            None => outer += &members(run),
            Some(record) => {
                records += &format!("struct Parameters_{record} {{ {} }}\n", members(run));
                outer += &format!("{record}: Parameters_{record}, ");
            }
        }
    }
    format!("{records}struct Parameters {{ {outer} }}\nvar<immediate> p: Parameters;\n")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::vulkan::shader::{Access, Shader, source};

    #[test]
    fn a_shader_compiles_only_with_the_names_that_it_reads() {
        let shader = Shader::new(source!("fill"), 1).buffer("output", Access::Write(4));
        let compiles = |parameters: Parameters| {
            shader.compile(parameters.for_threads(0..1).fields(), false).is_ok()
        };
        let base = || Parameters::new().uint("output_base", 0);
        assert!(compiles(base().uint("bits", 0)));
        assert!(!compiles(base()));
        assert!(!compiles(base().uint("bist", 0)));
        assert!(!compiles(base().float("bits", 0.0)));
        assert!(!compiles(base().uint("bits", 0).uint("bits", 1)));
    }

    #[test]
    fn a_value_that_does_not_fit_is_unsupported() {
        let constants = |value: i64| Parameters::new().uint("value", value).push_constants();
        assert_eq!(constants(u32::MAX.into()).unwrap()[0], u32::MAX);
        assert!(constants(1 << 32).unwrap_err().is::<Unsupported>());
        assert!(constants(-1).unwrap_err().is::<Unsupported>());
    }

    #[test]
    fn too_many_words_are_an_error() {
        let full = Parameters::new().record("many", [("word", 0); MAX_WORDS]);
        assert!(full.push_constants().is_ok());
        assert!(!full.uint("extra", 0).push_constants().unwrap_err().is::<Unsupported>());
    }
}
