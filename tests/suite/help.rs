//! Each program's `--help` shows it in use.

use std::process::Command;

use postage_tests::process::output;
use postage_tests::release_dir;

#[test]
fn each_program_has_examples_with_options_that_it_takes() {
    for program in ["postage-relay", "postage-sender", "postage"] {
        let run =
            |arguments: &[&str]| output(Command::new(release_dir().join(program)).args(arguments));
        let help = run(&["--help"]);
        let (_, examples) = help.split_once("\nExample").expect(program);
        let lines = examples.lines().map(|line| line.trim_start_matches([' ', '$']));
        let calls: Vec<_> =
            lines.filter_map(|line| line.strip_prefix(&format!("{program} "))).collect();
        assert!(!calls.is_empty(), "{help}");
        for call in calls {
            // An unknown option before it is an error.
            run(&call.split(' ').chain(["--help"]).collect::<Vec<_>>());
        }
    }
}
