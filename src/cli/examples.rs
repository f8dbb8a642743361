//! The examples at the end of each `--help`.

use clap::Command;

/// A command shows those that call it, and a group of commands the first of each of its own.
const EXAMPLES: &[&str] = &[
    "whyslide demo",
    "whyslide info slide.svs",
    "whyslide mitosis detect slide.svs -o results",
    "whyslide mitosis detect fields/ --mpp 0.25 -o results",
    "whyslide mitosis detect slide.svs --region tumour.geojson --region-class Tumor -o results",
    "whyslide mitosis explain results --prototypes library.safetensors",
    "whyslide mitosis explain results --fade 4,17",
    "whyslide mitosis train marked-images -o model.safetensors",
    "whyslide mitosis train annotations.geojson --mitosis-class Figure --from imagenet -o model.safetensors",
    "whyslide mitosis train marked-images --preset paper -o rcnn.safetensors",
    "whyslide mitosis eval marked-images --model model.safetensors -o scores",
    "whyslide mitosis eval marked-images --folds 5 --json",
    "whyslide mitosis import fasterrcnn.pth --mpp 0.25 --tile 512 -o model.safetensors",
    "whyslide mitosis reproduce MIDOGpp --rehearse -o rehearsal",
    "whyslide mitosis reproduce MIDOGpp -o table-1",
    "whyslide prototypes fit marked-images -o library.safetensors",
    "whyslide prototypes fit features.npz --threshold 0.5 -o library.safetensors",
    "whyslide prototypes explain features.npz --prototypes library.safetensors --json",
    "whyslide prototypes eval marked-images --prototypes library.safetensors",
    "whyslide prototypes ablate train.npz test.npz --seeds 3",
    "whyslide regions train labelled-images -o tumour.safetensors",
    "whyslide regions train labelled-images --positive stroma --patch 64 -o stroma.safetensors",
    "whyslide regions map slide.svs --model tumour.safetensors -o results",
    "whyslide regions eval labelled-images --model tumour.safetensors -o scores",
    "whyslide regions eval labelled-images --preset paper --folds 5",
    "whyslide view results",
    "whyslide view slides/ --port 8700 --no-open",
    "whyslide review export results -o reviewed",
    "whyslide review library results",
    "whyslide review curate results --remove a.svs@5120,883 --dry-run",
    "whyslide merge results",
    "whyslide cohort detect samples.csv -o results",
    "whyslide cohort workflow my-cohort",
    "whyslide cohort list samples.csv",
    "whyslide cohort prepare samples.csv -o results",
    "whyslide cohort job samples.csv 3f2a9c0d1b7e4a65 -o results",
    "whyslide completions bash > ~/.local/share/bash-completion/completions/whyslide",
    "whyslide completions fish > ~/.config/fish/completions/whyslide.fish",
];

fn calling(words: &str) -> impl Iterator<Item = &'static str> {
    EXAMPLES.iter().copied().filter(move |example| format!("{example} ").starts_with(&format!("{words} ")))
}

/// `words` call the command.
pub fn added_to(command: Command, words: &str) -> Command {
    let below = |inner: &Command| format!("{words} {}", inner.get_name());
    let shown: Vec<_> = if command.has_subcommands() {
        command.get_subcommands().filter_map(|inner| calling(&below(inner)).next()).collect()
    } else {
        calling(words).collect()
    };
    command.after_help(format!("Examples:\n  {}", shown.join("\n  "))).mut_subcommands(|inner| {
        let words = below(&inner);
        added_to(inner, &words)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cli::definition;

    #[test]
    fn every_command_has_an_example() {
        let mut commands = vec![definition()];
        while let Some(command) = commands.pop() {
            let help = command.get_after_help().unwrap().to_string();
            assert!(help.contains("whyslide"), "{} has no example", command.get_name());
            commands.extend(command.get_subcommands().cloned());
        }
    }

    #[test]
    fn every_example_is_a_right_call() {
        for example in EXAMPLES {
            let words = example.split(' ').take_while(|&word| word != ">");
            definition().try_get_matches_from(words).unwrap_or_else(|error| panic!("{example}: {error}"));
        }
    }
}
