//! NumPy files.

use npyz::{DType, NpyFile, Order, TypeChar, WriterBuilder};
use std::io::Write;
use std::path::Path;
use tract_core::internal::*;

/// Calls `$function::<T>` for the Rust type of a `DatumType`, or gives `$other`.
macro_rules! for_type {
    ($datum_type:expr, $function:ident $arguments:tt, $other:expr) => {
        for_type!(@ $datum_type, $function $arguments, $other; bool u8 u16 u32 u64 i8 i16 i32 i64 f16 f32 f64)
    };
    (@ $datum_type:expr, $function:ident $arguments:tt, $other:expr; $($type:ty)*) => {
        $(if $datum_type == <$type>::datum_type() { $function::<$type> $arguments } else)* { $other }
    };
}

pub fn read(path: &Path) -> TractResult<Tensor> {
    let bytes = std::fs::read(path)?;
    let file = NpyFile::new(&*bytes)?;
    let unsupported =
        || format_err!("the dtype is {}, expected floats, integers or bool", file.dtype().descr());
    let DType::Plain(dtype) = file.dtype() else { return Err(unsupported()) };
    let bits = 8 * dtype.size_field();
    let name = match dtype.type_char() {
        TypeChar::Bool => "bool".into(),
        TypeChar::Int => format!("i{bits}"),
        TypeChar::Uint => format!("u{bits}"),
        TypeChar::Float => format!("f{bits}"),
        _ => return Err(unsupported()),
    };
    let datum_type: DatumType = name.parse().map_err(|_| unsupported())?;
    ensure!(
        file.len() <= bytes.len() as u64,
        "the file is cut short: its header promises the shape {:?}",
        file.shape()
    );
    for_type!(datum_type, read_as(file), Err(unsupported()))
}

fn read_as<T: Datum + Copy + npyz::Deserialize>(file: NpyFile<&[u8]>) -> TractResult<Tensor> {
    use tract_ndarray::{ArrayD, IxDyn, ShapeBuilder};
    let shape: Vec<usize> =
        file.shape().iter().map(|&len| len.try_into()).collect::<Result<_, _>>()?;
    let shape = IxDyn(&shape).set_f(file.order() == Order::Fortran);
    let array =
        ArrayD::from_shape_vec(shape, file.into_vec::<T>().context("the file is cut short")?)?;
    Ok(array.as_standard_layout().into_owned().into_tensor())
}

/// NumPy has no bf16, so that is written as f32.
pub fn write(tensor: &Tensor, out: &mut dyn Write) -> TractResult<()> {
    let datum_type = tensor.datum_type();
    for_type!(datum_type, write_as(tensor, out), {
        ensure!(datum_type.is_float(), "a .npy file cannot hold {datum_type:?}");
        write_as::<f32>(&*tensor.cast_to::<f32>()?, out)
    })
}

fn write_as<T: Datum + Copy + npyz::AutoSerialize>(
    tensor: &Tensor,
    out: &mut dyn Write,
) -> TractResult<()> {
    let shape: Vec<u64> = tensor.shape().iter().map(|&len| len as u64).collect();
    let mut writer =
        npyz::WriteOptions::<T>::new().default_dtype().shape(&shape).writer(out).begin_nd()?;
    writer.extend(tensor.try_as_plain_ram()?.as_slice::<T>()?.iter().copied())?;
    Ok(writer.finish()?)
}
