fn main() -> std::process::ExitCode {
    dsh_exporter::main()
}
