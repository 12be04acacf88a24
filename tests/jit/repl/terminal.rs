//! The REPL at a terminal.

use std::time::Duration;

use crate::support::{Run, Scratch, available};

/// A tmux server of the test's own, which runs the REPL.
struct Terminal<'a>(&'a Scratch);

impl Terminal<'_> {
    fn tmux(&self, args: &[&str]) -> String {
        let mut tmux = self.0.command("tmux");
        tmux.env_remove("NO_COLOR")
            .env("XDG_STATE_HOME", self.0.path("state"));
        tmux.args(["-f", "/dev/null", "-S", "socket"])
            .args(args)
            .succeeds()
    }

    /// Presses keys, and waits for the screen to end in `expected`.
    #[track_caller]
    fn press(&self, keys: &[&str], expected: &str) {
        self.tmux(&[&["send-keys"], keys].concat());
        let screen = || self.tmux(&["capture-pane", "-p"]);
        let appeared = (0..1500).any(|_| {
            std::thread::sleep(Duration::from_millis(20));
            screen().trim_end().ends_with(expected)
        });
        assert!(appeared, "expected {expected:?} after:\n{}", screen());
    }
}

impl Drop for Terminal<'_> {
    fn drop(&mut self) {
        _ = self
            .0
            .command("tmux")
            .args(["-S", "socket", "kill-server"])
            .output();
    }
}

#[test]
fn a_terminal_gets_editing_colour_and_history() {
    if !available("tmux") {
        return;
    }
    let scratch = Scratch::default();
    let terminal = Terminal(&scratch);
    let qbers = crate::qbers_in_shell();
    let twice = format!("trap : INT; {qbers}; NO_COLOR=1 {qbers} --repl");
    terminal.tmux(&["new-session", "-d", "-y", "50", "sh", "-c", &twice]);
    terminal.press(&[""], ":help.\n>");
    let spin = "function $spinner() {\n@s\n\tcall $print_word(w 77)\n@loop\n\tjmp @loop\n}";
    terminal.tmux(&["set-buffer", spin, ";", "paste-buffer", "-p"]);
    terminal.press(&["Enter"], "}\n>");
    terminal.press(&["spin", "Tab", "()", "Enter"], "> spinner()\n77");
    terminal.press(&["C-c"], "interrupted in $spinner\n>");
    terminal.press(&["data $x = {", "Enter"], "{\n.");
    terminal.press(&["C-c"], ".\n>");
    terminal.press(
        &[":li", "Tab", "s", "Tab", "Enter"],
        "> :list\nfunction $spinner()\n>",
    );
    terminal.press(&["%x =l exts", "Tab", "w 1", "Enter"], "%x = 1\n>");
    let is_coloured = || {
        terminal
            .tmux(&["capture-pane", "-p", "-e"])
            .contains('\x1b')
    };
    assert!(is_coloured());
    terminal.press(&["C-d"], ":help.\n>");
    terminal.press(&["C-l", "Up", "Enter"], "> %x =l extsw 1\n%x = 1\n>");
    assert!(!is_coloured());
    assert!(scratch.path("state/qbers/history").exists());
}
