use crate::support::{Run, calve};

#[test]
fn every_shell_gets_a_script() {
    let home = tempfile::tempdir().unwrap();
    for shell in ["bash", "elvish", "fish", "powershell", "zsh"] {
        let run = Run::of(calve(home.path()).args(["completions", shell])).exits(0);
        assert!(run.stdout.contains("save-plan"), "{shell}");
    }
}
