//! Output files: safe names, and nothing half-written.

use std::collections::HashSet;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;
use tract_core::internal::*;

/// Leaves room for a suffix and an extension in the 255 bytes that file systems allow.
const MAX_STEM_BYTES: usize = 200;

/// A file that is written in full, and not yet under its name.
pub struct Staged {
    file: NamedTempFile,
    path: PathBuf,
}

impl Staged {
    pub fn write(
        path: PathBuf,
        fill: impl FnOnce(&mut dyn Write) -> TractResult<()>,
    ) -> TractResult<Self> {
        let write = || {
            ensure!(!path.is_dir(), "a folder has that name");
            // Opened as any file is: a temporary one would be readable by its owner alone.
            let create = |path: &Path| std::fs::File::create_new(path);
            let mut file =
                tempfile::Builder::new().make_in(path.parent().unwrap_or(Path::new("")), create)?;
            let mut buffered = BufWriter::new(&mut file);
            fill(&mut buffered)?;
            buffered.flush()?;
            drop(buffered);
            Ok(file)
        };
        Ok(Self { file: write().with_context(|| format!("writing {}", path.display()))?, path })
    }

    pub fn commit(self) -> TractResult<PathBuf> {
        self.file
            .persist(&self.path)
            .with_context(|| format!("writing {}", self.path.display()))?;
        Ok(self.path)
    }
}

/// File stems for names from a model. They hold no path, and differ even where case is ignored.
pub fn stems(names: &[String]) -> Vec<String> {
    let mut taken = HashSet::new();
    let mut stems = vec![String::new(); names.len()];
    // Names that are fine as they are get the first choice.
    let mut order: Vec<_> = names.iter().map(|name| plain(name)).enumerate().collect();
    order.sort_by_key(|(index, stem)| *stem != names[*index]);
    for (index, stem) in order {
        let mut candidates =
            (1..).map(|copy| if copy == 1 { stem.clone() } else { format!("{stem}-{copy}") });
        stems[index] =
            candidates.find(|candidate| taken.insert(candidate.to_lowercase())).unwrap_or(stem);
    }
    stems
}

fn plain(name: &str) -> String {
    let kept = name.char_indices().take_while(|(at, _)| *at < MAX_STEM_BYTES);
    let safe: String =
        kept.map(|(_, c)| if c.is_alphanumeric() || "-.".contains(c) { c } else { '_' }).collect();
    match safe.trim_start_matches(['.', '-']) {
        "" => "output".into(),
        stem => stem.into(),
    }
}

/// tract keeps some int64 tensors in its own symbolic type.
pub fn with_plain_integers(tensor: &Tensor) -> TractResult<Cow<'_, Tensor>> {
    if tensor.datum_type() == DatumType::TDim {
        tensor.cast_to::<i64>()
    } else {
        Ok(Cow::Borrowed(tensor))
    }
}
