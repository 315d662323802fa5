//! The one call that users add to a loader.

/// Adds the spatial operators to one of tract's loaders.
///
/// ```
/// use tract_spatial::WithSpatial;
///
/// let nnef = tract_nnef::nnef().with_spatial();
/// ```
pub trait WithSpatial: Sized {
    /// Adds the operators in place.
    fn enable_spatial(&mut self);

    /// Returns the loader with the operators added.
    fn with_spatial(mut self) -> Self {
        self.enable_spatial();
        self
    }
}
