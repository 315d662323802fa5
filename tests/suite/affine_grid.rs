//! AffineGrid against the oracle.

use crate::oracle;
use crate::support::*;

#[test]
fn matches_the_oracle() {
    for_seeds(80, |rng| {
        let axes = rng.usize(2..=3);
        let batch = rng.usize(1..4);
        let align_corners = rng.bool();
        let sizes: Vec<usize> = (0..axes).map(|_| pick(rng, &[1, 2, 5, 17, 40])).collect();
        let size: Vec<i64> = [batch, 3].iter().chain(&sizes).map(|&len| len as i64).collect();
        let datum_type = pick(rng, &floats());
        let theta = any_values(rng, datum_type, &[batch, axes, axes + 1]);
        let expected = oracle::affine_grid(&theta, &sizes, align_corners);
        let net = Net::default().input("theta", theta);
        let net =
            if rng.bool() { net.ints("size", &size) } else { net.input("size", tensor1(&size)) };
        let net = net
            .with("grid = AffineGrid theta size", &[("align_corners", Int(align_corners.into()))])
            .outputs("grid");
        same_on_any_threads(&net.load()?, &net.inputs)?;
        on_every_backend(&net.load()?, &net.inputs, |outputs| close(&outputs[0], &expected))
    });
}
