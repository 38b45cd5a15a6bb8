//! A harness that forgets `use cases as _;`.

fn main() -> std::process::ExitCode {
    retrial_cli::main()
}
