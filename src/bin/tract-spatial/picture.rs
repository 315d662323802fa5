//! Pictures as tensors.

use clap::Args;
use image::{
    DynamicImage, ExtendedColorType, ImageDecoder, ImageEncoder, ImageFormat, ImageReader,
};
use std::io::Write;
use std::path::Path;
use tract_core::internal::*;
use tract_ndarray::{Array3, Ix3};
use tract_spatial::Port;
use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::options::DecoderOptions;

/// A float input gets `(pixel * scale - mean) / std`, with pixels from 0 to 1 at any bit depth.
/// A u8 or u16 input gets pixels over its whole range.
#[derive(Args)]
#[command(next_help_heading = "Pictures")]
pub struct Normalization {
    /// The value of white in a float tensor, before --mean and --std.
    #[arg(long, default_value_t = 1.0, value_parser = nonzero)]
    scale: f32,
    /// Subtracted from each channel: one value, or one per channel.
    #[arg(long, default_value = "0", value_delimiter = ',', allow_hyphen_values = true)]
    mean: Vec<f32>,
    /// Divides each channel: one value, or one per channel.
    #[arg(long, default_value = "1", value_delimiter = ',', value_parser = nonzero)]
    std: Vec<f32>,
}

fn nonzero(text: &str) -> Result<f32, &'static str> {
    text.parse()
        .ok()
        .filter(|value: &f32| value.is_normal())
        .ok_or("expected a number other than 0")
}

/// How a tensor holds a picture.
#[derive(Clone, Copy, PartialEq)]
struct Arrangement {
    rank: usize,
    channels: usize,
    channels_first: bool,
}

impl Arrangement {
    /// Those of a rank, the usual ones first.
    fn all(rank: usize) -> impl Iterator<Item = Self> {
        let all = [true, false].into_iter().flat_map(move |channels_first| {
            [3, 1, 4].map(|channels| Self { rank, channels, channels_first })
        });
        all.filter(move |it| {
            matches!(rank, 3 | 4) || (rank == 2 && it.channels == 1 && it.channels_first)
        })
    }

    fn shape(self, height: usize, width: usize) -> Vec<usize> {
        let full = if self.channels_first {
            [1, self.channels, height, width]
        } else {
            [1, height, width, self.channels]
        };
        full[4 - self.rank..].to_vec()
    }

    /// The arrangement of a shape that is one picture, with its height and width.
    fn of(shape: &[usize]) -> Option<(Self, usize, usize)> {
        Self::all(shape.len()).find_map(|it| {
            let sides = &shape[shape.len() - if it.channels_first { 2 } else { 3 }..];
            (it.shape(sides[0], sides[1]) == shape && !shape.contains(&0))
                .then_some((it, sides[0], sides[1]))
        })
    }
}

impl Normalization {
    pub fn is_default(&self) -> bool {
        self.scale == 1.0
            && self.mean.iter().all(|&mean| mean == 0.0)
            && self.std.iter().all(|&std| std == 1.0)
    }

    /// The mean and the deviation of each channel.
    fn per_channel(&self, channels: usize) -> TractResult<Vec<(f32, f32)>> {
        for (flag, values) in [("--mean", &self.mean), ("--std", &self.std)] {
            ensure!(
                [1, channels].contains(&values.len()),
                "{flag} has {} values, expected 1 or {channels}",
                values.len()
            );
        }
        Ok((0..channels)
            .map(|at| (self.mean[at % self.mean.len()], self.std[at % self.std.len()]))
            .collect())
    }

