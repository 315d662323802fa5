//! Pictures as tensors `[1, 3, height, width]`, from 0 to 1.

use tract_core::prelude::*;

/// The picture named on the command line, or else the chart.
pub fn picture() -> TractResult<Tensor> {
    let path = std::env::args()
        .nth(1)
        .unwrap_or(concat!(env!("CARGO_MANIFEST_DIR"), "/models/chart.png").into());
    let picture = image::open(path)?.into_rgb32f();
    let shape = (1, 3, picture.height() as usize, picture.width() as usize);
    Ok(tract_ndarray::Array4::from_shape_fn(shape, |(_, channel, y, x)| {
        picture[(x as u32, y as u32)][channel]
    })
    .into())
}

pub fn save(name: &str, tensor: &Tensor) -> TractResult<()> {
    let values = tensor.to_plain_array_view::<f32>()?;
    let pixel =
        |x: u32, y: u32| {
            image::Rgb([0, 1, 2].map(|channel| {
                (255.0 * values[[0, channel, y as usize, x as usize]]).round() as u8
            }))
        };
    std::fs::create_dir_all("out")?;
    image::RgbImage::from_fn(tensor.shape()[3] as u32, tensor.shape()[2] as u32, pixel)
        .save(format!("out/{name}.png"))?;
    println!("wrote out/{name}.png");
    Ok(())
}
