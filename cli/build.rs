//! Names the targets on which the harness can replace the C library's symbols, and notes how it is built, for rerun lines.

fn main() {
    let has = |key: &str, value: &str| {
        std::env::var(format!("CARGO_CFG_TARGET_{key}")).is_ok_and(|all| all.split(',').any(|it| it == value))
    };
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(has_boundary)");
    for (ours, cargos) in [("RETRIAL_PLATFORM", "TARGET"), ("RETRIAL_BASE_PROFILE", "PROFILE")] {
        println!("cargo::rustc-env={ours}={}", std::env::var(cargos).unwrap_or_default());
    }
    let is_known_processor = has("ARCH", "x86_64") || has("ARCH", "aarch64");
    if has("OS", "linux") && has("ENV", "gnu") && is_known_processor && !has("FEATURE", "crt-static") {
        println!("cargo::rustc-cfg=has_boundary");
    }
}