    /// Gives f32 values, which the type of `port` can hold if it is an integer.
    pub fn read(&self, path: &Path, port: &Port) -> TractResult<Tensor> {
        let reader = ImageReader::open(path)?.with_guessed_format()?;
        let is_jpeg = reader.format() == Some(ImageFormat::Jpeg);
        let mut decoder = reader.into_decoder()?;
        let orientation = decoder.orientation()?;
        let mut picture = DynamicImage::from_decoder(decoder)?;
        if is_jpeg {
            check_complete(path).context("the JPEG is damaged or cut short")?;
        }
        picture.apply_orientation(orientation);
        let height = picture.height() as usize;
        let width = picture.width() as usize;
        let own_channels = usize::from(picture.color().channel_count());
        let rgba = Array3::from_shape_vec((height, width, 4), picture.into_rgba16().into_raw())?;

        let fitting = Arrangement::all(port.shape.as_ref().map_or(4, Vec::len))
            .filter(|it| port.accepts(&it.shape(height, width)));
        let arrangement = fitting.min_by_key(|it| it.channels != own_channels).with_context(|| {
            format!(
                "the picture is {width} wide and {height} high, but the model expects {port}: [1, channels, height, width] or \
                 [1, height, width, channels] with 1, 3 or 4 channels. Resize the picture, or give a .npy file"
            )
        })?;
        let channels = arrangement.channels;
        ensure!(
            channels == 4 || rgba.rows().into_iter().all(|pixel| pixel[3] == u16::MAX),
            "the picture has transparent pixels, but the model takes {channels} channels. Flatten it onto a background"
        );
        ensure!(
            channels > 1
                || rgba
                    .rows()
                    .into_iter()
                    .all(|pixel| pixel[0] == pixel[1] && pixel[1] == pixel[2]),
            "the picture is in colour, but the model takes one channel. Convert it to grey"
        );

        let datum_type = port.datum_type.unwrap_or(DatumType::F32);
        let statistics = self.per_channel(channels)?;
        let white = integer_white(datum_type)?;
        ensure!(
            white.is_none() || self.is_default(),
            "the model takes {datum_type:?}, and --scale, --mean and --std only apply to floats"
        );
        let values = Array3::from_shape_fn((height, width, channels), |at| {
            let pixel = f32::from(rgba[at]) / f32::from(u16::MAX);
            let (mean, std) = statistics[at.2];
            white.map_or((pixel * self.scale - mean) / std, |white| (pixel * white).round())
        });
        let values =
            if arrangement.channels_first { values.permuted_axes([2, 0, 1]) } else { values };
        ensure!(
            values.iter().all(|value| value.is_finite()),
            "--scale, --mean and --std overflow f32"
        );
        values
            .as_standard_layout()
            .into_owned()
            .into_tensor()
            .into_shape(&arrangement.shape(height, width))
    }

    /// Undoes the normalization, and writes an 8-bit PNG.
    pub fn write(&self, tensor: &Tensor, out: &mut dyn Write) -> TractResult<()> {
        let (arrangement, height, width) =
            Arrangement::of(tensor.shape()).context("the output is no picture")?;
        let white = integer_white(tensor.datum_type())?;
        let statistics = self.per_channel(arrangement.channels)?;
        let values = tensor
            .cast_to::<f32>()?
            .into_owned()
            .into_shape(&Arrangement { rank: 3, ..arrangement }.shape(height, width))?;
        let values = values.into_plain_array::<f32>()?.into_dimensionality::<Ix3>()?;
        let values =
            if arrangement.channels_first { values.permuted_axes([1, 2, 0]) } else { values };
        let level = |((_, _, channel), &value): ((usize, usize, usize), &f32)| {
            let (mean, std): (f32, f32) = statistics[channel];
            (255.0 * white.map_or((value * std + mean) / self.scale, |white| value / white)).round()
                as u8
        };
        let color = match arrangement.channels {
            1 => ExtendedColorType::L8,
            3 => ExtendedColorType::Rgb8,
            _ => ExtendedColorType::Rgba8,
        };
        let bytes: Vec<u8> = values.indexed_iter().map(level).collect();
        Ok(image::codecs::png::PngEncoder::new(out).write_image(
            &bytes,
            width.try_into()?,
            height.try_into()?,
            color,
        )?)
    }
}

/// `image` paints what is missing from a JPEG grey.
fn check_complete(path: &Path) -> TractResult<()> {
    let options = DecoderOptions::default().set_max_width(usize::MAX).set_max_height(usize::MAX);
    let mut decoder = JpegDecoder::new_with_options(ZCursor::new(std::fs::read(path)?), options);
    decoder.set_incremental_mode(true);
    Ok(decoder.decode().map(drop)?)
}

pub fn is_picture(tensor: &Tensor) -> bool {
    Arrangement::of(tensor.shape()).is_some() && integer_white(tensor.datum_type()).is_ok()
}

/// `None` for floats.
fn integer_white(datum_type: DatumType) -> TractResult<Option<f32>> {
    match datum_type {
        DatumType::U8 => Ok(Some(u8::MAX.into())),
        DatumType::U16 => Ok(Some(u16::MAX.into())),
        _ if datum_type.is_float() => Ok(None),
        _ => bail!(
            "the model takes {datum_type:?}, but a picture only becomes floats, u8 or u16. Give a .npy file"
        ),
    }
}
