use std::process::ExitCode;

// The networks make and drop large tensors all the time, which the system's allocator maps afresh each time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    whyslide::cli::main(std::env::args_os()).into()
}
