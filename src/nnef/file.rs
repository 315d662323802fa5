//! NNEF files on disk.

use flate2::read::MultiGzDecoder;
use std::io::Read;
use std::path::Path;
use tract_nnef::internal::*;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// Loads an NNEF folder or archive, and checks the archive's checksum, which tract does not.
///
/// `None` if `path` is named as neither. `loader` is only called otherwise, since it takes a while.
///
/// ```
/// use tract_spatial::{WithSpatial, read_nnef};
///
/// let loader = || tract_nnef::nnef().with_spatial();
/// assert!(read_nnef(loader, "models/undistort.onnx".as_ref())?.is_none());
/// # Ok::<(), tract_core::prelude::TractError>(())
/// ```
pub fn read_nnef(loader: impl FnOnce() -> Nnef, path: &Path) -> TractResult<Option<TypedModel>> {
    if path.is_dir() {
        return loader().model_for_path(path).map(Some);
    }
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    rule_if!([".nnef", ".tgz", ".tar", ".tar.gz"].iter().any(|end| name.ends_with(end)));
    let mut bytes = std::fs::read(path)?;
    if bytes.starts_with(&GZIP_MAGIC) {
        let mut archive = vec![];
        MultiGzDecoder::new(&*bytes).read_to_end(&mut archive).context("the file is damaged")?;
        bytes = archive;
    }
    loader().model_for_read(&mut &*bytes).map(Some)
}
