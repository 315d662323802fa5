//! Resize's attributes.

use crate::spec::sampling::Interpolation;
use std::fmt;
use std::str::FromStr;
use tract_core::internal::*;

/// Defines an enum with the names that ONNX has for the values of an attribute.
macro_rules! attribute {
    ($(#[$doc:meta])* $attribute:literal: $type:ident {
        $($(#[$variant_doc:meta])* $variant:ident = $name:literal,)*
    }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
        pub enum $type {
            $($(#[$variant_doc])* $variant,)*
        }

        impl $type {
            pub(crate) const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }

        impl FromStr for $type {
            type Err = TractError;

            fn from_str(name: &str) -> TractResult<Self> {
                match name {
                    $($name => Ok(Self::$variant),)*
                    _ => bail!("{} is {name:?}, expected one of {}", $attribute, [$($name),*].join(", ")),
                }
            }
        }
    };
}

attribute!(
    /// Where output pixel `x` lies in the input.
    ///
    /// ```
    /// use tract_spatial::Coordinates;
    ///
    /// assert_eq!("align_corners".parse::<Coordinates>()?, Coordinates::AlignCorners);
    /// # Ok::<(), tract_core::prelude::TractError>(())
    /// ```
    "coordinate_transformation_mode": Coordinates {
        /// At `(x + 0.5) / scale - 0.5`.
        #[default]
        HalfPixel = "half_pixel",
        /// As `HalfPixel`, and centred where the length of the output was rounded.
        HalfPixelSymmetric = "half_pixel_symmetric",
        /// As `HalfPixel`, but at 0 if the output has one pixel.
        PytorchHalfPixel = "pytorch_half_pixel",
        /// The first and the last pixel lie on those of the input.
        AlignCorners = "align_corners",
        /// At `x / scale`.
        Asymmetric = "asymmetric",
        /// At `(x + 0.5) / scale`.
        TfHalfPixel = "tf_half_pixel_for_nn",
        /// As `AlignCorners`, within a region that is the op's last input.
        Crop = "tf_crop_and_resize",
    }
);

attribute!(
    /// Which pixel [`Interpolation::Nearest`] takes from a position between two.
    ///
    /// ```
    /// use tract_spatial::NearestMode;
    ///
    /// assert_eq!("floor".parse::<NearestMode>()?, NearestMode::Floor);
    /// # Ok::<(), tract_core::prelude::TractError>(())
    /// ```
    "nearest_mode": NearestMode {
        /// The closer one, and in a tie the one before.
        #[default]
        RoundPreferFloor = "round_prefer_floor",
        /// The closer one, and in a tie the one after.
        RoundPreferCeil = "round_prefer_ceil",
        /// The one before.
        Floor = "floor",
        /// The one after.
        Ceil = "ceil",
        /// `Ceil` on an axis that shrinks and `Floor` on the others, as onnxruntime has it up to
        /// opset 10.
        Simple = "simple",
    }
);

attribute!(
    /// How the sizes that are asked for become those of the output.
    ///
    /// ```
    /// use tract_spatial::AspectRatio;
    ///
    /// assert_eq!("not_larger".parse::<AspectRatio>()?, AspectRatio::NotLarger);
    /// # Ok::<(), tract_core::prelude::TractError>(())
    /// ```
    "keep_aspect_ratio_policy": AspectRatio {
        /// As they are.
        #[default]
        Stretch = "stretch",
        /// All axes take the largest scale at which none exceeds its size.
        NotLarger = "not_larger",
        /// All axes take the smallest scale at which each reaches its size.
        NotSmaller = "not_smaller",
    }
);

/// How [`Resize`](crate::Resize) computes a pixel. The default is ONNX's.
///
/// ```
/// use tract_spatial::{Interpolation, Resizing};
///
/// let thumbnail = Resizing { mode: Interpolation::Cubic, antialias: true, ..Resizing::default() };
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Resizing {
    /// How the pixels around a position become one value.
    pub mode: Interpolation,
    /// Where an output pixel lies in the input.
    pub coordinates: Coordinates,
    /// The pixel that `Nearest` takes.
    pub nearest_mode: NearestMode,
    /// How sizes are read. Scales ignore it.
    pub aspect_ratio: AspectRatio,
    /// The coefficient of `Cubic`.
    pub cubic_coeff_a: f32,
    /// Whether `Linear` and `Cubic` widen their filter on an axis that shrinks.
    pub antialias: bool,
    /// Whether taps outside the input are dropped. Otherwise they take the edge.
    pub exclude_outside: bool,
    /// The value of a pixel that `Crop` puts outside the input.
    pub extrapolation_value: f32,
}

impl Default for Resizing {
    fn default() -> Self {
        Self {
            mode: Interpolation::Nearest,
            coordinates: Coordinates::default(),
            nearest_mode: NearestMode::default(),
            aspect_ratio: AspectRatio::default(),
            cubic_coeff_a: -0.75,
            antialias: false,
            exclude_outside: false,
            extrapolation_value: 0.0,
        }
    }
}

impl Resizing {
    pub(crate) const fn mode_name(&self) -> &'static str {
        match self.mode {
            Interpolation::Nearest => "nearest",
            Interpolation::Linear => "linear",
            Interpolation::Cubic => "cubic",
        }
    }
}

impl fmt::Display for Resizing {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}, {}", self.mode_name(), self.coordinates.name())?;
        let notes = [
            (self.mode == Interpolation::Nearest).then_some(self.nearest_mode.name()),
            self.antialias.then_some("antialias"),
            self.exclude_outside.then_some("exclude_outside"),
        ];
        notes.into_iter().flatten().try_for_each(|note| write!(f, ", {note}"))
    }
}
