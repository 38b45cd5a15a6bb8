//! Names the targets that have the boundary and the supervisor, and notes how the harness is built, for rerun lines.

fn main() {
    let has = |key: &str, value: &str| {
        std::env::var(format!("CARGO_CFG_TARGET_{key}")).is_ok_and(|all| all.split(',').any(|it| it == value))
    };
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(has_boundary, has_supervisor)");
    for (ours, cargos) in [("RETRIAL_PLATFORM", "TARGET"), ("RETRIAL_BASE_PROFILE", "PROFILE")] {
        println!("cargo::rustc-env={ours}={}", std::env::var(cargos).unwrap_or_default());
    }
    let is_known_processor = has("ARCH", "x86_64") || has("ARCH", "aarch64");
    if has("OS", "linux") && has("ENV", "gnu") && is_known_processor && !has("FEATURE", "crt-static") {
        println!("cargo::rustc-cfg=has_boundary");
    }
    if has("OS", "linux") && has("ARCH", "x86_64") && has("POINTER_WIDTH", "64") {
        println!("cargo::rustc-cfg=has_supervisor");
    }
}
