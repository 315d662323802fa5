//! The program, as a user runs it.

use crate::support::*;
use image::{DynamicImage, ImageEncoder, Rgb, RgbImage};
use prost::Message;
use std::path::PathBuf;
use std::process::Command;
use tempfile::TempDir;

struct Desk(TempDir);

impl Desk {
    fn new() -> Self {
        Self(tempfile::Builder::new().prefix("café à ").tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> &Self {
        std::fs::write(self.path(name), bytes).unwrap();
        self
    }

    /// A model that hands back its input.
    fn echo(&self, input: Tensor) -> &Self {
        self.write(
            "model.onnx",
            Net::default()
                .input("x", input)
                .node("y = Identity x")
                .outputs("y")
                .proto()
                .encode_to_vec(),
        )
    }

    /// The exit status, and both streams. `@` stands for the folder of our models.
    fn call(&self, line: &str) -> (i32, String) {
        let models = std::path::absolute("models").unwrap();
        let words = line.split(' ').map(|word| word.replace('@', models.to_str().unwrap()));
        let done = Command::new(env!("CARGO_BIN_EXE_tract-spatial"))
            .args(words)
            .current_dir(self.0.path())
            .output()
            .unwrap();
        (
            done.status.code().unwrap(),
            String::from_utf8([done.stdout, done.stderr].concat()).unwrap(),
        )
    }

    #[track_caller]
    fn expect(&self, line: &str, status: i32, words: &[&str]) {
        let (code, text) = self.call(line);
        assert!(
            code == status && words.iter().all(|word| text.contains(word)),
            "status {code}: {text}"
        );
    }

    /// What the model sees of a file.
    #[track_caller]
    fn seen(&self, arguments: &str) -> Vec<f32> {
        self.expect(&format!("run model.onnx {arguments} --out out"), 0, &["y.npy"]);
        npyz::NpyFile::new(&*std::fs::read(self.path("out/y.npy")).unwrap())
            .unwrap()
            .into_vec()
            .unwrap()
    }

    fn listing(&self, folder: &str) -> Vec<String> {
        let mut names: Vec<_> = std::fs::read_dir(self.path(folder))
            .unwrap()
            .map(|entry| entry.unwrap().file_name().into_string().unwrap())
            .collect();
        names.sort();
        names
    }
}

fn npy(descr: &str, fortran: bool, shape: &str, data: impl IntoIterator<Item = u8>) -> Vec<u8> {
    let order = if fortran { "True" } else { "False" };
    let header = format!(
        "{:117}\n",
        format!("{{'descr': '{descr}', 'fortran_order': {order}, 'shape': ({shape}), }}")
    );
    b"\x93NUMPY\x01\x00\x76\x00".iter().copied().chain(header.into_bytes()).chain(data).collect()
}

fn zeros(shape: &[usize]) -> Tensor {
    Tensor::zero::<f32>(shape).unwrap()
}

#[test]
fn npy_files_are_read_as_numpy_saves_them() {
    let desk = Desk::new();
    let counted = [0f32, 1., 2., 3., 4., 5.];
    desk.echo(zeros(&[2, 3]));
    desk.write(
        "fortran.NPY",
        npy("<f4", true, "2, 3", [0f32, 3., 1., 4., 2., 5.].map(f32::to_le_bytes).concat()),
    );
    desk.write("big.npy", npy(">f4", false, "2, 3", counted.map(f32::to_be_bytes).concat()));
    desk.write(
        "double.npy",
        npy("<f8", false, "2, 3", counted.map(|value| f64::from(value).to_le_bytes()).concat()),
    );
    for file in ["fortran.NPY", "big.npy", "x=double.npy"] {
        assert_eq!(desk.seen(file), counted);
    }
    desk.write("short.npy", npy("<f4", false, "2, 3", [0; 9])).expect(
        "run model.onnx short.npy --out out",
        1,
        &["short.npy", "cut short"],
    );
    desk.write("other.npy", npy("<f4", false, "6,", [0; 24])).expect(
        "run model.onnx other.npy --out out",
        1,
        &["[6]", "expects F32 [2, 3]"],
    );
    desk.expect("run model.onnx z=big.npy --out out", 1, &["no input \"z\"", "\"x\""]);
    desk.echo(Tensor::zero::<u8>(&[1]).unwrap())
        .write("half.npy", npy("<f4", false, "1,", 0.5f32.to_le_bytes()));
    desk.expect("run model.onnx half.npy --out out", 1, &["save it as U8"]);
}

#[test]
fn pictures_of_any_depth_give_the_same_tensor() {
    let desk = Desk::new();
    let grey = DynamicImage::from(RgbImage::from_fn(2, 1, |x, _| Rgb([51 * (x as u8 + 1); 3])));
    desk.echo(zeros(&[1, 3, 1, 2]));
    for picture in [
        grey.clone(),
        grey.to_luma8().into(),
        grey.to_rgba8().into(),
        grey.to_luma16().into(),
        grey.to_rgba16().into(),
    ] {
        picture.save_with_format(desk.path("grey.PNG"), image::ImageFormat::Png).unwrap();
        assert_eq!(desk.seen("grey.PNG"), [0.2, 0.4, 0.2, 0.4, 0.2, 0.4]);
    }
    assert_eq!(
        desk.seen("grey.PNG --scale 255 --mean 1,-9,51 --std 2"),
        [25., 50.5, 30., 55.5, 0., 25.5]
    );
    assert_eq!(desk.echo(zeros(&[1, 1, 2, 3])).seen("grey.PNG"), [0.2, 0.2, 0.2, 0.4, 0.4, 0.4]);
    desk.echo(zeros(&[1, 3, 8, 8])).expect(
        "run model.onnx grey.PNG --out out",
        1,
        &["2 wide and 1 high", "[1, 3, 8, 8]"],
    );

    image::RgbaImage::from_pixel(8, 8, image::Rgba([9, 8, 7, 0]))
        .save(desk.path("clear.png"))
        .unwrap();
    desk.expect("run model.onnx clear.png --out out", 1, &["transparent", "Flatten"]);
    desk.echo(zeros(&[1, 1, 240, 320])).expect(
        "run model.onnx @/chart.png --out out",
        1,
        &["colour", "grey"],
    );
}

#[test]
fn a_jpeg_is_turned_as_its_exif_says() {
    let desk = Desk::new();
    let mut jpeg = vec![];
    let white_on_the_left =
        image::GrayImage::from_fn(16, 8, |x, _| image::Luma([if x < 8 { 255 } else { 0 }]));
    image::codecs::jpeg::JpegEncoder::new(&mut jpeg)
        .write_image(&white_on_the_left, 16, 8, image::ExtendedColorType::L8)
        .unwrap();
    let quarter_turn =
        b"\xff\xe1\x00\x22Exif\0\0II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0\x06\0\0\0\0\0\0\0";
    desk.echo(zeros(&[1, 1, 16, 8]))
        .write("photo.JPG", [&jpeg[..2], quarter_turn, &jpeg[2..]].concat());
    assert!(
        desk.seen("photo.JPG").iter().enumerate().all(|(at, &value)| (value > 0.5) == (at < 64))
    );
}

#[test]
fn external_data_is_found_beside_the_model() {
    let desk = Desk::new();
    let mut net = Net::default().constant("w", tensor1(&[1f32, 2.])).node("y = Neg w").outputs("y");
    let weights = &mut net.graph.initializer[0];
    weights.external_data = vec![tract_onnx::pb::StringStringEntryProto {
        key: "location".into(),
        value: "weights.bin".into(),
    }];
    weights.data_location = Some(1);
    desk.write("weights.bin", std::mem::take(&mut weights.raw_data))
        .write("model.onnx", net.proto().encode_to_vec());
    assert_eq!(desk.seen("--threads=1"), [-1., -2.]);
    std::fs::remove_file(desk.path("weights.bin")).unwrap();
    desk.expect("run model.onnx --out out", 1, &["weights.bin"]);
}

#[test]
fn output_names_stay_in_the_folder_and_apart() {
    let desk = Desk::new();
    let names = "/head/out ../x _head_out Y y";
    let net = names.split(' ').fold(Net::default().constant("w", tensor1(&[1f32])), |net, name| {
        net.node(&format!("{name} = Neg w"))
    });
    desk.write("model.onnx", net.outputs(names).proto().encode_to_vec()).expect(
        "run model.onnx --out out",
        0,
        &[],
    );
    assert_eq!(
        desk.listing("out"),
        ["Y.npy", "_head_out-2.npy", "_head_out.npy", "_x.npy", "y-2.npy"]
    );
    assert_eq!(desk.listing(""), ["model.onnx", "out"]);

    std::fs::create_dir_all(desk.path("blocked/y-2.npy")).unwrap();
    desk.expect("run model.onnx --out blocked", 1, &["y-2.npy"]);
    assert_eq!(desk.listing("blocked"), ["y-2.npy"]);
}

#[test]
fn the_chart_is_straightened_from_onnx_and_from_nnef() {
    let desk = Desk::new();
    desk.expect("convert @/undistort.onnx lens.nnef.tgz", 0, &[]);
    for model in ["@/undistort.onnx", "lens.nnef.tgz"] {
        desk.expect(
            &format!("run {model} @/chart.png --out out --pictures"),
            0,
            &["undistorted.npy", "undistorted.png"],
        );
        let straight = image::open(desk.path("out/undistorted.png")).unwrap().into_luma8();
        // The top row of squares, each 40 pixels wide again.
        assert!((0..8).all(|square| {
            [5, 35].iter().all(|x| (straight[(40 * square + x, 20)][0] > 128) == (square % 2 == 0))
        }));
    }
}

#[test]
fn check_bench_inspect_and_devices_report() {
    let desk = Desk::new();
    desk.expect(
        "check --strict --threads 2 @/gradient @/edge/refuse_maxpool_zero_stride",
        0,
        &["37 passed, 0 failed"],
    );
    desk.expect(
        "check --backend stock @/patterns/affine-legacy missing",
        1,
        &["FAIL", "affine-legacy", "missing", "0 passed, 2 failed"],
    );
    desk.expect("check --tolerance 1e-12 @/patterns/attention-legacy", 1, &["differs in"]);
    desk.expect(
        "check --tolerance 1e-12 --mismatch-budget 1 @/patterns/attention-legacy",
        0,
        &["1 passed"],
    );
    desk.expect(
        "inspect @/patterns/flow-dynamo",
        0,
        &["GridSample", "fused: the computation of the grid", "on the CPU", "strategy: "],
    );
    desk.expect("devices", 0, &["SIMD: ", "Vulkan"]);
    desk.expect("bench", 2, &["Usage"]);
    desk.expect("devices --threads 0", 2, &["--threads"]);
    desk.expect(
        "bench @/segment.onnx --seconds 0 --profile",
        0,
        &["median of 3 runs", "x MaxUnpool"],
    );
    let report: serde_json::Value =
        serde_json::from_str(&desk.call("bench @/patterns/undistort --seconds 0 --json").1)
            .unwrap();
    assert!(report["median_ms"].as_f64().unwrap() > 0.0);

    let unknown = Net::default().input("x", zeros(&[1])).node("y = Mystery x").outputs("y");
    desk.write("model.onnx", unknown.proto().encode_to_vec()).expect(
        "inspect model.onnx",
        1,
        &["\"y\"", "Mystery"],
    );
}

#[test]
fn without_a_device_vulkan_fails_and_auto_warns_once() {
    let call = |backend| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tract-spatial"));
        command.args([
            "check",
            "models/patterns/flow-legacy",
            "models/patterns/segment",
            "--backend",
            backend,
        ]);
        command
            .envs(
                ["VK_DRIVER_FILES", "VK_ICD_FILENAMES"].map(|name| (name, "/no/such/driver.json")),
            )
            .output()
            .unwrap()
    };
    let strict = call("vulkan");
    let auto = call("auto");
    assert!(!strict.status.success() && String::from_utf8_lossy(&strict.stdout).contains("Vulkan"));
    assert!(
        auto.status.success()
            && String::from_utf8_lossy(&auto.stderr).matches("running on the CPU").count() == 1
    );
}

#[test]
fn a_jpeg_that_is_cut_short_is_refused() {
    let desk = Desk::new();
    let mut rng = Rng::with_seed(0);
    let picture = RgbImage::from_fn(64, 64, |_, _| Rgb([(); 3].map(|()| rng.u8(..))));
    picture.save(desk.path("whole.jpg")).unwrap();
    let whole = std::fs::read(desk.path("whole.jpg")).unwrap();
    desk.echo(tensor(DatumType::F32, &[1, 3, 64, 64], || 0.0));
    // Cameras append data of their own.
    desk.write("longer.jpg", [&whole[..], b"a trailer"].concat());
    assert_eq!(desk.seen("longer.jpg"), desk.seen("whole.jpg"));
    for tenths in [5, 9] {
        desk.write("cut.jpg", &whole[..whole.len() * tenths / 10]);
        desk.expect("run model.onnx cut.jpg --out out", 1, &["cut.jpg", "cut short"]);
    }
}

#[test]
fn an_archive_with_a_wrong_checksum_is_refused() {
    let desk = Desk::new();
    desk.expect("convert @/undistort.onnx model.nnef.tgz", 0, &[]);
    let mut bytes = std::fs::read(desk.path("model.nnef.tgz")).unwrap();
    let checksum = bytes.len() - 8;
    bytes[checksum] ^= 1;
    desk.write("model.nnef.tgz", bytes).expect(
        "inspect model.nnef.tgz",
        1,
        &["damaged", "checksum"],
    );
}

#[test]
fn an_input_is_never_changed_or_ignored_in_silence() {
    let desk = Desk::new();
    desk.echo(tensor1(&[0f32; 2]));
    desk.write("huge.pb", tensor_proto("x", &tensor1(&[1.0, 1e300])).encode_to_vec());
    desk.expect("run model.onnx huge.pb --out out", 1, &["1e300", "overflows", "F32"]);
    desk.write("x.pb", tensor_proto("x", &tensor1(&[1.0, f64::INFINITY])).encode_to_vec());
    assert_eq!(desk.seen("x.pb"), [1.0, f32::INFINITY]);
    desk.expect(
        "run model.onnx x.pb --mean 0.5 --out out",
        1,
        &["--mean", "only apply to pictures"],
    );
}

#[test]
fn a_panic_in_tract_is_an_error() {
    let desk = Desk::new();
    let net = Net::default().input("x", tensor1(&[0f32; 2])).node("y = Relu x").outputs("missing");
    desk.write("model.onnx", net.proto().encode_to_vec());
    let (status, text) = desk.call("inspect model.onnx");
    assert!(status == 1 && text.starts_with("error: ") && !text.contains("panicked"), "{text}");
}

#[test]
fn subgraphs_are_inspected_and_kept_from_rewrites() {
    let image = tensor(DatumType::F32, &[1, 1, 3, 3], || 0.0);
    let body = Net::default().input("state", image.clone());
    let body = body.input("flow", tensor(DatumType::F32, &[1, 3, 3, 2], || 0.0));
    let body = body.constant("half", tensor0(0.5f32)).node("grid = Mul flow half");
    let body = body.node("warped = GridSample state grid").outputs("warped").graph;
    let net = Net::default().input("x", image);
    let net = net.input("flows", tensor(DatumType::F32, &[2, 1, 3, 3, 2], || 0.0));
    let net = net.with("y = Scan x flows", &[("body", Graph(&body)), ("num_scan_inputs", Int(1))]);
    let desk = Desk::new();
    desk.write("model.onnx", net.outputs("y").proto().encode_to_vec());
    desk.expect("convert model.onnx model.nnef.tgz", 0, &[]);
    for model in ["model.onnx", "model.nnef.tgz"] {
        desk.expect(
            &format!("inspect {model}"),
            0,
            &["/body/", "fused: the computation of the grid"],
        );
    }
    let (status, text) = desk.call("inspect model.onnx --no-rewrites");
    assert!(status == 0 && text.contains("GridSample") && !text.contains("fused"), "{text}");
}

#[test]
fn shapes_and_test_folders_stand_in_for_files_in_every_command() {
    let desk = Desk::new();
    let folder = "@/patterns/pool_indices_symbolic-legacy";
    let model = format!("{folder}/model.onnx");
    for command in
        ["run {} --out out", "bench {} --seconds 0", "inspect {}", "convert {} saved.nnef.tgz"]
    {
        for flags in ["", " --pin", " --symbolic"] {
            desk.expect(&(command.replace("{}", folder) + flags), 0, &[]);
        }
        desk.expect(&(command.replace("{}", &model) + " --shape input_0=1,2,6,6"), 0, &[]);
        desk.expect(
            &(command.replace("{}", &model) + " --shape 1,3,6,6"),
            1,
            &["input_0", "[1, 3, 6, 6]", "[n, 2, h, w]"],
        );
    }
    desk.expect("inspect saved.nnef.tgz", 0, &["1,2,3,3,F32"]);
    desk.expect(&format!("check {folder}"), 0, &["the largest error is 0.00e0, and the mean"]);
}

#[test]
fn convert_writes_nothing_that_cannot_run() {
    let desk = Desk::new();
    let net = Net::default().input("x", tensor1(&[0f32; 6])).symbolic(&[Some("N")]);
    let net = net.ints("one", &[1]).ints("end", &[i64::MAX]).ints("axis", &[0]).ints("two", &[2]);
    desk.write(
        "strided.onnx",
        net.clone().node("y = Slice x one end axis two").outputs("y").proto().encode_to_vec(),
    );
    desk.expect("convert strided.onnx saved.nnef.tgz", 1, &["--shape"]);
    let net = net
        .input("len", tensor1(&[0i64]))
        .node("y = Slice x axis len")
        .node("z = Tile y len")
        .outputs("z");
    desk.write("cut.onnx", net.proto().encode_to_vec());
    desk.expect(
        "convert cut.onnx saved.nnef.tgz --shape x=6",
        1,
        &["Slice node \"y\"", "depend on data"],
    );
    assert!(!desk.path("saved.nnef.tgz").exists());
    desk.expect("convert strided.onnx saved.nnef.tgz --shape 6", 0, &[]);
}
